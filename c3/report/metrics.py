"""A run's metrics, as one series for each key."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from c3.errors import InputError
from c3.report.log_files import read_log

Points = list[tuple[float, float]]


@dataclass(frozen=True)
class Metrics:
    series: dict[str, Points]
    """(step, value) in step order, finite values only."""
    not_finite: dict[str, int]
    """The first step at which a metric was NaN or infinite."""
    last_step: int | None

    def points(self, key: str) -> Points:
        return self.series.get(key, [])

    def values(self, key: str) -> list[float]:
        return [value for _, value in self.points(key)]

    def headline_evaluations(self) -> dict[str, str]:
        """For each suite, the key that says best how it went: its accuracy, else its mean reward."""
        keys = {}
        for metric in ("/reward_mean", "/accuracy"):
            for key in self.series:
                suite = key.removeprefix("eval/").removesuffix(metric)
                if key == f"eval/{suite}{metric}" and "/" not in suite:  # Else it is a role's or a source's.
                    keys[suite] = key
        return keys


def window(values: list[float]) -> int:
    """How many steps make up the start or the end of a run: a fifth of it, and 50 at most."""
    return min(50, max(1, round(len(values) / 5)))


def read_metrics(path: Path) -> Metrics:
    by_key: dict[str, dict[int, float]] = defaultdict(dict)
    steps = set()
    for number, row in read_log(path):
        step = row.pop("step", None)
        if not isinstance(step, int):
            raise InputError("expected a whole number", file=path, row=number, field="step")
        steps.add(step)
        for key, value in row.items():
            if isinstance(value, int | float | None):
                by_key[key][step] = math.nan if value is None else value  # JSON has only null for these
    series: dict[str, Points] = {}
    not_finite: dict[str, int] = {}
    for key, values in by_key.items():
        for step, value in sorted(values.items()):
            if math.isfinite(value):
                series.setdefault(key, []).append((step, value))
            else:
                not_finite.setdefault(key, step)
    return Metrics(series, not_finite, max(steps, default=None))
