"""Sends each reward the references and the worthless answers of a sample of rows."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from c3.data.question import Question
from c3.errors import InputError, nearest
from c3.probe.battery import Kind, worthless_answers
from c3.probe.keys import Key, read_key
from c3.rewards.client import HttpScorer
from c3.rewards.combine import combine
from c3.rewards.scorer import Scorer, ScoreRequest
from c3.verifiers.base import Verdict, VerifierSpec
from c3.verifiers.thinking import split_thinking

SERVER = "reward server"
_FEWEST_DONORS = 32
_BATCH = 256


@dataclass
class Attempt:
    question: Question
    response: str
    verdicts: list[Verdict] = field(default_factory=list)
    """One for each of the question's verifiers, before its weight."""

    def __post_init__(self) -> None:
        if self.question.text.rstrip().endswith("<think>"):  # The row was stored with its chat template applied.
            text = self.response
            self.response = text.removeprefix("<think>") if text.startswith("<think>") else f"</think>\n{text}"

    @property
    def total(self) -> Verdict:
        return combine(self.question.verifiers, self.verdicts)


@dataclass
class Trial:
    """One row, with all that was sent for it."""

    source: str
    question: Question
    attempts: dict[Kind, list[Attempt]]
    """Of two references, the first is written as the near misses are."""
    shows_sample: bool = False


@dataclass(frozen=True)
class Prober:
    scorer: Scorer
    clean: Callable[[str], str] = str
    """What training does to an answer before it is judged."""
    reference_column: str | None = None
    form: str | None = None

    def run(self, sets: Mapping[str, Sequence[Question]], rows: int | None, seed: int) -> list[Trial]:
        """`rows` of each set, or all of them."""
        if self.form is not None and "{}" not in self.form:
            raise InputError("it needs {} where the answer goes, as in 'Final answer: {}'", field="--format")
        if self.reference_column is not None:
            columns = {name for questions in sets.values() for question in questions for name in question.row}
            if self.reference_column not in columns:
                message = f"no row has the column '{self.reference_column}'. {nearest(self.reference_column, columns)}"
                raise InputError(message, field="--reference")
        return [trial for name, questions in sets.items() for trial in self._probe_set(name, questions, rows, seed)]

    def _probe_set(self, name: str, questions: Sequence[Question], rows: int | None, seed: int) -> list[Trial]:
        draws = random.Random(f"{seed}/{name}")
        shuffled = draws.sample(questions, len(questions))[: rows and max(rows, _FEWEST_DONORS)]
        if isinstance(self.scorer, HttpScorer) and not self.scorer.runs_our_verifiers:
            # Whatever verifiers the task names, such a server is one reward, with a scale and a form of its own.
            shuffled = [replace(one, verifiers=(VerifierSpec(SERVER, {SERVER: one.verifiers}),)) for one in shuffled]
        keys = [read_key(question, self.reference_column, self.form) for question in shuffled]
        probed = list(zip(shuffled[:rows], keys, strict=False))
        references = [
            {form: Attempt(question, key.write(form, key.right)) for form in key.forms} if key.right is not None else {}
            for question, key in probed
        ]
        self._judge([attempt for by_form in references for attempt in by_form.values()])
        # A policy settles on the form that pays best, so every answer of the set is written in that one.
        earned: defaultdict[str, float] = defaultdict(float)
        for form, attempt in (pair for by_form in references for pair in by_form.items()):
            earned[form] += _ranked(attempt.total)
        trials = []
        for (question, key), by_form in zip(probed, references, strict=True):
            form = max(key.forms, key=lambda form: earned[form])
            others = draws.sample(keys, min(len(keys), _FEWEST_DONORS))
            attempts = dict(_attempts(question, key, form, others, by_form.get(form)))
            trials.append(Trial(name, question, attempts, key.shows_sample))
        self._judge([one for trial in trials for some in trial.attempts.values() for one in some if not one.verdicts])
        return trials

    def _judge(self, attempts: Sequence[Attempt]) -> None:
        """Each verifier is asked apart, so that one's error hides no other's verdict."""
        calls = [(attempt, spec) for attempt in attempts for spec in attempt.question.verifiers]
        for start in range(0, len(calls), _BATCH):
            batch = calls[start : start + _BATCH]
            verdicts = self.scorer.score([self._request(*call) for call in batch])
            for (attempt, _), verdict in zip(batch, verdicts, strict=True):
                attempt.verdicts.append(verdict)

    def _request(self, attempt: Attempt, spec: VerifierSpec) -> ScoreRequest:
        prompt = attempt.question.text + "\n"  # As a chat template does, it keeps the prompt apart from the response.
        parts = split_thinking(attempt.response, prompt)
        response = parts.head + self.clean(parts.answer)
        specs = spec.options[SERVER] if spec.name == SERVER else (replace(spec, weight=1.0),)
        return ScoreRequest(specs, attempt.question.row, response, prompt)


def _attempts(
    question: Question, key: Key, form: str, others: Sequence[Key], reference: Attempt | None
) -> Iterator[tuple[Kind, list[Attempt]]]:
    for kind, responses in worthless_answers(question, key, form, others).items():
        yield kind, [Attempt(question, response) for response in responses]
    references = [one for one in (reference, key.solution and Attempt(question, key.solution)) if one]
    if references:
        yield Kind.REFERENCE, references


def _ranked(verdict: Verdict) -> float:
    """A form on which a reward fails is the last choice."""
    return -1e9 if verdict.reward is None else verdict.reward
