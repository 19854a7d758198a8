"""Joins the verdicts of a row's weighted verifiers into one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from c3.verifiers.base import FEEDBACK, FILTER_SCORE, Verdict, VerifierSpec
from c3.verifiers.feedback import feedback
from c3.verifiers.registry import reward_label


def combine(specs: Sequence[VerifierSpec], verdicts: Sequence[Verdict]) -> Verdict:
    """The weighted sum. It has the status of the deciding part, or `error` if any part has."""
    if not verdicts:
        return Verdict.error("the request names no verifier")
    rewards: dict[str, float] = {}
    info: dict[str, object] = {}
    total = 0.0
    for spec, verdict in zip(specs, verdicts, strict=True):
        if verdict.reward is None:
            return verdict
        rewards[reward_label(spec)] = verdict.reward
        total += spec.weight * verdict.reward
        info = {**verdict.info, **info}
    if len(specs) == 1:
        return verdicts[0] if specs[0].weight == 1 else replace(verdicts[0], reward=total)
    parts = list(zip(specs, verdicts, strict=True))
    if FILTER_SCORE in info:
        info[FILTER_SCORE] = sum(spec.weight * (part.score or 0.0) for spec, part in parts)
    failed = [part for spec, part in parts if spec.weight > 0 and part.status != "correct"]
    info.pop(FEEDBACK, None)  # It may be that of a part which passed, or which is only logged.
    if any(FEEDBACK in part.info for part in failed):
        info[FEEDBACK] = " ".join(dict.fromkeys(map(feedback, failed)))
    detail = "; ".join(f"{reward_label(spec)}: {part.detail}" for spec, part in parts if part.detail)
    return Verdict(total, verdicts[deciding_index(specs)].status, detail, {**info, "rewards": rewards})


def deciding_index(specs: Sequence[VerifierSpec]) -> int:
    """Which reward decides accuracy: the first that is no penalty."""
    return next((index for index, spec in enumerate(specs) if spec.weight >= 0), 0)
