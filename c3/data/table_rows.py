"""Rows from CSV and TSV files, as spreadsheets and people write them."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection, Iterator
from decimal import Decimal
from itertools import chain, islice

from c3.data.columns import fold, known_name
from c3.data.limits import MAX_ROW_CHARS
from c3.data.names import ANSWER_COLUMNS
from c3.errors import InputError

_SEPARATORS = ",;\t|"
_LINES_TO_INSPECT = 20
_SPREADSHEET_ERROR = re.compile(r"#(N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!)|NaN|nan|NULL|[Nn]/[Aa]")
_ACCOUNTING_NEGATIVE = re.compile(r"\((\d[\d,]*\.\d+|\d\d+)\)|\d[\d,.]*-")
_EXPONENT = re.compile(r"-?\d(\.\d+)?[eE][-+]\d\d?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d[\d.\s]*,\d+")


def table_rows(lines: Iterator[str], mapped: Collection[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Rows are numbered as a spreadsheet shows them. `mapped` holds the column names that the user has given."""
    head = list(islice(lines, _LINES_TO_INSPECT))
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', head[0], re.IGNORECASE):
        separator = declared.group(1)
        del head[0]
    else:
        separator = _guess_separator(head)
    first = next((line for line in head if line.strip()), "")
    records = _records(chain(head, lines), separator, spaced=f"{separator} " in first)
    top = list(islice(records, _LINES_TO_INSPECT))
    if not top:
        return
    _refuse_rows_above_header(top, mapped)
    names = _column_names(*top[0])
    answers = [name for name in names if known_name(name) in ANSWER_COLUMNS]
    for number, cells in chain(top[1:], records):
        row = _named_cells(number, cells, names, separator)
        for name in answers:
            if name in row:
                row[name] = _answer(row[name].strip(), separator, number, name)
        yield number, row


def _guess_separator(head: list[str]) -> str:
    lines = [line for line in head if line.strip()]

    def evidence(separator: str) -> tuple[int, int]:
        split = [re.sub('"[^"]*"', lambda m: m.group().replace(separator, ""), line).split(separator) for line in lines]
        known = [sum(bool(known_name(cell.strip().strip('"'))) for cell in cells) for cells in split]
        return max(known, default=0), len(split[0]) if split else 0

    return max(_SEPARATORS, key=evidence)


def _records(lines: Iterator[str], separator: str, spaced: bool) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(MAX_ROW_CHARS)
    number = 0
    try:
        for number, cells in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True), 1):
            if any(cell.strip() for cell in cells):
                yield number, cells
    except csv.Error as error:
        message = f'cannot split it into cells ({error}); a cell with a quote in it is written "like ""this"""'
        raise InputError(message, row=number + 1) from None


def _refuse_rows_above_header(top: list[tuple[int, list[str]]], mapped: Collection[str]) -> None:
    given = {fold(name) for name in mapped}
    counts = [sum(bool(known_name(cell)) or fold(cell) in given for cell in cells) for _, cells in top]
    best = counts.index(max(counts))
    if counts[0] == 0 and counts[best] >= 2:
        raise InputError("the column names must be in the first row; remove the rows above this one", row=top[best][0])


def _column_names(number: int, header: list[str]) -> list[str]:
    names = [name.strip() for name in header]
    for index, name in enumerate(names):
        if name and name in names[:index]:
            raise InputError(f"two columns are named '{name}'", row=number)
    # pandas writes its index as a first column without a name.
    return [names[0] or "index", *names[1:]]


def _named_cells(number: int, cells: list[str], names: list[str], separator: str) -> dict[str, str]:
    for index, cell in enumerate(cells):
        if cell.strip() and (index >= len(names) or not names[index]):
            raise InputError(
                f"cell {index + 1} has no column name above it; put text that holds {separator!r} in double quotes, "
                "and the column names in the first row",
                row=number,
            )
    if fold(cells[0]).rstrip(":") in ("total", "totals", "grand_total"):
        raise InputError("this is a spreadsheet's row of totals; remove it", row=number)
    # An empty cell is a missing value, but an empty response is an answer like any other.
    return {
        name: cell for name, cell in zip(names, cells, strict=False) if cell.strip() or known_name(name) == "response"
    }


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
