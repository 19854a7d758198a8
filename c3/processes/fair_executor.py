"""Threads that batches share fairly, so that a slow batch does not hold up quick ones."""

from __future__ import annotations

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")
Whole = TypeVar("Whole")
IsAbandoned = Callable[[], bool]

SLOW_SECONDS = 1.0
_TURN_SECONDS = 0.5
_POLL_SECONDS = 0.1
_LINGER_SECONDS = 5.0


@dataclass(eq=False, kw_only=True)
class _Share:
    running: int = 0
    seconds_this_turn: float = 0.0

    def ends_turn(self, seconds: float) -> bool:
        """Note that an item has finished after so long, and say whether it is the others' turn."""
        self.running -= 1
        self.seconds_this_turn += seconds
        if self.seconds_this_turn < _TURN_SECONDS:
            return False
        self.seconds_this_turn = 0.0
        return True


@dataclass(eq=False)
class _Batch(_Share):
    owner: _Owner
    run: Callable[[int], None]
    waiting: deque[int]


@dataclass(eq=False)
class _Owner(_Share):
    name: Hashable
    batches: dict[_Batch, None] = field(default_factory=dict)
    """Those with items that wait, in the order of their turns."""


Share = TypeVar("Share", bound=_Share)


class FairExecutor:
    """Runs `size` items at once. Thread-safe.

    A free thread goes to the owner that has the fewest, and to that owner's batch that has the fewest. Equals take
    turns, which are measured in time. While slow items hold threads, up to `spare` more serve those who are kept out.
    """

    def __init__(self, size: int, name: str, spare: int = 0) -> None:
        self._size, self._spare, self._name = size, spare, name
        self._changed = threading.Condition()
        self._owners: dict[Hashable, _Owner] = {}
        self._running_since: dict[int, float] = {}
        self._waiting = self._threads = 0
        self._closed = False

    def submit(
        self,
        function: Callable[[Item, IsAbandoned], Value],
        items: Sequence[Item],
        gather: Callable[[list[Value]], Whole],
        owner: Hashable = None,
    ) -> Future[Whole]:
        """What `gather` makes of the items' values. Cancelling drops the items that wait, and tells those that run."""
        future: Future[Whole] = Future()
        values: dict[int, Value] = {}

        def run(index: int) -> None:
            with contextlib.suppress(InvalidStateError):  # It was cancelled meanwhile.
                try:
                    value = function(items[index], future.done)
                    with self._changed:
                        values[index] = value
                        is_last = len(values) == len(items)
                    if is_last:
                        future.set_result(gather([values[place] for place in range(len(items))]))
                except Exception as error:  # noqa: BLE001 - raised again to whoever waits
                    future.set_exception(error)

        if not items:
            future.set_result(gather([]))
            return future
        with self._changed:
            while self._threads < min(self._size + self._spare, len(self._running_since) + self._waiting + len(items)):
                # A daemon, since an abandoned call to a provider must not keep the process from ending.
                threading.Thread(target=self._serve, name=self._name, daemon=True).start()
                self._threads += 1
            batch = _Batch(self._owners.setdefault(owner, _Owner(owner)), run, deque(range(len(items))))
            batch.owner.batches[batch] = None
            self._waiting += len(items)
            self._changed.notify(len(items))
        future.add_done_callback(lambda _: self._drop(batch))
        return future

    def close(self, seconds: float | None = None) -> None:
        """Wait, for so long at most, until the items that were submitted have run and the threads have ended."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._threads, seconds)

    def _serve(self) -> None:
        thread = threading.get_ident()
        with self._changed:
            while batch := self._await_turn():
                run, index = batch.run, batch.waiting.popleft()
                self._waiting -= 1
                if not batch.waiting:
                    del batch.owner.batches[batch]
                batch.running += 1
                batch.owner.running += 1
                self._running_since[thread] = time.monotonic()
                self._changed.release()
                try:
                    run(index)
                finally:
                    self._changed.acquire()
                self._finish(batch, time.monotonic() - self._running_since.pop(thread))
            self._threads -= 1
            if self._closed:
                self._changed.notify_all()

    def _await_turn(self) -> _Batch | None:
        """The batch whose item is next, or None once there has long been nothing to do."""
        while not (batch := self._choose()):
            if self._waiting:
                self._changed.wait(_POLL_SECONDS)  # An item that runs may become a slow one.
            elif self._closed or not (self._changed.wait(_LINGER_SECONDS) or self._waiting):
                return None
        return batch

    def _choose(self) -> _Batch | None:
        owners = (owner for owner in self._owners.values() if owner.batches)
        if len(self._running_since) >= self._size:
            recently = time.monotonic() - SLOW_SECONDS
            if sum(since > recently for since in self._running_since.values()) >= self._size:
                return None
            owners = (owner for owner in owners if self._is_kept_out(owner))
        owner = _least_served(owners)
        return _least_served(owner.batches) if owner else None

    def _is_kept_out(self, owner: _Owner) -> bool:
        if owner.running < self._size / len(self._owners):
            return True
        # Half of the spare threads are kept for other owners, as all the batches of this one may be slow.
        has_room = len(self._running_since) < self._size + self._spare // 2
        return has_room and any(not batch.running for batch in owner.batches)

    def _finish(self, batch: _Batch, seconds: float) -> None:
        owner = batch.owner
        if batch.ends_turn(seconds) and batch in owner.batches:
            owner.batches[batch] = owner.batches.pop(batch)
        if owner.ends_turn(seconds):
            self._owners[owner.name] = self._owners.pop(owner.name)
        self._forget_if_idle(owner)

    def _drop(self, batch: _Batch) -> None:
        with self._changed:
            batch.run = lambda index: None  # A cycle through the future would keep the items in memory.
            if batch.waiting:
                self._waiting -= len(batch.waiting)
                batch.waiting.clear()
                del batch.owner.batches[batch]
                self._forget_if_idle(batch.owner)

    def _forget_if_idle(self, owner: _Owner) -> None:
        if not owner.running and not owner.batches:
            del self._owners[owner.name]


def result_of(future: Future[Whole]) -> Whole:
    try:
        return future.result()
    finally:
        future.cancel()  # After Ctrl-C nobody waits for the rest.


def _least_served(shares: Iterable[Share]) -> Share | None:
    """The first of those with the fewest items running. Only a few of thousands can have any."""
    least = None
    for share in shares:
        if not share.running:
            return share
        if least is None or share.running < least.running:
            least = share
    return least
