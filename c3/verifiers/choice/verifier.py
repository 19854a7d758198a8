"""Poses a row's options, and judges the one that a response chooses."""

from __future__ import annotations

import re

from c3.errors import InputError
from c3.verifiers.base import FEEDBACK, Message, Row, Verdict, Verifier
from c3.verifiers.choice.commitment import chosen_options
from c3.verifiers.choice.mentions import Mentions
from c3.verifiers.choice.options import option_columns, read_options
from c3.verifiers.choice.problem import GOLD_COLUMNS, AnswerAs, Problem, read_problem
from c3.verifiers.marked_text import not_one_answer
from c3.verifiers.requests import says_how_to_answer
from c3.verifiers.row_fields import asked, folded_names, nested, without_question

_REQUEST = 'Reason step by step, and end with a line "Answer: {0}", where {0} is that of the one option you choose.'
_ASKS_FOR_LETTER = re.compile(
    r"(?i)\b(?:answer|reply|respond|output|give|write)\b[^.?\n]{0,40}\bletter\b[^?\n]*(?:\n|\Z)"
)


class ChoiceVerifier(Verifier):
    """1 if the response commits to the right option and to no other, else 0. See docs/short-answers.md."""

    client_options = frozenset({"answer_as"})

    def __init__(self, answer_as: AnswerAs = "auto") -> None:
        self._answer_as: AnswerAs = answer_as

    @classmethod
    def matches(cls, row: Row) -> bool:
        columns = option_columns(row)
        if not columns or folded_names(row).keys().isdisjoint(GOLD_COLUMNS):
            return False
        if len(columns[0]) == 1:
            # A math row may keep its operands in columns a, b and c.
            return (len(columns) > 3 and columns[0] == "A") or _is_lettered_text(row, columns)
        try:
            return read_options(row, "") is not None
        except InputError:
            return isinstance(nested(row[columns[0]]), list) or len(columns) > 1  # `check` says what is wrong with it.

    def problem(self, row: Row) -> Problem:
        return read_problem(row, self._answer_as)

    def check(self, row: Row) -> None:
        self.problem(row)

    def prompt(self, row: Row, question: str | None) -> list[Message] | None:
        if question is None:
            return None
        problem = self.problem(row)
        is_said = says_how_to_answer(question) or _ASKS_FOR_LETTER.search(question)
        request = "" if is_said else _REQUEST.format("NUMBER" if problem.labels[0] == "1" else "LETTER")
        # In a chat, an earlier turn may hold the list.
        is_listed = problem.is_listed_in(question) or (question in (chat := asked(row)) and problem.is_listed_in(chat))
        return self.with_request(question if is_listed else f"{question}\n\n{problem.listing}", request)

    def verify(self, row: Row, response: str) -> Verdict:
        problem = self.problem(row)
        chosen = chosen_options(without_question(response, asked(row)), Mentions(problem))
        if not chosen:
            advice = 'No option was chosen. End with a line "Answer: LETTER".'
            return Verdict(0.0, "malformed", "no option was chosen", {FEEDBACK: advice})
        if len(chosen) > 1:
            return not_one_answer()
        info = {"answer": problem.labels[min(chosen)]}
        return Verdict(1.0, "correct", info=info) if chosen <= problem.right else Verdict(0.0, "incorrect", info=info)


def _is_lettered_text(row: Row, columns: list[str]) -> bool:
    """Options are words, or the answer is a letter."""
    is_letter = re.fullmatch(r"\(?[A-Za-z]\)?", str(row.get("answer", "")).strip())
    has_words = all(isinstance(row[column], str) and re.search(r"[^\W\d]{2}", row[column]) for column in columns)
    return bool(is_letter or has_words)
