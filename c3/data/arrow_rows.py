"""Rows from Parquet files, `save_to_disk` folders and the Hub. Their libraries are slow to import, so on demand."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from c3.data import limits
from c3.data.batches import BATCH_CHARS, BATCH_ROWS, Batch, RawRow
from c3.errors import InputError, SetupError
from c3.install import require

if TYPE_CHECKING:
    from pyarrow import RecordBatch
    from pyarrow.parquet import ParquetFile


def parquet_batches(path: Path) -> Iterator[Batch]:
    with _parquet(path) as file:
        rows = max(1, min(BATCH_ROWS, BATCH_CHARS // _row_bytes(file)))
        start, size = 1, 0
        for batch in file.iter_batches(rows, use_threads=False):
            size += batch.nbytes
            if size > limits.MAX_FILE_BYTES:
                raise limits.file_too_large()
            yield Batch(batch.num_rows, partial(_batch_rows, batch, start))
            start += batch.num_rows


def count_parquet_rows(path: Path) -> int:
    """Refuses a file over the size limit."""
    with _parquet(path) as file:
        rows, row_bytes = int(file.metadata.num_rows), _row_bytes(file)
        if _stated_bytes(file) > limits.MAX_FILE_BYTES:
            raise limits.file_too_large()
    if rows <= limits.MAX_ROWS and rows * row_bytes > limits.MAX_FILE_BYTES:
        return sum(batch.count for batch in parquet_batches(path))
    return rows


@contextmanager
def _parquet(path: Path) -> Iterator[ParquetFile]:
    require(f"{path}: reading Parquet", "data", "pyarrow")
    import pyarrow
    import pyarrow.parquet

    try:
        # Without a buffer, each column of a row group is read whole, and a file may be a single group.
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            yield file
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"cannot read it as Parquet: {error}") from None


def _stated_bytes(file: ParquetFile) -> int:
    return sum(file.metadata.row_group(index).total_byte_size for index in range(file.num_row_groups))


def _row_bytes(file: ParquetFile) -> int:
    """An estimate. The stated size counts a repeated value once, so the first row is measured too."""
    first = next(file.iter_batches(1, use_threads=False), None)
    return int(max(1, _stated_bytes(file) // max(1, file.metadata.num_rows), first.nbytes if first else 0))


def _batch_rows(batch: RecordBatch, start: int) -> Iterator[RawRow]:
    try:
        rows = batch.to_pylist(maps_as_pydicts="strict")
    except (ValueError, KeyError, OverflowError) as error:  # Text that is not UTF-8, a repeated key, a far date.
        if batch.num_rows == 1:
            yield start, InputError(f"cannot read it as Parquet: {error}")
        else:
            yield from (row for n in range(batch.num_rows) for row in _batch_rows(batch.slice(n, 1), start + n))
        return
    if any("arrow.json" in str(column.type) for column in batch.schema):
        require("reading the JSON columns of a Parquet file", "data", "datasets")
        from datasets import Features

        rows = map(Features.from_arrow_schema(batch.schema).decode_example, rows)
    for number, row in enumerate(rows, start):
        yield number, _plain_row(row)


def is_saved_dataset(folder: Path) -> bool:
    return (folder / "state.json").is_file() or (folder / "dataset_dict.json").is_file()


def saved_rows(folder: Path, split: str | None) -> Iterator[dict[str, object]]:
    require(f"{folder}: reading a save_to_disk folder", "data", "datasets")
    import datasets

    try:
        saved = datasets.load_from_disk(str(folder))
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"cannot read this save_to_disk folder: {error}") from None
    if isinstance(saved, datasets.DatasetDict):
        split = split or ("train" if len(saved) > 1 else next(iter(saved), ""))
        if split not in saved:
            raise InputError(f"it has no split '{split}'; it has {', '.join(map(str, saved))}")
        saved = saved[split]
    elif split not in (None, "train", str(saved.split)):
        raise InputError(f"it holds one data set, so there is no split '{split}' to choose")
    yield from map(_plain_row, saved.with_format(None))


def hub_rows(hub_id: str, split: str, options: Mapping[str, object]) -> Iterator[dict[str, object]]:
    """`options` are keyword arguments of `datasets.load_dataset`."""
    require(f"{hub_id}: it is not a local file, and reading it from the Hub", "data", "datasets")
    import datasets
    import httpx

    # Else the library also reports the load to a download counter, and asks the Hub's viewer service.
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = datasets.config.USE_PARQUET_EXPORT = False
    try:
        yield from map(_plain, datasets.load_dataset(hub_id, split=split, **options))
    except (FileNotFoundError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        raise InputError(f"it is not a local file, and the Hub did not give it: {error}", file=hub_id) from None
    except (OSError, httpx.HTTPError) as error:
        raise SetupError(
            f"cannot download the data set {hub_id} ({error}). Without a network, give a local file in its place"
        ) from None


def _plain_row(row: Mapping[str, object]) -> dict[str, object]:
    """Its own nulls stay, since one may be a missing answer."""
    return {name: _plain(value) for name, value in row.items()}


def _plain(value: object) -> object:
    """As JSON would hold it, without the nulls with which Arrow pads each mapping to the same keys."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value)
