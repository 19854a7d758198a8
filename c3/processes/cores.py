"""How many workers this machine can keep busy.

The trainer has the same count in `openrlhf.cluster.device`, as neither package may import the other. A test holds both.
"""

from __future__ import annotations

import math
import os
from pathlib import Path

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")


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
