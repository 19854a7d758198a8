"""Chooses which metrics are drawn, and under which heading."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from c3.report.charts import Chart, Series, line_chart, stacked_chart
from c3.report.run import Run, series_colour
from c3.verifiers.base import Status

MOST_OTHER_CHARTS = 60
_PHASES = ("generation", "make_experience", "ppo_train", "broadcast", "eval")
_HEALTH = {
    "groups_without_signal": "Groups without signal",
    "truncated_rate": "Truncated responses",
    "thinking_cut_rate": "Cut off while thinking",
    "distinct_response_rate": "Distinct responses",
    "verifier_error_rate": "Verifier errors",
}


@dataclass(frozen=True)
class Curves:
    learning: list[Chart]
    health: list[Chart]
    by_run: list[Chart]
    others: list[Chart]
    left_out: int


def draw_curves(runs: Sequence[Run]) -> Curves:
    evaluations = {
        key: f"{suite}: {key.rpartition('/')[2].replace('reward_mean', 'reward')}"
        for run in runs
        for suite, key in run.metrics.headline_evaluations().items()
    }
    learning = {"reward_mean": "Training reward", **evaluations, "kl": "KL", "response_length_mean": "Response tokens"}
    every_key = {key for run in runs for key in run.metrics.series}
    drawn = {"time", *learning, *_HEALTH, *(f"timing/{phase}" for phase in _PHASES)}
    drawn |= {f"{key}_{end}" for key in every_key for end in ("low", "high")}
    others = sorted(
        (key for key in every_key - drawn if not key.startswith("verdicts/")),
        key=lambda key: (not key.startswith("eval/"), "/" in key, key),
    )
    return Curves(
        learning=_lines(runs, learning),
        health=_lines(runs, _HEALTH),
        by_run=[chart for run in runs for chart in _stacks(run, f"{run.name}: " if len(runs) > 1 else "")],
        others=_lines(runs, {key: key for key in others[:MOST_OTHER_CHARTS]}),
        left_out=len(others[MOST_OTHER_CHARTS:]),
    )


def _lines(runs: Sequence[Run], titles: dict[str, str]) -> list[Chart]:
    charts = []
    for key, title in titles.items():
        series = [
            Series(run.name, run.colour, *(run.metrics.points(key + end) for end in ("", "_low", "_high")))
            for run in runs
            if run.metrics.points(key)
        ]
        if series:
            charts.append(line_chart(title, series))
    return charts


def _stacks(run: Run, prefix: str) -> list[Chart]:
    points = run.metrics.points
    stacks = {
        "Seconds by phase": [
            Series(phase, series_colour(index), points(f"timing/{phase}")) for index, phase in enumerate(_PHASES)
        ],
        "Verdicts by status": [Series(status, status, points(f"verdicts/{status}")) for status in get_args(Status)],
    }
    present = {title: [one for one in series if one.points] for title, series in stacks.items()}
    return [stacked_chart(prefix + title, series) for title, series in present.items() if series]
