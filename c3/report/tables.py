"""The report's tables: runs side by side, what differs between them, and verdicts by instruction, test or tool."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from c3.evaluation.statistics import Estimate, average
from c3.report.findings import early, recent
from c3.report.groups import Group, show
from c3.report.rollouts import Sample
from c3.report.run import Run
from openrlhf.run_folder.metadata import section_values

MOST_CHECK_ROWS = 40
_ALWAYS_DIFFER = {"run_dir", "run_id"}
_SECTIONS = ("config", "task", "models", "data", "roles", "code", "packages", "hardware")


@dataclass(frozen=True)
class CheckTable:
    """Shares at the first and the latest saved step. A cell is a count and the total that it is out of."""

    title: str
    steps: list[int]
    rows: dict[str, list[tuple[int, int]]]


@dataclass(frozen=True)
class Change:
    """Where a group started and where it stands, at the last step that all its seeds have measured."""

    start: float | None
    end: Estimate
    step: float


def headline_changes(groups: Sequence[Group]) -> dict[str, list[Change | None]]:
    """For training reward and each suite, one cell a group."""
    keys = [key for group in groups for run in group.runs for key in run.metrics.headline_evaluations().values()]
    titles = {"reward_mean": "Training reward"} | {key: " ".join(key.split("/")[1:]) for key in keys}
    return {title: [_change(group, key) for group in groups] for key, title in titles.items()}


def _change(group: Group, key: str) -> Change | None:
    if not (shared := group.shared_points(key)):
        return None
    seeds = [[value for _, value in points] for points in shared]
    ends = [(early(values), recent(values)) if key == "reward_mean" else (values[0], values[-1]) for values in seeds]
    start = fmean(first for first, _ in ends) if len(seeds[0]) > 1 else None
    is_rate = all(run.is_rate(key) for run in group.runs)
    return Change(start, average([last for _, last in ends], may_be_rate=is_rate), shared[0][-1][0])


def setting_rows(groups: Sequence[Group]) -> tuple[dict[str, list[str]], dict[str, str]]:
    """What differs between the runs, with one cell a group, and the settings that they share."""
    differing, shared = {}, {}
    for section in _SECTIONS:
        values = [[section_values(run.description, section) for run in group.runs] for group in groups]
        for key in sorted({key for own in values for one in own for key in one} - _ALWAYS_DIFFER):
            cells = [dict.fromkeys(show(one.get(key)) for one in own) for own in values]
            name = key if section == "config" else f"{section}: {key}"
            if section == "task" and key.startswith("trainer."):  # The settings hold these.
                continue
            if len(set().union(*cells)) > 1:
                differing[name] = [", ".join(cell) for cell in cells]
            elif section != "packages":
                (shared[name],) = cells[0]
    return differing, shared


def check_tables(run: Run) -> list[CheckTable]:
    tables = []
    for samples in (run.evaluation, run.training):
        ends = samples[:1] + samples[1:][-1:]
        tables += [_instruction_table(ends), _test_table(ends), _call_table(ends)] if ends else []
    return [table for table in tables if table.rows]


def _instruction_table(ends: list[Sample]) -> CheckTable:
    rows = {
        name: [(counts[True], counts.total()) if (counts := end.instructions.get(name)) else (0, 0) for end in ends]
        for name in sorted({name for end in ends for name in end.instructions})[:MOST_CHECK_ROWS]
    }
    return CheckTable(f"Instructions followed in {ends[0].kind}", [end.step for end in ends], rows)


def _test_table(ends: list[Sample]) -> CheckTable:
    rows = {
        outcome: [(end.tests[outcome], end.tests.total()) for end in ends]
        for outcome in sorted({outcome for end in ends for outcome in end.tests})[:MOST_CHECK_ROWS]
    }
    return CheckTable(f"Tests by outcome in {ends[0].kind}", [end.step for end in ends], rows)


def _call_table(ends: list[Sample]) -> CheckTable:
    totals = [sum(counts.total() for counts in end.calls.values()) for end in ends]
    kinds = sorted({(name, status) for end in ends for name, counts in end.calls.items() for status in counts})
    rows = {
        f"{name}: {status}" if name else status: [
            (end.calls[name][status], total) for end, total in zip(ends, totals, strict=True)
        ]
        for name, status in kinds[:MOST_CHECK_ROWS]
    }
    return CheckTable(f"Tool calls by outcome in {ends[0].kind}", [end.step for end in ends], rows)
