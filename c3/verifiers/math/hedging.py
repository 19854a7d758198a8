"""Tells a hedge among answers from a change of mind, in tidy text."""

from __future__ import annotations

import re

from c3.verifiers.math.comparison import is_near
from c3.verifiers.math.notation import compact
from c3.verifiers.math.prose import Found, expressions, value_at
from c3.verifiers.math.values import Value, read_tidy

_WRONG = r"(?:wrong|incorrect|a mistake|an error|a typo|mistaken|not (?:quite )?(?:right|correct))"
RETRACTION = re.compile(
    rf"(?i)\b(?:(?:that|this|it|which|answer|result|above|i)(?: is| was|'s| am|'m| seems| looks) (?:\w+ly )?{_WRONG}"
    r"|(?:that|this|it) (?:isn't|can't be|cannot be|doesn't (?:seem|look)) (?:right|correct)"
    r"|i(?: have|'ve)? (?:made (?:an?|some) (?:\w+ )?(?:mistake|error|slip)|mis(?:calculat|count|read|add)\w*"
    r"|meant|take (?:that|it) back)"
    r"|(?:scratch|strike|ignore|disregard|forget) (?:that|the above)|my (?:mistake|bad|error)|oops|wait,? no"
    r"|no,? wait|correction:)"
    rf"|\A\W*(?:is|was) {_WRONG}|不对|算错|更正"
)
"""Says that the answer before it is wrong."""
SECOND_THOUGHT = re.compile(
    r"(?i)\b(?:wait|actually|hold on|hang on|on second thoughts?|on reflection|sorry|i mean|rather,|make that)"
    r"|\bno[,.:!]|等等"
)
CONFIRMATION = re.compile(
    r"(?i)\b(?:\w*check\w*|verif\w+|confirm\w*|yes|indeed|works|match\w*|consistent|(?:is|'s) (?:right|correct))\b"
)
_REVISION = re.compile(
    r"(?i)\b(?:re-?(?:check|c[ao]\w+[ia]t|consider|examin|evaluat|do|read|count|think|vis)\w*|mistake|error"
    r"|forgot|missed|overlooked|hm+|however|but|off by|in fact|apolog\w+|should (?:be|have)|instead"
    r"|wrong|incorrect|correct(?:ed|ing|ion)|(?:correct|right) (?:answer|value|result)"
    r"|double-check\w*|extraneous|fails|does(?: not|n't) (?:work|satisfy))\b"
)
_FINAL = re.compile(r"(?i)\bfinal (?:answer|result)|最终答案")
_MAYBE = (
    r"\b(?:maybe|perhaps|possibly|alternatively|otherwise|(?:could|might|may) (?:\w+ )?be|can also be"
    r"|(?:another|other|alternative|second) (?:possible )?(?:answer|possibility|option|guess|candidate))\b|也可能是?"
)
_FILLER = (
    r"(?:[\s,:(]|\b(?:or|it|the|answer|result|is|be|could|might|may|would|also|even|else|maybe|perhaps"
    r"|possibly|just|well"
    r"|option|choice|equivalently|(?P<estimate>about|approximately|roughly|around))\b|'s|\\approx)*+"
)
_GUESS = re.compile(rf"(?i)(?:{_MAYBE}){_FILLER}")
_OR = r"(?:\s?[^\W\d_]++){0,3}?[\s,;.?(—-]*+(?:\bor\b|或者?是?)"
_OR_AFTER = re.compile(rf"(?i){_OR}{_FILLER}")
_OR_BEFORE = re.compile(rf"(?i){_OR}{_FILLER}(?:(?P<name>[a-z]) ?= ?)?")
_TENTATIVE = re.compile(rf"(?i)(?:{_MAYBE}|(?<!, )\bor\b(?! rather)|\beither|\bif\b[^.\n]*,){_FILLER}(?:[a-z] ?= ?)?\Z")
_NEAR = 200


def is_replaced(text: str, earlier: Found, later: Found) -> bool:
    """Whether the response takes the earlier answer back, and then states the later one without doubt."""
    between = text[earlier.end : later.start]
    if _TENTATIVE.search(between, max(len(between) - _NEAR, 0)):
        return False
    is_first_final = _FINAL.search(between) and not _FINAL.search(text, max(earlier.start - 40, 0), earlier.start)
    return bool(is_first_final or any(cue.search(between) for cue in (RETRACTION, SECOND_THOUGHT, _REVISION)))


def alternatives(text: str, answer: Found, gold: Value) -> list[str]:
    """The other values that are offered beside the final answer."""
    offers: list[tuple[Found | None, bool]] = []
    if link := _OR_AFTER.match(text, answer.end):
        offers.append((value_at(text, link.end(), gold), bool(link["estimate"])))
    start = max(answer.start - _NEAR, 0)
    is_tentative = _TENTATIVE.search(text, start, answer.start)
    for guess in _GUESS.finditer(text, start if is_tentative else answer.end):
        offers.append((value_at(text, guess.end(), gold), bool(guess["estimate"])))
    lead = text[start : answer.start]
    words = [Found(word[0], *word.span()) for word in re.finditer(r"\w+", lead)] if gold.words else []
    earlier = (words or list(expressions(lead)))[::-1][:6]
    for found in earlier:
        if (link := _OR_BEFORE.fullmatch(lead, found.end)) and (not words or re.match(r"\W*or\b", link[0])):
            name = link["name"] or read_tidy(answer.text).name
            # "2x = 8, or x = 4" is a step of the working.
            if "=" not in found.text or compact(found.text).rpartition("=")[0] == name:
                offers.append((found, False))
            break
    # With its unit, which may stand outside the box.
    unit = value_at("1" + text[answer.end : answer.end + 30], 0, read_tidy("1"))
    own = read_tidy(answer.text + (unit.text[1:] if unit else ""))
    own = own if own.unit else read_tidy(answer.text)
    others = [(read_tidy(found.text), is_estimate) for found, is_estimate in offers if found]
    return [other.text for other, is_estimate in others if _is_rival(own, other, is_estimate)]


def _is_rival(answer: Value, other: Value, is_estimate: bool) -> bool:
    """It is none if it only puts the answer in other units, or rounds it."""
    if other.number is None:
        is_same_kind = bool(other.choice) == bool(answer.choice) and bool(other.words) == bool(answer.words)
        return is_same_kind and (answer.number is None or bool(re.search(r"sqrt|pi|,|and", other.text)))
    if answer.number is None:
        return not (is_estimate or answer.choice or "." in other.key)
    if answer.unit != other.unit and ((answer.unit and other.unit) or "%" in (answer.unit, other.unit)):
        return False
    is_rounded = any(
        is_near(exact, rounded) and "." in rounded.key and "frac" in exact.key.replace("/", "frac")
        for exact, rounded in ((answer, other), (other, answer))
    )
    return not (is_rounded or (is_estimate and is_near(answer, other)))
