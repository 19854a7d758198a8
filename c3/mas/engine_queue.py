"""Takes requests for several engines from any thread, and collects from each engine in turn."""

from __future__ import annotations

import threading
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from openrlhf.engine.protocol import Completion, Engine, Request


@dataclass
class _Awaited:
    engine: Engine
    requests: dict[int, Request] = field(default_factory=dict)
    samples: Counter[int] = field(default_factory=Counter)

    def add(self, requests: Sequence[Request]) -> None:
        self.engine.submit(requests)
        for request in requests:
            self.requests[request.id] = request
            self.samples[request.id] += request.n

    def take(self, request_id: int) -> Request:
        self.samples[request_id] -= 1
        if self.samples[request_id]:
            return self.requests[request_id]
        del self.samples[request_id]
        return self.requests.pop(request_id)


class EngineQueue:
    def __init__(self, engines: Iterable[Engine]) -> None:
        self._rotation = deque({id(engine): _Awaited(engine) for engine in engines}.values())
        self._lock = threading.Lock()

    def submit(self, requests: Sequence[tuple[Engine, Request]]) -> None:
        with self._lock:
            for awaited in self._rotation:
                if own := [request for engine, request in requests if engine is awaited.engine]:
                    awaited.add(own)

    def collect(self) -> list[tuple[Request, Completion]]:
        awaited = self._next_busy()
        if awaited is None:
            return []
        completions = awaited.engine.collect()
        with self._lock:
            return [(awaited.take(completion.request_id), completion) for completion in completions]

    def _next_busy(self) -> _Awaited | None:
        with self._lock:
            for _ in range(len(self._rotation)):
                self._rotation.rotate(-1)
                if self._rotation[-1].samples:
                    return self._rotation[-1]
        return None
