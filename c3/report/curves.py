"""Chooses which metrics are drawn, and under which heading."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import get_args

from c3.environments.base import CallStatus
from c3.mas.tree import End
from c3.report.charts import Chart, Series, line_chart, stacked_chart
from c3.report.groups import Group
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
    "entropy": "Entropy per token, in nats",
    "engine_gap": "Gap between engine and trainer",
    "rewarded_length_mean": "Tokens of rewarded answers",
    "rewarded_similarity": "Likeness of rewarded answers",
}
_EPISODES = {
    "episode/turns_mean": "Turns",
    "episode/calls_mean": "Tool calls",
    "episode/tokens_mean": "Sampled tokens",
    "tools/seconds_mean": "Seconds in tools",
}
_ENDS = {end: f"episode/end/{end}" for end in get_args(End)}
_FAILURES = {status: f"tools/{status}_rate" for status in get_args(CallStatus) if status != "ok"}


@dataclass(frozen=True)
class Curves:
    learning: list[Chart]
    health: list[Chart]
    episodes: list[Chart]
    by_run: list[Chart]
    others: list[Chart]
    left_out: int


def draw_curves(groups: Sequence[Group]) -> Curves:
    runs = [run for group in groups for run in group.runs]
    evaluations = {
        key: f"{suite}: {key.rpartition('/')[2].replace('reward_mean', 'reward')}"
        for run in runs
        for suite, key in run.metrics.headline_evaluations().items()
    }
    learning = {"reward_mean": "Training reward", **evaluations, "kl": "KL", "response_length_mean": "Response tokens"}
    every_key = {key for run in runs for key in run.metrics.series}
    drawn = {"time", *learning, *_HEALTH, *(f"timing/{phase}" for phase in _PHASES)}
    drawn |= {*_EPISODES, *_ENDS.values(), *_FAILURES.values(), "tools/failure_rate"}
    drawn |= {f"{key}_{end}" for key in every_key for end in ("low", "high")}
    others = sorted(
        (key for key in every_key - drawn if not key.startswith("verdicts/")),
        key=lambda key: (not key.startswith("eval/"), "/" in key, key),
    )
    named = [(run, f"{run.name}: " if len(runs) > 1 else "") for run in runs]
    return Curves(
        learning=_lines(groups, learning),
        health=_lines(groups, _HEALTH),
        episodes=_lines(groups, _EPISODES) + [chart for run, prefix in named for chart in _shares(run, prefix)],
        by_run=[chart for run, prefix in named for chart in _stacks(run, prefix)],
        others=_lines(groups, {key: key for key in others[:MOST_OTHER_CHARTS]}),
        left_out=len(others[MOST_OTHER_CHARTS:]),
    )


def _lines(groups: Sequence[Group], titles: dict[str, str]) -> list[Chart]:
    drawn = {key: [series for group in groups if (series := _series(group, key))] for key in titles}
    return [line_chart(title, drawn[key]) for key, title in titles.items() if drawn[key]]


def _series(group: Group, key: str) -> Series | None:
    """A run over its own interval, or the mean of several seeds over their range."""
    runs = [run for run in group.runs if run.metrics.points(key)]
    if not runs:
        return None
    if len(group.runs) == 1:
        return Series(group.name, group.colour, runs[0].metrics.points(key), *runs[0].interval(key))
    by_step = group.by_step(key)
    several = {step: values for step, values in by_step.items() if len(values) > 1}
    return Series(
        group.name,
        group.colour,
        [(step, fmean(values)) for step, values in by_step.items()],
        [(step, min(values)) for step, values in several.items()],
        [(step, max(values)) for step, values in several.items()],
        whole_until=min(run.metrics.last_step or 0 for run in group.runs),
    )


def _shares(run: Run, prefix: str) -> Iterator[Chart]:
    """A share of 0 is not logged, so another key says at which steps it was measured."""
    for title, keys, measured in (
        ("Why episodes ended", _ENDS, "episode/turns_mean"),
        ("Share of calls that failed", _FAILURES, "tools/failure_rate"),
    ):
        zeros = {step: 0.0 for step, _ in run.metrics.points(measured)}
        series = [
            Series(label, series_colour(index), sorted((zeros | dict(points)).items()))
            for index, (label, key) in enumerate(keys.items())
            if (points := run.metrics.points(key))
        ]
        if series:
            yield stacked_chart(prefix + title, series, are_shares=True)
        elif zeros:
            yield from _lines([Group(run.name, run.colour, [run])], {measured: prefix + title})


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
