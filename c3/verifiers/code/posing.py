"""What a coding question lacks before a model can answer it."""

from __future__ import annotations

import re
from typing import NamedTuple

CODE_REQUEST = "Answer with all of your code in a Python code block."
_SAYS_HOW = re.compile(
    r"\bcode[ -]?(?:block|fence)|\bbackticks\b|<answer>|\byour code here\b"
    r"|\b(?:enclose|wrap|present|put|place|return|provide|format|complete)\b[^.\n]{0,80}"
    r"\b(?:code|solution|program|answer)\b[^.`]{0,80}```",
    re.IGNORECASE,
)


class Posed(NamedTuple):
    body: str
    request: str = ""
    """How to answer. The task's `instruction` replaces it."""


def says_how_to_answer(question: str) -> bool:
    return bool(_SAYS_HOW.search(question))


def asking(question: str, body: str, request: str = CODE_REQUEST) -> Posed:
    return Posed(body, "" if says_how_to_answer(question) else request)


def with_code(question: str, lead: str, code: str) -> str:
    """The question and the code, unless it shows that already."""
    if "".join(code.split()) in "".join(question.split()):
        return question
    code = code.strip("\r\n").rstrip()
    return f"{question}\n\n{lead}\n```python\n{code}\n```"
