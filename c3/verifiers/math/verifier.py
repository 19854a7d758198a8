"""Judges a final answer against a row's gold answer."""

from __future__ import annotations

from typing import Literal

from c3.data.names import ANSWER_COLUMNS
from c3.verifiers.base import FEEDBACK, Message, Row, Verdict, Verifier
from c3.verifiers.math import extraction, symbolic, tolerance
from c3.verifiers.math.commitment import LONGEST_ANSWER, final_answers
from c3.verifiers.math.comparison import Comparison, result
from c3.verifiers.math.notation import UPRIGHT, tidy
from c3.verifiers.math.restating import restates
from c3.verifiers.math.values import Value, read_answer, read_tidy
from c3.verifiers.requests import says_how_to_answer

REQUEST_FOR_BOX = "Reason step by step, and put your final answer in \\boxed{}."
_SEVERAL = "There are several answers: give them all in one box, separated by commas."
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
        extraction.gold_answers(row)
        tolerance.tolerances(row)

    def needs_preparing(self, row: Row, response: str) -> bool:
        # Parsing the gold answer costs more than all else, and boxes that hold its very text are compared as text.
        golds = extraction.gold_answers(row)
        return len(golds) > 1 or not 0 < response.count(f"\\boxed{{{golds[0]}}}") == response.count("\\boxed")

    def prepare(self, row: Row) -> None:
        for gold in map(read_answer, extraction.gold_answers(row)):
            if self._is_symbolic and gold.number is None:
                symbolic.parse(gold.body)

    def deadline(self, row: Row) -> float:
        return 5.0

    def prompt(self, row: Row, question: str | None) -> list[Message] | None:
        if question is None:
            return None
        request = "" if says_how_to_answer(question) else REQUEST_FOR_BOX
        if "final_answer" not in row:
            return self.with_request(question, request)
        # OlympiadBench's authors show the context, and say what form the answer has.
        context, unit = (str(row.get(name, "")).strip() for name in ("context", "unit"))
        hints = [_SEVERAL * extraction.has_several_answers(row), f"Its unit is {unit}." * bool(unit)]
        request = request and " ".join(filter(None, (request, *hints)))
        return self.with_request(question if context in question else f"{context}\n\n{question}", request)

    def further_request(self, row: Row, prompt: str) -> str:
        """A response that follows a prompt's request for another mark would earn 0."""
        is_unsaid = self._require_box and self.instruction is None and "\\boxed" not in prompt
        return "Put your final answer in \\boxed{}." if is_unsaid else self.instruction or ""

    def verify_with_prompt(self, row: Row, response: str, prompt: str) -> Verdict:
        if prompt and not extraction.question_text(row):  # A bare label, as `/get_reward` may be sent.
            row = {**row, "question": prompt}
        return super().verify_with_prompt(row, response, prompt)

    def verify(self, row: Row, response: str) -> Verdict:
        question = tidy(extraction.question_text(row)[-_LONGEST_QUESTION:])
        verdicts = []
        for gold in extraction.gold_answers(row):
            verdicts.append(self._judge(row, read_answer(gold), response, question))
            if verdicts[-1].status == "correct":
                return verdicts[-1]
        return verdicts[0]

    def _judge(self, row: Row, gold: Value, response: str, question: str) -> Verdict:
        found = final_answers(response, gold, question, only_boxes=self._require_box)
        if not (found := list(dict.fromkeys(found))):
            detail = "no \\boxed{} answer" if self._require_box else "no final answer was found"
            return Verdict(0.0, "malformed", detail, {FEEDBACK: _NO_ANSWER})
        if len(found) > _MOST_ANSWERS or any(len(answer) > LONGEST_ANSWER for answer in found):
            return Verdict(0.0, "malformed", "too many final answers, or one that is too long", {FEEDBACK: _NOT_ONE})
        if extraction.has_several_answers(row):
            found = list(map(extraction.as_list, found))
        joined = ", ".join(found)
        info = {"answer": joined.replace(UPRIGHT, " ")}
        answers = [result(gold, read_tidy(answer)) for answer in found]
        # A box that repeats the question is working, if another box holds the result.
        if not (answers := [answer for answer in answers if not restates(question, gold, answer)]):
            return Verdict(0.0, "incorrect", "the answer only restates the question", {**info, FEEDBACK: _RESTATED})
        comparison, bounds = Comparison(question, self._is_symbolic), tolerance.tolerances(row)

        def equal(gold: Value, answer: Value) -> bool:
            return comparison.equal(gold, answer) or bool(bounds and tolerance.is_within(gold, answer, bounds))

        # Several answers may be one answer repeated, or the members of a gold answer that is a list.
        is_list = len(answers) > 1 and (len(gold.members) > 1 or "\\pm" in gold.text or "," in gold.body)
        if all(equal(gold, answer) for answer in answers) or (is_list and equal(gold, read_tidy(joined))):
            return Verdict(1.0, "correct", info=info)
        if len(answers) > 1:
            return Verdict(0.0, "incorrect", "several different final answers", {**info, FEEDBACK: _NOT_ONE})
        return Verdict(0.0, "incorrect", "", info)
