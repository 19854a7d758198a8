"""Loads a task's train sets and eval suites, with every row checked by its verifiers."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from c3.data.bad_rows import BadRows
from c3.data.checking import Checker
from c3.data.judges import Judges
from c3.data.mixing import Mix
from c3.data.overlap import hold_out, overlap_warnings, without_eval_prompts
from c3.data.paths import file_digest
from c3.data.posing import PosedSet, count_rows, pose_set, rows_digest
from c3.data.question import Question
from c3.data.sources import Source, Use, default_name, open_source
from c3.errors import InputError
from c3.tasks.schema import DatasetSpec
from c3.tasks.task import Task
from c3.verifiers.base import VerifierSpec

if TYPE_CHECKING:
    from c3.data.check_records import CheckRecords

__all__ = ["TaskData", "load_task_data"]

_DEFAULT_EPISODES = {"train": 4096, "eval": 64}


@dataclass(frozen=True)
class TaskData:
    mix: Mix
    train: dict[str, list[Question]] = field(default_factory=dict)
    eval: dict[str, list[Question]] = field(default_factory=dict)
    files: list[dict[str, Any]] = field(default_factory=list)
    """Each set's `name`, `use`, `path`, `sha256` and `rows`, for the run's record."""
    warnings: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """A line for each set that was not read, since that needed a download."""

    @property
    def verifiers(self) -> list[VerifierSpec]:
        """Each distinct verifier of the rows."""
        sets = (*self.train.values(), *self.eval.values())
        groups = {id(question.verifiers): question.verifiers for questions in sets for question in questions}
        return list({spec.key: spec for group in groups.values() for spec in group}.values())

    def filtered(self, keep: Callable[[Question], bool]) -> TaskData:
        """The same data with only the questions that `keep` accepts. Sets that end up empty are dropped."""

        def kept(sets: dict[str, list[Question]]) -> dict[str, list[Question]]:
            return {name: rows for name, questions in sets.items() if (rows := list(filter(keep, questions)))}

        return replace(self, train=kept(self.train), eval=kept(self.eval))

    def epoch(self, index: int, seed: int, most: int | None = None) -> list[Question]:
        """The train questions in the order of epoch `index`. Every epoch has the same length."""
        return self.mix.epoch(self.train, index, seed, most)


@dataclass(frozen=True)
class _Entry:
    name: str
    use: Use
    spec: DatasetSpec
    source: Source | None
    """None for a suite that is held out of the train sets."""


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Rows hold no cycles, and searching them for some again and again would make loading worse than linear."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def load_task_data(
    task: Task,
    *,
    prompt_dataset: str | None = None,
    eval_dataset: str | None = None,
    train: bool = True,
    download: bool = True,
    agent_file: str | None = None,
    records: CheckRecords | None = None,
    exclude_eval_prompts: bool | None = None,
) -> TaskData:
    """Read and check every row.

    `prompt_dataset` and `eval_dataset` are comma lists of files or Hub ids that replace the task's own sets.
    With `train=False` only the eval suites come back. With `download=False` remote sets are listed, not read.
    `agent_file` is one that the command line gives. Like any environment, it lets rows do without a verifier.
    `records` gives the sets that an earlier start of the run has checked, and takes the others.
    `exclude_eval_prompts` replaces the task's `data.exclude_eval_prompts`.
    """
    environment = task.environment
    with _blaming(task.path, "environment"):
        has_agent_file = bool(agent_file or task.settings.get("train.agent_func_path"))
        judges = Judges(environment, task.path.parent, has_agent_file)
    for key in ("train_datasets", "eval_suites"):
        for index, spec in enumerate(getattr(environment, key)):
            with _blaming(task.path, f"environment.{key}[{index}]"):
                judges.declare(spec.verifier)
    suites = _entries(task, "eval", eval_dataset)
    needs_train = train or any(suite.source is None for suite in suites)
    sets = _entries(task, "train", prompt_dataset) if needs_train else []
    if needs_train and not sets:
        message = "there is nothing to train on; add a set, or give --data.prompt_dataset"
        raise InputError(message, file=task.path, field="environment.train_datasets")

    reshuffle = environment.reshuffle_each_epoch
    weights = {entry.name: entry.spec.weight for entry in sets}
    reshuffle = environment.env_name is None if reshuffle is None else reshuffle
    data = TaskData(Mix(environment.sampling_mode, weights, environment.mix_seed, reshuffle))
    with BadRows() as bad:
        for entry in (*sets, *suites):
            if entry.source is None:
                with _blaming(task.path, "environment.eval_suites"):
                    if not bad:
                        _hold_out(data, entry)
            elif entry.source.remote and not download:
                data.skipped.append(f"{entry.use} set '{entry.name}': {entry.source.origin} needs a download")
            else:
                posed = _read(entry, entry.source, task, judges, bad, records)
                data.warnings.extend(posed.warnings)
                _add(data, entry, posed.questions, entry.source.origin, posed.digest)

    if not train:
        return replace(data, train={}, files=[file for file in data.files if file["use"] == "eval"])
    with _blaming(task.path, "environment"):
        data.mix.counts({name: len(questions) for name, questions in data.train.items()})
        if not (data.skipped or prompt_dataset or eval_dataset):
            judges.refuse_idle_keys(used := data.verifiers)
            data.warnings.extend(judges.idle_sources(used))
    overlaps = list(overlap_warnings(data.train, data.eval))
    private = _private_columns(task) if task.roles_path and overlaps else []
    excludes = task.settings.get("data.exclude_eval_prompts") if exclude_eval_prompts is None else exclude_eval_prompts
    if excludes:
        kept, notes = without_eval_prompts(data.train, data.eval, private)
        data = replace(data, train=kept, warnings=data.warnings + notes)
    if overlaps and (private or excludes):  # Either can only remove some, so a clean set is searched once.
        overlaps = list(overlap_warnings(data.train, data.eval, private))
    data.warnings.extend(overlaps)
    return data


def _private_columns(task: Task) -> list[str]:
    from c3.mas.team import load_team

    return [column for role in load_team(task).roles for column in role.private]


@contextmanager
def _blaming(file: Path | str, key: str | None) -> Iterator[None]:
    """Place an error under `key` of the task file, or at a flag."""
    try:
        yield
    except InputError as error:
        if error.file:
            raise
        place = ".".join(filter(None, (key, error.field))) if key else None
        raise InputError(error.message, file=file, field=place) from None


def _entries(task: Task, use: Use, override: str | None) -> list[_Entry]:
    key, flag = ("train_datasets", "--data.prompt_dataset") if use == "train" else ("eval_suites", "--eval.dataset")
    specs = _given_sets(task, override) if override else getattr(task.environment, key) or _default_sets(task, use)
    taken = {spec.name for spec in specs}
    entries = []
    for index, spec in enumerate(specs):
        name, base, copy = spec.name or default_name(spec), default_name(spec), 1
        while not spec.name and name in taken:
            copy += 1
            name = f"{base}-{copy}"
        taken.add(name)
        with _blaming(flag, None) if override else _blaming(task.path, f"environment.{key}[{index}]"):
            columns = spec.columns or task.environment.columns
            source = None if spec.holdout else open_source(spec, use, task.path.parent, columns)
        entries.append(_Entry(name, use, spec, source))
    return entries


def _default_sets(task: Task, use: Use) -> list[DatasetSpec]:
    """An environment that poses its own prompts needs no data."""
    environment = task.environment
    if environment.train_datasets or not (environment.gym or isinstance(environment.environment_factory, str)):
        return []
    return [DatasetSpec(episodes=_DEFAULT_EPISODES[use])]


def _given_sets(task: Task, names: str) -> list[DatasetSpec]:
    """Sets from the command line. They get the verifier of the task's train sets, if those agree on one."""
    own = task.environment.train_datasets
    agreed = own[0].verifier if own and all(spec.verifier == own[0].verifier for spec in own) else None
    paths = [names] if os.path.exists(names) else [name.strip() for name in names.split(",") if name.strip()]
    # A path on the command line means the working directory before the task's folder.
    located = [os.path.abspath(path) if os.path.exists(path) else path for path in paths]
    return [DatasetSpec.model_validate({"path": path} | ({"verifier": agreed} if agreed else {})) for path in located]


