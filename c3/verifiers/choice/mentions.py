"""Reads the option that a response names at a given place, by its label or by its text."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple

from c3.verifiers.choice.problem import Problem
from c3.verifiers.marked_text import without_text_commands

_EMPHASISED_LETTER = re.compile(r"(\*\*?|__?|`|\$|\")([A-Z])\.?\1")
_MARKUP = re.compile(r"\*\*++|(?<![\w)])\*(?=\S)|(?<=[\w).])\*(?![\w(])|__++|[`$\"“”]|\\[()\[\]!]|\\(?:left|right)\b")
_ANSWER_TAG = re.compile(r"(?i)<(/?)(?:answer|final_answer|choice|option)>")
_GAP = re.compile(r"(?:[^\S\n]|\\[ ,;:]|\\quad|~)++")
_OPENING = re.compile(r"(?i)(?:[ (\[{<']|(?:option|choice|letter|answer|statement)\b|选项){0,30}+")
_LABEL = re.compile(r"([A-Za-z]|\d\d?)(?![A-Za-z\d+^_=]|['\u2019-]\w|\.\w| ?=|,\d)( ?[)\]}>']++)?")
# After any other word, "A" is an article and "I" a pronoun.
_AFTER_A_LETTER = re.compile(
    r"(?i)(?! \w)| (?:or|and|because|since|as|is|fits|works|vs|unless|seems|looks"
    r"|but|which|given|due|based|for|with|if|not|here|then)\b"
)
_AFTER_LOWER_CASE = re.compile(r" ?(?:[.,;:!\n(]|\Z)| (?:or|and|because|since)\b")
_AFTER_TEXT = re.compile(
    r"(?i) ?(?:[.,](?!\d)|[;:!?)\]\n(—–。]|\Z|- )| (?:or|and|because|since|as|which|but|if|is|seems|given)\b|/ ?[^\W\d]"
)
_BEFORE_TEXT = re.compile(r"[.:,]?[ (—–]*+(?:- )?")
_ARTICLE = re.compile(r"(?i)(?:the|an?) ")


class Mention(NamedTuple):
    options: frozenset[int]
    """Several if a label is followed by another option's text, or if the text fits several."""
    end: int
    has_label: bool


def plain(text: str) -> str:
    """Without Markdown and LaTeX's wrappers. An emphasised letter is put in brackets, since it is surely a label."""
    text = without_text_commands(unicodedata.normalize("NFKC", text)).replace("\\dfrac", "\\frac").replace("\r", "")
    text = _ANSWER_TAG.sub(r"<\1answer>", text)
    return _GAP.sub(" ", _MARKUP.sub("", _EMPHASISED_LETTER.sub(r"(\2)", text))).replace("\u2212", "-")


class Mentions:
    def __init__(self, problem: Problem) -> None:
        self._labels = {label: index for index, label in enumerate(problem.labels)}
        self._numbers = {str(index + 1): index for index in self._labels.values()} if problem.is_numbered else {}
        spelt = [plain(text).strip().rstrip(".") for text in problem.texts]
        self._texts = ["".join(_without_article(text).split()) for text in spelt]
        self._first = [problem.texts.index(text) if text else index for index, text in enumerate(problem.texts)]
        self.count = len(spelt)

    def at(self, text: str, position: int) -> Mention | None:
        """A repeated option is known by its first place."""
        opening = _OPENING.match(text, position)
        start = opening.end() if opening else position
        label = _LABEL.match(text, start)
        # A label comes before an option's text that is only a label too, as blood group B is.
        spelt = self._spelt(text, start) or self._spelt(text, position + text.startswith(" ", position))
        if label and (not spelt or spelt.end <= label.end()):
            if found := self._labelled(text, label, is_called_an_option=len(text[position:start].strip()) > 3):
                return found
        if not spelt and label and label[1] in self._numbers:
            return Mention(frozenset({self._first[self._numbers[label[1]]]}), label.end(), True)
        return spelt

    def _labelled(self, text: str, label: re.Match[str], is_called_an_option: bool) -> Mention | None:
        if (index := self._labels.get(label[1].upper())) is None:
            return None
        own = frozenset({self._first[index]})
        gap = _BEFORE_TEXT.match(text, label.end())
        start = gap.end() if gap else label.end()
        if (end := self._end_of(text, _past_article(text, start), index)) and not text[end : end + 1].isalnum():
            longer = self._spelt(text, start)
            if not longer or longer.end <= end:
                return Mention(own, end, True)
        if not (label[2] or is_called_an_option):
            if label[1].islower() and not _AFTER_LOWER_CASE.match(text, label.end()):
                return None
            if label[1] in "AI" and not _AFTER_A_LETTER.match(text, label.end()):
                return None
        other = self._spelt(text, start)
        if other and other.end - start > 1 and not re.match(r" (?!or\b)\w", text[other.end : other.end + 4]):
            return Mention(own | other.options, other.end, True)
        return Mention(own, label.end(), True)

    def _spelt(self, text: str, position: int) -> Mention | None:
        """The longest option whose text stands here. Letter case decides only between those that differ in no more."""
        start = _past_article(text, position)
        ends = {index: end for index in range(self.count) if (end := self._end_of(text, start, index))}
        if not (ends := {index: end for index, end in ends.items() if _AFTER_TEXT.match(text, end)}):
            return None
        longest = [index for index, end in ends.items() if end == max(ends.values())]
        written = "".join(text[start : ends[longest[0]]].split())
        exact = [index for index in longest if self._texts[index] == written]
        return Mention(frozenset(self._first[index] for index in exact or longest), ends[longest[0]], False)

    def _end_of(self, text: str, position: int, index: int) -> int | None:
        """Where that option's text ends if it starts here, however it is spaced."""
        for count, character in enumerate(self._texts[index]):
            while count and text[position : position + 1].isspace():
                position += 1
            if text[position : position + 1].lower() != character.lower():
                return None
            position += 1
        return position if self._texts[index] else None


def _past_article(text: str, position: int) -> int:
    article = _ARTICLE.match(text, position)
    is_label = article and article[0] == "A " and _AFTER_A_LETTER.match(text, position + 1)
    return article.end() if article and not is_label else position


def _without_article(text: str) -> str:
    return text[_past_article(text, 0) :]
