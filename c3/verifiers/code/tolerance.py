"""Compares the decimals in an output within the tolerance that the row, the problem's text or the task states."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

from c3.data.names import PROMPT_COLUMNS
from c3.data.prompts import role_and_content
from c3.verifiers.base import Row

_TEXT_COLUMNS = ("output_format", "description", "note", "problem_statement", *PROMPT_COLUMNS)
_NUMBER = re.compile(rb"[-+]?(?:\d{1,400}(?:\.\d{0,1100})?|\.\d{1,1100})(?:[eE][-+]?\d{1,3})?")
_DECIMAL = re.compile(rb"[-+]?(?:\d*+\.\d++(?:[eE][-+]?\d++)?|\d++[eE]-\d++)")
_LONGEST_SENTENCE = 600
_SHORT_OUTPUT = 1000
_RELATIVE_NOISE, _MOST_NOISE = Decimal("1e-12"), Decimal("1e-6")

_PLAIN = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−–×·’", "0123456789---**'", "$`{}")
_MARKUP = re.compile(r"</?(?:sup|span|var|i|b|em|strong|code)\b[^<>]*+>|\\[(),!]|&nbsp;")
_AMOUNT = re.compile(
    r"(?<![\w.])(?:(?:(?P<factor>\d(?:\.\d+)?) ?(?:\*|x|\\times|\\cdot) ?)?10 ?(?:\^|\*\*)? ?\(? ?- ?(?P<power>\d\d?)"
    r"|(?P<number>\d(?:\.\d+)?e-\d\d?|0?\.\d+|\d(?= ?\\?%))(?P<percent> ?\\?%)?)(?!\d| ?(?:<|≤|\\le))"
)
_KIND = r"(?:absolute|relative)"
_ANSWER = r"\b(?:answers?|outputs?|results?|print\w*|accept\w*|correct|judge\w*|jury|allowed|permitted|tolerated)\b"
_ACCEPTED = (
    r"\b(?:accepted|acceptable|allowed|tolerated|ignored|checker)\b"
    r"|\b(?:considered|judged|regarded|counted|treated) \w+"
    r"|\b(?:correct|actual|exact|true|expected|jury's|judge's|reference|optimal) (?:answer|value|output|result|one)"
    r"|\b(?:accurate|correct) (?:to )?within|\b(?:your|the) (?:answer|output) (?:must|should) "
)
# Unlike "within 0.5 of the origin" or "within 0.5 seconds", nothing follows the amount.
_BARE_WITHIN = r"\bwithin (?:10[ ^*(]*- ?\d+\)?|1e-\d+|0?\.0\d+)(?:\.?$|,| is\b)"
_ERROR = r"\b(?:errors?|precision|accuracy|accurate)\b"
_PLACES = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_COUNT = rf"(\d\d?|{'|'.join(_PLACES)})(?:st|nd|rd|th)?"
_DIGITS = r"(?:correct )?(?:decimals?\b|(?:digits?|places?|signs?) (?:after|past|behind|to the right|of precision))"


@dataclass(frozen=True)
class Tolerance:
    """A decimal is right if it is within either bound."""

    absolute: Decimal = Decimal(0)
    relative: Decimal = Decimal(0)
    fixed_places: bool = False

    def allows(self, actual: bytes, expected: bytes) -> bool:
        if self.fixed_places and len(actual.partition(b".")[2]) != len(expected.partition(b".")[2]):
            return False
        given, right = Decimal(actual.decode()), Decimal(expected.decode())
        return abs(given - right) <= max(self.absolute, self.relative * abs(right))


class Decimals:
    """The second look at an output that is not exactly right. The problem's text is read only then."""

    def __init__(self, row: Row, of_row: float | None, of_task: float | None, outputs: Iterable[str]) -> None:
        self._row, self._of_row, self._of_task = row, of_row, of_task
        self._outputs = [output for output in outputs if len(output) <= _SHORT_OUTPUT]

    def same_lines(self, actual: bytes, expected: bytes) -> bool:
        if self._tolerance is None:
            return False
        given, right = ([len(line.split()) for line in text.strip().split(b"\n")] for text in (actual, expected))
        return given == right and self.same_tokens(actual.split(), expected.split())

    def same_tokens(self, actual: Sequence[bytes], expected: Sequence[bytes]) -> bool:
        if self._tolerance is None or len(actual) != len(expected):
            return False
        for place, (given, right) in enumerate(zip(actual, expected, strict=True)):
            if given == right:
                continue
            if not (_NUMBER.fullmatch(given) and _NUMBER.fullmatch(right)):
                return False
            if _DECIMAL.fullmatch(right):
                allowed = self._tolerance.allows(given, right)
            else:
                # A jury may print 2 for the real number 2.0. Other tests show whether this place holds one.
                exactly = Tolerance(fixed_places=self._tolerance.fixed_places)
                allowed = (len(expected), place) in self._real_places and exactly.allows(given, right)
            if not allowed:
                return False
        return True

    def same_number(self, actual: float, expected: float) -> bool:
        """For a function's result. With no tolerance stated, only the noise of another order of operations passes."""
        given, right = Decimal(str(actual)), Decimal(str(expected))
        if self._is_exact or not (given.is_finite() and right.is_finite()):
            return False
        allowed = self._tolerance or Tolerance(min(_MOST_NOISE, _RELATIVE_NOISE * abs(right)))
        return abs(given - right) <= max(allowed.absolute, allowed.relative * abs(right))

    @property
    def _is_exact(self) -> bool:
        return self._of_row == 0 or (self._of_row is None and self._of_task == 0)

    @cached_property
    def _real_places(self) -> set[tuple[int, int]]:
        """By the length of an output, the tokens that are decimals in some test."""
        outputs = (output.encode(errors="replace").split() for output in self._outputs)
        return {(len(words), at) for words in outputs for at, word in enumerate(words) if _DECIMAL.fullmatch(word)}

    @cached_property
    def _tolerance(self) -> Tolerance | None:
        if self._is_exact:
            return None
        sentences = _sentences(self._row)
        stated = _either_way(self._of_row) or next(filter(None, map(_stated_error, sentences)), None)
        on_output = [sentence for sentence in sentences if re.search(_ANSWER + r"|\b(?:round|display)", sentence)]
        if stated:
            return replace(stated, fixed_places=any(re.search(rf"exactly {_COUNT} {_DIGITS}", s) for s in on_output))
        for sentence in on_output:
            if least := re.search(rf"(?:at least|no (?:less|fewer) than|not less than) {_COUNT} {_DIGITS}", sentence):
                places = int(least[1]) if least[1].isdigit() else _PLACES.index(least[1]) + 1
                # Two right roundings differ by less than a unit of the last place.
                return Tolerance(absolute=Decimal("0.99").scaleb(-places))
        has_format = any(re.search(rf"\b{_COUNT} {_DIGITS}|nearest (?:\w+th|cent)\b", s) for s in on_output)
        return None if has_format else _either_way(self._of_task)


