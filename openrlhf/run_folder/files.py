"""Where a run's folder is, who holds it, and its files of one JSON row a step."""

from __future__ import annotations

import fcntl
import json
import math
import os
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import lock_descriptor

from openrlhf.utils.errors import UsageError

_PARTIAL = ".partial-"
_GLANCE_SECONDS = 0.5
"""`is_held` takes the lock for an instant, which must not turn a starting run away."""


def locate_run(run_dir: str | None, run_id: str | None, task_name: str) -> Path:
    """`ray job submit --working-dir` runs us in a copy that Ray deletes, so there paths start from the home folder."""
    cwd = Path.cwd()
    base = Path.home() / "openrlhf-c3" if "working_dir_files" in cwd.parts else cwd
    name = run_id or f"{task_name.replace('/', '-')}-{time.strftime('%Y%m%d-%H%M%S')}"
    return Path(os.path.abspath(base / Path(run_dir or Path("runs", name)).expanduser()))


def check_free(run_dir: Path) -> None:
    """Refuse what `hold` would refuse, without writing anything."""
    existing = nearest_existing(run_dir)
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise UsageError(f"the run folder {run_dir} cannot be written: {existing} is not a writable folder")
    if (run_dir / ".lock").exists():
        with hold(run_dir):
            pass


def nearest_existing(path: Path) -> Path:
    return next(candidate for candidate in (path, *path.parents) if os.path.exists(candidate))


@contextmanager
def hold(run_dir: Path) -> Iterator[None]:
    """Keep other runs out of the folder. The kernel lets go if this process dies."""
    try:
        run_dir.mkdir(parents=True, exist_ok=True)
        lock = (run_dir / ".lock").open("a")
    except OSError as error:
        raise UsageError(f"the run folder {run_dir} cannot be written: {error.strerror}") from error
    with lock:
        deadline = time.monotonic() + _GLANCE_SECONDS
        while not lock_descriptor(lock.fileno(), blocking=False):
            if time.monotonic() > deadline:
                raise UsageError(f"another run is using {run_dir}; wait for it, or give another --run_dir")
            time.sleep(0.01)
        yield


def is_held(run_dir: Path) -> bool:
    """Whether a process holds the folder now. It writes nothing."""
    try:
        with (run_dir / ".lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (FileNotFoundError, NotADirectoryError):
        pass
    return False


@contextmanager
def atomic_folder(target: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `target` whole or not at all."""
    for abandoned in target.parent.glob(f"{_PARTIAL}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    # The name is new each time, since a killed run's workers may still be writing for a moment.
    partial = target.with_name(f"{_PARTIAL}{uuid.uuid4().hex[:8]}")
    partial.mkdir(parents=True)
    try:
        yield partial
        for path in [*partial.rglob("*"), partial]:
            _flush(path)
        if target.exists():
            target.rename(target.with_name(f"{_PARTIAL}replaced"))
        partial.rename(target)
        _flush(target.parent)
    finally:
        for leftover in (partial, target.with_name(f"{_PARTIAL}replaced")):
            shutil.rmtree(leftover, ignore_errors=True)


class StepFile:
    """JSON lines whose rows each have a `step`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def append(self, row: Mapping[str, object]) -> None:
        finite = {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in row.items()}
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(finite) + "\n")
            file.flush()
            os.fsync(file.fileno())

    def rows(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self._whole_lines()]

    def keep_through(self, step: int) -> None:
        """Forget later steps, which are about to be made again, and a torn last line."""
        if self.path.exists():
            os.truncate(self.path, sum(len(line) for line in self._whole_lines() if json.loads(line)["step"] <= step))

    def _whole_lines(self) -> list[bytes]:
        lines = self.path.read_bytes().splitlines(keepends=True) if self.path.exists() else []
        return [line for line in lines if line.endswith(b"\n")]


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
