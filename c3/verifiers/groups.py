"""What a verifier's `metrics` and `group_rewards` take and give."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from c3.verifiers.base import Row, Verdict

Phase = Literal["training", "greedy", "sampled"]
"""A training step, or one of an evaluation's two passes."""


class JudgedGroup(NamedTuple):
    """The episodes of one question: the last message of each, and its verdict, which may be an `error`."""

    row: Row
    responses: Sequence[str]
    verdicts: Sequence[Verdict]


class Mean(NamedTuple):
    """One number a question. An evaluation reports their mean with its interval."""

    numbers: Sequence[float]


class Share(NamedTuple):
    """Hits out of trials, one pair a question. An evaluation reports the pooled share with its interval."""

    hits: Sequence[float]
    trials: Sequence[int]


Metrics = Mapping[str, float | Mean | Share]
