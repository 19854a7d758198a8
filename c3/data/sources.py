"""Opens a train set or eval suite: a file, a folder, a Hub id, a generator or a ModeBench split."""

from __future__ import annotations

import glob
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from c3.data.arrow_rows import hub_rows, is_saved_dataset
from c3.data.batches import Batch, batches_of
from c3.data.generators import GENERATORS, generate_rows
from c3.data.limits import MAX_ROWS, check_count
from c3.data.paths import find_path, looks_like_hub_id, missing_file
from c3.data.public import ReducedSplit, fetch_hint, public_set
from c3.data.question import EPISODE_SEED
from c3.data.readers import DATA_SUFFIXES, data_suffix, file_batches, placed
from c3.errors import InputError, nearest
from c3.tasks.schema import DatasetSpec
from c3.verifiers.modebench_tasks import load_split, split_names

Use = Literal["train", "eval"]
NumberedRows = Iterator[tuple[int, dict[str, object]]]

# In `datasets`, these stand in place of a Hub id when `data_files` are local.
_FILE_FORMATS = ("json", "csv", "parquet")


@dataclass(frozen=True)
class Source:
    origin: str
    """An absolute path, a Hub id or a generator, as the run's record and its errors name it."""
    batches: Iterator[Batch]
    """Nothing is read or downloaded before they are asked for."""
    files: tuple[Path, ...] = ()
    """The files that hold all its rows, if it is local."""
    is_users: bool = False
    """Whether its rows are as a user or a publisher stored them, and not made by us."""
    remote: bool = False
    verifier: str | None = None
    """The verifier that these rows were made for."""


def default_name(spec: DatasetSpec) -> str:
    if spec.holdout:
        return "heldout"
    if spec.episodes:
        return "episodes"
    path = Path(spec.generate or spec.modebench or spec.path or "")
    if data_suffix(path) in DATA_SUFFIXES:
        return path.name[: path.name.lower().rindex(data_suffix(path))] or "data"
    return path.name or "data"


def open_source(spec: DatasetSpec, use: Use, task_folder: Path, columns: Mapping[str, str]) -> Source:
    """Errors in `spec` are raised here, and errors in the rows as they are read."""
    if spec.episodes:
        return _episodes(spec.episodes, spec.seed or 0, use)
    if spec.generate:
        return _generated(spec.generate, spec, use)
    if spec.modebench:
        return _frozen_modebench(spec.modebench, spec, use, task_folder)
    assert spec.path is not None
    path = task_folder if spec.path in _FILE_FORMATS and spec.data_files else find_path(spec.path, task_folder)
    if path is not None:
        return _local(path, spec, columns)
    if public_set(spec.path) or spec.revision or looks_like_hub_id(spec.path, task_folder):
        return _hub(spec.path, spec)
    raise missing_file(spec.path, task_folder, "path", fetch_hint(spec.path))


def _placed(origin: str, rows: NumberedRows, limit: int | None = None) -> Iterator[Batch]:
    return placed(batches_of(islice(rows, limit)), origin)


def _episodes(count: int, seed: int, use: Use) -> Source:
    """Train seeds are even and eval seeds odd, so that no episode is in both."""
    check_count(count, "episodes", MAX_ROWS)
    origin = f"numbered episodes ({use}, seed {seed})"
    seeds = ((2 * (seed * 1_000_003 + index) + (use == "eval")) % 2**32 for index in range(count))
    return Source(origin, _placed(origin, enumerate(({EPISODE_SEED: value} for value in seeds), 1)))


def _generated(name: str, spec: DatasetSpec, use: Use) -> Source:
    split, seed = spec.split or ("train" if use == "train" else "test"), spec.seed or 0
    check_count(spec.count, "count")
    rows = generate_rows(name, count=spec.count, seed=seed, split=split, options=spec.options)
    origin = f"generated {name} ({split}, seed {seed})"
    return Source(origin, _placed(origin, enumerate(rows, 1), spec.limit), verifier=GENERATORS[name].verifier)


