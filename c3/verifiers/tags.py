"""Finds tags in a response, with the signs that one is only being written about."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

_FENCE = re.compile(r"```++(\w)?")
# Each alternative stops at the next mark of its kind, so the search is linear.
_QUOTED = re.compile(
    r"""`(?<!``)(`?)[^`\n]++\1`(?!`)|"[^"\n]*+"|“[^“”\n]*+”|'(?:(?<!\w')|(?<=\b[rfb]'))[^'\n]*+'(?!\w)"""
)
_WORD_BEFORE = re.compile(r"(?<=[^\W\d] )|(?<=[,:] )|(?<=\()")
_WORDS_AFTER = re.compile(r" [a-z]|[.,;:!?)](?!\w)|\Z")


class Tag(NamedTuple):
    match: re.Match[str]
    quotation: str
    """The quotation, string or inline code that holds it, with its marks; empty if there is none."""
    is_fenced: bool

    @property
    def is_code(self) -> bool:
        return self.is_fenced or bool(self.quotation)

    @property
    def is_in_sentence(self) -> bool:
        """As in "Models write </think> when they are done", or "The tag is </think>"."""
        text, (start, end) = self.match.string, self.match.span()
        return bool(_WORD_BEFORE.match(text, start) and _WORDS_AFTER.match(text, end))

    @property
    def is_mention(self) -> bool:
        return self.is_code or self.is_in_sentence


def find_tags(pattern: re.Pattern[str], text: str, start: int = 0) -> Iterator[Tag]:
    fences = list(_FENCE.finditer(text, start))
    quotations = _QUOTED.finditer(text, start)
    quotation = next(quotations, None)
    quoted = quotation[0] if quotation else ""
    for match in pattern.finditer(text, start):
        while quotation and quotation.end() <= match.start():
            quotation = next(quotations, None)
            quoted = quotation[0] if quotation else ""
        before = bisect_right(fences, match.start(), key=re.Match.start)
        # Thinking often abandons a fence. It holds the tag only if it is closed, and the later fences pair up.
        is_fenced = before % 2 == 1 and len(fences) % 2 == 0 and not fences[before][1]
        yield Tag(match, quoted if quotation and quotation.start() < match.start() else "", is_fenced)
