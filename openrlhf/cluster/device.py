"""The calls that differ between CUDA and a CPU. Torch is imported only when one of them needs it."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import torch

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
_CPU_INFO = Path("/proc/cpuinfo")
_NATIVE_BF16_FLAGS = frozenset({"avx512_bf16", "amx_bf16", "bf16"})
DTYPE_NAMES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
"""Torch's name for each value of `ds.param_dtype`."""


def device_type() -> Literal["cuda", "cpu"]:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def current_device() -> torch.device:
    import torch

    return torch.device("cuda", torch.cuda.current_device()) if device_type() == "cuda" else torch.device("cpu")


def set_device(index: int) -> None:
    import torch

    if device_type() == "cuda":
        torch.cuda.set_device(index)
        avoid_cudnn_attention()


def avoid_cudnn_attention() -> None:
    """Torch prefers cuDNN on recent cards, but it builds a graph for each new shape, and our shapes rarely repeat."""
    import torch

    torch.backends.cuda.enable_cudnn_sdp(False)


def synchronize() -> None:
    import torch

    if device_type() == "cuda":
        torch.cuda.synchronize()


def empty_cache() -> None:
    import torch

    if device_type() == "cuda":
        torch.cuda.empty_cache()


def default_dtype_name() -> Literal["bf16", "fp32"]:
    """bf16 where the hardware has it: emulated, it is several times slower than fp32."""
    import torch

    if device_type() == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if _NATIVE_BF16_FLAGS.intersection(_words(_CPU_INFO)) else "fp32"


def usable_cores() -> int:
    """The cores that this process may run on, capped by its container's CPU quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, math.floor(min([allowed, *_cgroup_quotas()])))


def _cgroup_quotas() -> list[float]:
    """In cores. A quota on any ancestor binds too."""
    own = [Path(line.split(":", 2)[-1].lstrip("/")) for line in _words(_OWN_CGROUPS)]
    limits = []
    for group in {Path(), *own, *(parent for path in own for parent in path.parents)}:
        version_1 = _CGROUP_ROOT / "cpu" / group
        limits.append(_words(_CGROUP_ROOT / group / "cpu.max"))
        limits.append(_words(version_1 / "cpu.cfs_quota_us") + _words(version_1 / "cpu.cfs_period_us"))
    return [int(limit[0]) / int(limit[1]) for limit in limits if len(limit) == 2 and limit[0].isdigit()]


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
