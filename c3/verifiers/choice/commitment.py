"""Finds the option that a response commits to, and tells a change of mind from a hedge."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from c3.verifiers.choice import cues
from c3.verifiers.choice.mentions import Mention, Mentions, plain
from c3.verifiers.math.hedging import doubt_end, is_replaced, retraction_end
from c3.verifiers.math.marks import boxes, tags
from c3.verifiers.math.prose import Found


class Strength(IntEnum):
    IN_PASSING = 0
    VERDICT = 1
    STATED = 2
    MARKED = 3


class Mark(NamedTuple):
    start: int
    end: int
    options: frozenset[int]
    strength: Strength

    @property
    def found(self) -> Found:
        return Found("", self.start, self.end)


_LONGEST = 15_000
_NEAR = 300


def chosen_options(response: str, mentions: Mentions) -> frozenset[int]:
    """One option if the response commits to it, several if it hedges, and none if it names none."""
    if len(response) > 2 * _LONGEST:
        response = f"{response[:_LONGEST]}\n\n{response[-_LONGEST:]}"
    return _Reader(plain(response).strip(), mentions).chosen()


class _Reader:
    def __init__(self, text: str, mentions: Mentions, depth: int = 0) -> None:
        self._mentions, self._depth = mentions, depth
        self._marked = (tags(text) or boxes(text)) if depth < 2 else []
        # The wrappers become brackets of the same length, so that all places stay as they are.
        pieces, position = [], 0
        for one in self._marked:
            pieces += [text[position : one.start], f"({one.text})".ljust(one.end - one.start, ")")]
            position = one.end
        self._text = "".join(pieces) + text[position:]

    def chosen(self) -> frozenset[int]:
        marks = sorted([*self._in_wrappers(), *self._statements(), *self._verdicts(), *self._in_passing()])
        if not marks:
            return self._subject()
        strength = max(mark.strength for mark in marks)
        strongest = [mark for mark in marks if mark.strength == strength]
        final = strongest[-1]
        rival = next((mark for mark in reversed(strongest) if mark.options != final.options), None)
        if rival and not (
            cues.CHANGES.match(self._text, final.start) or is_replaced(self._text, rival.found, final.found)
        ):
            return rival.options | final.options
        for later in [mark for mark in marks if mark.start >= final.end][-20:]:
            if later.options == final.options:
                continue
            if self._is_doubted(final, later.start) and is_replaced(self._text, final.found, later.found):
                final = later
            elif later.strength >= Strength.STATED:
                return final.options | later.options
        if cues.OR_NO_OPTION.match(self._text, final.end) and len(final.options) == 1:
            return frozenset()
        if self._ends_in_no_option(final, marks):
            return frozenset()
        if self._is_taken_back(final) and not any(m.start > final.end and m.options == final.options for m in marks):
            return frozenset()
        return final.options | self._guesses(final)

    def _ends_in_no_option(self, final: Mark, marks: list[Mark]) -> bool:
        """As in "Answer: B", and then "Answer: None of the above" where that is no option."""
        text, end = self._text, max(mark.end for mark in marks if mark.options == final.options)
        places = [one.start for one in self._marked if one.start >= end]
        for cue in cues.STATEMENT.finditer(text, end):
            is_aside = cues.COUNTERFACTUAL.search(text, max(cue.start() - _NEAR, 0), cue.end())
            places += [] if is_aside or self._is_supposed(cue.start()) else [cue.end()]
        return any(cues.NO_OPTION.match(text, place) and not self._mentions.at(text, place) for place in places)

    def _subject(self) -> frozenset[int]:
        """As in "Paris is the capital", where that is all that the response says."""
        text, first = self._text, self._mentions.at(self._text, 0)
        if (
            not first
            or len(text) > _NEAR
            or not text.startswith(" is ", first.end)
            or cues.NEGATION.search(text, first.end)
        ):
            return frozenset()
        others = (self._mentions.at(text, word.start()) for word in re.finditer(r"(?<= )\S", text))
        return first.options.union(*(other.options for other in others if other))

    def _mark(self, start: int, mention: Mention, strength: Strength) -> Mark:
        """With the options that are offered in the same breath, as in "B or C"."""
        text, options, end = self._text, mention.options, mention.end
        for _ in range(self._mentions.count):
            if not ((link := cues.OR.match(text, end)) and (other := self._mentions.at(text, link.end()))):
                link = cues.AND.match(text, end)
                other = self._mentions.at(text, link.end()) if link else None
                ending = cues.LINE_END if link and link[0].endswith(("\n", ".", ". ")) else cues.ITEM_END
                if not (link and other and ending.match(text, other.end)):
                    break
                if "\n" in link[0] and other.end - link.end() > 3:  # The options are gone through after the answer.
                    break
            options, end = options | other.options, other.end
        if before := cues.OR_BEFORE.search(text, max(start - 60, 0), start):
            options |= first.options if (first := self._mentions.at(text, before.start(1))) else frozenset()
        return Mark(start, end, options, strength)

    def _in_wrappers(self) -> Iterator[Mark]:
        for one in self._marked[-50:]:
            inner = _Reader(one.text, self._mentions, self._depth + 1).chosen()
            if not inner and re.fullmatch(r"[A-Z]{2,}", one.text):  # as in \boxed{BC}
                letters = [self._mentions.at(letter, 0) for letter in one.text]
                inner = frozenset().union(*(letter.options for letter in letters if letter)) if all(letters) else inner
            if inner:
                yield self._mark(one.start, Mention(inner, one.end, True), Strength.MARKED)

    def _statements(self) -> Iterator[Mark]:
        for cue in cues.STATEMENT.finditer(self._text):
            if (mention := self._asserted(cue)) is None:
                continue
            # A heading "Answer:" may be followed by a discussion, which starts with the first option.
            if "\n" not in cue[0] or not self._starts_list(mention):
                yield self._mark(cue.start(), mention, Strength.STATED)

    def _verdicts(self) -> Iterator[Mark]:
        """As in "Option B is correct"."""
        for place in cues.LABEL_START.finditer(self._text):
            mention = self._mentions.at(self._text, place.start())
            if mention and cues.VERDICT.match(self._text, mention.end) and not self._is_supposed(place.start()):
                yield self._mark(place.start(), mention, Strength.VERDICT)

    def _in_passing(self) -> Iterator[Mark]:
        """A line that is only an option, an option that opens the response, or a sentence that ends in one."""
        text = self._text
        items = [(line, one) for line in cues.LINE_START.finditer(text) if (one := self._mentions.at(text, line.end()))]
        listed = self._in_lists([mention for _, mention in items])
        for place, (line, mention) in enumerate(items):
            mark = self._mark(line.end(), mention, Strength.IN_PASSING)
            is_set_off = not re.match(r" (?!because|since)\w", text[mark.end : mark.end + 9])
            opens = line.start() == 0 and is_set_off and not cues.DENIED.match(text, mark.end)
            if place not in listed and (opens or cues.LINE_END.match(text, mark.end)):
                yield mark
        for cue in cues.CONCLUSION.finditer(text):
            if (found := self._asserted(cue)) is None or "\n" in cue[0]:
                continue
            mark = self._mark(cue.end(), found, Strength.IN_PASSING)
            # A value met on the way is no choice, so text counts only in the first and in the last sentence.
            is_last = not re.search(r"[.!?\n]\s*\S", text[mark.end : mark.end + _NEAR]) and len(text) < mark.end + _NEAR
            is_first = not items and cue.start() < _NEAR and not re.search(r"[.!?\n=]", text[: cue.end()])
            if cues.SENTENCE_END.match(text, mark.end) and (found.has_label or is_last or is_first):
                yield mark

    def _in_lists(self, items: list[Mention]) -> set[int]:
        """The places of the lines that go through the options in order, from the first."""
        listed: set[int] = set()
        for start in (place for place, item in enumerate(items) if item.options == {0}):
            end = start + 1
            while end < len(items) and items[end].options == {end - start}:
                end += 1
            if end - start >= min(self._mentions.count, 3):
                listed.update(range(start, end))
        return listed

    def _starts_list(self, mention: Mention) -> bool:
        lines = cues.LINE_START.finditer(self._text, mention.end, mention.end + 10 * _NEAR)
        following = next(filter(None, (self._mentions.at(self._text, line.end()) for line in lines)), None)
        is_first_of_two = mention.options == {0} and following is not None and following.options == {1}
        return is_first_of_two and not cues.LINE_END.match(self._text, mention.end)

    def _asserted(self, cue: re.Match[str]) -> Mention | None:
        mention = self._mentions.at(self._text, cue.end())
        is_aside = mention and (self._is_supposed(cue.start()) or cues.DENIED.match(self._text, mention.end))
        if mention and cues.COUNTERFACTUAL.search(self._text, max(cue.start() - _NEAR, 0), cue.end()):
            return None
        return None if is_aside or re.search(r"(?i)\b(?:unlikely|hardly|wrongly)", cue[0]) else mention

    def _is_supposed(self, start: int) -> bool:
        return bool(cues.SUPPOSES.search(self._text, max(start - 50, 0), start))

    def _named_after(self, start: int, end: int) -> Iterator[tuple[int, Mention]]:
        for place in cues.LABEL_START.finditer(self._text, start, end):
            if mention := self._mentions.at(self._text, place.start()):
                yield place.start(), mention

    def _is_doubted(self, mark: Mark, end: int) -> bool:
        text = self._text[: min(end + 8, mark.end + 10 * _NEAR)]
        return bool(doubt_end(text, mark.found) or self._is_taken_back(mark))

    def _is_taken_back(self, mark: Mark) -> bool:
        """After another option is named, "this is wrong" speaks of that one."""
        end = mark.end + _NEAR
        for start, mention in self._named_after(mark.end, end):
            if mention.options != mark.options:
                end = start
                break
            denial = cues.DENIED.match(self._text, mention.end)
            if (denial and "?" not in denial[0]) or self._text.endswith(("is not ", "'s not ", "isn't "), 0, start):
                return True
        return retraction_end(self._text[:end], mark.found) is not None

    def _guesses(self, final: Mark) -> frozenset[int]:
        """The options that are still held open after the answer, or beside an answer that is itself a guess."""
        text = self._text
        sentence = max(text.rfind(mark, 0, final.start) for mark in (". ", "\n")) + 1
        is_guess = cues.GUESS.search(text, max(sentence, final.start - 40), final.start)
        start = max(final.start - _NEAR, 0) if is_guess else final.end
        offered = [
            mention
            for cue in cues.GUESS.finditer(text, start)
            if (mention := self._mentions.at(text, cue.end()))
            and not re.match(r"[ ),]*(?:but|however)\b", text[mention.end : mention.end + 12])
        ]
        offered += [one for _, one in self._named_after(final.end, len(text)) if cues.ALSO.match(text, one.end)]
        return frozenset().union(*(mention.options for mention in offered))