def _read(
    entry: _Entry, source: Source, task: Task, judges: Judges, bad: BadRows, records: CheckRecords | None
) -> PosedSet:
    spec, environment = entry.spec, task.environment
    system_prompt = environment.system_prompt if spec.system_prompt is None else spec.system_prompt
    of_set, columns = judges.for_set(spec, source.verifier), spec.columns or environment.columns
    checker = Checker(spec, judges, of_set, columns, system_prompt, bool(source.verifier), source.is_users)
    expected = count_rows(source, checker)
    is_one_file = source.files == (Path(source.origin),)
    digests = {str(file): file_digest(file) for file in source.files} if records or is_one_file else {}
    key = records.key(entry.name, spec.model_dump(), judges.needs_keys(()), digests) if records and digests else None
    if records and key and (recorded := records.load(key, entry.name)):
        return recorded
    posed = pose_set(entry.name, source, checker, expected, bad)
    posed.digest = digests[source.origin] if is_one_file else rows_digest(posed.questions)
    if records and key:
        records.add(key, posed)
    return posed


def _hold_out(data: TaskData, entry: _Entry) -> None:
    assert entry.spec.holdout is not None
    if not data.train:
        data.skipped.append(f"eval set '{entry.name}': it is held out of train sets that were not read")
        return
    kept, held = hold_out(data.train, entry.spec.holdout)
    data.train.clear()
    data.train.update({name: questions for name, questions in kept.items() if questions})
    if len(held) < entry.spec.holdout and entry.spec.holdout >= 1:
        data.warnings.append(f"'{entry.name}' holds out {len(held)} prompts, half of all, not {entry.spec.holdout:g}")
    questions = [replace(question, id=f"{entry.name}:{n}", source=entry.name) for n, question in enumerate(held, 1)]
    _add(data, entry, questions, "held out of the train sets", rows_digest(questions))


def _add(data: TaskData, entry: _Entry, questions: list[Question], origin: str, digest: str) -> None:
    (data.train if entry.use == "train" else data.eval)[entry.name] = questions
    data.files.append({"name": entry.name, "use": entry.use, "path": origin, "sha256": digest, "rows": len(questions)})
