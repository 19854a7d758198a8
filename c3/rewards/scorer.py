"""The one interface through which training, evaluation and serving get verdicts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from c3.verifiers.base import Row, Verdict, VerifierSpec


@dataclass(frozen=True)
class ScoreRequest:
    """One response, with the row and the weighted verifiers that judge it."""

    verifiers: tuple[VerifierSpec, ...]
    row: Row
    response: str
    prompt: str = ""
    """The text that the model saw, for reward functions in OpenRLHF's convention."""


class Scorer(Protocol):
    def score(self, requests: Sequence[ScoreRequest]) -> list[Verdict]:
        """One verdict a request, in order. Thread-safe. A fault is an `error` verdict, not an exception."""

    def close(self) -> None: ...
