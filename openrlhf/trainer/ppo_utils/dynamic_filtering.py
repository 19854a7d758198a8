"""Dynamic filtering: train only on groups whose scores can teach something, and draw more to fill the batch."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Generic, TypeVar

Group = TypeVar("Group")
Scores = Sequence[float | None]

MARGIN = 1e-6


class NothingPassesError(ValueError):
    """No group passes the filter, so training cannot go on."""


@dataclass(frozen=True)
class FilteredBatch(Generic[Group]):
    groups: list[Group]
    """As many as were asked for; fewer, perhaps none, only if the data or the patience ran out."""
    drawn: list[Group]
    """Every group drawn in this call, kept or not."""
    passed: int

    @property
    def pass_rate(self) -> float | None:
        return self.passed / len(self.drawn) if self.drawn else None


@dataclass
class DynamicFilter(Generic[Group]):
    """Keeps or drops whole groups."""

    low: float = 0.0
    high: float = 1.0
    patience: int = 1024
    """How many groups in a row may be dropped before giving up."""
    surplus: list[Group] = field(default_factory=list)
    dropped_in_a_row: int = 0
    passed_this_epoch: bool = False

    def keeps(self, scores: Scores) -> bool:
        """Whether the scores differ, and their mean lies strictly inside the range. None is a verifier's failure."""
        known = [score for score in scores if score is not None]
        # A group of one is compared with a critic or the batch, so it needs no spread of its own.
        if not known or (len(scores) > 1 and max(known) - min(known) <= MARGIN):
            return False
        return self.low + MARGIN < fmean(known) < self.high - MARGIN

    def fill(
        self, target: int, draw: Callable[[int], Sequence[Group]], scores: Callable[[Group], Scores]
    ) -> FilteredBatch[Group]:
        """Gather `target` groups. Any beyond that stay in `surplus`, and come first in the next call.

        `draw(missing)` gives new groups, as many as it likes, and none once the epoch's data has run out.
        """
        drawn: list[Group] = []
        passed, exhausted = 0, False
        while len(self.surplus) < target and not exhausted:
            fresh = draw(target - len(self.surplus))
            drawn += fresh
            exhausted = not fresh
            for group in fresh:
                if self.keeps(scores(group)):
                    self.surplus.append(group)
                    passed += 1
                    self.dropped_in_a_row, self.passed_this_epoch = 0, True
                else:
                    self.dropped_in_a_row += 1
            barren_epoch = exhausted and self.dropped_in_a_row > 0 and not self.passed_this_epoch
            if not self.surplus and (barren_epoch or self.dropped_in_a_row >= self.patience):
                raise NothingPassesError(self._explain([scores(group) for group in drawn[-1:]]))
            if self.dropped_in_a_row >= self.patience:
                break
        if exhausted:
            self.passed_this_epoch = False
        groups, self.surplus = self.surplus[:target], self.surplus[target:]
        return FilteredBatch(groups, drawn, passed)

    def _explain(self, examples: list[Scores]) -> str:
        example = "".join(f" The last group scored {list(scores)}." for scores in examples)
        is_bounded = math.isfinite(self.low) or math.isfinite(self.high)
        bounds = f" and their mean is strictly between {self.low:g} and {self.high:g}" if is_bounded else ""
        widen = "widen the range, " if is_bounded else ""
        return (
            f"dynamic filtering dropped {self.dropped_in_a_row} groups in a row: it keeps a group only if its scores "
            f"differ{bounds}.{example} Use questions that "
            f"the model sometimes solves, sample more responses, {widen}or turn filtering off."
        )
