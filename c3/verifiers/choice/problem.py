"""A multiple-choice row as the model sees it, with the options that are right."""

from __future__ import annotations

import re
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal

from c3.data.published import is_for_a_trainer
from c3.errors import InputError
from c3.verifiers.base import Row
from c3.verifiers.choice.options import NUMBERS, Options, listed_options, read_options
from c3.verifiers.row_fields import asked, folded_names, scalar_text

AnswerAs = Literal["auto", "letter", "index", "number", "text"]
_INDEX_COLUMNS = ("answerindex", "answeridx")
GOLD_COLUMNS = (
    *("answer", "answerkey", "answerletter", "correctanswer", "correctoption", "correct", "groundtruth", "golden"),
    *("gold", "label", "target", *_INDEX_COLUMNS, "finalanswer", "solution"),
)
_LETTER = re.compile(r"(?:\\boxed\{|[(\[])?([A-Za-z])(?:[)\]}.:]\s*(.*))?", re.DOTALL)
_MEANINGS = {
    "letter": "a letter",
    "index": "an index from 0",
    "number": "a number from 1",
    "text": "an option's text",
}
_UNLISTED = 10


@dataclass(frozen=True)
class Problem:
    labels: tuple[str, ...]
    texts: tuple[str, ...]
    """They are empty if the row has only a letter, and its question no list that can be read."""
    right: frozenset[int]
    """More than one only where an option is repeated."""
    is_numbered: bool = False
    """The row's own labels are 1, 2, 3, so an answer may use them too."""

    @property
    def listing(self) -> str:
        return "\n".join(f"{label}. {text}" for label, text in zip(self.labels, self.texts, strict=True))

    def is_listed_in(self, question: str) -> bool:
        listed = listed_options(question)
        is_same = tuple(map(str.upper, listed)) == self.labels and _order(self.texts, listed) is not None
        return is_same or not any(self.texts) or self.listing in question


def read_problem(row: Row, answer_as: AnswerAs = "auto") -> Problem:
    question = asked(row)
    options, listed = read_options(row, question), listed_options(question)
    # The options may be the labels of a list in the question, which shuffling would set at odds with ours.
    if options is None or tuple(listed) == (tuple(sorted(options.texts)) if options.right else options.texts):
        own = tuple(map(str.upper, listed)) or (*ascii_uppercase[:_UNLISTED],)
        options = Options("choices", tuple(listed.values()) or ("",) * _UNLISTED, own)
    order = _order(options.texts, listed)
    texts = tuple(options.texts[index] for index in order) if order else options.texts
    labels = tuple(map(str.upper, listed)) if order else (*ascii_uppercase[: len(texts)],)
    gold = options.texts.index(options.right) if options.right else _gold(row, options, answer_as, order)
    right = {index for index, text in enumerate(texts) if text and text == options.texts[gold]} or {gold}
    return Problem(labels, texts, frozenset(right), options.own_labels[:2] == NUMBERS[:2])


def gold_index(row: Row) -> tuple[int, int] | None:
    """The gold answer and the number of options, if nothing but our default says that it counts from 0."""
    options, columns = read_options(row, ""), _gold_columns(row)
    if options is None or options.right or not columns:
        return None
    value = row[folded_names(row)[columns[0]]]
    readings = _likely(value, _readings(value, options, None), options, is_index=columns[0] in _INDEX_COLUMNS)
    return (readings["index"], len(options.texts)) if readings.keys() == {"index"} else None


def _gold_columns(row: Row) -> list[str]:
    names = folded_names(row)
    columns = [name for name in GOLD_COLUMNS if name in names and row[names[name]] not in (None, "")]
    return ["groundtruth"] if "groundtruth" in columns and is_for_a_trainer(row) else columns


def _order(texts: tuple[str, ...], listed: dict[str, str]) -> list[int] | None:
    """Which option each item of the question's list is, or None if that list is of something else."""
    if len(listed) != len(texts):
        return None
    left, order = {index: _squeezed(text) for index, text in enumerate(texts)}, []
    for item in map(_squeezed, listed.values()):
        # The last item may run on into the question, or be cut at the end of its line.
        fits = [index for index, text in left.items() if item == text or (len(left) == 1 and _overlap(item, text))]
        if not fits:
            return None
        order.append(fits[0])
        del left[fits[0]]
    return order


