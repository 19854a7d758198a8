"""The process that imports users' code once and forks the workers, and the guard that outlives it.

The guard runs none of the users' code, so it can end everything even while an import hangs. Each level adopts the
orphans below it, so a process that a tool starts cannot slip away by leaving its group.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import resource
import signal
import sys
import time
import traceback
from collections.abc import Callable, Collection
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import NoReturn

import psutil

from c3.environments.adapters.catalog import import_all
from c3.environments.hosting.requests import Failure, Request, WorkerState
from c3.environments.plan import Plan
from c3.environments.results import shortened
from c3.errors import InputError, ProviderError

_TICK_SECONDS = 0.1
_PR_SET_CHILD_SUBREAPER = 36
_PEEK = os.WEXITED | os.WNOWAIT
_LONGEST_MESSAGE = 4000
# A scheduler signals every process of a job, and the driver may still want to finish its step.
_JOB_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1)


def main(descriptor: int, parent: int) -> NoReturn:
    for number in _JOB_SIGNALS:
        signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # Ray may have left it ignored, which loses exit codes.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.set_inheritable(descriptor, False)
    _adopt_orphans()
    guard, stops = os.getpid(), list[int]()
    signal.signal(signal.SIGHUP, lambda number, _: stops.append(number))
    server = _fork(lambda: _Server(Connection(descriptor)).serve(guard))
    os.close(descriptor)
    while not stops and os.getppid() == parent and os.waitpid(server, os.WNOHANG)[0] == 0:
        time.sleep(_TICK_SECONDS / 2)
    _end_children()
    os._exit(0)


def allow_many_files() -> None:
    """Each live episode holds a socket, and the usual soft limit is 1024."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


class _Server:
    def __init__(self, control: Connection) -> None:
        self._control = control
        self._workers: set[int] = set()
        """Each stays unreaped until the host gives it up, so that its id cannot pass to another process."""
        self._given_up: set[int] = set()

    def serve(self, guard: int) -> None:
        _adopt_orphans()
        try:
            with contextlib.suppress(EOFError, ConnectionError):
                plan = self._control.recv()
                failure = _attempt(lambda: import_all(plan))
                self._control.send(failure)
                if failure is None:
                    self._take_commands(plan, guard)
        finally:
            _end_children()

    def _take_commands(self, plan: Plan, guard: int) -> None:
        started_by_imports = {child.pid for child in psutil.Process().children()}
        gc.freeze()  # Keeps the loaded pages shared.
        next_sweep, swept = 0.0, set[int]()
        while os.getppid() == guard:
            if self._control.poll(_TICK_SECONDS):
                command, pid = self._control.recv()
                self._control.send(self._start_worker(plan) if command == "fork" else self._end(pid, command == "wait"))
            if time.monotonic() > next_sweep:
                dead = {pid for pid in self._workers if os.waitid(os.P_PID, pid, _PEEK | os.WNOHANG)}
                if dead - swept or dead & self._given_up:
                    self._workers -= dead & self._given_up
                    self._given_up -= dead
                    _end_children(spared=self._workers | started_by_imports)
                next_sweep, swept = time.monotonic() + _TICK_SECONDS, dead & self._workers

    def _start_worker(self, plan: Plan) -> int:
        with Connection(reduction.recv_handle(self._control)) as connection:
            pid = _fork(lambda: _work(plan, connection, self._control))
        self._workers.add(pid)
        return pid

    def _end(self, pid: int, wait: bool) -> int | None:
        os.kill(pid, signal.SIGKILL)
        self._given_up.add(pid)
        ending = os.waitid(os.P_PID, pid, _PEEK) if wait else None
        return ending and (ending.si_status if ending.si_code == os.CLD_EXITED else -ending.si_status)


def _work(plan: Plan, connection: Connection, control: Connection) -> None:
    control.close()
    os.setpgid(0, 0)
    os.set_inheritable(connection.fileno(), False)
    _adopt_orphans()
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    # A tool's own children must obey `terminate`.
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    state, pid = WorkerState(plan), os.getpid()

    def answer(request: Request[object]) -> object:
        return _attempt(lambda: request.run(state))

    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            reply = answer(connection.recv())
            if os.getpid() != pid:  # The tool forked, and its child came back here.
                return
            connection.send(reply)


def _attempt(work: Callable[[], object]) -> object:
    try:
        return work()
    except BaseException as error:  # noqa: BLE001 - users' code may raise anything, and the driver decides what it means
        trace = shortened(traceback.format_exc(), _LONGEST_MESSAGE)
        if isinstance(error, InputError):
            return Failure("input", shortened(error.message, _LONGEST_MESSAGE), error.field, trace)
        if isinstance(error, ProviderError):
            return Failure("service", shortened(str(error), _LONGEST_MESSAGE))
        return Failure("raised", shortened(f"{type(error).__name__}: {error}", _LONGEST_MESSAGE), traceback=trace)


def _fork(life: Callable[[], None]) -> int:
    if pid := os.fork():
        return pid
    code = 1
    try:
        life()
        code = 0
    except Exception:  # noqa: BLE001 - a child must never return into its parent's loop
        traceback.print_exc()
    finally:
        os._exit(code)


def _adopt_orphans() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)


def _end_children(spared: Collection[int] = ()) -> None:
    """The children of each one that ends become ours, and go in the next round."""
    while pids := [child.pid for child in psutil.Process().children() if child.pid not in spared]:
        killed = []
        for pid in pids:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
                killed.append(pid)
        for pid in killed:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)
        spared = {*spared, *pids} - {*killed}
