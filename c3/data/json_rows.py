"""Rows from JSON Lines, a JSON array, or indented objects that follow one another."""

from __future__ import annotations

from collections.abc import Iterator

from c3.data.columns import known_name
from c3.data.strict_json import parse_json, parse_json_values
from c3.errors import InputError

_WRAPPER_KEYS = ("data", "rows", "records", "examples", "items")


def json_rows(lines: Iterator[str]) -> Iterator[tuple[int, object]]:
    """Rows of JSON Lines are numbered by their line, others by their place in the file."""
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    for index, (number, line) in enumerate(numbered):
        if index == 0 and _opens_a_document(line):
            values = parse_json_values(line + "".join(lines), number)
            yield from enumerate((row for value in values for row in _rows_in(value)), 1)
            return
        try:
            value = parse_json(line.rstrip("\n"), number)
        except InputError as error:
            raise error.at(None, number) from None
        rows = _rows_in(value) if index == 0 else [value]
        yield from enumerate(rows, number)


def _opens_a_document(line: str) -> bool:
    line = line.strip()
    return line.startswith("[") or (line.startswith("{") and not line.rstrip(",").endswith("}"))


def _rows_in(value: object) -> list[object]:
    if isinstance(value, list):
        return value
    if isinstance(value, dict) and not any(known_name(key) for key in value):
        wrapped = [value[key] for key in _WRAPPER_KEYS if isinstance(value.get(key), list)]
        if len(wrapped) == 1 and all(isinstance(row, dict) for row in wrapped[0]):
            return list(wrapped[0])
    return [value]
