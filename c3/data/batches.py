"""Rows on their way from a reader, still unparsed where the format allows, so that any process can take them on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from c3.errors import InputError

BATCH_ROWS = 1000
BATCH_CHARS = 4 * 2**20

RawRow = tuple[int, object]
"""A row's number, and its value or the `InputError` of a row that could not be read."""
Item = TypeVar("Item")


@dataclass(frozen=True)
class Batch:
    count: int
    rows: Callable[[], Iterable[RawRow]]
    """It can be pickled."""
    file: str = ""
    notice: str | None = None
    """Something that the reader passed over, which the user is to be told."""


def batched(
    items: Iterable[tuple[int, Item]],
    chars: Callable[[Item], int],
    parse: Callable[[list[tuple[int, Item]]], Iterable[RawRow]],
) -> Iterator[Batch]:
    """If the reading fails, the rows before that still come out first."""
    pending: list[tuple[int, Item]] = []
    size, failure = 0, None
    try:
        for item in items:
            pending.append(item)
            size += chars(item[1])
            if len(pending) == BATCH_ROWS or size >= BATCH_CHARS:
                yield Batch(len(pending), partial(parse, pending))
                pending, size = [], 0
    except InputError as error:
        failure = error
    if pending:
        yield Batch(len(pending), partial(parse, pending))
    if failure:
        raise failure


def batches_of(rows: Iterable[RawRow]) -> Iterator[Batch]:
    """For rows that are parsed already."""
    return batched(rows, _text_chars, list)


def _text_chars(row: object) -> int:
    return sum(len(value) for value in row.values() if isinstance(value, str)) if isinstance(row, dict) else 0
