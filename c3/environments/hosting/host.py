"""One machine's workers: a pool for plain functions, and a process of its own for each stateful episode."""

from __future__ import annotations

import asyncio
import typing
from concurrent.futures import ThreadPoolExecutor

from c3.environments.hosting.requests import Close, Failure, Reply, Request, RunPython
from c3.environments.hosting.server import allow_many_files
from c3.environments.hosting.workers import ForkServer, Worker
from c3.environments.plan import PYTHON, Plan
from c3.environments.python_tool import PythonTool
from c3.errors import InputError, ProviderError, SetupError

_CLOSE_SECONDS = 5.0


class Host:
    """All of its methods run on one event loop. A key names one call, or one episode's process."""

    def __init__(self, plan: Plan) -> None:
        allow_many_files()
        self._server = ForkServer(plan)
        self._slots = asyncio.Semaphore(plan.settings.tool_concurrency)
        self._idle: list[Worker] = []
        self._owned: dict[str, Worker] = {}
        self._running: dict[str, asyncio.Task[object]] = {}
        self._closing: set[asyncio.Task[object]] = set()
        self._closes_games = bool(plan.gym)
        self._python = PythonTool(plan.settings) if PYTHON in plan.tools else None
        self._threads = ThreadPoolExecutor(plan.settings.tool_concurrency, "c3-python-tool")

    async def request(self, key: str, request: Request[Reply], seconds: float) -> Reply | Failure:
        task = self._running[key] = asyncio.create_task(self._serve(key, request, seconds))
        try:
            return await task
        except asyncio.CancelledError:
            return Failure("service", "the call was abandoned")
        except InputError as error:
            return Failure("input", error.message, error.field)
        except (ProviderError, SetupError) as error:
            return Failure("service", str(error))
        finally:
            del self._running[key]

    async def release(self, key: str) -> None:
        """Ends the key's running request, and its process."""
        if task := self._running.get(key):
            task.cancel()
            await asyncio.wait([task])
        if worker := self._owned.pop(key, None):
            if self._closes_games and worker.is_idle:
                self._closing.add(closing := asyncio.create_task(worker.ask(Close(), _CLOSE_SECONDS)))
                await closing
                self._closing.remove(closing)
            worker.kill()

    async def close(self) -> None:
        await asyncio.gather(*map(self.release, {*self._running, *self._owned}))
        await asyncio.gather(*self._closing)
        while self._idle:
            self._idle.pop().kill()
        self._server.close()
        self._threads.shutdown(cancel_futures=True)
        if self._python:
            self._python.close()

    async def _serve(self, key: str, request: Request[Reply], seconds: float) -> Reply | Failure:
        async with self._slots:
            if isinstance(request, RunPython):
                assert self._python
                running = self._threads.submit(self._python.run, request.code)
                return typing.cast(Reply, await asyncio.wrap_future(running))
            if request.process == "pooled":
                worker = await self._idle_worker()
                reply = await worker.ask(request, seconds)
                self._idle.append(worker)
                return reply
            if request.process == "new":
                self._owned[key] = await self._server.fork()
            elif key not in self._owned:
                return Failure("service", "the environment was lost when its host started anew")
            elif not self._owned[key].is_idle:
                return Failure("gone", "its process had ended")
            return await self._owned[key].ask(request, seconds)

    async def _idle_worker(self) -> Worker:
        while self._idle:
            if (worker := self._idle.pop()).is_idle:
                return worker
            worker.kill()
        return await self._server.fork()
