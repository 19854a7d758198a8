"""Finds run folders, and tells each one's state and last scores from its files alone."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from c3.errors import InputError
from c3.report.metrics import Metrics
from c3.sweep import plan
from openrlhf.run_folder import outcome
from openrlhf.run_folder.files import is_held
from openrlhf.run_folder.metadata import RunMetadataError, read_run

State = Literal["waiting", "running", "stopped", "failed", "finished", "damaged"]
_DEEPEST = 4
_SIGNS_OF_A_RUN = ("run.json", outcome.FILE, "logs/train.log")


@dataclass(frozen=True)
class RunState:
    folder: Path
    state: State
    note: str = ""
    step: int | None = None
    max_steps: int | None = None
    reward: float | None = None
    """The mean of the last step."""
    eval_step: int | None = None
    scores: dict[str, float] = field(default_factory=dict)
    """Of the last evaluation: each suite's accuracy, or else its mean reward."""
    updated: float | None = None


def states_under(folder: Path, depth: int = _DEEPEST) -> Iterator[RunState]:
    """The run in this folder, or the runs under it, with those that a sweep has yet to start."""
    if any(os.path.exists(folder / name) for name in _SIGNS_OF_A_RUN):
        yield run_state(folder)
        return
    planned: set[Path] = set()
    children: set[Path] = set()
    try:
        children = {path for path in folder.iterdir() if os.path.isdir(path) and not path.name.startswith(".")}
        if sweep := plan.read_sweep(folder):
            planned = {cell.folder for cell in plan.cells(sweep, folder)}
    except (InputError, OSError) as error:
        yield RunState(folder, "damaged", str(error))
    for child in sorted(planned | (children if depth else set())):
        yield from [run_state(child)] if child in planned else states_under(child, depth - 1)


def run_state(folder: Path) -> RunState:
    """What cannot be read makes it `damaged`, and raises nothing."""
    try:
        found = RunState(folder, *_state(folder))
        if not (folder / "run.json").exists() and not (folder / "metrics.jsonl").exists():
            return found
        length = read_run(folder)["config"].get("max_steps")
        return _with_scores(replace(found, max_steps=length if isinstance(length, int) else None))
    except (InputError, RunMetadataError, OSError) as error:
        return RunState(folder, "damaged", str(error))


def _state(folder: Path) -> tuple[State, str]:
    was_held = is_held(folder)
    try:
        last = outcome.read_outcome(folder)
    except ValueError:
        raise InputError("it is damaged, or of a newer release", file=folder / outcome.FILE) from None
    if was_held or is_held(folder):  # Twice, since a run may start or end while its record is read.
        return "running", ""
    if last and last.state == "running":
        return "stopped", "it did not end by itself: it was killed, or its machine went down"
    if last:
        return last.state, last.reason
    if (folder / "final").is_dir():
        return "finished", ""
    if any((folder / name).exists() for name in _SIGNS_OF_A_RUN):
        return "stopped", "it did not record why; see logs/train.log"
    return "waiting", ""


def _with_scores(run: RunState) -> RunState:
    """Only the last row and the last evaluation are parsed, since a long run has megabytes of them."""
    path = run.folder / "metrics.jsonl"
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []  # The trainer may be writing the last.
    numbers = [number for number, line in enumerate(lines) if line.strip()]
    if not numbers:
        return run
    step, last = _row(path, lines, numbers[-1])
    run = replace(run, step=step, reward=last.get("reward_mean"), updated=last.get("time"))
    evaluated = next((number for number in reversed(numbers) if b'"eval/' in lines[number]), None)
    if evaluated is None:
        return run
    step, row = _row(path, lines, evaluated)
    keys = Metrics({key: [(step, value)] for key, value in row.items()}, {}, step).headline_evaluations()
    return replace(run, eval_step=step, scores={key.removeprefix("eval/"): row[key] for key in keys.values()})


def _row(path: Path, lines: list[bytes], index: int) -> tuple[int, dict[str, float]]:
    try:
        row = json.loads(lines[index])
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}", file=path, row=index + 1) from None
    if not isinstance(row, dict) or not isinstance(row.get("step"), int):
        raise InputError("expected a whole number", file=path, row=index + 1, field="step")
    return row["step"], {key: v for key, v in row.items() if isinstance(v, int | float) and math.isfinite(v)}
