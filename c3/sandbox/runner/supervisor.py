"""Hands programs to cells and gathers their results."""

from __future__ import annotations

import array
import contextlib
import importlib.util
import marshal
import os
import select
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence

from .linux import memory_file
from .spec import PATIENCE, Program, Result, Run, RunnerError, longest_seconds

_START = "import sys; sys.path = [*filter(None, sys.path), sys.argv[2]]; from runner.cell import main; main()"
# Published tests count on these: pytest with its dependencies, and LeetCode's sorted lists.
_ALWAYS_SHOWN = "pytest _pytest py pluggy iniconfig packaging pygments exceptiongroup tomli sortedcontainers".split()
_GRACE_SECONDS = 60
_STDERR_BYTES = 4000


class Supervisor:
    """Does one run at a time, and keeps its cells warm. They end when this process does, however it ends."""

    def __init__(self, isolate: bool, packages: Sequence[str]) -> None:
        self._settings = marshal.dumps((isolate, _locate([*packages, *_ALWAYS_SHOWN]), tempfile.gettempdir()))
        self._cells: list[_Cell] = []

    def run(self, run: Run) -> list[Result]:
        try:
            while len(self._cells) < len(run):
                self._cells.append(_Cell())
                self._cells[-1].prepare(self._settings)
            names = {name for program in run for name in program.fifos}
            with _fifos(names) as fifos, open(memory_file(), "rb", buffering=0) as ledger:
                return self._run(run, fifos, ledger.fileno())
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise RunnerError(str(error)) from error
            raise

    def close(self) -> None:
        while self._cells:
            self._cells.pop().close()

    def _run(self, run: Run, fifos: dict[str, int], ledger: int) -> list[Result]:
        waiting = {}
        events = select.poll()
        for index, program in enumerate(run):
            cell = self._cells[index]
            cell.start(program, [fifos[name] for name in program.fifos], ledger, index)
            waiting[cell.channel.fileno()] = index
            events.register(cell.channel, select.POLLIN)
        deadline = time.monotonic() + longest_seconds(run) + _GRACE_SECONDS
        results: dict[int, Result] = {}
        while waiting:
            if time.monotonic() > deadline:
                raise RunnerError("the sandbox stopped answering")
            ready = events.poll(50 if results else 1000)
            for descriptor, _ in ready:
                events.unregister(descriptor)
                index = waiting.pop(descriptor)
                results[index] = self._cells[index].finish(run[index])
            if not ready:
                # Whoever waits to open a pipe to a program that has ended is let through, and finds it closed.
                for name in {name for index in results for name in run[index].fifos}:
                    with contextlib.suppress(PermissionError):
                        os.close(os.open(f"/proc/self/fd/{fifos[name]}", os.O_RDWR | os.O_NONBLOCK))
        return [results[index] for index in range(len(run))]


class _Cell:
    """Our end of a fork server."""

    def __init__(self) -> None:
        python = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
        environment = {
            "PATH": f"{os.path.dirname(python)}:/usr/local/bin:/usr/bin:/bin",
            "LD_LIBRARY_PATH": f"{sys.base_prefix}/lib" if "LD_LIBRARY_PATH" in os.environ else "",
            "LANG": "C.UTF-8",
            "PYTHONUTF8": "1",
            "PYTHONHASHSEED": "0",
            "MALLOC_ARENA_MAX": "1",
            "OMP_NUM_THREADS": "1",
        }
        self._files: list[int] = []
        self._log = memory_file()
        self.channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            home = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
            self._process = subprocess.Popen(
                [python, "-S", "-s", "-c", _START, str(theirs.fileno()), home],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                cwd="/",
                env={name: value for name, value in environment.items() if value},
                start_new_session=True,
            )

    def prepare(self, settings: bytes) -> None:
        self.channel.settimeout(_GRACE_SECONDS)
        self.channel.send(settings)
        self._receive()
        self.channel.settimeout(None)

    def start(self, program: Program, fifos: list[int], ledger: int, line: int) -> None:
        limits = program.limits
        cpu, wall, memory = limits.cpu_seconds, limits.wall_seconds, limits.memory_mb
        order = (list(program.argv), dict(program.files), list(program.fifos), cpu, memory, limits.output_mb)
        self._files.extend(map(memory_file, (marshal.dumps(order), program.stdin, b"", b"")))
        message = marshal.dumps(((cpu, wall, PATIENCE * wall, memory), line, program.output_file))
        descriptors = array.array("i", [ledger, *self._files, *fifos])
        self.channel.sendmsg([message], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptors)])

    def finish(self, program: Program) -> Result:
        ending, exit_code, cpu_seconds, memory_mb = marshal.loads(self._receive())
        order, _, stdout, stderr = self._files
        if ending == "starved":
            raise RunnerError("the machine is too loaded to give the program its CPU time")
        if ending == "exited" and os.fstat(order).st_size:
            reason = _tail(order) if exit_code == 127 else f"exit code {exit_code}"
            raise RunnerError(f"could not start {program.argv[0]}: {reason}")
        size = os.fstat(stdout).st_size
        if size >= int(program.limits.output_mb * 2**20):
            ending, size = "output_limit", 0
        result = Result(ending, exit_code, os.pread(stdout, size, 0), _tail(stderr), cpu_seconds, memory_mb)
        self._close_files()
        return result

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.channel.shutdown(socket.SHUT_RDWR)  # a fork of this process may hold the socket too
        self.channel.close()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._files.append(self._log)
        self._close_files()

    def _receive(self) -> bytes:
        with contextlib.suppress(ConnectionError):
            if message := self.channel.recv(4096):
                return message
        raise RunnerError(_tail(self._log).strip() or "the sandbox was killed")

    def _close_files(self) -> None:
        while self._files:
            os.close(self._files.pop())


def _tail(descriptor: int) -> str:
    start = max(0, os.fstat(descriptor).st_size - _STDERR_BYTES)
    return os.pread(descriptor, _STDERR_BYTES, start).decode(errors="replace")


def _locate(packages: Sequence[str]) -> list[str]:
    """The files and folders of those packages that are installed, with the libraries that their wheels bundle."""
    paths: list[str] = []
    for spec in filter(None, map(importlib.util.find_spec, dict.fromkeys(packages))):
        for path in spec.submodule_search_locations or [spec.origin or ""]:
            paths += filter(os.path.exists, (path, f"{path}.libs"))
    return paths


@contextlib.contextmanager
def _fifos(names: set[str]) -> Iterator[dict[str, int]]:
    """Named pipes without a place in any folder. They are reached through descriptors, which can enter a jail."""
    descriptors = {}
    try:
        for name in names:
            path = f"{tempfile.gettempdir()}/c3-pipe-{os.urandom(12).hex()}"
            os.mkfifo(path, 0)
            descriptors[name] = os.open(path, os.O_PATH)
            os.unlink(path)
            os.chmod(f"/proc/self/fd/{descriptors[name]}", 0o666)  # only now that nobody else can open it
        yield descriptors
    finally:
        for descriptor in descriptors.values():
            os.close(descriptor)
