"""What `c3 compare` prints."""

from __future__ import annotations

from collections.abc import Iterator

from c3.evaluation.paired import Paired
from c3.report.answer_sets import Answered
from c3.report.comparison import Comparison, SuiteComparison


def comparison_lines(comparison: Comparison, shown: int) -> Iterator[str]:
    yield f"A: {comparison.before}"
    yield f"B: {comparison.after}"
    if comparison.unmatched:
        yield f"Questions left out, since only one side was asked them in these words: {comparison.unmatched}"
    for suite in comparison.suites:
        yield ""
        yield from _table(suite)
        if suite.unjudged:
            yield f"Questions left out, since one side has no verdict: {suite.unjudged}"
        if listed := suite.changed[:shown]:
            yield f"\nQuestions that changed, with their greedy answers ({len(listed)} of {len(suite.changed)}):"
        for before, after in listed:
            gold = after.gold or before.gold
            yield f"  {_line(before.id, 40)}  {_line(before.text, 90)}"
            yield from [f"    gold  {_line(gold, 90)}"] if gold else []
            yield f"    A     {_answer(before)}\n    B     {_answer(after)}"


def _table(suite: SuiteComparison) -> Iterator[str]:
    header = [_line(suite.name, 40), "questions", "A", "B", "B - A", "95% interval", "better", "worse", "p", "B is"]
    rows = [header, *([name, *figure_cells(test)] for name, test in suite.tests.items())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows)


def figure_cells(test: Paired) -> list[str]:
    value, low, high = test.difference
    interval = "-" if low is None else f"{low:+.3f} to {high:+.3f}"
    p_value = "<0.001" if test.p_value < 0.001 else f"{test.p_value:.3f}"
    figures = [f"{test.before:.3f}", f"{test.after:.3f}", f"{value:+.3f}", interval]
    return [str(test.count), *figures, str(test.better), str(test.worse), p_value, test.reading]


def _answer(answered: Answered) -> str:
    said = answered.extracted or (answered.response.answer if answered.response else "")
    reward = f", {answered.scores['reward']:.3g}" if "reward" in answered.scores else ""
    sampled = f"pass@1 {answered.scores['pass@1']:.2f}; " if "pass@1" in answered.scores else ""
    return f"{sampled}{answered.status}{reward}: {_line(said, 70) or '(no answer)'}"


def _line(text: str, longest: int) -> str:
    """One line, without the control characters by which a model's text could steer the terminal."""
    plain = " ".join("".join(character if character.isprintable() else " " for character in text).split())
    return plain if len(plain) <= longest else f"{plain[: longest - 1]}…"
