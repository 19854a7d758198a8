"""Coroutines and long iterations across the bridge. A coroutine runs in the event loop of the side that made it."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Future

    from .exchange import Bridge

_QUICK_POLLS, _POLL_SECONDS = 20, 0.002
_ITEMS_ONE_BY_ONE, _SHARE_AHEAD, _MOST_AHEAD = 1000, 8, 10_000


async def wait_for(bridge: Bridge, awaitable: Callable[[], object]) -> object:
    """The result of an awaitable of the other side. Our own tasks go on in the meantime."""
    import asyncio

    number, polls, cancel = bridge.ask("start", awaitable()), 0, False
    while not (outcome := bridge.ask("poll", number, cancel)):
        polls, cancel = polls + 1, False
        try:
            await asyncio.sleep(0 if polls < _QUICK_POLLS else _POLL_SECONDS)
        except asyncio.CancelledError:
            cancel = True
    return outcome[0]


class Tasks:
    """Runs our awaitables for the other side, a step each time that it asks."""

    def __init__(self) -> None:
        self._loop: AbstractEventLoop | None = None
        self._tasks: list[Future[object]] = []

    def start(self, awaitable: Any) -> int:
        import asyncio

        loop = asyncio._get_running_loop()
        if loop is None:
            loop = self._loop = self._loop or asyncio.new_event_loop()
        self._tasks.append(asyncio.ensure_future(awaitable, loop=loop))
        return len(self._tasks) - 1

    def poll(self, number: int, cancel: bool) -> tuple[object, ...]:
        """The task's result in a tuple, which is empty while it runs."""
        task = self._tasks[number]
        if cancel:
            task.cancel()
        if not (loop := task.get_loop()).is_running():
            loop.call_soon(loop.stop)
            loop.run_forever()
        return (task.result(),) if task.done() else ()


class ReadAhead:
    """Fetches the items of a long iteration in batches, once nothing else has happened for many of them."""

    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self._fetched: dict[int, tuple[object, collections.deque[object], BaseException | None]] = {}
        self.streak = 0

    def next(self, iterator: Any) -> Any:
        _, items, error = self._fetched.get(id(iterator), (None, None, None))
        if items is None:
            streak = self.streak
            count = 1 if streak < _ITEMS_ONE_BY_ONE else min(streak // _SHARE_AHEAD, _MOST_AHEAD)
            error, *fetched = self._bridge.ask("take", iterator, count)
            items, self.streak = collections.deque(fetched), streak + len(fetched)
            self._fetched[id(iterator)] = iterator, items, error
        if not items or (len(items) == 1 and error is None):
            del self._fetched[id(iterator)]
        if items:
            return items.popleft()
        raise error or StopIteration


def take(iterator: Any, count: int) -> tuple[object, ...]:
    """What ended the iteration or None, and then up to `count` items."""
    items = []
    try:
        for _ in range(count):
            items.append(next(iterator))
            if type(items[-1]) not in (int, float, str, tuple):  # a generator may change what it has yielded
                break
    except Exception as error:  # noqa: BLE001 - raised again on the other side
        return error, *items
    return None, *items