def _overlap(item: str, text: str) -> bool:
    return item.startswith(text) or text.startswith(item)


def _squeezed(text: str) -> str:
    return "".join(text.split()).rstrip(".?,;")


def _gold(row: Row, options: Options, answer_as: AnswerAs, order: list[int] | None) -> int:
    names, columns = folded_names(row), _gold_columns(row)
    if not columns:
        raise InputError("it is missing; it should name the right option", field="answer")
    column = names[columns[0]]
    readings = _readings(row[column], options, order)
    if answer_as != "auto":
        readings = {name: index for name, index in readings.items() if name == answer_as}
    elif (second := next((name for name in columns[1:] if name in _INDEX_COLUMNS), None)) and readings:
        places = _likely(row[names[second]], _readings(row[names[second]], options, order), options, is_index=True)
        readings = {name: index for name, index in readings.items() if index in places.values()}
        if not readings:
            message = f"it and {names[second]} name different options. With `answer_as`, only {column} is read"
            raise InputError(message, field=column)
    else:
        readings = _likely(row[column], readings, options, is_index=columns[0] in _INDEX_COLUMNS)
    if len({options.texts[index] or index for index in readings.values()}) == 1:
        return next(iter(readings.values()))
    raise InputError(_unclear(row[column], readings, options, answer_as), field=column)


def _readings(value: object, options: Options, order: list[int] | None) -> dict[str, int]:
    """The option that the gold answer names, under each way of reading it that names one."""
    text = scalar_text(value[0] if isinstance(value, list) and len(value) == 1 else value) or ""
    count, readings = len(options.texts), {}
    letter = _LETTER.fullmatch(text)
    label = letter[1].upper() if letter else text
    own = [one.upper() for one in options.own_labels[:count]]
    if label in own:
        readings["letter"] = own.index(label)
    elif letter and (place := ascii_uppercase.index(label)) < count:
        readings["letter"] = order[place] if order else place
    if letter and letter[2] and "letter" in readings and options.texts[readings["letter"]] not in ("", letter[2]):
        del readings["letter"]  # "E. coli" names no option E.
    if whole := re.fullmatch(r"(\d{1,2})(?:\.0)?", text):
        places = {"index": int(whole[1]), "number": int(whole[1]) - 1}
        readings |= {name: place for name, place in places.items() if 0 <= place < count}
    for same in (str, str.casefold):
        spelt = [index for index, one in enumerate(options.texts) if text and same(one) in (same(text), f"{text}.0")]
        if len({options.texts[index] for index in spelt}) == 1:
            return {**readings, "text": spelt[0]}
    return readings


def _likely(value: object, readings: dict[str, int], options: Options, is_index: bool) -> dict[str, int]:
    """The readings that `auto` allows. No row alone shows that a file counts from 1, so that is never guessed."""
    if "letter" in readings and (options.own_labels[:1] not in ((), ("1",)) or is_index):
        allowed: tuple[str, ...] = ("letter",)
    elif options.own_labels[:1] == ("1",):
        allowed = ("letter",) if "letter" in readings else ("text",)
    elif is_index or (isinstance(value, int | float) and not isinstance(value, bool) and value % 1 == 0):
        allowed = ("index",)
    else:
        allowed = ("letter", "index", "text")
    return {name: index for name, index in readings.items() if name in allowed}


def _unclear(value: object, readings: dict[str, int], options: Options, answer_as: AnswerAs) -> str:
    if readings:
        ways = " or ".join(f"{_MEANINGS[name]} (`answer_as: {name}`)" for name in readings)
        return f"{value!r:.80} is ambiguous: it may be {ways}. Give the verifier choice that option"
    if isinstance(value, list) and len(value) > 1:
        return "it names several options, and choice judges questions with one right option"
    if not any(options.texts):
        return (
            f"the row has no options, and {value!r:.80} is not a letter from A to J. Map `columns: {{choices: NAME}}`"
        )
    way = "" if answer_as == "auto" else f", as {_MEANINGS[answer_as]},"
    message = f"{value!r:.80}{way} names none of the {len(options.texts)} options"
    hints = [f"If the file gives {_MEANINGS[one]}, set `answer_as: {one}`" for one in _readings(value, options, None)]
    return ". ".join([message, *hints])
