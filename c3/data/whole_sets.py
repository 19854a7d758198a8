"""Mistakes that no single row shows, but a sample of a set does."""

from __future__ import annotations

import re
from collections.abc import Sequence
from statistics import fmean
from typing import Protocol

from c3.data.published import is_for_a_trainer
from c3.errors import InputError
from c3.verifiers.base import Row, VerifierSpec
from c3.verifiers.registry import build_verifier

_SAMPLE = 500
_NAME = re.compile(r"(?=.*[^\W\d_]{3}|.*[^\x00-\x7f\W])[^\\^=+*]+")
_BEYOND_CHANCE = 1e-4
BETTER_THAN_MATH = "and math compares them as formulas"


class Judged(Protocol):
    @property
    def row(self) -> Row: ...

    @property
    def verifiers(self) -> tuple[VerifierSpec, ...]: ...


def set_warnings(name: str, rows: Sequence[Judged], *, is_detected: bool) -> list[str]:
    """`is_detected` says that the rows' fields chose their verifiers."""
    sample = _sample(rows)
    warnings = [warning] if (warning := _counted_from_one(name, sample)) else []
    if is_detected and (better := verifier_for_words(sample)):
        warnings.append(
            f"most answers of '{name}' are {kind_of_answers(better)}, {BETTER_THAN_MATH}. "
            f"Name {better}, or math to keep it, with `verifier` in the task"
        )
    return warnings


def kind_of_answers(verifier: str) -> str:
    return "options' letters" if verifier == "choice" else "words"


def verifier_for_words(rows: Sequence[Judged]) -> str | None:
    """For rows that only math recognises: a better verifier, if their answers are mostly letters or words."""
    from c3.verifiers.math.extraction import gold_answer
    from c3.verifiers.math.values import read_answer

    sample = _sample(rows)
    is_math = all(any(spec.name == "math" for spec in one.verifiers) for one in sample)
    if not (sample and is_math) or any(is_for_a_trainer(one.row) or "verifier" in one.row for one in sample):
        return None
    golds = [read_answer(gold_answer(one.row)) for one in sample]
    shares = {
        "choice": fmean(bool(gold.choice) for gold in golds),
        "match": fmean(bool(_NAME.fullmatch(gold.text)) and gold.number is None and not gold.unit for gold in golds),
    }
    return next((name for name, share in shares.items() if share > 0.5 and _accepts(name, rows)), None)


def _sample(rows: Sequence[Judged]) -> Sequence[Judged]:
    return rows[:: len(rows) // _SAMPLE + 1]


def _accepts(name: str, rows: Sequence[Judged]) -> bool:
    verifier = build_verifier(VerifierSpec(name))
    try:
        for one in rows:
            verifier.check(one.row)
    except InputError:
        return False
    return True


def _guesses_gold(spec: VerifierSpec) -> bool:
    return spec.name == "choice" and "answer_as" not in spec.options and build_verifier(spec).judges_answer


def _counted_from_one(name: str, sample: Sequence[Judged]) -> str | None:
    """A set whose indices are never 0 may count from 1, and would then pay the option after the right one."""
    from c3.verifiers.choice.problem import gold_index
    from c3.verifiers.row_fields import asked

    guessed = [one.row for one in sample if any(map(_guesses_gold, one.verifiers))]
    # Several responses to one question are one piece of evidence.
    indices = {(asked(row), index) for row in guessed if (index := gold_index(row))}
    if not indices or any(index == 0 for _, (index, _) in indices):
        return None
    chance = 1.0
    for _, (_, count) in indices:
        chance *= 1 - 1 / count
    message = (
        f"the answers of '{name}' are read as indices from 0, but none of {len(indices)} is 0. "
        "If they count from 1, set `answer_as: number`, and otherwise `answer_as: index`"
    )
    if chance < _BEYOND_CHANCE and len({index for _, (index, _) in indices}) > 1:
        raise InputError(message)
    return message
