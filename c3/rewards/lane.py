"""The shared workers of one verifier that takes many calls at once."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from queue import LifoQueue

from c3.processes.fair_executor import FairExecutor, IsAbandoned
from c3.processes.fork_server import ForkServer
from c3.rewards.shared_supervisor import CallLostError, SharedWorker
from c3.rewards.supervisor import ABANDONED, WorkerLostError
from c3.rewards.worker import Sharing
from c3.verifiers.base import Verdict

_LOSSES = 2
_LOSSES_TO_OTHERS = 8


class Lane:
    """A call goes to a worker that has taken up its last one, so a function that blocks still uses every core."""

    def __init__(self, name: str, sharing: Sharing, fork_server: ForkServer, processes: int, scratch: str) -> None:
        self.executor = FairExecutor(sharing.calls_at_once, "lane")
        self._name, self._is_single = name, sharing.single_process
        self._new_worker = partial(SharedWorker, fork_server, scratch, sharing.single_process)
        self._workers: dict[int, SharedWorker] = {}
        self._lock = threading.Lock()
        self._free: LifoQueue[int] = LifoQueue()
        for place in range(processes):
            self._free.put(place)

    def run(self, job: bytes, is_abandoned: IsAbandoned, is_closed: Callable[[], bool]) -> Verdict | None:
        """None if the call must be judged again in a worker of its own."""
        losses = losses_to_others = 0
        while not (is_abandoned() or is_closed()):
            try:
                return self._call(job, is_abandoned)
            except CallLostError as error:
                if error.is_suspect and not self._is_single:
                    return None
                losses += error.is_suspect is not False
                losses_to_others += error.is_suspect is False
                if losses == _LOSSES or losses_to_others == _LOSSES_TO_OTHERS:
                    problem = f"{self._name}: {error}, {losses + losses_to_others} times"
                    return Verdict.error(problem) if self._is_single else None
        return ABANDONED

    def worker_pids(self) -> list[int]:
        return [worker.pid for worker in list(self._workers.values()) if worker.is_alive]

    def _call(self, job: bytes, is_abandoned: IsAbandoned) -> Verdict:
        place = 0 if self._is_single else self._free.get()
        release = (lambda: None) if self._is_single else partial(self._free.put, place)
        if is_abandoned():
            release()
            return ABANDONED
        try:
            with self._lock:
                if place not in self._workers or not self._workers[place].is_alive:
                    self._workers[place] = self._new_worker()
                worker = self._workers[place]
        except (WorkerLostError, OSError) as error:
            release()
            raise CallLostError(str(error), is_suspect=None) from error
        return worker.call(job, is_abandoned, release)
