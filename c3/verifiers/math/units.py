"""Tells a quantity's unit from its value."""

from __future__ import annotations

import re

from c3.verifiers.math.notation import NUMERAL, TRIGONOMETRY, UPRIGHT
from c3.verifiers.math.numerals import COUNTS, PART, SCALES

_SPELLINGS = """
    mm millimeter millimetre 毫米; cm centimeter centimetre 厘米; m meter metre 米; km kilometer kilometre 千米 公里;
    nm nanometer nanometre; dm decimeter decimetre 分米; in inch inches; ft foot feet; yd yard; mi mile; acre;
    ha hectare; mg milligram; g gram 克; kg kilogram kilo 千克; lb pound; oz ounce; ton tonne 吨;
    ml mL milliliter millilitre 毫升; L l liter litre 升; gal gallon; ms millisecond; s sec second 秒;
    min minute 分钟; h hr hour 小时; day 天; week; month; yr year; ° deg degree 度; rad radian; C celsius;
    F fahrenheit; K kelvin; dollar usd; cent ¢; euro; yuan 元; N newton; J joule; kJ kilojoule; W watt; kW kilowatt;
    V volt; Hz hertz; Pa pascal; mol mole; Ω ohm; mph; kph; cc
"""
_NAMES = {word: names.split()[0] for names in _SPELLINGS.split(";") for word in names.split()}
_POWERS = {
    "square": "^2",
    "sq": "^2",
    "squared": "^2",
    "cubic": "^3",
    "cu": "^3",
    "cubed": "^3",
    "平方": "^2",
    "立方": "^3",
}
_COMPOUNDS = {"mph": "mi h", "kph": "km h", "cc": "cm^3", "° C": "C", "° F": "F"}
_WORD = r"(?:[^\W\d_]++\.?|[°¢])(?:\^(?:\{-?\d\}|\d))?"
_TAIL = re.compile(
    rf"(?:(?<=[\d}})\]!])|(?<=\\pi))\s*+(?:\(\s*(?=[^()]+\)\Z))?({_WORD}(?:(?:\s*+(?:/|\\cdot)\s*+"
    rf"|[\s-]*+){_WORD}){{0,5}})\s*\)?\Z"
)
WITH_JOINED_UNIT = re.compile(rf"(-?{NUMERAL})([mgshLl](?:\^\d)?)")
"""As in 5m, where only the question tells the unit from a variable."""
# These change the value or qualify it, so they are never dropped.
_NO_UNIT = re.compile(
    r"(?i)\b(?:or|and|not|no|maybe|perhaps|possibly|wrong|incorrect|plus|minus|negative|factorial|root|power|over|below"
    rf"|least|most|than \w|doubled|halved|am|pm|(?!quarter){PART}|(?:{'|'.join([*SCALES, *COUNTS])})s?)\b"
    rf"|^(?:squared|cubed)|[万亿或半]"
)


def split_unit(text: str) -> tuple[str, str]:
    """The value, and the usual name of its unit. A noun that measures nothing, such as apples, is just dropped."""
    if text.endswith("%"):
        return text[:-1].rstrip(), "%"
    if based := re.fullmatch(r"(\d+) ?(?:_\{?(\d+)\}?|\s\(?(?:in )?base (\d+)\)?)", text):
        return based[1], f"base {based[2] or based[3]}"
    tail = _TAIL.search(text, max(len(text) - 80, 0))
    if not tail or _NO_UNIT.search(tail[1]) or tail[0].count("(") != tail[0].count(")"):
        return text, ""
    if tail[1] == "°" and TRIGONOMETRY.search(text):  # It belongs to the angle.
        return text, ""
    value, words = text[: tail.start()], re.findall(r"[^\W\d_]+|[°¢]", tail[1])
    first, is_upright = words[0], UPRIGHT in tail[0][:3]
    is_apart = is_upright or (tail[0][0].isspace() and not re.search(r"[-+a-zA-Z]", value[1:]))
    if len(first) == 1 and first.isascii():  # Otherwise it is a variable.
        is_unit = first in _NAMES and (is_apart or (len(words) == 2 and "/" in tail[1] and words[1] in ("s", "h")))
    else:
        is_word = len(first) > 2 and tail[0][0].isspace() and re.search("[aeiou]", first)
        is_counter = not first.isascii() and not re.search("[α-ω]", first)
        is_unit = bool(
            _name(first) or first in (*_POWERS, "st", "nd", "rd", "th") or is_upright or is_word or is_counter
        )
    return (value, unit_named(tail[1])) if is_unit else (text, "")


def unit_named(words: str) -> str:
    names: list[str] = []
    power = ""
    for word in re.findall(r"\^\{?-?\d|[平立]方|[^\W\d_]+|[°¢]", words):
        if word[0] == "^" or word in ("squared", "cubed"):
            names[-1:] = [name + _POWERS.get(word, f"^{word[-1]}").replace("^1", "") for name in names[-1:]]
        elif word in _POWERS:
            power = _POWERS[word]
        elif name := _name(word):
            names.append(name + power)
            power = ""
        elif word != "per":
            break
    return _COMPOUNDS.get(" ".join(names), " ".join(names))


def _name(word: str) -> str | None:
    if len(word) < 3:
        return _NAMES.get(word)
    return _NAMES.get(word.lower()) or _NAMES.get(word.lower().removesuffix("s"))
