"""The report's tables: runs side by side, what differs between them, and verdicts by instruction, test or tool."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from c3.report.findings import early, recent
from c3.report.rollouts import Sample
from c3.report.run import Run
from openrlhf.run_folder.metadata import section_values

MOST_CHECK_ROWS = 40
_ALWAYS_DIFFER = {"run_dir", "run_id"}
_SECTIONS = ("config", "models", "data", "roles", "code", "packages", "hardware")


@dataclass(frozen=True)
class CheckTable:
    """Shares at the first and the latest saved step. A cell is a count and the total that it is out of."""

    title: str
    steps: list[int]
    rows: dict[str, list[tuple[int, int]]]


def headline_changes(runs: Sequence[Run]) -> dict[str, list[list[float]]]:
    """For training reward and each suite, where every run started and where it stands, as far as measured."""
    rewards = [run.metrics.values("reward_mean") for run in runs]
    columns = {"Training reward": [[early(values), recent(values)] if values[1:] else values for values in rewards]}
    for key in dict.fromkeys(key for run in runs for key in run.metrics.headline_evaluations().values()):
        scores = [run.metrics.values(key) for run in runs]
        title = " ".join(key.removeprefix("eval/").rsplit("/", 1))
        columns[title] = [values[:1] + values[1:][-1:] for values in scores]
    return columns


def setting_rows(runs: Sequence[Run]) -> tuple[dict[str, list[str]], dict[str, str]]:
    """What differs between the runs, and the settings that they share."""
    differing, shared = {}, {}
    for section in _SECTIONS:
        values = [section_values(run.description, section) for run in runs]
        for key in sorted({key for one in values for key in one} - _ALWAYS_DIFFER):
            cells = [_cell(one.get(key)) for one in values]
            name = key if section == "config" else f"{section}: {key}"
            if len(set(cells)) > 1:
                differing[name] = cells
            elif section != "packages":
                shared[name] = cells[0]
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


def _cell(value: Any) -> str:
    return "–" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
