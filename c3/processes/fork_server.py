"""The process that forks workers. It holds the loaded libraries, so a killed worker is replaced in milliseconds.

It also ends the workers when the pool's process dies, which a worker that is stuck in a C call could not notice.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing import reduction
from multiprocessing.connection import Connection, Pipe
from typing import NoReturn

CLOSE_GRACE_SECONDS = 15.0
ORPHAN_GRACE_SECONDS = 2.0
_REPLY_SECONDS = 300.0
_PR_SET_PDEATHSIG = 1
_LAUNCH = f"import sys; sys.path[:] = sys.argv[3:]; from {__name__} import main; main(*map(int, sys.argv[1:3]))"

Serve = Callable[[Connection], None]
Preload = Callable[[], None]


class ForkServer:
    """The pool's handle on that process, which starts on demand and again after it dies. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._connection: Connection | None = None
        self._closed = False

    def fork(self, serve: Serve, preload: Preload | None = None) -> tuple[int, Connection]:
        """A new worker's process id and connection. Raises `OSError` or `EOFError` if none could be made.

        `preload` runs in the server before the fork, so it must start no thread. The worker then runs `serve` on its
        end of the connection, in a process group of its own. Both functions are pickled.
        """
        with self._lock:
            if self._closed:
                raise OSError("the pool is closed")
            ours, theirs = Pipe()
            with theirs:
                if self._process is None or self._process.poll() is not None:
                    self._start()
                pid = self._ask(("fork", (serve, preload)), theirs.fileno())
                assert pid is not None
                return pid, ours

    def reap(self, pid: int) -> int | None:
        """The exit code of a worker that is dead or killed, if it is still known."""
        with self._lock, contextlib.suppress(OSError, EOFError):
            return self._ask(("reap", pid)) if self._process else None
        return None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._connection and self._process:
                with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                    self._connection.send(("stop", None))
                    self._process.wait(2 * CLOSE_GRACE_SECONDS)
                self._discard()

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _LAUNCH, str(theirs.fileno()), str(os.getpid()), *map(str, sys.path)],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,  # What a worker prints must not mix with a command's results.
                start_new_session=True,  # Ctrl-C is for the parent to handle.
                env={**os.environ, "OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"},
            )

    def _ask(self, message: tuple[str, object], descriptor: int | None = None) -> int | None:
        assert self._connection and self._process
        try:
            self._connection.send(message)
            if descriptor is not None:
                reduction.send_handle(self._connection, descriptor, self._process.pid)
            if not self._connection.poll(_REPLY_SECONDS):
                raise TimeoutError("the process that starts workers does not answer")
            return self._connection.recv()
        except (OSError, EOFError):
            self._discard()
            raise

    def _discard(self) -> None:
        assert self._connection and self._process
        self._connection.close()
        self._process.kill()
        self._process.wait()
        self._process = self._connection = None


def kill_group(pid: int) -> None:
    """Kill a worker and whatever it started."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def main(descriptor: int, parent: int) -> None:
    control = Connection(descriptor)
    workers: set[int] = set()
    grace = ORPHAN_GRACE_SECONDS
    # A scheduler signals every process of a job. The parent may still need its workers while it saves or drains.
    for ignored in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):
        signal.signal(ignored, lambda *_: None)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # Ray may have left it ignored, which loses exit codes.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    try:
        # A fork of the parent may hold the connection open, so its end alone does not tell.
        while os.getppid() == parent:
            if not control.poll(0.25):
                continue
            command, argument = control.recv()
            if command == "stop":
                grace = CLOSE_GRACE_SECONDS
                break
            if command == "fork":
                pid = _fork_worker(control, *argument)
                workers.add(pid)
                control.send(pid)
            else:
                control.send(_reap(argument) if argument in workers else None)
                workers.discard(argument)
    except (EOFError, ConnectionError):
        pass
    finally:
        _end_workers(workers, grace)
    os._exit(0)  # Tearing down the loaded libraries would only keep the parent waiting.


def _fork_worker(control: Connection, serve: Serve, preload: Preload | None) -> int:
    descriptor = reduction.recv_handle(control)
    if preload:
        preload()
    gc.freeze()  # Keeps the loaded pages shared.
    pid = os.fork()
    if pid == 0:
        control.close()
        _become_worker(serve, descriptor)
    os.setpgid(pid, pid)
    os.close(descriptor)
    return pid


def _become_worker(serve: Serve, descriptor: int) -> NoReturn:
    code = 1
    try:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.set_inheritable(descriptor, False)
        serve(Connection(descriptor))
        code = 0
    except Exception:  # noqa: BLE001 - a forked worker must never return into the server's loop
        traceback.print_exc()
    finally:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
        os._exit(code)


def _reap(pid: int) -> int:
    kill_group(pid)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _end_workers(workers: set[int], grace: float) -> None:
    for pid in workers:
        os.kill(pid, signal.SIGTERM)
    end = time.monotonic() + grace
    for pid in workers:
        while (is_running := os.waitpid(pid, os.WNOHANG)[0] == 0) and time.monotonic() < end:
            time.sleep(0.005)
        if is_running:
            _reap(pid)
        else:
            kill_group(pid)
