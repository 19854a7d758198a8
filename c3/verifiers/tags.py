"""Finds tags in a response, with the signs that one is only being written about."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

# A long string in bare code holds lines as a fence does. The group is set where a fence names its language.
_FENCES = tuple(re.compile(rf"{mark * 3}+(\w)?") for mark in "`~\"'")
# Each alternative stops at the next mark of its kind, so the search is linear.
_QUOTED = re.compile(
    r"`(?<!``)(`?)[^`\n]++\1`(?!`)"
    r'|"(?<!\\")(?:[^"\\\n]++|\\.)*+"|“[^“”\n]*+”'
    r"|'(?:(?<!\w')|(?<=\b[rfb]'))[^'\n]*+'(?!\w)"
    r"|\*\*[<\[]/?\w++[>\]]\*\*|<code></?\w++></code>|\| [<\[]/?\w++[>\]] \|"
)
_WORD_BEFORE = re.compile(r"(?<=[^\W\d] )|(?<=[,:] )|(?<=\()")
_WORDS_AFTER = re.compile(r" [^\W\dA-Z]|[.,;:!?)](?!\w)|\Z")
_LEADS_INTO = re.compile(r"(?i)\b(?:the|tag:?|token:?|is|with|at|to|by|of|and|or|after|before|until|writes?) \Z")
_IN_COMMENT = re.compile(r"(?<!\S)(?:#|//) (?:[^\n]* )?\Z")
_CALLED_A_TAG = re.compile(r"(?i) (?:tag|token|marker)s?\b")


class Tag(NamedTuple):
    match: re.Match[str]
    quotation: str
    """The quotation, string or inline code that holds it, with its marks; empty if there is none."""
    is_fenced: bool

    @property
    def is_code(self) -> bool:
        return self.is_fenced or bool(self.quotation)

    @property
    def is_called_a_tag(self) -> bool:
        return bool(_CALLED_A_TAG.match(self.match.string, self.match.end()))

    @property
    def is_in_sentence(self) -> bool:
        """As in "Models write </think> when they are done", or "The tag is </think>"."""
        text, (start, end) = self.match.string, self.match.span()
        return bool(_WORD_BEFORE.match(text, start) and _WORDS_AFTER.match(text, end))

    @property
    def is_mention(self) -> bool:
        if self.is_code or self.is_in_sentence:
            return True
        stands_apart = not self.match.string[self.match.end() : self.match.end() + 1].isalnum()
        return stands_apart and (self.follows(_LEADS_INTO) or self.follows(_IN_COMMENT, 120))

    def follows(self, ending: re.Pattern[str], reach: int = 8) -> bool:
        """Whether the pattern, which ends in `\\Z`, matches within `reach` characters before the tag."""
        start = self.match.start()
        return bool(ending.search(self.match.string, max(start - reach, 0), start))


def find_tags(pattern: re.Pattern[str], text: str, start: int = 0) -> Iterator[Tag]:
    kinds = [list(fence.finditer(text, start)) for fence in _FENCES]
    quotations = _QUOTED.finditer(text, start)
    quotation = next(quotations, None)
    quoted = quotation[0] if quotation else ""
    for match in pattern.finditer(text, start):
        while quotation and quotation.end() <= match.start():
            quotation = next(quotations, None)
            quoted = quotation[0] if quotation else ""
        is_fenced = any(_holds(fences, match.start()) for fences in kinds if fences)
        yield Tag(match, quoted if quotation and quotation.start() < match.start() else "", is_fenced)


def _holds(fences: list[re.Match[str]], position: int) -> bool:
    """Thinking often abandons a fence. One holds a tag only if it is closed, and the later fences pair up."""
    before = bisect_right(fences, position, key=re.Match.start)
    return before % 2 == 1 and len(fences) % 2 == 0 and not fences[before][1]
