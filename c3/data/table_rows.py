"""Rows from CSV and TSV files, as spreadsheets and people write them."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import chain, count, islice, zip_longest

from c3.data.batches import Batch, RawRow, batched
from c3.data.columns import fold, known_name
from c3.data.limits import MAX_ROW_CHARS
from c3.data.names import ANSWER_COLUMNS
from c3.data.table_header import SEPARATORS, find_header
from c3.errors import InputError

_LINES_TO_INSPECT = 50
_SPREADSHEET_ERROR = re.compile(r"#(N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!)|NaN|nan|NULL|[Nn]/[Aa]")
_ACCOUNTING_NEGATIVE = re.compile(r"\((\d[\d,]*\.\d+|\d\d+)\)|\d[\d,.]*-")
_EXPONENT = re.compile(r"-?\d(\.\d+)?[eE][-+]\d\d?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d[\d.\s]*,\d+")

Cells = list[str] | InputError


class QuotingError(InputError):
    """The rows around it may be misread too, so it is never skipped."""


@dataclass(frozen=True)
class _Table:
    separator: str
    names: list[str]
    answers: list[str]
    responses: list[str]

    def rows(self, records: list[tuple[int, Cells]]) -> Iterator[RawRow]:
        for number, cells in records:
            try:
                yield number, cells if isinstance(cells, InputError) else self._row(number, cells)
            except InputError as error:
                yield number, error

    def _row(self, number: int, cells: list[str]) -> dict[str, str | None]:
        row = _named_cells(number, cells, self.names, self.separator)
        for name in self.answers:
            if cell := row[name]:
                row[name] = _answer(cell.strip(), self.separator, number, name)
        # An empty cell is a missing value, but an empty response is an answer like any other.
        for name in self.responses:
            if (index := self.names.index(name)) < len(cells):
                row[name] = cells[index]
        return row


def table_batches(lines: Iterator[str], columns: Mapping[str, str]) -> Iterator[Batch]:
    """Rows are numbered as a spreadsheet shows them. `columns` maps our names to the file's."""
    csv.field_size_limit(MAX_ROW_CHARS)
    head = list(islice(lines, _LINES_TO_INSPECT))
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', head[0], re.IGNORECASE):
        del head[0]
    header = find_header(head, declared[1] if declared else SEPARATORS, columns.values())
    separator, head = header.separator, head[header.lines_above :]
    first = next((line for line in head if line.strip()), "")
    records = _records(chain(head, lines), separator, f"{separator} " in first, header.rows_above + 1)
    number, cells = next(records, (0, []))
    if isinstance(cells, InputError):
        raise cells.at(None, number)
    if cells:
        names = _column_names(number, cells)
        answers, responses = (_read_as(kind, names, columns) for kind in (ANSWER_COLUMNS, ["response"]))
        table = _Table(separator, names, answers, responses)
        for index, batch in enumerate(batched(records, _chars, table.rows)):
            yield batch if index else replace(batch, notice=header.notice)


def _read_as(kind: Collection[str], names: list[str], columns: Mapping[str, str]) -> list[str]:
    """The file's columns that serve as one of `kind`, by a mapping or by a name that no mapping replaces."""
    sources = {known_name(ours): fold(theirs) for ours, theirs in columns.items()}
    wanted = {sources.get(ours, ours) for ours in kind}
    return [name for name in names if fold(name) in wanted]


def _records(lines: Iterator[str], separator: str, spaced: bool, start: int) -> Iterator[tuple[int, Cells]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)
    for number in count(start):
        try:
            cells = next(reader, None)
        except csv.Error as error:
            advice = 'a cell with a quote in it is written "like ""this"""'
            yield number, QuotingError(f"cannot split it into cells ({error}); {advice}")
            continue
        if cells is None:
            return
        if any(map(str.strip, cells)):
            yield number, cells


def _chars(cells: Cells) -> int:
    return sum(map(len, cells)) if isinstance(cells, list) else 0


def _column_names(number: int, header: list[str]) -> list[str]:
    names = [name.strip() for name in header]
    for index, name in enumerate(names):
        if name and name in names[:index]:
            raise InputError(f"two columns are named '{name}'", row=number)
    # pandas writes its index as a first column without a name.
    return [names[0] or "index", *names[1:]]


def _named_cells(number: int, cells: list[str], names: list[str], separator: str) -> dict[str, str | None]:
    for index, cell in enumerate(cells):
        if cell.strip() and (index >= len(names) or not names[index]):
            raise InputError(
                f"cell {index + 1} has no column name above it; put text that holds {separator!r} in double quotes, "
                "and the column names in the first row",
                row=number,
            )
    if fold(cells[0]).rstrip(":") in ("total", "totals", "grand_total"):
        raise InputError("this is a spreadsheet's row of totals; remove it", row=number)
    return {name: cell if cell.strip() else None for name, cell in zip_longest(names, cells, fillvalue="") if name}


def _answer(cell: str, separator: str, number: int, name: str) -> str:
    if _SPREADSHEET_ERROR.fullmatch(cell):
        raise InputError(f"'{cell}' is a spreadsheet's error or missing value, not an answer", row=number, field=name)
    if _ACCOUNTING_NEGATIVE.fullmatch(cell):
        raise InputError(f"'{cell}' may be a negative number; write one as -1234.5", row=number, field=name)
    if separator == ";" and _DECIMAL_COMMA.fullmatch(cell):
        raise InputError(
            f"'{cell}' may have a decimal comma; write a number as 1234.5, and a list as '1, 5'", row=number, field=name
        )
    # Spreadsheets write 1250 as 1.25E+03, which as mathematics is 1.25 times E, plus 3.
    return format(Decimal(cell).normalize(), "f") if _EXPONENT.fullmatch(cell) else cell
