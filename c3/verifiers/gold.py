"""A row's right answer as its verifiers read it, short enough to save with every rollout."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence

from c3.errors import InputError
from c3.verifiers.base import Row, VerifierSpec
from c3.verifiers.registry import BUILT_IN, build_verifier
from c3.verifiers.user import LABEL_COLUMNS

LONGEST_GOLD = 300


def gold_text(specs: Sequence[VerifierSpec], row: Row) -> str | None:
    """None where a row has no answer to show, as with tests, instructions or a rubric."""
    for spec in specs:
        try:
            text = " | ".join(answer[: LONGEST_GOLD + 1] for answer in _answers(spec, row)[:LONGEST_GOLD])
        except InputError:  # A plugin's rows are not checked, and saving a rollout must not stop a run.
            continue
        if text:
            return text[:LONGEST_GOLD] + "…" * (len(text) > LONGEST_GOLD)
    return None


def _answers(spec: VerifierSpec, row: Row) -> Sequence[str]:
    """Any one of them is right. A verifier's module is imported only for a task that uses it."""
    if spec.name == "math":
        from c3.verifiers.math.extraction import gold_answers

        return gold_answers(row)
    if spec.name == "match":
        from c3.verifiers.match import aliases

        return aliases(row)
    if spec.name == "reasoning_gym":
        from c3.verifiers.reasoning_gym.entries import read_entry

        return [read_entry(row).reference or ""]
    if spec.name == "judge":
        from c3.verifiers.judge.rubric import read_references

        return read_references(row)
    if spec.name == "choice":
        from c3.verifiers.choice import ChoiceVerifier

        assert isinstance(verifier := build_verifier(spec), ChoiceVerifier)
        problem = verifier.problem(row)
        return [
            f"{problem.labels[index]}. {problem.texts[index]}".removesuffix(". ") for index in sorted(problem.right)
        ]
    if spec.name in BUILT_IN:
        return []
    columns = [str(spec.options["label_key"])] if "label_key" in spec.options else LABEL_COLUMNS
    labels = [row[column] for column in columns if row.get(column) is not None][:1]
    return [reprlib.repr(label) if isinstance(label, list | dict) else str(label) for label in labels]
