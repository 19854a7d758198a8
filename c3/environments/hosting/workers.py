"""A host's handles on its fork server and on each worker."""

from __future__ import annotations

import asyncio
import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import typing
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import reduction
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from c3.environments.hosting.requests import Failure, Reply, Request
from c3.environments.plan import Plan
from c3.errors import InputError, ProviderError

SETUP_SECONDS = 600.0
# How many times its limit a call may spend waiting for a core.
_PATIENCE = 8
_LAUNCH = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from c3.environments.hosting.server import main; main(*map(int, sys.argv[1:3]))"
)


class ForkServer:
    """It starts on demand, and again after it dies. One thread talks to it."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._thread = ThreadPoolExecutor(1, "c3-tool-forks")
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._control: Connection | None = None
        self._closed = False

    async def fork(self) -> Worker:
        forking = asyncio.wrap_future(self._thread.submit(self._fork))
        try:
            pid, control, end = await asyncio.shield(forking)
        except asyncio.CancelledError:
            forking.add_done_callback(self._discard)
            raise
        return Worker(self, pid, control, end)

    def end(self, pid: int, control: Connection, wait: bool) -> asyncio.Future[int | None]:
        """Kills a worker. With `wait` it gives the exit code, which is None if the server died and took it along."""

        def ask() -> int | None:
            with contextlib.suppress(OSError, EOFError):
                control.send(("wait" if wait else "kill", pid))
                return typing.cast(int | None, control.recv())
            return None

        return asyncio.wrap_future(self._thread.submit(ask))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._stop()
        self._thread.shutdown()
        if self._control:
            self._control.close()

    def _discard(self, forking: asyncio.Future[tuple[int, Connection, socket.socket]]) -> None:
        if not forking.cancelled() and forking.exception() is None:
            Worker(self, *forking.result()).kill()

    def _fork(self) -> tuple[int, Connection, socket.socket]:
        try:
            control = self._control if self._control and not self._control.poll() else self._start()
            ours, theirs = socket.socketpair()
            with theirs:
                control.send(("fork", 0))
                reduction.send_handle(control, theirs.fileno(), 0)
                return control.recv(), control, ours
        except (OSError, EOFError) as error:
            raise ProviderError(f"no process could be started for a tool or an environment: {error!r}") from error

    def _start(self) -> Connection:
        control, theirs = Pipe()
        with self._lock, theirs:
            if self._closed:
                raise OSError("the environments are closed")
            self._stop()
            self._process = subprocess.Popen(
                [sys.executable, "-uc", _LAUNCH, str(theirs.fileno()), str(os.getpid()), *map(str, sys.path)],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,  # What a tool prints must not mix with a command's results.
                start_new_session=True,  # Ctrl-C is for the driver to handle.
                env={**os.environ, "OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"},
            )
        control.send(self._plan)
        if not control.poll(SETUP_SECONDS):
            raise InputError(f"importing the tools and environments took over {SETUP_SECONDS:g} s", field="environment")
        try:
            failure = control.recv()
        except (EOFError, ConnectionError):
            raise InputError("importing the tools and environments ended the process", field="environment") from None
        if failure:
            raise InputError(failure.message, field=failure.field or "environment")
        self._control = control
        return control

    def _stop(self) -> None:
        if self._process:
            self._process.send_signal(signal.SIGHUP)
            self._process.wait()

    @property
    def is_closed(self) -> bool:
        return self._closed


class Worker:
    """One process, which does one request at a time."""

    def __init__(self, server: ForkServer, pid: int, control: Connection, end: socket.socket) -> None:
        self._server, self._pid, self._control, self._socket = server, pid, control, end
        self._socket.setblocking(False)

    @property
    def is_idle(self) -> bool:
        """False once it has ended: a worker between requests has nothing to say."""
        try:
            self._socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    async def ask(self, request: Request[Reply], seconds: float) -> Reply | Failure:
        """After a timeout, a crash or a cancellation, the worker is dead."""
        exchange = asyncio.ensure_future(self._exchange(pickle.dumps(request)))
        try:
            if await self._ends_within(exchange, seconds):
                return typing.cast(Reply | Failure, pickle.loads(exchange.result()))
            await self._abandon(exchange)
            return Failure("timeout", f"it did not finish within {seconds:g} seconds")
        except asyncio.CancelledError:
            await self._abandon(exchange)
            raise
        except (EOFError, OSError):
            self._socket.close()
        code = await self._server.end(self._pid, self._control, wait=True)
        if code is None:
            return Failure("service", "the process that starts the tools' processes has died")
        return Failure("crashed", f"its process died ({f'signal {-code}' if code < 0 else f'exit code {code}'})")

    def kill(self) -> None:
        if self._socket.fileno() >= 0:
            self._socket.close()
            if not self._server.is_closed:
                self._server.end(self._pid, self._control, wait=False)

    async def _abandon(self, exchange: asyncio.Future[bytes]) -> None:
        """The loop must let go of the socket before its number can be used again."""
        exchange.cancel()
        exchange.add_done_callback(lambda _: self.kill())
        await asyncio.gather(exchange, return_exceptions=True)

    async def _ends_within(self, exchange: asyncio.Future[bytes], seconds: float) -> bool:
        """Waiting for a free core does not count, so that a busy machine slows a call without failing it."""
        left, granted, before = seconds, 0.0, self._queued_seconds()
        while left > seconds / 100:
            if (await asyncio.wait([exchange], timeout=left))[0]:
                return True
            left = min(self._queued_seconds() - before, _PATIENCE * seconds) - granted
            granted += left
        return False

    def _queued_seconds(self) -> float:
        with contextlib.suppress(OSError, IndexError):
            return int(Path(f"/proc/{self._pid}/schedstat").read_text().split()[1]) / 1e9
        return 0.0

    # The framing is that of `multiprocessing.connection`, which the worker uses.
    async def _exchange(self, message: bytes) -> bytes:
        await asyncio.get_running_loop().sock_sendall(self._socket, len(message).to_bytes(4, "big") + message)
        return await self._read(int.from_bytes(await self._read(4), "big"))

    async def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (chunk := await asyncio.get_running_loop().sock_recv(self._socket, min(size - len(data), 1 << 18))):
                raise EOFError
            data += chunk
        return bytes(data)
