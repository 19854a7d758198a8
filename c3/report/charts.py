"""The geometry of a chart. The template turns it into SVG."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import TypeVar

from c3.report.metrics import Points

WIDTH, HEIGHT = 300, 170
LEFT, RIGHT, TOP, BOTTOM = 42, 288, 8, 148
MOST_POINTS = 150
_MOST_DOTS = 16
_FEWEST_SMOOTHED = 25
_T = TypeVar("_T")


@dataclass(frozen=True)
class Series:
    label: str
    colour: str
    points: Points
    low: Points = field(default_factory=list)
    high: Points = field(default_factory=list)
    whole_until: float = math.inf
    """After this step a mean rests on fewer seeds, and is dashed."""


@dataclass(frozen=True)
class Mark:
    """A polyline or a polygon, with the CSS class that styles it."""

    style: str
    colour: str
    points: str


@dataclass(frozen=True)
class Dot:
    colour: str
    x: float
    y: float
    step: float
    value: float


@dataclass(frozen=True)
class Chart:
    title: str
    x_ticks: list[tuple[float, float]]
    y_ticks: list[tuple[float, float]]
    """Each is a position and the value that lies there."""
    marks: list[Mark]
    dots: list[Dot]
    legend: list[tuple[str, str, float]]
    """Colour, label and value."""


class _Axes:
    def __init__(self, points: Points) -> None:
        steps, values = zip(*points, strict=True)
        self.first, self.last = min(steps), max(max(steps), min(steps) + 1)
        self.levels = _round_levels(min(values), max(values))

    def x(self, step: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (step - self.first) / (self.last - self.first), 1)

    def y(self, value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (value - self.levels[0]) / (self.levels[-1] - self.levels[0]), 1)

    def mark(self, style: str, colour: str, points: Points) -> Mark:
        return Mark(style, colour, " ".join(f"{self.x(step):g},{self.y(value):g}" for step, value in points))

    def chart(self, title: str, marks: list[Mark], dots: list[Dot], legend: list[tuple[str, str, float]]) -> Chart:
        steps = [step for step in _round_levels(self.first, self.last) if self.first <= step <= self.last]
        x_ticks = [(self.x(step), step) for step in steps if step == int(step)]
        return Chart(title, x_ticks, [(self.y(level), level) for level in self.levels], marks, dots, legend)


def line_chart(title: str, series: Sequence[Series]) -> Chart:
    """A line for each series, over its interval if it has one. A long series is drawn faintly under its moving mean."""
    drawn = [(one, _extremes(one.points), _edge(one.low) + _edge(one.high)[::-1]) for one in series]
    axes = _Axes([point for _, points, band in drawn for point in points + band])
    marks, dots = [], []
    for one, points, band in drawn:
        if band:
            marks.append(axes.mark("band", one.colour, band))
        if is_long := len(points) >= _FEWEST_SMOOTHED:
            marks.append(axes.mark("raw", one.colour, points))
        line = _smoothed(one.points) if is_long else points
        whole = [point for point in line if point[0] <= one.whole_until]
        marks.append(axes.mark("line", one.colour, whole))
        if rest := line[len(whole) :]:
            marks.append(axes.mark("fewer", one.colour, whole[-1:] + rest))
        if len(points) <= _MOST_DOTS:
            dots += [Dot(one.colour, axes.x(step), axes.y(value), step, value) for step, value in points]
    return axes.chart(title, marks, dots, [(one.colour, one.label, one.points[-1][1]) for one in series])


def stacked_chart(title: str, series: Sequence[Series], *, are_shares: bool = False) -> Chart:
    """The series as bars on top of each other, each with its sum or latest share. A missing step counts as 0."""
    steps = sorted({step for one in series for step, _ in one.points})
    spans = _chunks(steps, MOST_POINTS // 2)
    edges = [spans[0][0] - 0.5, *(span[-1] + 0.5 for span in spans)]
    floor = [(edge, 0.0) for pair in zip(edges, edges[1:], strict=False) for edge in pair]
    outlines = []
    for one in series:
        values = dict(one.points)
        heights = [fmean(values.get(step, 0.0) for step in span) for span in spans]
        top = [(edge, below + heights[index // 2]) for index, (edge, below) in enumerate(floor)]
        outlines.append(top + floor[::-1])
        floor = top
    axes = _Axes([point for outline in outlines for point in outline])
    marks = [axes.mark("area", one.colour, outline) for one, outline in zip(series, outlines, strict=True)]
    counted = [[value for step, value in one.points if not are_shares or step == steps[-1]] for one in series]
    legend = [(one.colour, one.label, sum(values)) for one, values in zip(series, counted, strict=True)]
    return axes.chart(title, marks, [], legend)


def _chunks(items: list[_T], most: int) -> list[list[_T]]:
    size = max(1, math.ceil(len(items) / most))
    return [items[start : start + size] for start in range(0, len(items), size)]


def _extremes(points: Points) -> Points:
    """Thins a series and keeps its spikes."""
    if len(points) <= MOST_POINTS:
        return points
    chunks = _chunks(points, MOST_POINTS // 2)
    kept = {pick(chunk, key=lambda point: point[1]) for chunk in chunks for pick in (min, max)}
    return sorted({points[0], *kept, points[-1]})


def _means(points: Points) -> Points:
    return [(fmean(s for s, _ in chunk), fmean(v for _, v in chunk)) for chunk in _chunks(points, MOST_POINTS)]


def _edge(points: Points) -> Points:
    return _smoothed(points) if len(points) >= _FEWEST_SMOOTHED else points


def _smoothed(points: Points) -> Points:
    means = _means(points)
    reach = max(2, len(means) // 30)
    return [
        (step, fmean(value for _, value in means[max(0, index - reach) : index + reach + 1]))
        for index, (step, _) in enumerate(means)
    ]


def _round_levels(low: float, high: float) -> list[float]:
    """A few evenly spaced round numbers that span a range."""
    if math.isclose(low, high, rel_tol=1e-6, abs_tol=1e-30):
        low, high = (0.0, 1.0) if abs(high) < 1e-30 else sorted((0.0, high))
    rough = (high - low) / 5
    power = 10.0 ** math.floor(math.log10(rough))
    gap = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [index * gap for index in range(math.floor(low / gap + 1e-9), math.ceil(high / gap - 1e-9) + 1)]
