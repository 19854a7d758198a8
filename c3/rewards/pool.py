"""A pool of warm verifier processes that can be killed."""

from __future__ import annotations

import os
import pickle
import shutil
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from itertools import islice
from typing import Self

from c3.errors import InputError, SetupError
from c3.processes.cores import usable_cores
from c3.processes.fair_executor import FairExecutor, IsAbandoned, result_of
from c3.processes.fork_server import ForkServer
from c3.rewards.combine import combine
from c3.rewards.lane import Lane
from c3.rewards.routed_batch import RoutedBatch
from c3.rewards.scorer import ScoreRequest
from c3.rewards.supervisor import ABANDONED, Loss, Worker, WorkerLostError
from c3.rewards.worker import Job, Sharing
from c3.verifiers.base import Verdict, VerifierSpec
from c3.verifiers.registry import BUILT_IN

MAX_RESPONSE_CHARACTERS = 1_000_000
# A worker that dies while it is idle or starting says nothing about the call, so that is counted apart.
_ATTEMPTS: dict[Loss, int] = {"while judging": 2, "failed to start": 5, "killed before judging": 30}
_CLOSED = Verdict.error("the pool is closed")

_pools: weakref.WeakSet[VerifierPool] = weakref.WeakSet()


class VerifierPool:
    """A `Scorer` on this machine. Workers start when first needed. A forked process gets workers of its own.

    Batches take turns. While slow answers hold workers, up to `spare_workers` more serve the batches that are kept out.
    A verifier that takes many calls at once says so when a worker first meets it, and from then on has a `Lane`.
    """

    def __init__(self, workers: int | None = None, *, spare_workers: int = 0) -> None:
        if workers is not None and workers < 1:
            raise InputError(f"there must be at least one worker, not {workers}", field="workers")
        if spare_workers < 0:
            raise InputError(f"expected 0 or more, not {spare_workers}", field="spare_workers")
        self.size, self.spare_workers = workers or usable_cores(), spare_workers
        self._closed = False
        self._preload: tuple[str, ...] = ()
        self._start_afresh()
        _pools.add(self)

    def _start_afresh(self) -> None:
        self.restarts = 0
        self._lock = threading.Lock()
        self._fork_server = ForkServer()
        self._executor = FairExecutor(self.size, "verifier", self.spare_workers)
        self._workers: set[Worker] = set()
        self._idle: deque[Worker] = deque()
        self._lanes: dict[str, Lane] = {}
        self._scratch: str | None = None

    def score(self, requests: Sequence[ScoreRequest]) -> list[Verdict]:
        """One verdict a request, in order. Thread-safe. A fault is an `error` verdict, not an exception."""
        return result_of(self.submit(requests))

    def submit(self, requests: Sequence[ScoreRequest], client: Hashable = None) -> Future[list[Verdict]]:
        """`score` without the wait. Cancelling the future stops the work, whether it waits or runs."""
        jobs = [Job(spec, dict(one.row), one.response, one.prompt) for one in requests for spec in one.verifiers]
        weighted = [request.verifiers for request in requests]

        def gather(verdicts: list[Verdict]) -> list[Verdict]:
            rest = iter(verdicts)
            return [combine(specs, list(islice(rest, len(specs)))) for specs in weighted]

        return RoutedBatch(jobs, self._lane_of, partial(self._start, client), gather).future

    def preflight(self, specs: Iterable[VerifierSpec]) -> None:
        """Load each verifier in a worker. Raise `SetupError` if one cannot judge on this machine."""
        for spec in specs:
            batch = RoutedBatch([Job(spec, None)], self._lane_of, partial(self._start, None), list)
            (verdict,) = result_of(batch.future)
            if verdict.status == "error":
                raise SetupError(verdict.detail)

    def worker_pids(self) -> list[int]:
        with self._lock:
            shared = [pid for lane in self._lanes.values() for pid in lane.worker_pids()]
            return sorted([*shared, *(worker.pid for worker in self._workers)])

    def close(self) -> None:
        """End the workers, after giving their verifiers time to close. Calls still running get an `error`."""
        self._closed = True
        self._fork_server.close()
        self._executor.close()
        self._workers.clear()
        self._idle.clear()
        for lane in self._lanes.values():
            lane.executor.close()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _lane_of(self, job: Job) -> Lane | None:
        return self._lanes.get(job.spec.key) if self._lanes and not job.alone else None

    def _start(self, client: Hashable, lane: Lane | None, jobs: list[Job]) -> Future[list[Verdict | None]]:
        # A client's sums do not share one turn with its programs.
        owner = client, frozenset(job.spec.name for job in jobs)
        return (lane.executor if lane else self._executor).submit(partial(self._run, lane), jobs, list, owner)

    def _run(self, lane: Lane | None, job: Job, is_abandoned: IsAbandoned) -> Verdict | None:
        """None if the job turns out to belong in a lane."""
        if self._closed:
            return _CLOSED
        if lane is None and self._lane_of(job):
            return None
        if len(job.response) > MAX_RESPONSE_CHARACTERS:
            return Verdict(0.0, "malformed", f"the response has over {MAX_RESPONSE_CHARACTERS:,} characters")
        try:
            message = pickle.dumps(job)
        except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
            return Verdict.error(f"the row cannot be sent to a worker: {error}")
        if lane:
            verdict = lane.run(message, is_abandoned, lambda: self._closed)
            return _CLOSED if self._closed else verdict or self._run_alone(job, is_abandoned)
        # Only our own verifiers are loaded before the fork: a user's module may start threads.
        if job.spec.name in BUILT_IN and job.spec.name not in self._preload:
            self._preload += (job.spec.name,)
        losses: list[Loss] = []
        while not self._closed:
            if is_abandoned():
                return ABANDONED
            try:
                reply = self._run_on_worker(message, is_abandoned)
                if not isinstance(reply, Sharing):
                    return reply
                self._open_lane(job.spec, reply)
                return None
            except WorkerLostError as error:
                losses.append(error.loss)
                if losses.count(error.loss) == _ATTEMPTS[error.loss]:
                    return Verdict.error(f"{job.spec.name}: {error}, {len(losses)} times")
        return _CLOSED

    def _open_lane(self, spec: VerifierSpec, sharing: Sharing) -> None:
        with self._lock:
            if spec.key not in self._lanes:
                self._scratch = self._scratch or tempfile.mkdtemp(prefix="c3-pool-")
                self._lanes[spec.key] = Lane(spec.name, sharing, self._fork_server, self.size, self._scratch)

    def _run_alone(self, job: Job, is_abandoned: IsAbandoned) -> Verdict | None:
        """Only a worker with one call can tell whether a crash or an overrun is the answer's fault."""
        future = self._start(None, None, [job._replace(alone=True)])
        while not wait([future], 0.25).done:
            if is_abandoned() and future.cancel():
                return ABANDONED
        return future.result()[0]

    def _run_on_worker(self, message: bytes, is_abandoned: IsAbandoned) -> Verdict | Sharing:
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = Worker(self._fork_server, self._preload)
            with self._lock:
                self._workers.add(worker)
        try:
            return worker.run(message, is_abandoned)
        finally:
            if worker.is_alive:
                self._idle.append(worker)
            else:
                with self._lock:
                    self._workers.discard(worker)
                    self.restarts += 1


def _leave_workers_to_parent() -> None:
    for pool in _pools:
        pool._start_afresh()


os.register_at_fork(after_in_child=_leave_workers_to_parent)
