"""The table that `c3 runs` prints."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence

from c3.sweep.states import RunState

_HEADINGS = ("run", "state", "step", "reward", "last step", "last evaluation")
_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def runs_table(runs: Sequence[RunState]) -> str:
    """One line per run, never wrapped or cut, so that names can be copied and searched. Notes follow it."""
    rows = [_HEADINGS, *(tuple(map(_printable, _cells(run))) for run in runs)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    notes = [_printable(f"{_name(run)}: {run.note.splitlines()[0]}") for run in runs if run.note]
    return "\n".join([*lines, *([""] if notes else []), *notes])


def _cells(run: RunState) -> tuple[str, ...]:
    step = "" if run.step is None else f"{run.step}/{run.max_steps}" if run.max_steps else str(run.step)
    scores = ", ".join(f"{name} {value:.3f}" for name, value in run.scores.items())
    return (
        _name(run),
        run.state,
        step,
        "" if run.reward is None else f"{run.reward:.3f}",
        "" if run.updated is None else _age(time.time() - run.updated),
        f"{scores} (step {run.eval_step})" if scores and run.eval_step != run.step else scores,
    )


def _name(run: RunState) -> str:
    return min(str(run.folder), os.path.relpath(run.folder), key=len)


def _age(seconds: float) -> str:
    return next((f"{int(seconds // size)} {unit} ago" for size, unit in _UNITS if seconds >= size), "just now")


def _printable(text: str) -> str:
    """A name or a worker's message may hold codes that a terminal would obey."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