def _frozen_modebench(config: str, spec: DatasetSpec, use: Use, task_folder: Path) -> Source:
    if config not in split_names():
        raise InputError(f"ModeBench has no '{config}'. {nearest(config, split_names())}", field="modebench")
    split = spec.split or ("train" if use == "train" else "eval")
    root = find_path(spec.path, task_folder) if spec.path else None
    if spec.path and root is None:
        raise missing_file(spec.path, task_folder, "path")
    origin = f"ModeBench {config} ({split})"

    def rows() -> Iterator[Batch]:
        yield from _placed(origin, enumerate(load_split(config, split, data_root=root), 1))

    return Source(origin, rows(), remote=root is None, verifier="modebench")


def _hub(hub_id: str, spec: DatasetSpec) -> Source:
    public = public_set(hub_id)
    config, split = spec.config or (public.config if public else None), spec.split or "train"
    options = {"name": config, "revision": spec.revision, "data_files": spec.data_files, "streaming": spec.streaming}
    origin = f"{hub_id} ({', '.join(filter(None, (config, split, spec.revision)))})"
    reduced = public.reduced_splits.get(split) if public else None
    numbered = enumerate(hub_rows(hub_id, reduced.split if reduced else split, options), 1)
    rows = _reduce(numbered, reduced, origin) if reduced else numbered
    return Source(origin, _placed(origin, rows, spec.limit), is_users=True, remote=True)


def _reduce(rows: NumberedRows, reduced: ReducedSplit, origin: str) -> NumberedRows:
    others = enumerate(hub_rows(reduced.other_hub_id, reduced.other_split, {}), 1)
    taken = {_task_id(row, reduced.other_hub_id, number) for number, row in others}
    yield from ((number, row) for number, row in rows if _task_id(row, origin, number) not in taken)


def _task_id(row: Mapping[str, object], origin: str, number: int) -> int:
    """Ids of another form would match nothing, and leave the evaluation's problems in training."""
    if not isinstance(task_id := row.get("task_id"), int):
        raise InputError("it should be a whole number", field="task_id").at(origin, number)
    return task_id


def _local(path: Path, spec: DatasetSpec, columns: Mapping[str, str]) -> Source:
    loose = path.is_dir() and not is_saved_dataset(path)
    idle = {"revision", "streaming"} | (set() if loose else {"config", "data_files"})
    if not path.is_dir() and spec.split != "train":
        idle.add("split")
    if given := sorted(idle & spec.given()):
        raise InputError(f"it has no effect on {path}; remove it", field=given[0])
    files = _files_in(path / (spec.config or ""), spec) if loose else [path]
    batches = (batch for file in files for batch in file_batches(file, columns, spec.split))
    stored = sorted(filter(Path.is_file, path.rglob("*"))) if is_saved_dataset(path) else files
    # A pipe can be read only once, and so neither counted nor hashed.
    return Source(str(path), batches, tuple(stored) if all(map(Path.is_file, stored)) else (), is_users=True)


def _files_in(folder: Path, spec: DatasetSpec) -> list[Path]:
    """The files that `data_files` names; else the split's own, as a copy of a Hub repository holds them."""
    split = spec.split or "train"
    if spec.data_files:
        patterns = spec.data_files.get(split, []) if isinstance(spec.data_files, dict) else spec.data_files
        found = [_matches(folder, pattern) for pattern in ([patterns] if isinstance(patterns, str) else patterns)]
        if not found or not all(found):
            raise InputError(f"no file in {folder} matches {patterns or f'the split {split!r}'}", field="data_files")
        return [file for files in found for file in files]
    patterns = [f"{prefix}{split}{rest}" for prefix in ("", "*/") for rest in (".*", "-[0-9]*")]
    files = sorted(file for pattern in patterns for file in folder.glob(pattern) if data_suffix(file) in DATA_SUFFIXES)
    if not files:
        raise InputError(f"{folder} has no data file named after the split '{split}'; name a file", field="path")
    if len({(file.parent, data_suffix(file)) for file in files}) > 1:
        names = ", ".join(str(file.relative_to(folder)) for file in files)
        raise InputError(f"{folder} has several '{split}' sets ({names}); name one, or set `config`", field="path")
    return files


def _matches(folder: Path, pattern: str) -> list[Path]:
    exact = find_path(pattern, folder)
    return [exact] if exact else sorted(folder / name for name in glob.glob(pattern, root_dir=folder, recursive=True))
