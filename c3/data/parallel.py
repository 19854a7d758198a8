"""Runs one function over a stream of work on all cores, once there proves to be enough of it."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import chain, islice
from typing import TypeVar

from c3.errors import InputError, SetupError
from c3.processes.cores import usable_cores

SERIAL_ITEMS = 4
"""These are done in this process: small sets need no others, and the others inherit what these have imported."""
_MOST_WORKERS = 8  # One process reads for them all, and cannot feed more.

Item = TypeVar("Item")
Result = TypeVar("Result")

_inherited: list[Callable[..., object]] = []


def ordered_map(function: Callable[[Item], Result], items: Iterator[Item]) -> Generator[Result, None, None]:
    """Like `map`. Workers are forked, so only items and results are pickled, and no verifier is loaded anew."""
    yield from map(function, islice(items, SERIAL_ITEMS))
    workers = min(usable_cores(), _MOST_WORKERS)
    if workers == 1 or multiprocessing.current_process().daemon:
        yield from map(function, items)
    elif ahead := list(islice(items, 1)):
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker, (function,))
        try:
            yield from _in_order(pool, chain(ahead, items), 2 * workers)
        except BrokenProcessPool:
            raise SetupError("a process that was checking rows died; the machine may be out of memory") from None
        finally:
            pool.shutdown(cancel_futures=True)


def _in_order(pool: ProcessPoolExecutor, items: Iterator[Item], in_flight: int) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    failure = None
    try:
        for item in items:
            pending.append(pool.submit(_call, item))  # type: ignore[arg-type]
            if len(pending) > in_flight:
                yield pending.popleft().result()
    except InputError as error:  # What was read before the failure is still reported.
        failure = error
    while pending:
        yield pending.popleft().result()
    if failure:
        raise failure


def _start_worker(function: Callable[..., object]) -> None:
    _inherited.append(function)
    # A terminal and a scheduler signal every process. The parent decides, and the workers end with it.
    for number in (signal.SIGINT, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(item: object) -> object:
    return _inherited[-1](item)
