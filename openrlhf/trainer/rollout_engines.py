"""The driver's view of a policy's rollout engines: one `Engine`, however many actors serve it."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

import ray

from openrlhf.engine.protocol import Completion, Request


class EngineGroup:
    """One thread may `submit` while another waits in `collect`."""

    def __init__(self, actors: Sequence[Any]) -> None:
        self.actors = list(actors)
        self._lock = threading.Lock()

    def submit(self, requests: Sequence[Request]) -> None:
        raise NotImplementedError

    def collect(self) -> list[Completion]:
        raise NotImplementedError

    def drop_prefixes(self) -> None:
        """vLLM keeps its own until the next weight sync."""

    def run(self, method: str, *args: Any) -> list[Any]:
        return list(ray.get([getattr(actor, method).remote(*args) for actor in self.actors]))

    def _home(self, affinity: int) -> int:
        """It depends on no earlier request, so a resumed run routes as the first did."""
        return affinity % len(self.actors)


class LockstepEngines(EngineGroup):
    """Transformers engines decode only while they are asked to, so that results never depend on timing."""

    def __init__(self, actors: Sequence[Any]) -> None:
        super().__init__(actors)
        self._unsent: list[list[Request]] = [[] for _ in actors]
        self._awaited = [0] * len(actors)
        self._keeps_cache = False

    def submit(self, requests: Sequence[Request]) -> None:
        with self._lock:
            for request in requests:
                least_busy = self._awaited.index(min(self._awaited))
                engine = least_busy if request.affinity is None else self._home(request.affinity)
                self._unsent[engine].append(request)
                self._awaited[engine] += request.n
                self._keeps_cache |= request.keep_cache

    def collect(self) -> list[Completion]:
        with self._lock:
            busy = [engine for engine, awaited in enumerate(self._awaited) if awaited]
            unsent, self._unsent = self._unsent, [[] for _ in self.actors]
        results = ray.get([self.actors[engine].advance.remote(unsent[engine]) for engine in busy])
        with self._lock:
            for engine, completions in zip(busy, results, strict=True):
                self._awaited[engine] -= len(completions)
        return [completion for completions in results for completion in completions]

    def drop_prefixes(self) -> None:
        """A resumed run starts with no prefixes, so those of an evaluation must not reach the next step."""
        if self._keeps_cache:
            self._keeps_cache = False
            self.run("drop_prefixes")


class StreamingEngines(EngineGroup):
    """vLLM engines decode on their own. Siblings go to one engine, whose prefix cache serves their prompt."""

    def __init__(self, actors: Sequence[Any]) -> None:
        super().__init__(actors)
        self._turns = itertools.cycle(self.actors)
        self._awaited = 0
        # `ray.wait` would go through every sample in flight each time that one ends.
        self._ended: SimpleQueue[Future[Completion]] = SimpleQueue()

    def submit(self, requests: Sequence[Request]) -> None:
        for request in requests:
            with self._lock:
                actor = next(self._turns) if request.affinity is None else self.actors[self._home(request.affinity)]
                self._awaited += request.n
            for index in range(request.n):
                actor.sample.remote(request, index).future().add_done_callback(self._ended.put)

    def collect(self) -> list[Completion]:
        ended = [self._ended.get() for _ in range(self._ended.qsize() or min(1, self._awaited))]
        with self._lock:
            self._awaited -= len(ended)
        return [future.result() for future in ended]
