"""Sorts an answer into its kind: a number, a time or ratio, a choice, words or an expression."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from fractions import Fraction

from c3.verifiers.math.notation import UPRIGHT, compact, split_outside_brackets, tidy
from c3.verifiers.math.numerals import read_number
from c3.verifiers.math.units import split_unit

SEPARATOR = r"(?:,(?!\d{3}(?!\d))|;|\band\b|\bor\b|\\lor\b|[或和])(?:\s*(?:and|or)\b)?"
NAME = re.compile(r"(?:\\?[^\W\d_]+\s?){1,4}(?:_\{?\w+\}?)?(?:\([\w, ]+\))?")
"""What may stand before "=" to name a value, as in x = 5."""
_CHOICE = re.compile(
    r"(?:(?i:option|choice|answer)\s+)?(?:\(\s?([A-Ja-e])\s?\)|\[([A-J])\]"
    r"|([A-J])(?:[).:]|\Z))(?:[\s:]+(?![-+=] )(.+))?",
    re.DOTALL,
)
_WORDS = re.compile(r"(?:[^\W\d_]{3,}|(?i:no|an?)(?= )|(?i:no)|[^\x00-\x7f\W]+)(?:[ '-][^\W\d_]+)*")
_CLOCK = re.compile(r"(\d\d?)(?:\s?:\s?([0-5]\d)(?::([0-5]\d))?)?\s*(?:([ap])\.?\s?m\.?|(o'clock))?", re.IGNORECASE)
_TIMES_OF_DAY = {"noon": "12 pm", "midnight": "12 am"}


@dataclass(frozen=True)
class Clock:
    hour: int
    minutes_and_seconds: tuple[int, int]
    is_of_day: bool
    """The half of the day is known, and `hour` counts from midnight."""


@dataclass(frozen=True)
class Value:
    text: str
    """All of it, tidy."""
    body: str
    """Without its name and unit."""
    name: str = ""
    unit: str = ""
    number: Fraction | None = None
    clock: Clock | None = None
    choice: str = ""
    words: str = ""

    @property
    def key(self) -> str:
        return compact(self.body)

    @property
    def members(self) -> list[str]:
        """The parts of a list such as "3, 4" or "x = 1 or x = 2"."""
        return [self.text] if self.number is not None else split_outside_brackets(self.text, SEPARATOR)

    @property
    def terms(self) -> list[str]:
        """The parts of a ratio."""
        return split_outside_brackets(self.body, r":|\bto\b")


def read_answer(answer: str) -> Value:
    return read_tidy(tidy(answer))


@functools.lru_cache(maxsize=256)  # The responses to one problem arrive together.
def read_tidy(text: str) -> Value:
    text = re.sub(r"(?<!\.)[.,]\Z", "", re.sub(r"\s*\n\s*", " ", text).strip()).strip()
    text = re.sub(r'\A["“]([^"“”]*)["”]\Z|\A\{([^{},]*)\}\Z', r"\1\2", text)
    name, body = "", re.sub(r"\A(?:\\approx|=|(?:approximately|about|exactly)\s)\s*", "", text)
    sides = split_outside_brackets(body, r"(?<![<>!])=|\\approx")
    if len(sides) == 2 and NAME.fullmatch(sides[0]):
        name, body = compact(sides[0]), sides[1]
    plain = " ".join(body.split())
    if choice := _CHOICE.fullmatch(plain):
        if not re.search(r"\(?\b[B-H]\b\)|\b(?:or|and)\b|\A[A-H]\Z", choice[4] or ""):
            letter = choice[1] or choice[2] or choice[3]
            body, unit = split_unit(choice[4] or letter)
            return Value(text, body, name, unit, read_number(body), choice=letter.upper())
    if bracketed := re.fullmatch(r"\(([^(),]*)\)", plain):
        body = bracketed[1] if read_number(bracketed[1]) is not None else body
    if (number := read_number(body)) is not None:
        return Value(text, body, name, number=number)
    if clock := _read_clock(_TIMES_OF_DAY.get(plain.lower(), plain)):
        return Value(text, plain, name, clock=clock)
    if _WORDS.fullmatch(plain.removesuffix("!")):
        return Value(text, plain, name, words=re.sub(r"\A(?:an?|the) |!", "", plain.casefold()))
    body, unit = split_unit(body)
    return Value(text, body.replace(UPRIGHT, " ").strip(), name, unit, read_number(body))


def _read_clock(text: str) -> Clock | None:
    text = re.sub(r"\s(?:in the (?:(morning)|afternoon|evening)|at night)\Z", lambda m: "am" if m[1] else "pm", text)
    match = _CLOCK.fullmatch(text)
    if not match or not (match[2] or match[4] or match[5]) or (hour := int(match[1])) > 24:
        return None
    if match[4] and hour <= 12:
        hour = hour % 12 + 12 * (match[4].lower() == "p")
    is_of_day = bool(match[4]) or hour > 12 or match[1].startswith("0")
    return Clock(hour, (int(match[2] or 0), int(match[3] or 0)), is_of_day)
