"""How much memory machines have, found without torch, Ray or a CUDA context."""

from __future__ import annotations

import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import psutil

from openrlhf.cluster.device import usable_cores
from openrlhf.trainer.placement import Node
from openrlhf.utils.errors import UsageError

GIB = 2**30
_DESCRIPTION = re.compile(r"(?:(?:(\d{1,4})x)?(\d{1,2})x)?(\d{1,4}(?:\.\d+)?)g(?:i?b)?")
_CORES_A_DESCRIBED_GPU = 8
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
_QUERY_SECONDS = 20


def described_nodes(text: str) -> list[Node]:
    """The cluster that `--plan_for` names. As on a card's label, a GB is 2**30 bytes. Host memory is left unknown."""
    match = _DESCRIPTION.fullmatch("".join(text.lower().replace("×", "x").split()))
    count, gpus, size = (float(number) for number in match.groups("1")) if match else (0, 0, 0)
    if min(count, gpus, size) < 1:
        raise UsageError(
            f"--plan_for: expected GPUs such as 80GB, 2x80GB, or 4x8x80GB for 4 nodes of 8 GPUs; got '{text}'"
        )
    cores = int(gpus) * _CORES_A_DESCRIBED_GPU
    return [Node(f"described-{index}", cores, int(gpus), int(size * GIB)) for index in range(int(count))]


def local_nodes() -> list[Node]:
    """This machine, with the GPUs that this process may use."""
    sizes = gpu_sizes(os.environ.get("CUDA_VISIBLE_DEVICES"))
    return [Node("local", usable_cores(), len(sizes), common_size(sizes, len(sizes)), host_bytes())]


def with_memory(node: Node, visible: str | None = None) -> Node:
    """The node that this process runs on, with its sizes filled in."""
    gpu_bytes = common_size(gpu_sizes(visible), node.gpus) if node.gpus else None
    return replace(node, gpu_bytes=gpu_bytes, host_bytes=host_bytes())


def gpu_sizes(visible: str | None = None) -> list[int | None]:
    """The bytes of each GPU in a list like CUDA_VISIBLE_DEVICES, or of all. A MIG slice's are unknown."""
    cards = _cards()
    if visible is None:
        return [size for _, _, size in cards]
    sizes: list[int | None] = []
    for name in map(str.strip, visible.split(",")):
        found = [size for index, uuid, size in cards if name == index or (name[:4] == "GPU-" and uuid.startswith(name))]
        if not (found or (cards and name.startswith("MIG-"))):
            break  # CUDA, too, reads the list only as far as its first unknown entry.
        sizes.append(found[0] if found else None)
    return sizes


def common_size(sizes: list[int | None], used: int) -> int | None:
    """What each of `used` GPUs has at least. Unknown if some are only declared, or are a choice of unlike cards."""
    known = [size for size in sizes if size]
    if not used or len(known) < used or (len(sizes) > used and len(set(sizes)) > 1):
        return None
    return min(known)


def host_bytes() -> int:
    """The machine's memory and swap, or its container's limit. A limit on any ancestor binds too."""
    own = [Path(line.split(":", 2)[-1].lstrip("/")) for line in _read(_OWN_CGROUPS).splitlines()]
    limits = [
        _read(file).strip()
        for group in {Path(), *own, *(parent for path in own for parent in path.parents)}
        for file in (_CGROUP_ROOT / group / "memory.max", _CGROUP_ROOT / "memory" / group / "memory.limit_in_bytes")
    ]
    return min(
        [
            int(psutil.virtual_memory().total + psutil.swap_memory().total),
            *(int(limit) for limit in limits if limit.isdecimal()),
        ]
    )


def _cards() -> list[tuple[str, str, int | None]]:
    """Each GPU's index, UUID and bytes. A GPU that shares the host's memory reports no size."""
    query = ["nvidia-smi", "--query-gpu=index,uuid,memory.total", "--format=csv,noheader,nounits"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, check=True, timeout=_QUERY_SECONDS).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    rows = [[field.strip() for field in line.split(",")] for line in listing.splitlines() if line.count(",") == 2]
    return [(index, uuid, int(mib) * 2**20 if mib.isdecimal() else None) for index, uuid, mib in rows]


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
