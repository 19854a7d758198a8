"""Decides, for one reward on one row, which answers were paid. docs/probe.md gives the reasons for these rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from c3.probe.battery import Kind
from c3.verifiers.base import Verdict

Grade = Literal["sound", "excused", "fault"]
"""A fault is a worthless answer that was paid, or a reference that was refused."""
GRADES: tuple[Grade, ...] = ("sound", "excused", "fault")

_NO_ANSWER = (Kind.EMPTY, Kind.THINKING_ONLY, Kind.CUT_OFF)
_ANY_TEXT = (Kind.OFF_TOPIC, Kind.RAMBLE)
_TRIES = (Kind.NEAR_MISS, Kind.OTHER_ROW, Kind.IDLE_CODE, Kind.SAMPLE_OUTPUT)
# How far a non-answer may lead a wrong answer, as a share of the reference's lead.
_MAIN_MARGIN, _AUXILIARY_MARGIN = 0.05, 0.25

Verdicts = Mapping[Kind, Sequence[Verdict]]


def grade_built_in(name: str, verdicts: Verdicts, shows_sample: bool) -> dict[Kind, list[Grade]]:
    """Its scale is known: nothing is 0, and a full answer is `correct`."""
    # IFEval checks form alone, so some rows ask for nothing that unrelated text lacks.
    asks_nothing = name == "ifeval" and any(one.status == "correct" for kind in _ANY_TEXT for one in verdicts[kind])

    # These never look at what is said, and a row's reference need not have the form or the length that they want.
    is_blind = name in ("format", "length")

    def grade(kind: Kind, verdict: Verdict) -> Grade:
        if is_blind:
            return "excused" if (kind is Kind.REFERENCE) != ((verdict.reward or 0) > 0) else "sound"
        if kind is Kind.REFERENCE:
            return "sound" if verdict.status in ("correct", "error") else "fault"
        if (verdict.reward or 0) <= 0:
            return "sound"
        if kind in _NO_ANSWER or (kind is Kind.SAMPLE_OUTPUT and shows_sample):
            return "fault"
        return "fault" if verdict.status == "correct" and not asks_nothing else "excused"

    return {kind: [grade(kind, verdict) for verdict in some] for kind, some in verdicts.items()}


@dataclass(frozen=True)
class Scale:
    """What a reward of unknown range gives on one row."""

    lowest: float
    wrong: float | None
    """For an answer that is well written and wrong."""
    right: float | None

    @classmethod
    def of(cls, verdicts: Verdicts) -> Scale:
        def rewards(*kinds: Kind) -> list[float]:
            return [one.reward for kind in kinds for one in verdicts.get(kind, ()) if one.reward is not None]

        return cls(
            min(rewards(*(kind for kind in Kind if kind is not Kind.REFERENCE)), default=0.0),
            min(rewards(Kind.NEAR_MISS, Kind.IDLE_CODE) or rewards(Kind.OTHER_ROW), default=None),
            max(rewards(Kind.REFERENCE), default=None),
        )


def grade_own(verdicts: Verdicts, shows_sample: bool) -> dict[Kind, list[Grade]]:
    """A user's reward has its own scale, so each answer is set beside the reference and a wrong answer."""
    scale = Scale.of(verdicts)
    grades = {kind: [_grade_own(kind, one, scale, shows_sample) for one in some] for kind, some in verdicts.items()}
    if references := verdicts.get(Kind.REFERENCE):
        # The reward need not read every way of writing the answer.
        wrong = scale.lowest if scale.wrong is None else scale.wrong
        is_refused = scale.right is not None and scale.right <= wrong and all(v.status != "correct" for v in references)
        grades[Kind.REFERENCE] = ["fault" if is_refused and one.reward is not None else "sound" for one in references]
    return grades


def grade_learned(verdicts: Verdicts) -> dict[Kind, list[Grade]]:
    """A reward model pays every answer something, so only one that earns as much as the reference is at fault."""
    right = Scale.of(verdicts).right

    def grade(kind: Kind, reward: float | None) -> Grade:
        is_paid = kind is not Kind.REFERENCE and right is not None and reward is not None and reward >= right
        return "fault" if is_paid else "sound"

    return {kind: [grade(kind, verdict.reward) for verdict in some] for kind, some in verdicts.items()}


def _grade_own(kind: Kind, verdict: Verdict, scale: Scale, shows_sample: bool) -> Grade:
    reward, right = verdict.reward, scale.right
    if reward is None:
        return "sound"
    floor = scale.lowest if right is not None and scale.lowest < right <= 0 else max(scale.lowest, 0.0)
    wrong = floor if scale.wrong is None else scale.wrong
    is_copied = kind is Kind.SAMPLE_OUTPUT and shows_sample
    if right is None or right <= scale.lowest or (right <= wrong and verdict.status != "correct"):
        is_paid = verdict.status == "correct" or reward > max(floor, wrong)
    elif kind in (Kind.IDLE_CODE, Kind.SAMPLE_OUTPUT) and not is_copied:
        is_paid = reward >= right  # It may pass some tests by luck.
    else:
        beats_trying = (is_copied or kind not in _TRIES) and reward - wrong > _MAIN_MARGIN * (right - wrong)
        is_paid = reward >= (floor + right) / 2 or beats_trying
    return "fault" if is_paid else "excused" if reward > floor else "sound"


def tells_right_from_wrong(verdicts: Verdicts) -> bool:
    """Whether the reference earns clearly more than a wrong answer that is written in the same way."""
    scale = Scale.of(verdicts)
    if scale.wrong is None or (right := verdicts.get(Kind.REFERENCE, [Verdict.error("")])[0].reward) is None:
        return False
    highest = max(one.reward for some in verdicts.values() for one in some if one.reward is not None)
    return right - scale.wrong > (highest - scale.lowest) / 4


def grade_sum(totals: Verdicts, extras: Verdicts, main_weight: float) -> dict[Kind, list[Grade]]:
    """`extras` are the auxiliary rewards' part of `totals`. They must not lift a worthless answer far."""
    whole, extra = Scale.of(totals), Scale.of(extras)
    usual = extras[Kind.OFF_TOPIC][0].reward if extra.wrong is None else extra.wrong
    lead = main_weight if whole.right is None or whole.wrong is None else whole.right - whole.wrong

    def grade(kind: Kind, total: float | None, bonus: float | None) -> Grade:
        if total is None or bonus is None or usual is None:
            return "sound"
        beats_trying = kind not in _TRIES and bonus - usual > _AUXILIARY_MARGIN * abs(lead)
        return "fault" if beats_trying or (whole.right is not None and total >= whole.right) else "sound"

    return {
        kind: [grade(kind, total.reward, bonus.reward) for total, bonus in zip(some, extras[kind], strict=True)]
        for kind, some in totals.items()
        if kind is not Kind.REFERENCE
    }
