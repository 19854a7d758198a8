"""Keeps a run's checked sets in its folder, so that a resumed run does not read and check unchanged files again."""

from __future__ import annotations

import gzip
import hashlib
import marshal
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from c3.data.batches import BATCH_ROWS
from c3.data.packing import PackedQuestion
from c3.data.paths import file_digest, find_path
from c3.data.posing import PosedSet, QuestionMaker
from c3.data.question import Question
from c3.tasks.task import Task
from c3.verifiers.base import VerifierSpec
from c3.verifiers.user import ENTRY_POINT_GROUP
from openrlhf.run_folder.user_code import user_files

FOLDER = ".checked"
_PACKAGE = Path(__file__).resolve().parent.parent
_FOLDER_VARIABLES = ("CF_TESTS_FOLDER",)  # The checks of built-in verifiers read what these name.


class CheckRecords:
    """A record is named by a hash of all that its check depended on, so a stale one is never found."""

    def __init__(self, run_dir: Path, task: Task) -> None:
        self._folder = run_dir / FOLDER
        self._task = task
        self._used: dict[str, PosedSet | None] = {}

    def key(self, *of_set: object) -> str:
        """`of_set` is the set's name, its keys, and its files with their hashes."""
        return hashlib.sha256(repr((self._surroundings, of_set)).encode(errors="surrogatepass")).hexdigest()

    def load(self, key: str, name: str) -> PosedSet | None:
        """None if there is no record, or a damaged one."""
        posed, maker = PosedSet(name), QuestionMaker(name)
        try:
            with gzip.open(self._folder / key) as file:
                frames = (marshal.loads(frame) for frame in _frames(file))
                posed.warnings, posed.digest, count = next(frames)
                for plain, rows in frames:
                    specs = [tuple(VerifierSpec(**spec) for spec in verifiers) for verifiers in plain]
                    posed.questions += maker.questions([(n, content, specs[k], mark) for n, content, k, mark in rows])
        except (OSError, EOFError, zlib.error, StopIteration):
            return None
        if len(posed.questions) != count:
            return None
        self._used[key] = None
        return posed

    def add(self, key: str, posed: PosedSet) -> None:
        self._used[key] = posed

    def save(self) -> None:
        """Call it while the run holds its folder. A record only saves time, so one that cannot be written is left."""
        for stale in self._folder.glob("*"):
            if stale.name not in self._used:
                stale.unlink(missing_ok=True)
        for key, posed in self._used.items():
            if posed is not None:
                partial = self._folder / f"{key}.partial"
                with suppress(OSError, ValueError):  # `marshal` refuses a prompt of a user's own class.
                    self._folder.mkdir(exist_ok=True)
                    try:
                        _write(posed, partial)
                        partial.replace(self._folder / key)
                    finally:
                        partial.unlink(missing_ok=True)
        self._used = dict.fromkeys(self._used)

    @cached_property
    def _surroundings(self) -> str:
        """The task's keys, our code, the user's code, the installed packages, and files that options name."""
        environment, folder = self._task.environment, self._task.path.parent
        sets = [*environment.train_datasets, *environment.eval_suites]
        verifiers = [environment.verifier, environment.data_sources, *(spec.verifier for spec in sets)]
        texts = list(_texts(verifiers))
        named = [find_path(text, folder) for text in texts if text.strip(" ./") and "\0" not in text]
        files = [*sorted(_PACKAGE.rglob("*.py")), *_users_code(texts, folder)]
        variables = [Path(os.environ[name]) for name in _FOLDER_VARIABLES if os.environ.get(name)]
        packages = sorted(entry.name for place in sys.path for entry in Path(place).glob("*.dist-info"))
        stamps = [_stamp(path) for path in (*named, *variables) if path]
        parts = environment.model_dump(), str(folder), [file_digest(file) for file in files], stamps, packages
        return repr((sys.version, parts))


def _users_code(texts: list[str], folder: Path) -> list[Path]:
    """The files and modules that `texts` name and those of installed verifiers, with the neighbours they import."""
    names = [re.sub(r":[\w.]+$", "", text) for text in texts]
    files = [find_path(name, folder) for name in names if name.endswith(".py")]
    modules = [getattr(sys.modules.get(name), "__spec__", None) for name in names if name not in texts]
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        with suppress(ImportError):  # It is reported if a row or the task names it.
            modules.append(find_spec(entry.module))
    origins = [module.origin for module in modules if module]
    return user_files([*texts, *map(str, filter(None, [*files, *origins]))], folder)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _stamp(path: Path) -> list[tuple[str, int, int]]:
    """By size and time, since a folder may hold a model or many gigabytes of tests."""
    files = sorted(file for file in (path, *path.glob("*")) if file.is_file())
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def _write(posed: PosedSet, path: Path) -> None:
    # Compressing rows of many megabytes would take longer than checking them.
    with gzip.open(path, "wb", compresslevel=1 if len(posed.questions) > 100 * BATCH_ROWS else 0) as file:
        for value in _values(posed):
            frame = marshal.dumps(value)  # type: ignore[arg-type]
            file.write(len(frame).to_bytes(8) + zlib.crc32(frame).to_bytes(4))
            file.write(frame)


def _values(posed: PosedSet) -> Iterator[object]:
    yield posed.warnings, posed.digest, len(posed.questions)
    rows: list[Question] = []
    for question in posed.questions:
        rows.append(question)
        if len(rows) == BATCH_ROWS or not isinstance(question, PackedQuestion):
            yield _frame(rows)
            rows = []
    yield _frame(rows)


def _frame(questions: Iterable[Question]) -> object:
    places: dict[int, int] = {}
    specs: list[list[dict[str, object]]] = []
    rows = []
    for question in questions:
        if id(question.verifiers) not in places:
            places[id(question.verifiers)] = len(specs)
            specs.append([asdict(spec) for spec in question.verifiers])
        stored = (question.packed, question.mark) if isinstance(question, PackedQuestion) else None
        content, mark = stored or ((question.messages, question.row), b"")
        rows.append((int(question.id.rpartition(":")[2]), content, places[id(question.verifiers)], mark))
    return specs, rows


def _frames(file: gzip.GzipFile) -> Iterator[bytes]:
    """Each has a checksum of its own, since gzip's comes at the end and `marshal` trusts what it is given."""
    while head := file.read(12):
        size, checksum = int.from_bytes(head[:8]), int.from_bytes(head[8:])
        frame = file.read(size) if size < 2**32 else b""
        if zlib.crc32(frame) != checksum or not frame:
            raise EOFError("the record is damaged")
        yield frame
