"""Reads a verifier's own columns, under any spelling and from any file format."""

from __future__ import annotations

import re
from functools import lru_cache

from c3.data.literals import python_literal
from c3.data.prompts import question_text
from c3.data.strict_json import parse_json
from c3.errors import InputError
from c3.verifiers.base import Row


def folded_names(row: Row) -> dict[str, str]:
    """The row's column names, by their spelling in lower case and without spaces, hyphens or underscores."""
    return _folded(tuple(row))


@lru_cache(maxsize=256)
def _folded(names: tuple[str, ...]) -> dict[str, str]:
    return {re.sub(r"[\s_-]", "", str(name)).casefold(): name for name in reversed(names)}


def nested(value: object) -> object:
    """The list or mapping that a table's cell spells, in JSON or as pandas and NumPy print it; else the value."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    try:
        return parse_json(value)
    except InputError:
        decoded = python_literal(value)
    return value if decoded is None else decoded


def scalar_text(value: object) -> str | None:
    """None for a list, a mapping or a null. Tables turn the integer 7 into 7.0."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip() if isinstance(value, str | int | float) else None


def asked(row: Row) -> str:
    """The row's prompt as plain text. It is empty if the row has none that can be read, as a bare label has not."""
    try:
        return question_text(row) or ""
    except InputError:
        return ""


def without_question(response: str, question: str) -> str:
    """A copy of the question answers nothing, though it may hold an example of an answer."""
    if len(question) > 15:
        response = response.replace(question, "\n")
    for paragraph in question.split("\n\n"):
        if len(paragraph) > 60 and "answer" in paragraph.casefold():
            response = response.replace(paragraph, "\n")
    return response
