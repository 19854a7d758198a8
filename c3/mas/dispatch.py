"""The async sampler: it runs a rollout's episodes, and batches the turns that they wait for."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

from c3.mas.sampler import Sample, Sampler, Turn

Admission = Literal["lockstep", "waves", "free"]
"""When a turn joins the batch. A batch's make-up changes rounding, so only `free` makes samples depend on timing.

`lockstep`: after each sample that ends, for episodes that wait for nothing but one sampler.
`waves`: once every episode has asked for its next turn. Tools still run beside each other and beside decoding.
`free`: at once.
"""


@dataclass(frozen=True)
class _Queued:
    order: tuple[int, ...]
    sampler: Sampler
    turn: Turn


class Dispatcher:
    """Every task that it spawns is either busy or waiting for exactly one sample, so it can tell when all wait."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._tasks: set[asyncio.Task[None]] = set()
        self._queue: list[_Queued] = []
        self._draws: dict[tuple[int, int], asyncio.Future[Sample]] = {}
        self._in_flight: Counter[Sampler] = Counter()
        self._collecting: dict[Sampler, asyncio.Future[list[Sample]]] = {}
        self._ended: list[asyncio.Task[None]] = []
        self._changed = asyncio.Event()

    def spawn(self, branch: Coroutine[object, object, None]) -> None:
        task = asyncio.create_task(branch)
        self._tasks.add(task)
        task.add_done_callback(self._on_end)

    def sample(self, sampler: Sampler, turn: Turn, order: tuple[int, ...]) -> list[asyncio.Future[Sample]]:
        """A future for each of the turn's samples; spawn a task to await each. `order` sorts a batch."""
        self._queue.append(_Queued(order, sampler, turn))
        draws = {(turn.id, index): asyncio.get_running_loop().create_future() for index in range(turn.n)}
        self._draws |= draws
        self._changed.set()
        return list(draws.values())

    async def run(self) -> None:
        """Until every task has ended. The first to fail ends them all."""
        threads = ThreadPoolExecutor(thread_name_prefix="sample")
        try:
            while self._tasks or self._ended:
                await self._changed.wait()
                self._changed.clear()
                while self._ended:
                    self._ended.pop(0).result()
                self._deliver()
                self._advance(threads)
        finally:
            threads.shutdown(wait=False)
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, *self._ended, return_exceptions=True)

    def _on_end(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        self._ended.append(task)
        self._changed.set()

    def _deliver(self) -> None:
        for sampler in [sampler for sampler, job in self._collecting.items() if job.done()]:
            samples = self._collecting.pop(sampler).result()
            if not samples:
                raise RuntimeError(f"the sampler went idle with {self._in_flight[sampler]} messages unwritten")
            self._in_flight[sampler] -= len(samples)
            for sample in samples:
                self._draws.pop((sample.turn_id, sample.index)).set_result(sample)

    def _advance(self, threads: ThreadPoolExecutor) -> None:
        all_wait = len(self._tasks) == len(self._draws)
        if self._admission == "lockstep" and not all_wait:
            return
        if self._admission != "waves" or (all_wait and not self._in_flight.total()):
            self._submit()
        for sampler, awaited in self._in_flight.items():
            if awaited and sampler not in self._collecting:
                job = self._collecting[sampler] = asyncio.get_running_loop().run_in_executor(threads, sampler.collect)
                job.add_done_callback(lambda _: self._changed.set())

    def _submit(self) -> None:
        batches: dict[Sampler, list[Turn]] = {}
        for queued in sorted(self._queue, key=lambda queued: queued.order):
            batches.setdefault(queued.sampler, []).append(queued.turn)
        self._queue = []
        for sampler, turns in batches.items():
            sampler.submit(turns)
            self._in_flight[sampler] += sum(turn.n for turn in turns)
