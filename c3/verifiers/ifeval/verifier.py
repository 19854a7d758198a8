"""Judges a response by the instructions of its row, strictly and loosely."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

from c3.verifiers.base import FEEDBACK, Row, Verdict, Verifier
from c3.verifiers.groups import JudgedGroup, Metrics, Phase
from c3.verifiers.ifeval.arguments import BY_ID, instruction_ids, read_instructions
from c3.verifiers.ifeval.ground_truth import has_instructions
from c3.verifiers.ifeval.ifbench.verbs import load_tagger, starts_with_tagged_verb
from c3.verifiers.ifeval.language import load_profiles
from c3.verifiers.ifeval.metrics import SAVED_IDS, ifeval_metrics


class IFEvalVerifier(Verifier):
    """The reward is the share of instructions followed, or with `all_or_nothing` 1 only if all are."""

    client_options = frozenset({"mode", "all_or_nothing"})

    def __init__(
        self, mode: Literal["strict", "loose"] = "strict", all_or_nothing: bool = False, nltk_tagger: bool = False
    ) -> None:
        self._mode = mode
        self._all_or_nothing = all_or_nothing
        self._nltk_tagger = nltk_tagger
        self._by_id = {**BY_ID, "words:start_verb": starts_with_tagged_verb} if nltk_tagger else BY_ID

    @classmethod
    def matches(cls, row: Row) -> bool:
        return has_instructions(row)

    @classmethod
    def preload(cls) -> None:
        load_profiles()

    def preflight(self) -> None:
        if self._nltk_tagger:
            load_tagger()

    def check(self, row: Row) -> None:
        read_instructions(row)

    def saved_columns(self, row: Row) -> Mapping[str, object]:
        return {SAVED_IDS: instruction_ids(row)}

    @classmethod
    def metrics(cls, groups: Sequence[JudgedGroup], phase: Phase) -> Metrics:
        return ifeval_metrics(groups) if phase == "greedy" else {}

    def verify(self, row: Row, response: str) -> Verdict:
        instructions = read_instructions(row, self._by_id)
        is_blank = not response.strip()
        strict = [not is_blank and follows(response) for _, follows in instructions]
        variants = [] if all(strict) else _loose_variants(response)
        loose = [
            passed or any(map(follows, variants)) for passed, (_, follows) in zip(strict, instructions, strict=True)
        ]
        info = {"strict": strict, "loose": loose}
        missed = [name for passed, (name, _) in zip(info[self._mode], instructions, strict=True) if not passed]
        if not missed:
            return Verdict(1.0, "correct", info=info)
        reward = 0.0 if self._all_or_nothing else (len(instructions) - len(missed)) / len(instructions)
        detail = "the response is blank" if is_blank else f"not followed: {', '.join(missed)}"
        names = "; ".join(map(_in_words, dict.fromkeys(missed)))
        advice = "Your response is blank." if is_blank else f"You did not follow these instructions: {names}."
        return Verdict(reward, "incorrect", detail, {**info, FEEDBACK: advice})


def _in_words(name: str) -> str:
    return name.removeprefix("verify_").removeprefix("validate_").replace("_", " ").replace(":", ": ")


def _loose_variants(response: str) -> list[str]:
    """The response without its first line, its last or both, and each of these without asterisks."""
    without_first = response.partition("\n")[2]
    trimmed = [
        text.strip() for text in (without_first, response.rpartition("\n")[0], without_first.rpartition("\n")[0])
    ]
    variants = dict.fromkeys([*trimmed, *(text.replace("*", "") for text in (response, *trimmed))])
    return [text for text in variants if text != response and text.strip()]
