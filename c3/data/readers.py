"""The one reader of users' data files."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain, repeat
from os import PathLike
from pathlib import Path

from c3.data import limits
from c3.data.arrow_rows import count_parquet_rows, is_saved_dataset, parquet_batches, saved_rows
from c3.data.bad_rows import BadRows
from c3.data.batches import Batch, batches_of
from c3.data.columns import clean_row
from c3.data.json_rows import json_batches
from c3.data.limits import MAX_ROW_CHARS
from c3.data.table_rows import table_batches
from c3.data.text import STDIN, count_lines, read_lines, refuse_code_fence
from c3.errors import InputError

_JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv")
DATA_SUFFIXES = (*_JSON_SUFFIXES, *_TABLE_SUFFIXES, ".parquet")


def read_rows(
    path: str | PathLike[str],
    *,
    columns: Mapping[str, str] | None = None,
    json_columns: Collection[str] = (),
    split: str | None = None,
    bad: BadRows | None = None,
) -> Iterator[tuple[int, dict[str, object]]]:
    """Each row of a data file, of a `save_to_disk` folder or of standard input ("-"), with its number.

    `columns` maps our field names to the file's, `json_columns` names further fields that hold JSON text, and `split`
    chooses among those of a folder. Rows that cannot be read go to `bad`, or else are raised together at the end.
    A file without rows is an error.
    """
    columns = columns or {}
    survey(Path(path), columns)
    with BadRows() if bad is None else nullcontext(bad) as found:
        for batch in file_batches(Path(path), columns, split):
            if batch.notice:
                print(f"warning: {path}: {batch.notice}", file=sys.stderr)
            for number, raw in batch.rows():
                try:
                    yield number, cleaned(raw, columns, json_columns)
                except InputError as error:
                    found.add(error.at(path, number))


def cleaned(raw: object, columns: Mapping[str, str], json_columns: Collection[str]) -> dict[str, object]:
    """A batch's row in its usual form."""
    if isinstance(raw, InputError):
        raise raw
    return clean_row(raw, columns, json_columns)


def file_batches(path: Path, columns: Mapping[str, str], split: str | None = None) -> Iterator[Batch]:
    return placed(_batches(path, columns, split), str(path))


def placed(batches: Iterable[Batch], origin: str) -> Iterator[Batch]:
    """The batches of one source, and its errors, under the name `origin`."""
    rows = 0
    try:
        for batch in batches:
            rows += batch.count
            yield replace(batch, file=origin)
            if rows > limits.MAX_ROWS:
                raise limits.too_many_rows()
    except InputError as error:
        raise error.at(origin) from None
    if not rows:
        raise InputError("it has no rows", file=origin)


def survey(path: Path, columns: Mapping[str, str]) -> int | None:
    """Refuse a file over the limits before any row is checked. Gives about how many it has, if that is cheap."""
    if path == STDIN or not path.is_file():
        return None
    try:
        if _is_parquet(path):
            if (rows := count_parquet_rows(path)) > limits.MAX_ROWS:
                raise limits.too_many_rows()
            return rows
        lines = count_lines(path, MAX_ROW_CHARS)
        if lines > limits.MAX_ROWS and data_suffix(path) != ".json":  # A row may take several lines.
            return sum(batch.count for batch in file_batches(path, columns))
    except InputError as error:
        raise error.at(path) from None
    return lines if data_suffix(path) in (".jsonl", ".ndjson") else None


def data_suffix(path: Path) -> str:
    """The extension that tells the format: `.jsonl` for `train.JSONL.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq") and path.is_file()


def _batches(path: Path, columns: Mapping[str, str], split: str | None) -> Iterator[Batch]:
    if path.is_dir():
        if not is_saved_dataset(path):
            raise InputError("this folder was not written by save_to_disk; name a data file in it")
        yield from batches_of(enumerate(saved_rows(path, split), 1))
    elif _is_parquet(path):
        yield from parquet_batches(path)
    else:
        yield from _text_batches(path, columns)


def _text_batches(path: Path, columns: Mapping[str, str]) -> Iterator[Batch]:
    suffix = data_suffix(path)
    # A JSON array may be one long line; its rows are measured after parsing.
    lines = read_lines(path, 8 * MAX_ROW_CHARS if suffix == ".json" else MAX_ROW_CHARS)
    blank = 0
    for first in lines:
        if first.strip():
            break
        blank += 1
    else:
        return
    refuse_code_fence(first)
    start, lines = first.lstrip(), chain(repeat("\n", blank), [first], lines)
    if suffix in _JSON_SUFFIXES or start.startswith("{") or (suffix not in _TABLE_SUFFIXES and start.startswith("[")):
        yield from json_batches(lines, columns.values())
    else:
        yield from table_batches(lines, columns)
