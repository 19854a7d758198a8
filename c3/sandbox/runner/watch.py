"""Holds a program and its descendants to their limits, and sees that all of them end."""

from __future__ import annotations

import _signal
import os
import select
import struct
import time
from typing import TYPE_CHECKING, NamedTuple

from .jail import MAX_PROCESSES

if TYPE_CHECKING:
    from .jail import Jail
    from .no_jail import NoJail

_INTERVAL = 0.025
_LINE = struct.Struct("dd")
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
_PAGE_MB = os.sysconf("SC_PAGE_SIZE") / 2**20
# The wrappers in `signal` make enumerations, which takes a noticeable share of a short run.
CHILD_ENDED = (_signal.SIGCHLD,)


class Stat(NamedTuple):
    parent: int
    cpu_seconds: float
    threads: int
    memory_mb: float


class Ledger(NamedTuple):
    """A file in which the cells of one run note their time in the queue, since each also waits for the others."""

    descriptor: int
    line: int

    def share(self, total: float, longest: float) -> tuple[float, float]:
        """Note our threads' total and longest wait, and get the sums of both over the run."""
        os.pwrite(self.descriptor, _LINE.pack(total, longest), self.line * _LINE.size)
        lines = list(_LINE.iter_unpack(os.pread(self.descriptor, 256 * _LINE.size, 0)))
        return sum(line[0] for line in lines), sum(line[1] for line in lines)


class Watch:
    """One run of a program. SIGCHLD must be blocked."""

    def __init__(self, jail: Jail | NoJail, pid: int, cpu: float, wall: float, longest: float, memory: float) -> None:
        self._jail, self._pid = jail, pid
        self._cpu_limit, self._wall_limit, self._longest, self._memory_limit = cpu, wall, longest, memory
        self._exit_code: int | None = None
        self._cpu = self._memory = 0.0
        self._queued: dict[str, float] = {}

    def wait(self, channel: int, ledger: Ledger) -> tuple[str, int | None, float, float]:
        """The ending, exit code, CPU seconds and memory. Stops early if the supervisor closes `channel`."""
        start = checked = time.monotonic()
        ending = None
        while ending is None:
            _signal.sigtimedwait(CHILD_ENDED, _INTERVAL)
            others = self._reap(os.WNOHANG)
            if self._exit_code is not None:
                ending = "exited"
            elif time.monotonic() - checked >= _INTERVAL:
                checked = time.monotonic()
                abandoned = select.select([channel], [], [], 0)[0]
                ending = "abandoned" if abandoned else self._overrun(checked - start, ledger)
        while others:
            self._jail.kill_all()
            others = self._reap(0)
        if ending == "exited" and self._memory > self._memory_limit:
            ending = "memory_limit"
        elif ending == "exited" and (self._cpu > self._cpu_limit or self._exit_code == -_signal.SIGPROF):
            ending = "time_limit"
        return ending, self._exit_code, self._cpu, self._memory

    def _reap(self, options: int) -> bool:
        """Collect the processes that have ended, and say whether any are left."""
        while True:
            try:
                pid, status, usage = os.wait4(-1, options)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            options = os.WNOHANG
            self._cpu += usage.ru_utime + usage.ru_stime
            self._memory = max(self._memory, usage.ru_maxrss / 1024)
            if pid == self._pid and self._exit_code is None:
                self._exit_code = os.waitstatus_to_exitcode(status)

    def _overrun(self, elapsed: float, ledger: Ledger) -> str | None:
        pids = self._jail.processes()
        stats = [stat for pid in pids if (stat := read_stat(pid))]
        self._memory = max(self._memory, sum(stat.memory_mb for stat in stats))
        if self._memory > self._memory_limit:
            return "memory_limit"
        if self._cpu + sum(stat.cpu_seconds for stat in stats) > self._cpu_limit:
            return "time_limit"
        if sum(stat.threads for stat in stats) > MAX_PROCESSES:
            return "process_limit"
        for pid in pids:
            self._queued.update(_seconds_queued(pid))
        queued, queued_longest = ledger.share(sum(self._queued.values()), max(self._queued.values(), default=0))
        if elapsed - queued > self._wall_limit:
            return "time_limit"
        if elapsed <= self._longest:
            return None
        # Threads can keep each other queued. Only the wait of a single one shows that the machine is to blame.
        return "starved" if elapsed - queued_longest <= self._wall_limit else "time_limit"


def read_stat(pid: int) -> Stat | None:
    """What the kernel says of a process, or None if it is gone."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
    except OSError:
        return None
    if not fields:
        return None
    ticks = sum(map(int, fields[11:15]))
    return Stat(int(fields[1]), ticks / _TICKS_A_SECOND, int(fields[17]), int(fields[21]) * _PAGE_MB)


def _seconds_queued(pid: int) -> dict[str, float]:
    """How long each thread has waited for a free core. Empty on kernels that do not count it.

    Outside a jail, a thread can lower its own priority. Its wait is then no fault of the machine.
    """
    waits = {}
    try:
        for thread in os.listdir(f"/proc/{pid}/task"):
            if _priority(int(thread)) == _priority(0):
                with open(f"/proc/{pid}/task/{thread}/schedstat", "rb") as file:
                    waits[thread] = int(file.read().split()[1]) / 1e9
    except (OSError, IndexError):
        pass
    return waits


def _priority(thread: int) -> tuple[int, int]:
    return os.sched_getscheduler(thread), os.getpriority(os.PRIO_PROCESS, thread)
