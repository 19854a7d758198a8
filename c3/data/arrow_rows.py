"""Rows from Parquet files, `save_to_disk` folders and the Hub. Their libraries are slow to import, so on demand."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Mapping
from pathlib import Path

from c3.errors import InputError, SetupError


def parquet_rows(path: Path) -> Iterator[dict[str, object]]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            schema = file.schema_arrow
            rows = (row for batch in file.iter_batches(1024) for row in batch.to_pylist(maps_as_pydicts="strict"))
            if "arrow.json" in str(pyarrow.struct(schema)):
                from datasets import Features

                features = Features.from_arrow_schema(schema)
                rows = (features.decode_example(row) for row in rows)
            yield from map(_plain, rows)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"cannot read it as Parquet: {error}") from None


def is_saved_dataset(folder: Path) -> bool:
    return (folder / "state.json").is_file() or (folder / "dataset_dict.json").is_file()


def saved_rows(folder: Path, split: str | None) -> Iterator[dict[str, object]]:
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
    yield from map(_plain, saved.with_format(None))


def hub_rows(hub_id: str, split: str, options: Mapping[str, object]) -> Iterator[dict[str, object]]:
    """`options` are keyword arguments of `datasets.load_dataset`."""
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


def _plain(value: object) -> object:
    """As JSON would hold it, without the nulls with which Arrow pads each mapping to the same keys."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value if value is None or isinstance(value, str | int | float) else str(value)
