"""The one reader of users' data files."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from os import PathLike
from pathlib import Path

from c3.data.arrow_rows import is_saved_dataset, parquet_rows, saved_rows
from c3.data.columns import clean_row
from c3.data.json_rows import json_rows
from c3.data.limits import MAX_ROW_CHARS
from c3.data.table_rows import table_rows
from c3.data.text import read_lines, refuse_code_fence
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
) -> Iterator[tuple[int, dict[str, object]]]:
    """Each row of a data file, of a `save_to_disk` folder or of standard input ("-"), with its number.

    `columns` maps our field names to the file's, `json_columns` names further fields that hold JSON text, and `split`
    chooses among those of a folder. A file without rows is an error.
    """
    columns = columns or {}
    return clean_rows(_raw_rows(Path(path), columns.values(), split), str(path), columns, json_columns)


def clean_rows(
    rows: Iterable[tuple[int, object]], origin: str, columns: Mapping[str, str], json_columns: Collection[str]
) -> Iterator[tuple[int, dict[str, object]]]:
    """Numbered rows from any source in their usual form, with every error placed in `origin`."""
    empty = True
    try:
        for number, raw in rows:
            try:
                row = clean_row(raw, columns, json_columns)
            except InputError as error:
                raise error.at(origin, number) from None
            empty = False
            yield number, row
    except InputError as error:
        raise error.at(origin) from None
    if empty:
        raise InputError("it has no rows", file=origin)


def data_suffix(path: Path) -> str:
    """The extension that tells the format: `.jsonl` for `train.JSONL.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _raw_rows(path: Path, mapped: Collection[str], split: str | None) -> Iterator[tuple[int, object]]:
    if path.is_dir():
        if not is_saved_dataset(path):
            raise InputError("this folder was not written by save_to_disk; name a data file in it")
        yield from enumerate(saved_rows(path, split), 1)
    elif path.suffix.lower() in (".parquet", ".pq") and path.is_file():
        yield from enumerate(parquet_rows(path), 1)
    else:
        yield from _text_rows(path, mapped)


def _text_rows(path: Path, mapped: Collection[str]) -> Iterator[tuple[int, object]]:
    suffix = data_suffix(path)
    # A JSON array may be one long line; its rows are measured after parsing.
    lines = read_lines(path, 32 * MAX_ROW_CHARS if suffix == ".json" else MAX_ROW_CHARS)
    head = []
    for line in lines:
        head.append(line)
        if line.strip():
            break
    else:
        return
    refuse_code_fence(head[-1])
    start = head[-1].lstrip()
    if suffix in _JSON_SUFFIXES or start.startswith("{") or (suffix not in _TABLE_SUFFIXES and start.startswith("[")):
        yield from json_rows(chain(head, lines))
    else:
        yield from table_rows(chain(head, lines), mapped)
