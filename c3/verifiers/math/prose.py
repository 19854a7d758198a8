"""Finds values in tidy prose: the one at a given place, and the one with which a response ends."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from c3.verifiers.math.notation import NUMERAL, UPRIGHT, compact, without_thousands
from c3.verifiers.math.numerals import IN_WORDS, PART, SCALES, read_number
from c3.verifiers.math.units import unit_named
from c3.verifiers.math.values import Value, read_tidy

_SPACE = f"[ {UPRIGHT}]"
_ATOM = (
    rf"\\(?:begin|end)\{{\w+\}}|\\(?!checkmark|square|blacksquare|qed|[Rr]ightarrow|implies"
    rf"|therefore)[a-zA-Z]++|\\[{{}}\\]"
    rf"|(?<![a-zA-Z]{{2}}){NUMERAL}(?:\.(?=\\|\(\d)|\.\.\.(?<=\d{{3}}\.\.\.))?|[-+*/^_=<>()\[\]{{}}|!%°&]"
    rf"|:(?= ?[\d\\])(?<![a-zA-Z]:)|,"
    r"|(?<![a-zA-Z'])(?![aAI] [a-z]{2}|[ap]\.m|[ie]\.[eg]\.|A:)[a-zA-Z](?![a-zA-Z'])"
    r"|\bA(?= (?:is|because|since|as|or|and|which)\b)"
    r"|(?<=[\d{^])[a-z]{2,3}(?![a-z])|(?<![a-zA-Z])[a-z]{2,3}(?=[\^_}]| ?\+)"
)
_RUN = re.compile(
    rf"(?:{_ATOM})(?:{_SPACE}*+(?:{_ATOM}|and (?=(?:[a-z] ?= ?)?[-\d\\]|a half)(?:a half)?))*+|(?i:{IN_WORDS})"
)
# Words that are part of the value before them.
_SUFFIX = re.compile(
    rf"(?i){_SPACE}*+(?:(?:{'|'.join(SCALES)})s?(?![a-z])|(?!quarter){PART}|squared|cubed|factorial"
    rf"|[ap]\.?m\b\.?|o'clock"
    r"|in the (?:morning|afternoon|evening)|or (?:more|less|fewer|so)\b"
    r"|(?:to|plus|minus|times|divided by|over|point) \d+)"
)
_UNIT = re.compile(rf"{_SPACE}*+(?:(?:square|cubic|sq\.?) )?[^\W\d_]++(?:\^\{{?\d\}}?)?(?:(?:/| per )[a-z]+)?")
_PHRASE = re.compile(r"[\"“]?((?:(?! (?:or|because|since|as|but|which)\b)[^\n.,;:!?()\"”—])++)")
_SENTENCE_END = re.compile(r"(?m)(?<![ap]\.m)(?<!\bsq)(?<!^[A-J])[.!?](?<!\.\.)[\"”)]?\s+(?![a-z]{2})|\s*\n\s*")
_COURTESY = re.compile(
    r"(?i)\W*(?:(?:i )?hope\b\D*|(?:please )?let me know\D*|feel free\D*|if you (?:have|need)\D*|would you like\D*|done"
    r"|q\.?e\.?d|thanks?(?: you)?|(?:that|this|it)(?: is|'s) (?:the|my) (?:final )?answer|\\(?:black)?square"
    r"|\\checkmark)?\W*"
)
_STATES = (
    r"(?:\b(?:is|are|was|were|be|equals?|equal to|gives?(?: us)?|gets?|got|yields?|obtains?|makes?|leaves"
    r"|comes to"
    r"|(?:total(?: \w+)?|answer) of|so|thus|hence|therefore|make that|mean)\b|'s|[:是为得]|等于)"
)
_ADVERBS = (
    r"(?:[\s,:]|\b(?:exactly|approximately|about|just|simply|indeed|actually|really|therefore|thus|then|now|still)\b)*+"
)
_LEADS_TO_VALUE = re.compile(rf"(?i){_STATES}{_ADVERBS}\Z")
_UNFINISHED = re.compile(
    r"(?i)(?:\b(?:the|an|(?-i:a)|and|or|but|so|then|we|to|of|by|with|is|are|if|because|since|which|that|let|me|maybe"
    r"|wait|need|first|next|s?he|they|before|after|when|from|his|their|(?-i:I))"
    r"|(?<!\w)\\[a-z]+(?<!pi)(?<!infty)(?<!dots)(?<!checkmark)(?<!square)"
    r"|[-+/=,({^:])\s*\Z"
)
_PLANS = re.compile(
    r"(?i)\b(?:(?:we|i|you) (?:\w+ )?(?:need|want|have|are asked|are going) to|let(?:'s| us| me)?"
    r"|(?:we|i)(?: will|'ll)|suppose|assume"
    r"|consider|try|start(?:ing)? (?:with|from|by)|given|asks?|step \d)\b"
    r"|\A\W*(?:first|next|to (?:find|solve|c\w+te)|compute|calculate|find|what|how)\b"
)
_DENIES = re.compile(
    r"(?i)\b(?:not|never|cannot|neither|nor|unsure|unclear|wrong|incorrect|whether|no idea)\b|n't\b|不是"
)
# Unlike the "not" of "40 were not sold", these are about the value itself.
_REJECTS = re.compile(
    r"(?i)\b(?:unsure|unclear|wrong|incorrect|whether|no idea)\b"
    r"|(?:\bnot|n't) (?:be )?(?:sure|think|right|correct|true|it|work|possible|the (?:answer|result))\b"
)
_BOUNDS = re.compile(
    r"(?i)(?:\bthan|at least|at most|between|above|below|over|under|except|up to|one of|among)[\s:]*\Z"
)
_BEFORE_WORD = r"(?:\b(?:is|are|was|were|be|on|in|to|an?|the|so|thus|therefore|hence)|'s|[:是])"


class Found(NamedTuple):
    text: str
    start: int
    end: int

    def shifted(self, offset: int) -> Found:
        """Its place in the whole text, if it was found in the part that begins at `offset`."""
        return Found(self.text, offset + self.start, offset + self.end)


def expressions(text: str) -> Iterator[Found]:
    """Each stretch of mathematics, with its unit."""
    end = 0
    for run in _RUN.finditer(text):
        if run.start() >= end and (found := _trimmed(text, run)):
            end = found.end
            yield found


def value_at(text: str, position: int, gold: Value) -> Found | None:
    """The value that begins here, read as words if the gold answer is words."""
    if gold.words:
        phrase = _PHRASE.match(text, position)
        return Found(phrase[1].strip(), position, phrase.end()) if phrase else None
    run = _RUN.match(text, position)
    return _trimmed(text, run) if run else None


def sentences(text: str) -> list[Found]:
    """Without the pleasantries at the end."""
    ends = [(match.start() + len(match[0].rstrip()), match.end()) for match in _SENTENCE_END.finditer(text)]
    starts = [0, *(start for _, start in ends)]
    found = [Found(text[at:end], at, end) for at, (end, _) in zip(starts, [*ends, (len(text), 0)], strict=True)]
    while found and _COURTESY.fullmatch(found[-1].text):
        found.pop()
    return found


def is_unfinished(text: str) -> bool:
    return bool(_UNFINISHED.search(text, max(len(text) - 20, 0)))


def is_stated(text: str, found: Found) -> bool:
    """Whether "is", "=" or the like leads to the value."""
    return bool(
        re.search(r"=|\\approx", found.text) or _LEADS_TO_VALUE.search(text, max(found.start - 40, 0), found.start)
    )


def closing_value(text: str, gold: Value, question: str) -> Found | None:
    """The one value that the last sentence states, if it does."""
    *earlier, last = sentences(text) or [Found("", 0, 0)]
    sentence = re.sub(r"\A(?:[-*•>]|#+|\d+[.)](?= \D)) ", lambda bullet: " " * len(bullet[0]), last.text)
    is_copied = re.search(r"[^\W\d_]{2}", sentence) and " " in sentence and _letters(sentence) in _letters(question)
    if (
        is_copied
        or sentence.endswith("?")
        or is_unfinished(sentence)
        or (earlier and _is_one_of_a_series(earlier[-1], last))
    ):
        return None
    found = _closing_words(sentence, gold) if gold.words else _closing_figure(sentence, gold, question)
    return found.shifted(last.start) if found else None


def _closing_figure(sentence: str, gold: Value, question: str) -> Found | None:
    found = [
        run
        for run in expressions(sentence)
        if not re.search(r"(?i)(?:\bnot|instead of|rather than) \Z", sentence[: run.start][-20:])
    ]
    if gold.choice:
        found = [run for run in found if read_tidy(run.text).choice or re.search(r"\b[A-J]\b", run.text)] or found
    elif gold.number is not None or gold.clock:
        in_words = [
            run
            for run in found
            if read_number(run.text) and (run.text.lower() != "one" or run.end + 1 >= len(sentence))
        ]
        found = [run for run in found if re.search(r"\d", run.text)] or in_words
    if (
        len(found) == 1
        and not re.search(r"\w", sentence[: found[0].start])
        and len(sentence[found[0].end :].split()) < 2
    ):
        return found[0]
    given = set(re.findall(NUMERAL, without_thousands(question)))
    stated = [run for run in found if is_stated(sentence, run)]
    fresh = [run for run in found if read_tidy(run.text).key not in given]
    new = [run for run in stated if run in fresh or "=" in run.text]
    has_equation = any("=" in run.text for run in stated)
    if _PLANS.search(sentence) and not (has_equation or (stated and stated[-1] in fresh)):
        return None
    is_told = len(fresh) > 1 and re.match(r"(?i)\W*(?:so|thus|therefore|hence)\b", sentence)
    is_told = is_told and re.fullmatch(r"(?: (?!or\b)[a-z]+){3,} ", sentence[fresh[-2].end : fresh[-1].start])
    if not (candidates := new or (fresh if len(fresh) == 1 or is_told else stated)):
        return None
    value = candidates[-1]
    clause = re.split(r"[;—]|\b(?:so|but|therefore|thus)\b|, (?=it)", sentence[: value.start])[-1]
    after = re.split(r"[,;(—]", sentence[value.end :])[0]
    is_denied = _REJECTS.search(f"{clause} {after}") or ("=" not in value.text and _DENIES.search(clause))
    return None if is_denied or _BOUNDS.search(clause) else value


def _closing_words(sentence: str, gold: Value) -> Found | None:
    word = rf"[\"“]?({re.escape(gold.words)}s?)[\"”]?"
    opens = re.match(
        rf"(?i)\W*(?:(?:so|thus|therefore|hence),? )?(?:(?:an?|the) )?{word}(?:\W*\Z|, (?=\S+ \S)(?!\w+, |or |and )"
        rf"| (?=(?:is|was|has|had|wins|won) ))",
        sentence,
    )
    if opens and (gold.words in ("no", "false") or not _DENIES.search(sentence)):
        return Found(opens[1], *opens.span(1))
    closes = re.search(rf"(?i){_BEFORE_WORD}{_ADVERBS}{word}(?:\W*\Z|,? (?=because|since|not ))", sentence)
    if closes and not _DENIES.search(re.split(r"\b(?:so|but)\b|[,;]", sentence[: closes.start(1)])[-1]):
        return Found(closes[1], *closes.span(1))
    return None


def _is_one_of_a_series(before: Found, last: Found) -> bool:
    """As in "It is 3. It is 4.", or a column of numbers or of options."""
    shapes = [
        re.subn(r"-?\d+(?:[./]\d+)?", "0", re.sub(r"\A(?:\(?[A-J][).]|\d+[.)]) ", "", line.text))
        for line in (before, last)
    ]
    is_alike = _letters(shapes[0][0]) == _letters(shapes[1][0]) and shapes[0][1] == 1
    is_options = all(re.match(r"(?:- )?\(?[A-J](?:[).]|\Z)", line.text) for line in (before, last))
    is_words = all(re.fullmatch(r"\W*[^\W\d]+\W*", line.text) and ":" not in line.text for line in (before, last))
    return (is_alike or is_options or is_words) and compact(before.text) != compact(last.text)


def _letters(text: str) -> str:
    return re.sub(r"\W+", " ", text).strip().casefold()


def _trimmed(text: str, run: re.Match[str]) -> Found | None:
    """Without the punctuation and the remarks in brackets that the pattern cannot tell from mathematics."""
    body = re.sub(r"\A(?:[\s,:)\]}!%*/^_|&>]|- (?=\D))+", "", run[0][:2000])
    start = run.start() + len(run[0][:2000]) - len(body)
    body = re.split(r"(?<=[\d%°]) \((?![^()]*[a-z] ?[-+]|.*\)[^,()]*=)|(?<=[A-J]) \(", body)[0]
    while body and (
        body[-1] in f" {UPRIGHT},:-+*/=<(![|&_"
        and not (body[-1] == "|" and body.count("|") % 2 == 0)
        or (body[-1] in ")]" and not re.search(r"[(\[]", body))
    ):
        body = body[:-1]
    body = body.removesuffix("}") if "{" not in body else body  # the end of a JSON object
    if not re.search(r"\w", body):
        return None
    end = start + len(body)
    while suffix := _SUFFIX.match(text, end):
        end = suffix.end()
    if (unit := _UNIT.match(text, end)) and unit[0].strip() != "in" and unit_named(unit[0]):
        end = unit.end()
    return Found(text[start:end], start, end)
