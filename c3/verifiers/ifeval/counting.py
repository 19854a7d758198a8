"""Finds sentences and capital words as IFEval's checker does with NLTK, in linear time and with no download."""

from __future__ import annotations

import re

# fmt: off
_ABBREVIATIONS = frozenset([
    "mr", "mrs", "ms", "dr", "prof", "jr", "sr", "st", "gen", "col", "lt", "maj", "sen", "rep", "inc", "corp", "co",
    "ltd", "bros", "vs", "ft", "ave", "a.m", "p.m", "u.s", "u.s.a", "u.k", "u.n", "d.c", "n.y", "l.a", "ph.d",
    "jan", "feb", "aug", "sep", "sept", "oct", "nov", "dec",
])
# NLTK's English model learned these letters as abbreviations. Others end a sentence, as in an outline's "A. Aims".
_INITIALS = frozenset([*"cdefghklmnprstvw", "j.k", "j.p", "j.r", "j.j"])
# After an abbreviation or an ellipsis, only a word that often opens a sentence shows that one has ended.
_OPENERS = frozenset([
    "The", "This", "These", "There", "It", "He", "They", "I", "In", "If", "But", "Yet", "So", "However", "Although",
    "Though", "While", "When", "Since", "Even", "Many", "Most", "Some", "Both", "Among", "Under", "Despite", "Thus",
    "Instead", "Indeed", "Meanwhile", "Moreover", "Nevertheless", "According", "Similarly",
])
# fmt: on
_BRACKETS = r"""\)";}\]*:@'({\[?!"""
_STOP = re.compile(rf"[.?!](?=[{_BRACKETS}]|\s+(\S))")
_LAST_WORD = re.compile(rf"[^\s{_BRACKETS}]*\Z")
_NUMBER = re.compile(r"-?[.,]?\d[\d,.-]*")
_CLOSERS = re.compile(r"""["')\]}]+(?=\s|--|\Z)""")
_WORD = re.compile(r"\s*(\w*)")
_LONGEST_ABBREVIATION = 24


def count_sentences(text: str) -> int:
    return len(sentence_ends(text))


def sentence_ends(text: str) -> list[int]:
    text = text.rstrip()
    stops = list(_STOP.finditer(text))
    ends = []
    for index, stop in enumerate(stops):
        # Of several stops in one word, such as "What?!", only the last counts.
        is_last = index + 1 == len(stops) or _has_space(text[stop.end() : stops[index + 1].start()])
        if is_last and _ends_sentence(text, stop):
            closers = _CLOSERS.match(text, stop.start(1) if stop[1] else stop.end())
            ends.append(closers.end() if closers else stop.end())
    return [*ends, len(text)] if len(text) > max(ends, default=0) else ends


def _has_space(text: str) -> bool:
    return any(map(str.isspace, text))


def _ends_sentence(text: str, stop: re.Match[str]) -> bool:
    if stop[0] != ".":
        return True
    before = text[max(0, stop.start() - _LONGEST_ABBREVIATION) : stop.start()]
    last_word = _LAST_WORD.search(before)
    next_word = _WORD.match(text, stop.end())
    assert last_word and next_word
    word, following = last_word[0].lower(), stop[1] or text[stop.end()]
    if word.endswith(".") or word.rpartition("-")[2] in _ABBREVIATIONS or word in _INITIALS:
        return next_word[1] in _OPENERS
    goes_on = following.islower() or following in ";:,.!?"
    if len(word) == 1 and word.isalpha():
        is_name = before[-1].isupper() and before[:-1].rpartition("\n")[2].strip() and following.isupper()
        return not goes_on and (not is_name or next_word[1] in _OPENERS)
    return not (goes_on and _NUMBER.fullmatch(word))


_SEPARATOR = re.compile(r"""[\s«“‘„`»”’";@#$%&?!*()\[\]{}<>\u2012-\u2015]+|--|\.{2,}|''|[:,](?!\d)""")
_TWO_WORDS = re.compile(
    r"(.+)(n't|'(?:s|m|d|ll|re|ve))|(can)(not)|(gon|wan)(na)|(got)(ta)|(gim|lem)(me)", re.IGNORECASE
)


def count_capital_words(text: str) -> int:
    """A hyphenated word counts once, and a contraction such as DON'T twice."""
    count = 0
    for word in _SEPARATOR.split(text):
        if not word.islower():
            halves = _TWO_WORDS.fullmatch(word.rstrip(".'"))
            count += sum(part.isupper() for part in (halves.groups("") if halves else (word,)))
    return count
