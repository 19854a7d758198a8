"""A batch whose jobs run in several places, behind one future."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, InvalidStateError
from functools import partial

from c3.rewards.lane import Lane
from c3.rewards.worker import Job
from c3.verifiers.base import Verdict

Part = Future[list[Verdict | None]]


class RoutedBatch:
    """A job that comes back without a verdict is routed again. Cancelling `future` cancels every part."""

    def __init__(
        self,
        jobs: list[Job],
        lane_of: Callable[[Job], Lane | None],
        start: Callable[[Lane | None, list[Job]], Part],
        gather: Callable[[list[Verdict]], list[Verdict]],
    ) -> None:
        self.future: Future[list[Verdict]] = Future()
        self._jobs, self._lane_of, self._start, self._gather = jobs, lane_of, start, gather
        self._verdicts: dict[int, Verdict] = {}
        self._lock = threading.Lock()
        # These callbacks must not hold the batch: a cycle through the future would keep the jobs in memory.
        self._parts: list[Part] = []
        self.future.add_done_callback(partial(_cancel, self._parts))
        if jobs:
            self._route(range(len(jobs)))
        else:
            self.future.set_result(gather([]))

    def _route(self, places: Iterable[int]) -> None:
        by_lane: dict[Lane | None, list[int]] = {}
        for place in places:
            by_lane.setdefault(self._lane_of(self._jobs[place]), []).append(place)
        for lane, own in by_lane.items():
            part = self._start(lane, [self._jobs[place] for place in own])
            self._parts.append(part)
            part.add_done_callback(partial(self._collect, own))
        if self.future.done():
            _cancel(self._parts, self.future)

    def _collect(self, places: list[int], part: Part) -> None:
        with contextlib.suppress(CancelledError, InvalidStateError):  # The batch was cancelled meanwhile.
            try:
                judged = {place: verdict for place, verdict in zip(places, part.result(), strict=True) if verdict}
                with self._lock:
                    self._verdicts |= judged
                    is_last = len(self._verdicts) == len(self._jobs)
                if is_last:
                    self.future.set_result(self._gather([self._verdicts[place] for place in range(len(self._jobs))]))
                else:
                    self._route(place for place in places if place not in judged)
            except Exception as error:  # noqa: BLE001 - raised again to whoever waits
                self.future.set_exception(error)


def _cancel(parts: list[Part], whole: Future[list[Verdict]]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            parts.pop().cancel()
