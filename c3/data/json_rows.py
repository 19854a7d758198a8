"""Rows from JSON Lines, a JSON array, or indented objects that follow one another."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import chain, islice

from c3.data.batches import Batch, RawRow, batched, batches_of
from c3.data.columns import fold, known_name
from c3.data.strict_json import parse_json, parse_json_values
from c3.errors import InputError

_WRAPPER_KEYS = ("data", "rows", "records", "examples", "items")


def json_batches(lines: Iterator[str], mapped: Collection[str]) -> Iterator[Batch]:
    """Rows of JSON Lines are numbered by their line, others by their place in the file."""
    numbered = _filled(lines, 1)
    number, line = next(numbered)
    if _opens_a_document(line):
        ahead = list(islice(lines, 2))
        if not _is_broken_row(line, ahead):
            values = parse_json_values("".join([line, *ahead, *lines]), number)
            yield from batches_of(enumerate((row for value in values for row in _rows_in(value, mapped)), 1))
            return
        numbered = _filled(chain(ahead, lines), number + 1)
    [(_, first)] = _parsed([(number, line)])
    if isinstance(first, InputError) and not line.startswith("{"):
        following = list(islice(numbered, 1))
        if any(_opens_a_document(text) for _, text in following):  # The lines below this comment are not rows.
            raise first.at(None, number)
        numbered = chain(following, numbered)
    yield from batches_of(enumerate(_rows_in(first, mapped), number))
    yield from batched(numbered, len, _parsed)


def _filled(lines: Iterator[str], start: int) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(lines, start) if line and not line.isspace())


def _parsed(lines: list[tuple[int, str]]) -> Iterator[RawRow]:
    for number, line in lines:
        try:
            yield number, parse_json(line.rstrip("\n"), number)
        except InputError as error:
            yield number, error


def _opens_a_document(line: str) -> bool:
    line = line.strip()
    return line.startswith("[") or (line.startswith("{") and not line.rstrip(",").endswith("}"))


def _is_broken_row(line: str, following: list[str]) -> bool:
    """Whole objects with no comma between them are JSON Lines, though the line above them was cut short."""
    is_whole = [text.startswith("{") and text.rstrip().endswith("}") for text in following]
    return line.startswith("{") and is_whole == [True, True]


def _rows_in(value: object, mapped: Collection[str]) -> list[object]:
    rows = value if isinstance(value, list) else [value]
    if isinstance(value, dict) and not any(known_name(key) for key in value):
        wrapped = [value[key] for key in _WRAPPER_KEYS if isinstance(value.get(key), list)]
        is_row = bool(mapped) and {fold(name.partition(".")[0]) for name in mapped} <= set(map(fold, value))
        if len(wrapped) == 1 and not is_row and all(isinstance(row, dict) for row in wrapped[0]):
            rows = wrapped[0]
    return rows
