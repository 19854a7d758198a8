"""A soft budget for the length of a response, thinking included."""

from __future__ import annotations

import math
from typing import Literal

from c3.errors import InputError
from c3.verifiers.base import FEEDBACK, Row, Verdict, Verifier, cut_off_verdict, response_parts
from c3.verifiers.row_fields import scalar_text
from c3.verifiers.special_tokens import RESPONSE_TOKENS
from c3.verifiers.thinking import marked_answer

BUDGET = "length_budget"
_LIMIT_PER_BUDGET = 1.25  # DAPO's: 20,480 for 16,384
_BYTES_PER_TOKEN = 4


class LengthVerifier(Verifier):
    """1 within the budget, falling in a line to 0 at the limit. Being shorter than the budget earns nothing more."""

    client_options = frozenset({"budget", "limit", "unit"})

    def __init__(
        self,
        budget: int | None = None,
        limit: int | None = None,
        unit: Literal["tokens", "words", "characters"] = "tokens",
    ) -> None:
        if budget is not None and budget < 1:
            raise InputError(f"expected a whole number from 1, not {budget}", field="verifier.budget")
        if limit is not None and (budget is None or limit < budget):
            raise InputError("it needs a `budget` that is no larger", field="verifier.limit")
        self._budget, self._unit = budget, unit
        self._limit_per_budget = limit / budget if limit and budget else _LIMIT_PER_BUDGET

    def check(self, row: Row) -> None:
        self._budget_of(row)
        _count(row, RESPONSE_TOKENS, least=0)

    def verify(self, row: Row, response: str) -> Verdict:
        return self.verify_with_prompt(row, response, "")

    def verify_with_prompt(self, row: Row, response: str, prompt: str) -> Verdict:
        budget, (length, is_estimate) = self._budget_of(row), self._length(row, response)
        info: dict[str, object] = {"length": length, **({"length_is_estimate": True} if is_estimate else {})}
        parts = response_parts(row, response, prompt)
        # Otherwise giving up would beat a long try at a hard question.
        if parts.cut_off:
            return cut_off_verdict(info)
        if not marked_answer(parts.answer).strip():
            return Verdict(0.0, "malformed", "the response has no answer", info)
        size = f"{'an estimated ' * is_estimate}{length} {self._unit}"
        if length <= budget:
            return Verdict(1.0, "correct", size if is_estimate else "", info)
        limit = budget * self._limit_per_budget
        reward = (limit - length) / (limit - budget) if length < limit else 0.0
        advice = f"Your response was too long. Keep within {budget} {self._unit}."
        return Verdict(reward, "incorrect", f"{size}, for a budget of {budget}", {**info, FEEDBACK: advice})

    def _budget_of(self, row: Row) -> int:
        if (budget := _count(row, BUDGET, least=1) or self._budget) is None:
            raise InputError("length needs a budget: give the verifier `budget: N`, or rows this column", field=BUDGET)
        return budget

    def _length(self, row: Row, response: str) -> tuple[int, bool]:
        """With whether it is an estimate."""
        if self._unit != "tokens":
            return len(response.split() if self._unit == "words" else response), False
        if (tokens := _count(row, RESPONSE_TOKENS, least=0)) is not None:
            return tokens, False
        return math.ceil(len(response.encode(errors="replace")) / _BYTES_PER_TOKEN), True


def _count(row: Row, column: str, least: int) -> int | None:
    if row.get(column) in (None, ""):
        return None
    text = (scalar_text(row[column]) or "").removesuffix(".0")
    if not (text.isdecimal() and len(text) < 16 and int(text) >= least):
        raise InputError(f"expected a whole number from {least}, not {row[column]!r:.80}", field=column)
    return int(text)
