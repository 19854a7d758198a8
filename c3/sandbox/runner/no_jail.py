"""A cell without walls, for machines that are contained some other way. It still tidies up after a program."""

from __future__ import annotations

import atexit
import contextlib
import os
import signal
import tempfile

from . import linux
from .watch import read_stat

_NEWEST_PID, _PID_MAX = "/proc/loadavg", "/proc/sys/kernel/pid_max"


class NoJail:
    """Has the methods of `Jail`."""

    def __init__(self, packages: list[str], temporary_folder: str) -> None:
        linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
        linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
        self._temporary_folder = temporary_folder
        self.import_path = sorted({os.path.dirname(path) for path in packages})
        self._make_scratch()

    def confine(self) -> None:
        linux.drop_capabilities()
        atexit._clear()  # the scratch folder is the cell's to remove

    def processes(self) -> list[int]:
        children: dict[int, list[int]] = {}
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            if stat := read_stat(pid):
                children.setdefault(stat.parent, []).append(pid)
        found = children.pop(os.getpid(), [])
        for pid in found:
            found += children.pop(pid, [])
        return found

    def kill_all(self) -> None:
        for pid in self.processes() or self._hidden_children():
            with contextlib.suppress(ProcessLookupError):
                if (group := os.getpgid(pid)) != os.getpgrp():
                    os.killpg(group, signal.SIGKILL)
                os.kill(pid, signal.SIGKILL)

    def wipe(self) -> None:
        self._folder.cleanup()
        self._make_scratch()

    def close(self) -> None:
        self._folder.cleanup()

    def _hidden_children(self) -> list[int]:
        """Under `hidepid`, as on Piston, /proc does not show our forks, since they are not dumpable.

        The kernel still says whether a process is our child, and a killed child's own children become ours.
        """
        if not _has_child(os.P_ALL, 0):
            return []
        newer = range(self._pid_before + 1, _last_number(_NEWEST_PID) + 1)
        children = [pid for pid in newer if _has_child(os.P_PID, pid)]
        # Process ids wrap around.
        return children or [pid for pid in range(1, _last_number(_PID_MAX) or 2**22) if _has_child(os.P_PID, pid)]

    def _make_scratch(self) -> None:
        self._pid_before = _last_number(_NEWEST_PID)
        self._folder = tempfile.TemporaryDirectory(prefix="c3-sandbox-", dir=self._temporary_folder)
        self.scratch = os.environ["HOME"] = os.environ["TMPDIR"] = self._folder.name


def _has_child(kind: int, pid: int) -> bool:
    try:
        os.waitid(kind, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _last_number(path: str) -> int:
    """The number at the end of a file in /proc, or 0 if the kernel does not show it."""
    try:
        with open(path, "rb") as file:
            return int(file.read().split()[-1])
    except OSError:
        return 0
