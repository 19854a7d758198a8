"""Atomic checkpoints: written aside, listed with their hashes in a manifest, then renamed into place."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict, cast

from openrlhf.run_folder.best_checkpoint import best_checkpoint
from openrlhf.run_folder.files import atomic_folder
from openrlhf.run_folder.provenance import file_sha256
from openrlhf.settings import Settings
from openrlhf.utils.errors import RunError, UsageError

FORMAT_VERSION = 1
_MANIFEST = "state.json"


class TrainerState(TypedDict):
    """What the driver keeps in a checkpoint, beside the ranks' own files."""

    position: dict[str, Any]
    ranks: dict[str, int]
    kl_coefficients: dict[str, float]
    plugins: list[dict[str, Any]]


def can_reshard(args: Settings) -> bool:
    """Muon's momentum and the slices of tensor parallelism load only into the layout that saved them."""
    has_muon = args.actor.optim == "muon" or bool(args.critic.model_name_or_path and args.critic.optim == "muon")
    return args.ds.tensor_parallel_size == 1 and not has_muon


def sound_state(checkpoint: Path) -> TrainerState:
    try:
        return _checked_state(checkpoint)
    except _BrokenError as error:
        raise UsageError(f"the checkpoint {checkpoint} is {': '.join(error.args)}") from None


class _BrokenError(Exception):
    """Holds `torn` or `damaged`, and what is wrong."""


class Checkpoints:
    def __init__(self, run_dir: Path, keep: int, max_gigabytes: float) -> None:
        self.folder = run_dir / "checkpoints"
        self.keep, self.max_bytes = keep, max_gigabytes * 2**30

    def save(
        self, step: int, state: TrainerState, write_models: Callable[[Path], None], keep_all: bool = False
    ) -> Path:
        """Older checkpoints go only once this one is whole, so a failed save spoils none."""
        target = self.folder / f"step_{step:06d}"
        try:
            with atomic_folder(target) as partial:
                write_models(partial)
                sizes = _sizes(partial)
                hashes = _hashes(partial, sizes) | {_MANIFEST: _state_hash(json.loads(json.dumps(state)))}
                manifest = {"version": FORMAT_VERSION, "files": sizes, "sha256": hashes, "state": state}
                (partial / _MANIFEST).write_text(json.dumps(manifest, indent=1))
        except OSError as error:
            raise RunError(f"{target} could not be written: {error}. Earlier checkpoints are whole.") from error
        best = best_checkpoint(self.folder.parent)
        older = [path for path in self._newest_first() if path.name < target.name and not keep_all and path != best]
        used = sum(_sizes(target).values())
        for count, path in enumerate(older, 2):
            used += sum(_sizes(path).values())
            if count > self.keep or used > self.max_bytes:
                shutil.rmtree(path)
        return target

    def newest(self, warn: Callable[[str], None]) -> tuple[Path, TrainerState] | None:
        """The newest sound checkpoint and its state."""
        for path in self._newest_first():
            try:
                return path, _checked_state(path)
            except _BrokenError as error:
                kind, problem = error.args
                warn(f"skipping the {kind} checkpoint {path}: {problem}")
        return None

    def check_ranks(self, ranks: Mapping[str, int]) -> None:
        """For a run that needs the ranks of its newest checkpoint, whose content is checked only later."""
        for path in self._newest_first():
            with suppress(_BrokenError):
                if (saved := _read_manifest(path)[2].get("ranks", ranks)) != ranks:
                    why = "under Muon or tensor parallelism"
                    raise UsageError(f"{why}, {path} needs the ranks {saved}, but there are {dict(ranks)}")
                return

    def _newest_first(self) -> list[Path]:
        return sorted(self.folder.glob("step_*"), reverse=True)


def _read_manifest(path: Path) -> tuple[dict[str, int], dict[str, str], TrainerState]:
    """The files' sizes, their hashes, and the trainer's state."""
    try:
        manifest = json.loads((path / _MANIFEST).read_text())
        if (version := manifest["version"]) == FORMAT_VERSION:
            # The first release recorded no hashes.
            sizes, hashes, state = dict(manifest["files"]), dict(manifest.get("sha256", {})), dict(manifest["state"])
    except (OSError, ValueError, KeyError, TypeError):
        raise _BrokenError("torn", f"{_MANIFEST} is missing or cut short") from None
    if version != FORMAT_VERSION:
        raise UsageError(f"{path} has format version {version}; this release reads {FORMAT_VERSION}")
    return sizes, hashes, cast(TrainerState, state)


def _checked_state(path: Path) -> TrainerState:
    sizes, hashes, state = _read_manifest(path)
    found = _sizes(path)
    for name in (name for name, size in sizes.items() if found.get(name) != size):
        raise _BrokenError("torn", f"{name} is missing or cut short")
    try:
        now = _hashes(path, hashes.keys() & sizes.keys()) | {_MANIFEST: _state_hash(state)}
    except OSError as error:
        raise _BrokenError("damaged", str(error)) from None
    for name in (name for name, digest in hashes.items() if now.get(name) != digest):
        raise _BrokenError("damaged", f"the content of {name} has changed")
    return state


def _hashes(folder: Path, names: Collection[str]) -> dict[str, str]:
    """Each rank writes files of its own, and hashing releases the GIL."""
    with ThreadPoolExecutor() as threads:
        return dict(zip(names, threads.map(file_sha256, map(folder.joinpath, names)), strict=True))


def _state_hash(state: Mapping[str, object]) -> str:
    return hashlib.sha256(json.dumps(state).encode()).hexdigest()


def _sizes(folder: Path) -> dict[str, int]:
    return {str(path.relative_to(folder)): path.stat().st_size for path in folder.rglob("*") if path.is_file()}
