"""Reads a single number exactly, in figures or in words."""

from __future__ import annotations

import re
from fractions import Fraction

from c3.verifiers.math.notation import NUMERAL, without_thousands

SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
SCALES |= {"万": 10**4, "亿": 10**8}
_UNDER_TWENTY = """zero one two three four five six seven eight nine ten
    eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen""".split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
COUNTS = {word: value for value, word in enumerate(_UNDER_TWENTY)} | {
    word: 20 + 10 * at for at, word in enumerate(_TENS)
}
_ORDINALS = "third fourth fifth sixth seventh eighth ninth tenth".split()
_PARTS = {"half": 2, "halve": 2, "quarter": 4, "hundredth": 100, "thousandth": 1000}
_PARTS |= {word: value for value, word in enumerate(_ORDINALS, 3)}
PART = rf"(?:{'|'.join(_PARTS)})s?\b"
_COUNT = rf"(?:{'|'.join(COUNTS)})\b"
IN_WORDS = (
    rf"\b(?:(?:minus|negative) )?{_COUNT}(?:(?:[ -]|(?<=hundred) and )(?:{_COUNT}|(?:{'|'.join(SCALES)})\b))*"
    rf"(?: and a half|[ -]{PART})?"
)

_REPEATING = re.compile(
    r"(\d*)\.(\d*)(?:\\(?:overline|bar) ?(?:\{(\d+)\}|(\d))|\((\d+)\)|(\\dot ?\{?\d\}?(?:\d*\\dot ?\{?\d\}?)?))"
)
_TRAILING_OFF = re.compile(r"(\d*)\.(\d{0,6}?)(?:(\d)\3\3+|(\d{2,6}?)\4+) ?(?:\.\.+|\\[lc]?dots)")
_QUOTIENT = re.compile(
    rf"(?:(\d+)(?: and | ?(?=\\)| ))?(?:\\frac ?\{{ ?(-?{NUMERAL}) ?\}} ?\{{ ?(-?{NUMERAL}) ?\}}"
    rf"|({NUMERAL}) ?/ ?(-?{NUMERAL}))"
)
_SCIENTIFIC = re.compile(
    rf"({NUMERAL})[eE]([-+]?\d{{1,3}})"
    rf"|(?:({NUMERAL}) ?(?:\\times|\\cdot|[x*]) ?)?10\^(?:(\d)|\{{ ?([-+]?\d{{1,3}}) ?\}})"
)
_SCALED = re.compile(rf"({NUMERAL}) ?({'|'.join(SCALES)})", re.IGNORECASE)
_LONGEST = 2000  # Python refuses to read much longer integers.


def read_number(text: str) -> Fraction | None:
    """The value of tidy text that is one number. No arithmetic is done: a sum or a power is None."""
    if len(text) > _LONGEST:
        return None
    text = without_thousands(" ".join(text.split()))
    sign, text = (-1 if text.startswith("-") else 1), re.sub(r"^[-+] ?", "", text)
    value = _unsigned(text)
    return None if value is None else sign * value


def is_rounding(decimal: str, exact: Fraction) -> bool:
    """Whether it is `exact` to six or more places, which is all that a decimal can be of a value such as 1/3."""
    match = re.fullmatch(r"-?\d*\.(\d{6,100})", decimal)
    if not match or len(decimal.replace(".", "").lstrip("-0")) < 5 or (exact * 10**1000).denominator == 1:
        return False
    return abs(Fraction(decimal) - exact) * 2 * 10 ** len(match[1]) <= 1


def _unsigned(text: str) -> Fraction | None:
    if re.fullmatch(NUMERAL, text):
        return Fraction(text)
    if match := _QUOTIENT.fullmatch(text):
        whole, above, below = match[1], Fraction(match[2] or match[4]), Fraction(match[3] or match[5])
        if not below or (whole and not 0 < above < below):
            return None
        return int(whole or 0) + above / below
    if match := _SCIENTIFIC.fullmatch(text):
        return Fraction(match[1] or match[3] or 1) * Fraction(10) ** int(match[2] or match[4] or match[5])
    if match := _REPEATING.fullmatch(text) or _TRAILING_OFF.fullmatch(text):
        cycle = re.sub(r"\D", "", next(filter(None, match.groups()[2:])))
        return Fraction(f"0{match[1]}.{match[2]}0") + Fraction(int(cycle), (10 ** len(cycle) - 1) * 10 ** len(match[2]))
    if match := _SCALED.fullmatch(text):
        return Fraction(match[1]) * SCALES.get(match[2].lower(), 0) or None
    return _from_words(text.lower()) if re.fullmatch(IN_WORDS, text.lower()) else None


def _from_words(text: str) -> Fraction | None:
    total, group, room = Fraction(0), Fraction(0), 100
    for word in re.findall(r"and a half|\w+", text):
        if word in COUNTS:
            if COUNTS[word] >= room:  # "three four" is two numbers.
                return None
            group, room = group + COUNTS[word], 10 if COUNTS[word] >= 20 else 0
        elif word in ("hundred", "dozen"):
            group, room = group * SCALES[word], 100
        elif word in SCALES:
            total, group, room = total + group * SCALES[word], Fraction(0), 100
        elif word == "and a half":
            group += Fraction(1, 2)
        elif word.removesuffix("s") in _PARTS:
            group /= _PARTS[word.removesuffix("s")]
    return (total + group) * (-1 if text.startswith(("minus", "negative")) else 1)
