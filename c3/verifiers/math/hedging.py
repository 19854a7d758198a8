"""Tells a hedge among answers from a change of mind, in tidy text."""

from __future__ import annotations

import re

from c3.verifiers.math.comparison import is_near
from c3.verifiers.math.notation import NUMERAL, compact
from c3.verifiers.math.prose import Found, expressions, value_at
from c3.verifiers.math.values import Value, read_tidy

_WRONG = r"(?:wrong|incorrect|a mistake|an error|a typo|mistaken|not (?:quite )?(?:right|correct))"
_RETRACTION = re.compile(
    rf"(?i)\b(?:(?:that|this|it|answer|result|above|i)(?: is| was|'s| am|'m| seems| looks) (?:\w+ly )?{_WRONG}"
    r"|(?:that|this|it) (?:isn't|can't be|cannot be|doesn't (?:seem|look)) (?:right|correct)"
    r"|i(?: have|'ve)? (?:made (?:an?|some) (?:\w+ )?(?:mistake|error|slip)|mis(?:calculat|count|read|add)\w*"
    r"|meant|take (?:that|it) back)"
    r"|(?:scratch|strike|ignore|disregard|forget) (?:that|the above)|my (?:mistake|bad|error)|oops|wait,? no"
    r"|no,? wait|correction:)"
    rf"|\A\W*(?:which )?(?:is|was) {_WRONG}|不对|算错|更正"
)
"""Says that the answer before it is wrong."""
# In "Some get 3, but that is wrong", it is the 3 that is wrong. "Maybe I made a mistake" takes nothing back yet.
_NOT_MEANT = re.compile(r"(?i)(?:\d|\b(?:if|unless|whether|did|maybe|perhaps|option|choice)\b)[^.\n]*\Z")
_SECOND_THOUGHT = re.compile(
    r"(?i)\b(?:wait|hm+\b|hold on|hang on|on second thoughts?|on reflection|sorry|i (?:mean|forgot|missed|overlooked)"
    r"|rather,|make that|no[,.:!])|(?:[.,!:\n]|\A|\bis|'s|\bor|\bbut) ?actually|等等"
)
_CHECK = re.compile(r"(?i)check|verif")
_CONCLUSION = re.compile(r"(?i)\b(?:so|thus|therefore|hence|it is|it's|actually|should)\b[^.\n]*\Z")
_CONFIRMATION = re.compile(
    r"(?i)\b(?:confirm(?:s|ed)|verifie[sd]|checks out|yes|indeed|works|holds|match\w*|consistent"
    r"|(?:is|'s) (?:right|correct|fine))\b"
)
_REVISION = re.compile(
    r"(?i)\b(?:re-?(?:check|c[ao]\w+[ia]t|consider|examin|evaluat|do|read|count|think|vis)\w*|mistake|error"
    r"|forgot|missed|overlooked|off by|in fact|apolog\w+|should (?:be|have)|instead|actually"
    r"|wrong|incorrect|correct(?:ed|ing|ion)|(?:correct|right) (?:answer|value|result)"
    r"|check\w*|verif\w+|extraneous|fails|does(?: not|n't) (?:work|satisfy)|(?:but|however)\b[^.]{10,200}\.\s+\w+)\b"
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
_TENTATIVE = re.compile(rf"(?i)(?:{_MAYBE}|(?<!, )\bor\b(?! rather)|\beither){_FILLER}(?:[a-z] ?= ?)?\Z")
_AFTER_CONDITION = re.compile(rf"(?i)\bif\b[^.\n]*,{_FILLER}(?:[a-z] ?= ?)?\Z")
_QUALIFIED = re.compile(r"(?i) (?:\w+ )?(?:if\b|(?:is|seems) also (?:possible|plausible|valid)|also works)")
_CLAUSE_ENDS = re.compile(r"(?: [^\W\d]+){0,2} ?(?:[.,;:!?)\n—]|\Z)| (?:if|or|because|since|but|depending)\b")
_NOUN = re.compile(r"\s*(?!or\b|if\b)([^\W\d_]{3,})")
_NEAR = 200


def retraction_end(text: str, answer: Found) -> int | None:
    """Where the text after the answer has said that it is wrong."""
    rest = text[answer.end :]
    for cue in _RETRACTION.finditer(rest):
        if not _NOT_MEANT.search(rest, max(cue.start() - _NEAR, 0), cue.start()):
            return answer.end + cue.end()
    return None


def doubt_end(text: str, answer: Found) -> int | None:
    """Where the text after the answer has second thoughts, unless it goes on to confirm the answer."""
    rest = text[answer.end :]
    doubt = _SECOND_THOUGHT.search(rest)
    return answer.end + doubt.end() if doubt and not _CONFIRMATION.search(rest, doubt.end()) else None


def is_only_a_check(text: str, answer: Found, later: Found) -> bool:
    """As in "18. Wait, let me check: 18 / 2 = 9"."""
    between = text[answer.end : later.start]
    uses_answer = compact(answer.text) in re.findall(NUMERAL, later.text.rpartition("=")[0])
    return bool(_CHECK.search(between)) and (uses_answer or not _CONCLUSION.search(between[-_NEAR:]))


def is_replaced(text: str, earlier: Found, later: Found) -> bool:
    """Whether the response takes the earlier answer back, and then states the later one without doubt."""
    between = text[earlier.end : later.start]
    lead = between[-_NEAR:]
    if _TENTATIVE.search(lead) or _AFTER_CONDITION.search(lead) or _QUALIFIED.match(text, later.end):
        return False
    is_first_final = _FINAL.search(between) and not _FINAL.search(text, max(earlier.start - 40, 0), earlier.start)
    return bool(is_first_final or any(cue.search(between) for cue in (_RETRACTION, _SECOND_THOUGHT, _REVISION)))


def alternatives(text: str, answer: Found, gold: Value) -> list[str]:
    """The other values that are offered beside the final answer."""
    offers = [(found, False) for found in _offered_before(text, answer, gold)] + _offered_after(text, answer, gold)
    # With its unit, which may stand outside the box.
    unit = value_at("1" + text[answer.end : answer.end + 30], 0, read_tidy("1"))
    own = read_tidy(answer.text + (unit.text[1:] if unit else ""))
    own = own if own.unit else read_tidy(answer.text)
    return [
        read_tidy(found.text).text
        for found, is_estimate in offers
        if _is_rival(own, read_tidy(found.text), is_estimate) and not _counts_another_thing(text, answer, found)
    ]


def _offered_before(text: str, answer: Found, gold: Value) -> list[Found]:
    start = max(answer.start - _NEAR, 0)
    lead = text[start : answer.start]
    words = [Found(word[0], *word.span()) for word in re.finditer(r"\w+", lead)] if gold.words else []
    for found in (words or list(expressions(lead)))[::-1][:6]:
        if (link := _OR_BEFORE.fullmatch(lead, found.end)) and (not words or re.match(r"\W*or\b", link[0])):
            name = link["name"] or read_tidy(answer.text).name
            # "2x = 8, or x = 4" is a step of the working.
            is_step = "=" in found.text and compact(found.text).rpartition("=")[0] != name
            return [] if is_step else [found.shifted(start)]
    return []


def _offered_after(text: str, answer: Found, gold: Value) -> list[tuple[Found, bool]]:
    """Each with whether it is given as an estimate. If the answer is itself a guess, earlier guesses count too."""
    offers = []
    if (link := _OR_AFTER.match(text, answer.end)) and (found := value_at(text, link.end(), gold)):
        offers.append((found, bool(link["estimate"])))
    start = max(answer.start - _NEAR, 0)
    for guess in _GUESS.finditer(text, start if _TENTATIVE.search(text, start, answer.start) else answer.end):
        if (found := value_at(text, guess.end(), gold)) and _CLAUSE_ENDS.match(text, found.end):
            offers.append((found, bool(guess["estimate"])))
    sentence = re.split(r"\.\s|\n", text[answer.end : answer.end + _NEAR])[0]
    for found in expressions(sentence):
        if _QUALIFIED.match(sentence, found.end):
            offers.append((found.shifted(answer.end), False))
    return offers


def _counts_another_thing(text: str, *pair: Found) -> bool:
    """As in "36 cookies, or 3 boxes", or "1.5 hours, or 1 hour 30 minutes"."""
    first, second = sorted(pair, key=lambda found: found.start)
    nouns = [_NOUN.match(text, found.end) for found in (first, second)]
    if re.match(r" \d", text[second.end : second.end + 2]) and read_tidy(second.text).unit:
        return True
    return bool(
        nouns[0] and nouns[1] and nouns[0][1][:3] != nouns[1][1][:3] and ", or" in text[first.end : second.start]
    )


def _is_rival(answer: Value, other: Value, is_estimate: bool) -> bool:
    """It is none if it only puts the answer in other units, or rounds it."""
    if other.number is None:
        is_same_kind = bool(other.choice) == bool(answer.choice) and bool(other.words) == bool(answer.words)
        is_in_radians = answer.unit == "°" and "pi" in other.text
        is_number = re.search(r"sqrt|pi|,|and", other.text) and not is_in_radians
        return is_same_kind and (answer.number is None or bool(is_number))
    if answer.number is None:
        return not (is_estimate or answer.choice or "." in other.key)
    units = {answer.unit, other.unit}
    if len(units) == 2 and ("" not in units or units & {"%", "cent"}):
        return False
    is_rounded = any(
        is_near(exact, rounded) and "." in rounded.key and re.search("/|frac", exact.key)
        for exact, rounded in ((answer, other), (other, answer))
    )
    return not (is_rounded or (is_estimate and is_near(answer, other)))
