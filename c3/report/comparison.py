"""Compares two evaluations question by question, and chooses which ones a report compares."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest

from c3.evaluation.paired import Paired, paired_test
from c3.report.answer_sets import Answered, AnswerSet, read_answer_set
from c3.report.groups import Group
from c3.report.run import Run

MOST_COMPARISONS = 24
_RANKED_BY, _NO_CHANGE = ("accuracy", "pass@1", "reward"), (0, 0, 0)
Pair = tuple[Answered, Answered]


@dataclass(frozen=True)
class SuiteComparison:
    name: str
    tests: dict[str, Paired]
    changed: list[Pair]
    """Losses and gains in turn, the largest first, so that any number of them shows both."""
    unjudged: int
    """The questions that are left out of some test, since one side has no verdict."""


@dataclass(frozen=True)
class Comparison:
    before: str
    after: str
    suites: list[SuiteComparison]
    unmatched: int
    """The questions that only one side was asked, or in other words."""


def compare(before: AnswerSet, after: AnswerSet) -> Comparison:
    by_suite: dict[str, list[Pair]] = defaultdict(list)
    for key, answered in before.questions.items():
        if key in after.questions:
            by_suite[answered.suite].append((answered, after.questions[key]))
    unmatched = len({question_id for question_id, _ in before.questions.keys() ^ after.questions.keys()})
    return Comparison(before.name, after.name, [_suite(name, pairs) for name, pairs in by_suite.items()], unmatched)


def report_comparisons(groups: Sequence[Group]) -> list[Comparison]:
    """Other groups against the first, seed by seed, and then each run's latest evaluation against its first."""
    read = lru_cache(maxsize=2)(read_answer_set)
    found = [
        compare(*(read(f"{run.name}@{step}", run.answer_files[step]) for run, step in sides))
        for sides in list(_sides(groups))[:MOST_COMPARISONS]
    ]
    return [comparison for comparison in found if comparison.suites]


def _sides(groups: Sequence[Group]) -> Iterator[list[tuple[Run, int]]]:
    for run in (run for group in groups[1:] for run in group.runs):
        baseline = next((other for other in groups[0].runs if other.seed == run.seed), groups[0].runs[0])
        if run.answer_files and baseline.answer_files:
            shared = max(run.answer_files.keys() & baseline.answer_files.keys(), default=0)
            yield [(side, shared or max(side.answer_files)) for side in (baseline, run)]
    for run in (run for group in groups for run in group.runs if len(run.answer_files) > 1):
        yield [(run, min(run.answer_files)), (run, max(run.answer_files))]


def _suite(name: str, pairs: list[Pair]) -> SuiteComparison:
    scores: dict[str, list[tuple[float, float]]] = {
        key: [] for key in ("accuracy", "reward", "pass@1", "sampled reward")
    }
    for before, after in pairs:
        for key in before.scores.keys() & after.scores.keys():
            scores[key].append((before.scores[key], after.scores[key]))
    for reward, accuracy in (("reward", "accuracy"), ("sampled reward", "pass@1")):
        if scores[reward] == scores[accuracy]:
            del scores[reward]
    tests = {key: paired_test(own) for key, own in scores.items() if own}
    ranked = sorted(pairs, key=_change)
    losses = [pair for pair in ranked if _change(pair) < _NO_CHANGE]
    gains = [pair for pair in reversed(ranked) if _change(pair) > _NO_CHANGE]
    changed = [pair for turn in zip_longest(losses, gains) for pair in turn if pair]
    return SuiteComparison(name, tests, changed, len(pairs) - min((test.count for test in tests.values()), default=0))


def _change(pair: Pair) -> tuple[float, ...]:
    before, after = (side.scores for side in pair)
    return tuple(round(after[key] - before[key], 9) if key in before and key in after else 0 for key in _RANKED_BY)