def _either_way(bound: float | None) -> Tolerance | None:
    return Tolerance(Decimal(str(bound)), Decimal(str(bound))) if bound else None


def _sentences(row: Row) -> list[str]:
    """The problem's sentences, in lower case and without markup."""
    texts = []
    for value in map(row.get, _TEXT_COLUMNS):
        for part in value if isinstance(value, list) else [value]:
            role, content = role_and_content(part) if isinstance(part, dict) else (None, part)
            if role != "assistant":
                texts.append(content)
    text = _MARKUP.sub("", "\n\n".join(text for text in texts if isinstance(text, str))).translate(_PLAIN).lower()
    sentences = (" ".join(sentence.split()) for sentence in re.split(r"[.!?](?:\s|<)|\n\n", text))
    return [sentence[-_LONGEST_SENTENCE:] for sentence in sentences]


def _stated_error(sentence: str) -> Tolerance | None:
    """The error that this sentence allows the answer. A distance or the precision of the input is none."""
    if re.search(rf"\btolerance\b|{_KIND} (?:errors?|precision|accuracy)", sentence):
        cue = rf"{_ERROR}|\b(?:tolerance|within|differ\w*)\b"
    elif re.search(_ACCEPTED, sentence) or (re.search(_BARE_WITHIN, sentence) and re.search(_ANSWER, sentence)):
        cue = rf"{_ERROR}|\b(?:within|differ\w*)\b"
    elif re.search(_ANSWER, sentence):
        cue = rf"{_ERROR}(?! rate)"
    else:
        return None
    if re.search(r"\b(?:inputs?|given|measured)\b", sentence) and not re.search(_ANSWER, sentence):
        return None
    bounds: list[tuple[Decimal, str]] = []
    start = 0
    for amount in _AMOUNT.finditer(sentence):
        before, after = sentence[start : amount.start()], sentence[amount.end() : amount.end() + 40]
        if (bounds and re.search(_KIND, before)) or re.search(cue, before[-120:]) or re.search(cue, after):
            bounds.append((_value(amount), before))
            start = amount.end()
    if not bounds:
        return None
    absolute, relative = (
        next((bound for bound, before in bounds if kind in before), bounds[0][0] if kind in sentence else Decimal(0))
        for kind in ("absolute", "relative")
    )
    if not (absolute or relative):
        # "Within 1%" is relative, and a bare number absolute.
        absolute, relative = (Decimal(0), bounds[0][0]) if "%" in sentence else (bounds[0][0], Decimal(0))
    return Tolerance(absolute, relative) if 0 < max(absolute, relative) < 1 else None


def _value(amount: re.Match[str]) -> Decimal:
    if amount["power"]:
        return Decimal(amount["factor"] or 1).scaleb(-int(amount["power"]))
    return Decimal(amount["number"]).scaleb(-2 if amount["percent"] else 0)
