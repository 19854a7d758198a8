"""Decides which answers a response stands by at its end."""

from __future__ import annotations

import re

from c3.verifiers.math import hedging, marks, prose
from c3.verifiers.math.notation import NUMERAL, compact, tidy
from c3.verifiers.math.prose import Found
from c3.verifiers.math.units import WITH_JOINED_UNIT
from c3.verifiers.math.values import Value, read_tidy

LONGEST_ANSWER = 2000
_PROSE = 4000
"""How much is read of each end of a stretch of prose."""
_MOST_MARKS = 100
_PLACE = "\ue000"
"""Stands for a box or a pair of tags while the text around it is tidied."""
_SENTENCE = re.compile(r"(?<![\\\w])[^\W\d_]{2,},?\s[^\W\d_]{2,}[\s:]+\S*\d|\A[^\W\d_]{3,}:? \S*\d|(?i:answer)")


def final_answers(response: str, gold: Value, question: str, *, only_boxes: bool = False) -> list[str]:
    """Tidy answers: none if the response states none, and several if it hedges or lists."""
    tagged = [] if only_boxes else marks.tags(response)
    held = (tagged or marks.boxes(response))[-_MOST_MARKS:]
    if only_boxes and not held:
        return []
    text, marked = _tidy_around(response, held)
    marked = marked or marks.after_markers(text, gold)[-_MOST_MARKS:]
    stated = list(marks.statements(text, marked[-1].end if marked else 0, gold))[-_MOST_MARKS:]
    if marked:  # "The answer is 5" after a boxed (B) explains it.
        stated = [found for found in stated if (read_tidy(found.text).number is None) == (gold.number is None)]
    elif stated and prose.is_unfinished(text):
        return []
    found = [mark for mark in marked + stated if not text.endswith(("not ", "n't "), 0, mark.start)]
    standing = _standing(text, found, gold, question)
    if not standing or (only_boxes and not set(standing) & set(marked)):
        return []
    answers = []
    for answer in standing:
        if held and answer in marked:
            answers += _contents(answer.text, bool(tagged), gold, question) or [""]
        else:
            answers.append(answer.text)
    if not any(answers):
        return []
    last = Found(answers[-1][:LONGEST_ANSWER], standing[-1].start, standing[-1].end)
    return answers + hedging.alternatives(text, last, gold)


def _tidy_around(response: str, held: list[Found]) -> tuple[str, list[Found]]:
    starts, ends = [0, *(mark.end for mark in held)], [*(mark.start for mark in held), len(response)]
    pieces = [response[start:end].replace(_PLACE, " ") for start, end in zip(starts, ends, strict=True)]
    pieces = [piece if len(piece) <= 2 * _PROSE else f"{piece[:_PROSE]} … {piece[-_PROSE:]}" for piece in pieces]
    # No rewrite may drop a place, as one inside a calculator's brackets would be.
    text = tidy(f"<{_PLACE}>".join(pieces)).replace(f"<{_PLACE}>", _PLACE)
    places = re.finditer(_PLACE, text)
    return text, [Found(mark.text, *place.span()) for mark, place in zip(held, places, strict=False)]


def _standing(text: str, found: list[Found], gold: Value, question: str) -> list[Found]:
    """The marked answers since the last change of mind; else the value with which the response ends."""
    if not found:
        return _closing(text, 0, gold, question)
    last = found[-1]
    if end := hedging.retraction_end(text, last):
        return _closing(text, end, gold, question)
    if end := hedging.doubt_end(text, last):
        for closing in _closing(text, end, gold, question):
            gives_back_the_question = "=" in closing.text and (
                closing.text.rpartition("=")[2].strip() in re.findall(NUMERAL, question)
            )
            is_stated = not re.search(r"\w", text[end : closing.start]) or prose.is_stated(text, closing)
            if is_stated and not (gives_back_the_question or hedging.is_only_a_check(text, last, closing)):
                found = [*found, closing]
    first = len(found) - 1
    while first and not hedging.is_replaced(text, found[first - 1], found[first]):
        first -= 1
    return found[first:]


def _closing(text: str, start: int, gold: Value, question: str) -> list[Found]:
    found = prose.closing_value(text[start:], gold, question)
    if not found:
        return []
    last_side = read_tidy(re.split(r"=|\\approx", found.text)[-1])
    is_one_number = last_side.number is not None or last_side.clock or WITH_JOINED_UNIT.fullmatch(last_side.key)
    if gold.number is not None and not is_one_number:
        return []  # Arithmetic in passing is never worked out.
    # In "of the 200, 200 * 4/5 = 160", the comma is the sentence's.
    equation = re.sub(rf"\A{NUMERAL}, (?=[^,=]+=)", "", found.text)
    return [found._replace(text=equation).shifted(start)]


def _contents(content: str, is_tagged: bool, gold: Value, question: str) -> list[str]:
    """A box may hold a sentence, and tags may hold a whole solution."""
    if is_tagged and (marks.boxes(content) or "####" in content or len(content) > LONGEST_ANSWER):
        return final_answers(content, gold, question)
    if len(content) > LONGEST_ANSWER:
        return [content]
    text = tidy(content)
    is_prose = _SENTENCE.search(text) or (is_tagged and "\n" in text and "\\begin" not in text)
    is_wordy = (gold.words or gold.choice) and len(text.split()) > len(gold.text.split()) + 1
    if (
        (is_prose or is_wordy)
        and compact(text) != compact(gold.text)
        and not read_tidy(text).choice
        and "<answer>" not in content
    ):
        return final_answers(content, gold, question) or [text]
    return [text]
