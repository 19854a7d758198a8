"""Everything that the report reads from a run folder."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from c3.errors import InputError
from c3.evaluation.folder import ANSWERS
from c3.report.metrics import Metrics, Points, read_metrics
from c3.report.rollouts import Sample, read_samples, step_files
from openrlhf.run_folder.metadata import RunMetadataError, read_run
from openrlhf.run_folder.record import RunRecord


@dataclass(frozen=True)
class Run:
    name: str
    colour: str
    """The CSS class that marks this run throughout the page."""
    description: RunRecord
    metrics: Metrics
    training: list[Sample]
    evaluation: list[Sample]
    finished: bool
    answer_files: dict[int, Path]
    """The evaluations that have ended, by step."""

    @property
    def seed(self) -> int | None:
        return self.description.get("seeds", {}).get("train")

    def is_rate(self, key: str) -> bool:
        """Whether it can only lie from 0 to 1, as far as its values and the saved rewards show."""
        samples = self.training + self.evaluation if "reward" in key else []
        return all(0 <= value <= 1 for value in self.metrics.values(key)) and all(s.rewards_are_rates for s in samples)

    def interval(self, key: str) -> tuple[Points, Points]:
        """An evaluation's stored interval. Earlier releases let that of a rate leave 0 to 1."""
        low, high = (self.metrics.points(f"{key}_{end}") for end in ("low", "high"))
        if not self.is_rate(key):
            return low, high
        return [(step, max(value, 0.0)) for step, value in low], [(step, min(value, 1.0)) for step, value in high]

    @property
    def models(self) -> list[str]:
        """Hub ids, and of a folder its last name."""
        names = dict.fromkeys(model["name"] for model in self.description["models"].values())
        return [os.path.basename(name) if os.path.isabs(name) else name for name in names]


def series_colour(index: int) -> str:
    """One of the style sheet's eight colours for series."""
    return f"c{index % 8}"


def read_description(folder: Path) -> RunRecord:
    """A run's `run.json`, or an error that the `c3` command shows without a traceback."""
    try:
        return read_run(folder)
    except RunMetadataError as error:
        raise InputError(str(error)) from error


def answers_folder(folder: Path, description: RunRecord) -> Path:
    return folder / Path(str(description["config"].get("eval.dump_path") or "eval")).expanduser()


def _runs_in(folder: Path, depth: int = 3) -> list[Path]:
    """The folder if it is a run; else the runs that it holds, as a sweep's does."""
    if os.path.isfile(folder / "run.json"):
        return [folder]
    return [run for child in sorted(folder.glob("[!.]*/")) for run in _runs_in(child, depth - 1)] if depth else []


def load_runs(folders: Sequence[Path]) -> list[Run]:
    """Each distinct run, named by as much of its path as tells it from the others."""
    paths = list(
        dict.fromkeys(Path(os.path.abspath(folder)) for given in folders for folder in _runs_in(given) or [given])
    )
    names = [path.name for path in paths]
    if len(set(names)) < len(names):
        names = [os.path.relpath(path, os.path.commonpath(paths)) for path in paths]
    return [_load(path, names[index], series_colour(index)) for index, path in enumerate(paths)]


def _load(path: Path, name: str, colour: str) -> Run:
    if os.path.isfile(path / ANSWERS) and not os.path.isfile(path / "run.json"):
        raise InputError("it holds an evaluation, not a run. Two of them go to `c3 compare A B -o FILE`.", file=path)
    description, metrics = read_description(path), read_metrics(path / "metrics.jsonl")
    answers = answers_folder(path, description)
    return Run(
        name=name,
        colour=colour,
        description=description,
        metrics=metrics,
        training=read_samples(path / "rollouts", "training"),
        evaluation=read_samples(answers, "evaluation"),
        finished=(path / "final").is_dir(),
        answer_files={step: file for step, file in step_files(answers).items() if step <= (metrics.last_step or 0)},
    )
