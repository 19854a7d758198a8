"""Judges a final answer against a row's gold answer."""

from __future__ import annotations

from typing import Literal

from c3.data.names import ANSWER_COLUMNS
from c3.verifiers.base import FEEDBACK, Message, Row, Verdict, Verifier
from c3.verifiers.math import extraction, symbolic
from c3.verifiers.math.commitment import LONGEST_ANSWER, final_answers
from c3.verifiers.math.comparison import Comparison, result
from c3.verifiers.math.notation import UPRIGHT, tidy
from c3.verifiers.math.restating import restates
from c3.verifiers.math.values import read_answer, read_tidy

REQUEST_FOR_BOX = "Reason step by step, and put your final answer in \\boxed{}."
_NO_ANSWER = "No final answer was found. Put it in \\boxed{}."
_NOT_ONE = "Your answer was not accepted. Give the whole final answer, briefly, in a single \\boxed{}."
_RESTATED = "Your answer only restates the question."
_MOST_ANSWERS = 12
_LONGEST_QUESTION = 4000


class MathVerifier(Verifier):
    """1 if the response commits to the gold answer and to no other, else 0."""

    client_options = frozenset({"backend", "require_box"})

    def __init__(self, backend: Literal["symbolic", "simple"] = "symbolic", require_box: bool = False) -> None:
        self._is_symbolic = backend == "symbolic"
        self._require_box = require_box

    @classmethod
    def matches(cls, row: Row) -> bool:
        return any(row.get(column) is not None for column in ANSWER_COLUMNS)

    @classmethod
    def preload(cls) -> None:
        # The parser builds its tables on first use.
        symbolic.equal("\\frac{1}{2}", "x + \\sqrt{2}")

    def check(self, row: Row) -> None:
        extraction.gold_answer(row)

    def prepare(self, row: Row) -> None:
        gold = read_answer(extraction.gold_answer(row))
        if self._is_symbolic and gold.number is None:
            symbolic.parse(gold.body)

    def deadline(self, row: Row) -> float:
        return 5.0

    def prompt(self, row: Row, question: str | None) -> list[Message] | None:
        if question is None or "\\boxed" in question:
            return None
        return [{"role": "user", "content": f"{question}\n\n{REQUEST_FOR_BOX}"}]

    def verify_with_prompt(self, row: Row, response: str, prompt: str) -> Verdict:
        if prompt and not extraction.question_text(row):  # A bare label, as `/get_reward` may be sent.
            row = {**row, "question": prompt}
        return super().verify_with_prompt(row, response, prompt)

    def verify(self, row: Row, response: str) -> Verdict:
        gold = read_answer(extraction.gold_answer(row))
        question = tidy(extraction.question_text(row)[-_LONGEST_QUESTION:])
        found = final_answers(response, gold, question, only_boxes=self._require_box)
        if not (found := list(dict.fromkeys(found))):
            detail = "no \\boxed{} answer" if self._require_box else "no final answer was found"
            return Verdict(0.0, "malformed", detail, {FEEDBACK: _NO_ANSWER})
        if len(found) > _MOST_ANSWERS or any(len(answer) > LONGEST_ANSWER for answer in found):
            return Verdict(0.0, "malformed", "too many final answers, or one that is too long", {FEEDBACK: _NOT_ONE})
        joined = ", ".join(found)
        info = {"answer": joined.replace(UPRIGHT, " ")}
        answers = [result(gold, read_tidy(answer)) for answer in found]
        # A box that repeats the question is working, if another box holds the result.
        if not (answers := [answer for answer in answers if not restates(question, gold, answer)]):
            return Verdict(0.0, "incorrect", "the answer only restates the question", {**info, FEEDBACK: _RESTATED})
        equal = Comparison(question, self._is_symbolic).equal
        # Several answers may be one answer repeated, or the members of a gold answer that is a list.
        is_list = len(answers) > 1 and (len(gold.members) > 1 or "\\pm" in gold.text or "," in gold.body)
        if all(equal(gold, answer) for answer in answers) or (is_list and equal(gold, read_tidy(joined))):
            return Verdict(1.0, "correct", info=info)
        if len(answers) > 1:
            return Verdict(0.0, "incorrect", "several different final answers", {**info, FEEDBACK: _NOT_ONE})
        return Verdict(0.0, "incorrect", "", info)
