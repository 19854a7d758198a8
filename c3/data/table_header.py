"""Finds a table's separator and its row of column names, which may stand below a title or notes."""

from __future__ import annotations

import csv
from collections.abc import Collection
from typing import NamedTuple

from c3.data.columns import fold, known_name
from c3.data.names import PROMPT_COLUMNS
from c3.errors import InputError

SEPARATORS = ",;\t|"
_MOST_WIDE_NOTES = 3


class Header(NamedTuple):
    separator: str
    lines_above: int
    rows_above: int
    notice: str | None


class _Record(NamedTuple):
    lines_above: int
    rows_above: int
    filled: list[str]
    """Its cells that are not empty."""
    columns: set[int]
    """Where those stand. pandas leaves the first column without a name."""
    names: set[str]
    """The cells that are known or mapped names of columns."""


def find_header(head: list[str], separators: str, mapped: Collection[str]) -> Header:
    """`head` holds the first lines, and `mapped` the names that the user has given for columns."""
    given = {fold(part) for name in mapped for part in (name, name.partition(".")[0])}
    tables = {separator: _records(head, separator, given) for separator in separators}

    def evidence(separator: str) -> tuple[int, int]:
        best = max(tables[separator], key=lambda record: len(record.names), default=None)
        return (len(best.names), len(best.filled)) if best else (0, 0)

    separator = max(separators, key=evidence)
    records = tables[separator]
    header = max(records, key=lambda record: len(record.names), default=None)
    above = [record for record in records if header and record.rows_above < header.rows_above]
    if not (header and above and _is_plainly_header(header, above, given)):
        return Header(separator, 0, 0, None)
    number = header.rows_above + 1
    if sum(len(record.filled) >= len(header.filled) > 1 for record in above) > _MOST_WIDE_NOTES:
        raise InputError("this looks like the column names, but data stands above it; move it to the top", row=number)
    notice = f"the column names are in row {number}; what stands above them is skipped ({above[0].filled[0]!r:.60})"
    return Header(separator, header.lines_above, header.rows_above, notice)


def _is_plainly_header(record: _Record, above: list[_Record], given: set[str]) -> bool:
    """A row of data may hold words such as "text" and "label" too, so the first row must be no likely header."""
    if len(record.names) >= 2:
        return not above[0].names or not record.columns <= above[0].columns | {0}
    return bool(record.names & {*PROMPT_COLUMNS, *given}) and all(len(note.filled) == 1 for note in above)


def _records(head: list[str], separator: str, given: set[str]) -> list[_Record]:
    """Read leniently, since a title may hold quotes."""
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    records, lines_above = [], 0
    for rows_above, cells in enumerate(reader):
        if filled := [cell for cell in cells if cell.strip()]:
            short = (cell for cell in filled if len(cell) < 1000)
            names = {fold(cell) for cell in short if known_name(cell) or fold(cell) in given}
            columns = {index for index, cell in enumerate(cells) if cell.strip()}
            records.append(_Record(lines_above, rows_above, filled, columns, names))
        lines_above = reader.line_num
    return records
