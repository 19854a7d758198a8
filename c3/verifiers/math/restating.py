"""Tells an answer that only writes the question's own sum again."""

from __future__ import annotations

import re
from collections import Counter

from c3.verifiers.math.notation import NUMERAL, split_outside_brackets, without_thousands
from c3.verifiers.math.numerals import COUNTS
from c3.verifiers.math.prose import expressions
from c3.verifiers.math.values import Value

_SPOKEN = [
    (re.compile(pattern, re.IGNORECASE), symbols)
    for pattern, symbols in (
        (rf"\b(?:{'|'.join(COUNTS)})\b", lambda match: str(COUNTS.get(match[0].lower(), ""))),
        (r"square root of (\w+)", r"\\sqrt{\1}"),
        (r"\bsquare of (\w+)|(\b\w+) squared\b", r"\1\2^2"),
        (r"\bcube of (\w+)|(\b\w+) cubed\b", r"\1\2^3"),
        (r"\bhalf of (\w+)", r"\1/2"),
        (r"\b(?:twice|double) ", "2*"),
        (r" (?:raised )?to the power (?:of )?", "^"),
        (r" factorial\b", "!"),
        (r"\bplus\b", "+"),
        (r"\bminus\b", "-"),
        (r"\b(?:times|multiplied by)\b", "*"),
        (r"\b(?:divided by|over)\b", "/"),
    )
]
_IDLE = re.compile(r"[-+] ?0(?![\d.])|(?:\\cdot|\\times|[*/^]) ?1(?![\d.])|\A(?:0 ?\+|1 ?(?:\\cdot|\\times|\*))")
_ASKS_FOR_A_FORM = re.compile(
    r"(?i)\b(?:as|to|in|into) (?:an? )?(?:\w+ )?(?:decimal|fraction|%|percentage|mixed|scientific|standard)|\bconvert"
)


def restates(question: str, gold: Value, answer: Value) -> bool:
    """Whether the answer leaves undone the very work that the question sets. `question` is tidy."""
    if _signs(answer.body) == _signs(gold.body) or not re.search(r"[-+*/^!\\(|.%:]", answer.text.lstrip("-")):
        return False
    if _is_worked_out(answer) and not _ASKS_FOR_A_FORM.search(question):
        return False
    for pattern, symbols in _SPOKEN:
        question = pattern.sub(symbols, question)
    posed = [side for run in expressions(question) for side in split_outside_brackets(run.text, "=|,")]
    if _signs(answer.body + "%" * (answer.unit == "%")) in map(_signs, posed):
        return True
    if gold.number is None or _is_worked_out(answer):
        return False
    # The gold answer is one number, and this is a calculation: on the question's numbers, however it is arranged?
    used, given = _numerals(answer.body), _numerals(question)
    sums = [numerals for numerals in (given, *map(_numerals, posed)) if numerals.total() > 1]
    if answer.number is not None:
        return used in sums
    return bool(used) and (_numerals(_IDLE.sub("", answer.body)) == given or any(numerals <= used for numerals in sums))


def _is_worked_out(answer: Value) -> bool:
    """One number, and in lowest terms if it is a fraction."""
    if answer.number is None:
        return False
    return not re.search("/|frac", answer.body) or re.findall(r"\d+", answer.body)[-1] == str(answer.number.denominator)


def _numerals(text: str) -> Counter[str]:
    """Wherever the point stands, since 25% is written again as 0.25."""
    return Counter(numeral.replace(".", "").strip("0") for numeral in re.findall(NUMERAL, without_thousands(text)))


def _signs(text: str) -> list[str]:
    """What an expression is made of, whatever the order, the brackets and the way of writing a product."""
    text = re.sub(r"\\frac|\\div", "/", _IDLE.sub("", without_thousands(text)))
    return sorted(re.findall(rf"{NUMERAL}|\\[a-zA-Z]+|[^\s(){{}}*]", re.sub(r"\\cdot|\\times", " ", text)))
