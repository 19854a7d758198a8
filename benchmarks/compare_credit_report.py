"""The comparison's table and plot. The seed is the unit of sampling, and intervals are of 95%."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from compare_credit_runs import Result
from compare_credit_studies import BASELINE
from numpy.typing import NDArray

from c3.evaluation.statistics import Estimate, average

Results = dict[str, dict[str, list[Result]]]
"""By study and method, one a seed."""
_RESAMPLES = 1000


def curves(runs: Sequence[Result], cost: str, grid: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each run's held-out success at these costs, by straight lines between its evaluations."""
    return np.array(
        [
            np.interp(grid, [getattr(at, cost) for at in run.held_out], [at.success for at in run.held_out])
            for run in runs
        ]
    )


def share_to_reach(runs: Sequence[Result], baseline: Sequence[Result]) -> Estimate:
    """The share of the tokens at which the mean curve first reaches the baseline's final success. Infinite if never."""
    shares = np.linspace(0, 1, 201)
    own, finals = curves(runs, "tokens", shares * runs[0].study.tokens), np.array(_finals(baseline))

    def first(seeds: Sequence[int]) -> float:
        return float(min(shares[own[seeds].mean(axis=0) >= finals[seeds].mean() - 1e-9], default=math.inf))

    seeds, draws = list(range(len(runs))), random.Random(0)
    resampled = sorted(first(draws.choices(seeds, k=len(seeds))) for _ in range(_RESAMPLES))
    return Estimate(first(seeds), resampled[_RESAMPLES // 40], resampled[-1 - _RESAMPLES // 40])


def _finals(runs: Sequence[Result]) -> list[float]:
    """At the budget itself, which a run's last step overshoots."""
    return [float(curve[0]) for curve in curves(runs, "tokens", np.array([runs[0].study.tokens]))]


def _with_interval(estimate: Estimate, form: str) -> str:
    value, low, high = ("never" if number == math.inf else format(number, form) for number in estimate)
    return f"{value} ({low} to {high})"


def tables(results: Results) -> str:
    lines = [
        f"| Task | Method | Rate | Final success | Less {BASELINE}'s | Tokens to {BASELINE}'s final | Verifier calls "
        "| With a random first message |",
        "|---|---|--:|---|---|---|--:|--:|",
    ]
    for name, methods in results.items():
        for method, runs in methods.items():
            gains = [own - other for own, other in zip(_finals(runs), _finals(methods[BASELINE]), strict=True)]
            cells = [
                f"`{name}`" if method == BASELINE else "",
                method,
                runs[0].flags[runs[0].flags.index("--actor.adam.lr") + 1],
                f"{fmean(_finals(runs)):.2f}",
                "" if method == BASELINE else _with_interval(average(gains, may_be_rate=False), "+.2f"),
                _with_interval(share_to_reach(runs, methods[BASELINE]), ".0%"),
                f"{fmean(run.held_out[-1].calls for run in runs):,.0f}",
                f"{fmean(run.with_random_first or 0 for run in runs):.2f}",
            ]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def plot(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.2 * len(results) + 1, 6), layout="constrained")
    panels = figure.subplots(2, len(results), sharey=True, squeeze=False)
    for row, (cost, label) in zip(
        panels, {"tokens": "Generated tokens", "calls": "Verifier calls"}.items(), strict=True
    ):
        for axes, (name, methods) in zip(row, results.items(), strict=True):
            for method, runs in methods.items():
                grid = np.linspace(0, fmean(getattr(run.held_out[-1], cost) for run in runs), 33)
                mean, low, high = zip(
                    *(average(at.tolist(), may_be_rate=False) for at in curves(runs, cost, grid).T), strict=True
                )
                (line,) = axes.plot(grid, mean, label=method)
                axes.fill_between(grid, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
            axes.set(title=f"{name}, {len(runs)} seeds" if cost == "tokens" else "", xlabel=label, ylim=(0, 1))
            axes.locator_params(axis="x", nbins=4)
        row[0].set_ylabel("Held-out success")
    figure.legend(*panels[0][0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(path, dpi=100)
