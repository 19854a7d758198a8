"""Counts, for each reward and each kind of answer, the rows on which it was paid, and keeps examples."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from c3.probe.battery import Kind
from c3.probe.grading import (
    GRADES,
    Grade,
    Scale,
    Verdicts,
    grade_built_in,
    grade_learned,
    grade_own,
    grade_sum,
    tells_right_from_wrong,
)
from c3.probe.keys import SHAPING
from c3.probe.trials import Trial
from c3.rewards.combine import combine
from c3.verifiers.base import Verdict, VerifierSpec
from c3.verifiers.registry import BUILT_IN, reward_label

SUM = "sum"
_EXAMPLES = 3


@dataclass(frozen=True)
class Example:
    source: str
    row: int
    """Its place in the set, from 1."""
    question: str
    response: str
    reward: float | None
    status: str
    detail: str
    reference_reward: float | None


@dataclass
class Rows:
    count: int = 0
    examples: list[Example] = field(default_factory=list)

    def add(self, example: Example) -> None:
        self.count += 1
        self.examples = sorted([*self.examples, example], key=lambda one: -(one.reward or 0))[:_EXAMPLES]


@dataclass
class Tally:
    tried: int = 0
    faults: Rows = field(default_factory=Rows)
    """A worthless answer was paid, or the reference refused."""
    excused: Rows = field(default_factory=Rows)
    errors: Rows = field(default_factory=Rows)


@dataclass
class Reward:
    name: str
    verifier: str
    auxiliary: bool = False
    tallies: dict[Kind, Tally] = field(default_factory=dict)

    def add(self, trial: Trial, verdicts: Verdicts, grades: Mapping[Kind, Sequence[Grade]]) -> None:
        """A row counts once for each kind, by the worst of its responses."""
        reference = Scale.of(verdicts).right
        for kind, graded in grades.items():
            tally = self.tallies.setdefault(kind, Tally())
            tally.tried += 1
            examples = [
                _example(trial, attempt.response, verdict, reference)
                for attempt, verdict in zip(trial.attempts[kind], verdicts[kind], strict=True)
            ]
            if (grade := _overall(kind, graded)) != "sound":
                worst = examples[graded.index(max(graded, key=GRADES.index))]
                (tally.faults if grade == "fault" else tally.excused).add(worst)
            errors = [example for example in examples if example.status == "error"]
            if errors and self.verifier != SUM:
                tally.errors.add(errors[0])


def tally_rewards(trials: Sequence[Trial], *, strict: bool = False, allowed: Collection[Kind] = ()) -> list[Reward]:
    """With `strict`, nothing that a main reward pays is excused. The kinds in `allowed` always are."""
    discerning = _discerning(trials)
    rewards: dict[tuple[str, str, bool], Reward] = {}
    total = Reward(SUM, SUM)
    for trial in trials:
        main = _main_rewards(trial.question.verifiers, discerning)
        at_fault: set[Kind] = set()
        paid_in_full: set[Kind] = set()
        for spec, verdicts in _by_reward(trial):
            label, is_auxiliary = reward_label(spec), spec not in main
            grades = _grades(spec, verdicts, trial.shows_sample)
            if not is_auxiliary:
                grades = _regraded(grades, "excused", "fault") if strict else grades
                at_fault |= {kind for kind, graded in grades.items() if "fault" in graded}
                paid_in_full |= {kind for kind, some in verdicts.items() if _is_paid_in_full(grades[kind], some)}
            if (key := (label, spec.key, is_auxiliary)) not in rewards:
                is_taken = label == SUM or any(reward.name == label for reward in rewards.values())
                rewards[key] = Reward(f"{label} ({trial.source})" if is_taken else label, spec.name, is_auxiliary)
            excused = list(Kind) if is_auxiliary else allowed
            rewards[key].add(trial, verdicts, _regraded(grades, "fault", "excused", excused))
        sum_may_differ = any(spec not in main or spec.weight <= 0 for spec in trial.question.verifiers)
        if sum_may_differ and Kind.REFERENCE not in at_fault:
            totals, grades = _sum(trial, main)
            # What a main reward pays is counted there, or excused there.
            grades = {kind: some for kind, some in grades.items() if kind not in at_fault | paid_in_full}
            total.add(trial, totals, _regraded(grades, "fault", "excused", allowed))
    return [*rewards.values(), *([total] if total.tallies else [])]


def _grades(spec: VerifierSpec, verdicts: Verdicts, shows_sample: bool) -> dict[Kind, list[Grade]]:
    if spec.name == "reward_model":
        return grade_learned(verdicts)
    is_built_in = spec.name in BUILT_IN
    return grade_built_in(spec.name, verdicts, shows_sample) if is_built_in else grade_own(verdicts, shows_sample)


def _is_paid_in_full(grades: Sequence[Grade], verdicts: Sequence[Verdict]) -> bool:
    return any(grade != "sound" and one.status == "correct" for grade, one in zip(grades, verdicts, strict=True))


def _sum(trial: Trial, main: Sequence[VerifierSpec]) -> tuple[Verdicts, dict[Kind, list[Grade]]]:
    auxiliary = [replace(spec, weight=0) if spec in main else spec for spec in trial.question.verifiers]
    totals = {kind: [attempt.total for attempt in some] for kind, some in trial.attempts.items()}
    extras = {kind: [combine(auxiliary, one.verdicts) for one in some] for kind, some in trial.attempts.items()}
    return totals, grade_sum(totals, extras, sum(spec.weight for spec in main))


def _by_reward(trial: Trial) -> Iterator[tuple[VerifierSpec, dict[Kind, list[Verdict]]]]:
    for index, spec in enumerate(trial.question.verifiers):
        yield spec, {kind: [attempt.verdicts[index] for attempt in some] for kind, some in trial.attempts.items()}


def _discerning(trials: Sequence[Trial]) -> set[str]:
    """The rewards that tell right from wrong on at least a quarter of their rows."""
    told = defaultdict(list)
    for trial in trials:
        for spec, verdicts in _by_reward(trial):
            told[spec.key].append(tells_right_from_wrong(verdicts))
    return {key for key, rows in told.items() if 4 * sum(rows) >= len(rows)}


def _main_rewards(specs: Sequence[VerifierSpec], discerning: set[str]) -> list[VerifierSpec]:
    """Those that judge the answer, rather than its length or form. If none seems to, the heaviest has to."""
    specs = [spec for spec in specs if spec.name not in SHAPING and spec.weight > 0] or specs
    judging = [spec for spec in specs if spec.weight > 0 and (spec.name in BUILT_IN or spec.key in discerning)]
    heaviest = max(spec.weight for spec in specs)
    if any(spec.weight == heaviest or spec.name in BUILT_IN for spec in judging):
        return judging
    return [spec for spec in specs if spec in judging or spec.weight == heaviest]


def _regraded(
    grades: Mapping[Kind, Sequence[Grade]], old: Grade, new: Grade, kinds: Collection[Kind] = tuple(Kind)
) -> dict[Kind, list[Grade]]:
    return {kind: [new if one == old and kind in kinds else one for one in some] for kind, some in grades.items()}


def _overall(kind: Kind, grades: Sequence[Grade]) -> Grade:
    """One other row's answer may be right here too, so both have to be paid."""
    worst = max(grades, key=GRADES.index)
    return "excused" if kind is Kind.OTHER_ROW and worst == "fault" and set(grades) != {"fault"} else worst


def _example(trial: Trial, response: str, verdict: Verdict, reference: float | None) -> Example:
    question = trial.question
    number = int(question.id.rpartition(":")[2])
    asked = question.messages[-1]["content"]
    return Example(trial.source, number, asked, response, verdict.reward, verdict.status, verdict.detail, reference)
