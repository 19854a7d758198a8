"""Everything that the report reads from a run folder."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from c3.errors import InputError
from c3.report.metrics import Metrics, read_metrics
from c3.report.rollouts import Sample, read_samples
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


def load_runs(folders: Sequence[Path]) -> list[Run]:
    """Each distinct folder, named by as much of its path as tells it from the others."""
    paths = list(dict.fromkeys(Path(os.path.abspath(folder)) for folder in folders))
    names = [path.name for path in paths]
    if len(set(names)) < len(names):
        names = [os.path.relpath(path, os.path.commonpath(paths)) for path in paths]
    return [
        Run(
            name=name,
            colour=series_colour(index),
            description=read_description(path),
            metrics=read_metrics(path / "metrics.jsonl"),
            training=read_samples(path / "rollouts", "training"),
            evaluation=read_samples(path / "eval", "evaluation"),
            finished=(path / "final").is_dir(),
        )
        for index, (name, path) in enumerate(zip(names, paths, strict=True))
    ]
