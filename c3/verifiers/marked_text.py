"""Finds a free-form final answer: in `<answer>` tags, in a box, or after "Answer:"."""

from __future__ import annotations

import re
from collections.abc import Callable

from c3.verifiers.base import FEEDBACK, Verdict
from c3.verifiers.math.hedging import is_replaced, retraction_end
from c3.verifiers.math.marks import boxes, tags
from c3.verifiers.math.prose import Found

REQUEST_FOR_TAGS = "Put your final answer, and nothing else, between <answer> and </answer>."
_STATEMENT = re.compile(
    r"(?i)\banswer(?:\*\*)?(?: is\b(?:\*\*)?:?|\s?:|(?<=final answer\*\*)(?= *\n)|(?<=# final answer)(?= *\n))"
    r"(?:\*\*(?=\s))?\s*+(?=([^\n]{1,1000}))"
)
_SUPPOSES = re.compile(r"(?i)\b(?:if|whether|suppose|assume|wrong|incorrect)(?: \w+){0,2} \Z")
_TEXT_COMMAND = re.compile(r"\\(?:text(?:bf|it|tt|rm)?|math(?:rm|bf|it|tt)|mbox)\s*\{([^{}]*)\}")
_ALTERNATIVE = re.compile(
    r"(?i)(?:[\s,;.(*$]|\\\))*+(?:or\b(?! rather)|alternatively\b|maybe\b|perhaps\b|possibly\b"
    r"|(?:but |though |however, )?(?:it|the answer) (?:could|might|may) (?:also )?be\b)"
)
_OR_BEFORE = re.compile(r"(?i)\w,? or[ $*]*\Z")


def without_text_commands(text: str) -> str:
    """LaTeX's `\\text{Paris}` as Paris."""
    return _TEXT_COMMAND.sub(r"\1", _TEXT_COMMAND.sub(r"\1", text)) if "\\" in text else text


def final_text(response: str, normalised: Callable[[str], str], *, only_tags: bool = False) -> str | None:
    """What the response marks, or all of it if it marks nothing. None if it offers several answers, or takes one back.

    Answers that are equal once `normalised` are one answer.
    """
    marks = tags(response)
    if not marks and only_tags:
        return ""
    if not (marks := marks or _boxes(response) or _statements(response)):
        return response.strip()
    last = marks[-1]
    own = normalised(last.text)
    rival = next((mark for mark in reversed(marks) if normalised(mark.text) != own), None)
    if rival and not is_replaced(response, rival, last):
        return None
    is_one_of_two = _ALTERNATIVE.match(response, last.end) or _OR_BEFORE.search(response[: last.start][-20:])
    if is_one_of_two or retraction_end(response[: last.end + 2000], last):
        return None
    inner = _boxes(last.text)
    return final_text(last.text, normalised) if inner else last.text


def no_answer() -> Verdict:
    return Verdict(0.0, "malformed", "no final answer was found", {FEEDBACK: "No final answer was found."})


def not_one_answer() -> Verdict:
    advice = "Your answer was not accepted. Give one final answer."
    return Verdict(0.0, "incorrect", "it does not commit to one answer", {FEEDBACK: advice})


def _boxes(text: str) -> list[Found]:
    return [box._replace(text=without_text_commands(box.text).replace("\\ ", " ").strip()) for box in boxes(text)]


def _statements(text: str) -> list[Found]:
    return [
        Found(statement[1].strip(), statement.start(), statement.end(1))
        for statement in _STATEMENT.finditer(text)
        if not _SUPPOSES.search(text, max(statement.start() - 40, 0), statement.start())
    ]
