"""The loop of a worker process that judges many calls of one verifier at once, on one event loop."""

from __future__ import annotations

import asyncio
import contextlib
import json
import mmap
import pickle
import resource
import signal
import threading
from collections.abc import Coroutine, Generator
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, ContextVar
from functools import partial
from multiprocessing.connection import Connection

from c3.errors import C3Error
from c3.rewards.worker import OUT_OF_MEMORY, Job, encode, failure, prepared, stop
from c3.verifiers.base import Verdict
from c3.verifiers.registry import build_verifier, close_verifiers
from c3.verifiers.user import MOST_CALLS_AT_ONCE

NUMBER_BYTES = 8
"""A message is a call's number and its pickled job. The number alone cancels that call."""
_CANCEL_SECONDS = 1.0

_call: ContextVar[int] = ContextVar("call", default=0)


def holder_page(path: str) -> memoryview:
    """One number that both processes see: the call whose code now holds the event loop, or 0."""
    with open(path, "r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), NUMBER_BYTES)).cast("Q")


def serve_calls(page: str, scratch: str, connection: Connection) -> None:
    """Judge until the pool hangs up or sends SIGTERM. A reply is `[number, limits]` or `[number, verdict]`."""
    signal.signal(signal.SIGTERM, stop)
    with contextlib.suppress(ValueError, OSError):  # Each call may hold a socket.
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    server = _Server(connection, holder_page(page), scratch)
    try:
        server.run()
    except (EOFError, ConnectionError):
        pass
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        server.cancel_all()
        close_verifiers()


class _Server:
    def __init__(self, connection: Connection, holder: memoryview, scratch: str) -> None:
        self._connection, self._holder, self._scratch = connection, holder, scratch
        self._tasks: dict[int, asyncio.Task[Verdict]] = {}
        self._is_preloaded = self._is_ending = False
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(MOST_CALLS_AT_ONCE))
        self._loop.set_task_factory(self._new_task)  # type: ignore[arg-type]
        asyncio.set_event_loop(self._loop)

    def run(self) -> None:
        first = self._connection.recv_bytes()
        # A user's module may run an event loop when it is imported. Each call meets a failure again, and reports it.
        with contextlib.suppress(C3Error):
            build_verifier(pickle.loads(first[NUMBER_BYTES:]).spec)
        self._loop.call_soon(self._take, first)
        threading.Thread(target=self._listen, daemon=True).start()
        self._loop.run_forever()

    def cancel_all(self) -> None:
        self._is_ending = True
        if tasks := [task for task in self._tasks.values() if task.cancel()]:
            with contextlib.suppress(RuntimeError):  # The pool hung up meanwhile, which stops the loop.
                self._loop.run_until_complete(asyncio.wait(tasks, timeout=_CANCEL_SECONDS))

    def _listen(self) -> None:
        try:
            while True:
                self._loop.call_soon_threadsafe(self._take, self._connection.recv_bytes())
        except (EOFError, OSError):
            self._loop.call_soon_threadsafe(self._loop.stop)

    def _take(self, message: bytes) -> None:
        number = int.from_bytes(message[:NUMBER_BYTES])
        if len(message) > NUMBER_BYTES and not self._is_ending:
            context = Context()
            context.run(_call.set, number)
            task = self._loop.create_task(self._judge(number, message[NUMBER_BYTES:]), context=context)
            self._tasks[number] = task
            task.add_done_callback(partial(self._finish, number))
        elif number in self._tasks:
            self._tasks[number].cancel()

    async def _judge(self, number: int, message: bytes) -> Verdict:
        job: Job = pickle.loads(message)
        try:
            verifier = build_verifier(job.spec)
            if not self._is_preloaded:
                verifier.scratch = self._scratch
                verifier.preload()
                self._is_preloaded = True
            if job.row is None:
                await asyncio.to_thread(verifier.preflight)
                return Verdict(1.0, "correct")
            self._reply(number, json.dumps(prepared(verifier, job.row, job.response)).encode())
            try:
                return await verifier.verify_async(job.row, job.response, job.prompt)
            except MemoryError:
                if verifier.delegates:
                    raise
                return OUT_OF_MEMORY
        except Exception as error:  # noqa: BLE001 - a verifier's bug must reach the user as an `error`, with its place
            return failure(job.spec, error)

    def _finish(self, number: int, task: asyncio.Task[Verdict]) -> None:
        del self._tasks[number]
        if not self._is_ending:  # Else the pool has the call judged again.
            problem = "it was cancelled" if task.cancelled() else task.exception()
            self._reply(number, encode(Verdict.error(f"the verifier failed: {problem}") if problem else task.result()))

    def _reply(self, number: int, body: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # The listener stops the loop.
            self._connection.send_bytes(b"[%d,%b]" % (number, body))

    def _new_task(
        self, loop: asyncio.AbstractEventLoop, work: Coroutine[object, object, object], context: Context | None = None
    ) -> asyncio.Task[object]:
        """Tasks that a call starts inherit its number."""
        return asyncio.Task(_Marked(work, self._holder), loop=loop, context=context)


class _Marked(Coroutine[object, object, object]):
    """A coroutine that shows the number of its call during each of its steps."""

    def __init__(self, work: Coroutine[object, object, object], holder: memoryview) -> None:
        self._work, self._holder = work, holder

    def send(self, value: object) -> object:
        self._holder[0] = _call.get()
        try:
            return self._work.send(value)
        finally:
            self._holder[0] = 0

    def throw(self, *exception: object) -> object:
        self._holder[0] = _call.get()
        try:
            return self._work.throw(*exception)  # type: ignore[call-overload]
        finally:
            self._holder[0] = 0

    def close(self) -> None:
        self._work.close()

    def __await__(self) -> Generator[object, object, object]:
        return self._work.__await__()

    def __getattr__(self, name: str) -> object:
        return getattr(self._work, name)  # Libraries such as anyio look at a task's frame.
