"""Renders the page. Every value passes through Jinja's escaping; only our own style and script do not."""

from __future__ import annotations

import base64
import hashlib
import shlex
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from pathlib import Path
from typing import get_args

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from c3.report import charts
from c3.report.browser import fill_shelves
from c3.report.comparison import Comparison, report_comparisons
from c3.report.curves import draw_curves
from c3.report.findings import Finding, checks_made, find_troubles
from c3.report.groups import Group, group_runs
from c3.report.run import Run, load_runs
from c3.report.tables import check_tables, headline_changes, setting_rows
from c3.report.terminal import figure_cells
from c3.report.texts import shorten
from c3.verifiers.base import Status

MOST_CHANGES = 200


def render_report(folders: Sequence[Path]) -> str:
    """One HTML page for the given run folders, finished or not, and folders of runs."""
    groups = group_runs(load_runs(folders))
    runs = [run for group in groups for run in group.runs]
    alone = [Group(run.name, run.colour, [run]) for run in runs]
    differing, shared = setting_rows(groups)
    shelves, comparisons = fill_shelves(runs), report_comparisons(groups)
    return _render(
        "report.html",
        runs=runs,
        groups=groups,
        headlines=headline_changes(groups),
        alone=alone,
        headlines_alone=headline_changes(alone),
        findings=[entry for group in groups for entry in _findings(group)],
        checks=checks_made(runs),
        curves=draw_curves(groups),
        comparisons=comparisons,
        most_changes=MOST_CHANGES // max(2, len(comparisons)),
        check_tables=[(run, table) for run in runs for table in check_tables(run)],
        differing=differing,
        shared=shared,
        shelves=shelves,
        sources=sorted({name for shelf in shelves for one in shelf.trees for name in one.tree.question.sources}),
    )


def render_comparison(comparison: Comparison) -> str:
    """A page that holds one comparison."""
    return _render("comparison.html", comparison=comparison, most_changes=5 * MOST_CHANGES)


def _render(template: str, **values: object) -> str:
    script = _asset("report.js")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    common = {"written": datetime.now(UTC), "style": _asset("report.css"), "script": script, "script_hash": script_hash}
    return _environment().get_template(template).render(**common, **values)


def _findings(group: Group) -> list[tuple[Run, Finding, list[Run]]]:
    """Each trouble once a group: the first run that has it, its evidence, and the other runs that have it."""
    found: dict[str, list[tuple[Run, Finding]]] = {}
    for run in group.runs:
        for finding in find_troubles(run):
            found.setdefault(finding.title, []).append((run, finding))
    return [(*first, [run for run, _ in others if run is not first[0]]) for first, *others in found.values()]


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("c3.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(frame=charts, statuses=get_args(Status))
    environment.filters.update(number=_number, shorten=shorten, duration=_duration, shell=shlex.join)
    environment.filters.update(
        figure_cells=figure_cells,
        reading_colour={"higher": "correct", "lower": "incorrect", "within chance": "inner"}.get,
    )
    return environment


def _asset(name: str) -> Markup:
    return Markup((files("c3.report") / "templates" / name).read_text(encoding="utf-8"))


def _number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if 1_000 <= abs(value) < 1e7 else f"{value:.3g}"


def _duration(runs: Sequence[Run]) -> str:
    """Of the longest run, from its start to its latest step, pauses between resumes included."""
    spans = [time - run.description["created"] for run in runs for time in run.metrics.values("time")[-1:]]
    return str(timedelta(seconds=max(0, round(max(spans))))) if spans else "–"
