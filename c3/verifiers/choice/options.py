"""A row's options, in the order and under the labels that the model sees."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from string import ascii_uppercase

from c3.errors import InputError
from c3.verifiers.base import Row
from c3.verifiers.row_fields import folded_names, nested, scalar_text

_LIST_COLUMNS = ("choices", "options", "answerchoices", "answeroptions")
_FIRST_COLUMN = re.compile(r"((?:option|choice|answer|op)?)(a|(?<=[ne])1)")
_WRONG_COLUMN = re.compile(r"(?:incorrectanswer|wronganswer|distractor)(?:s|\d+)")
_PREFIX = re.compile(r"\(?([A-Za-z])[.):]\s*")
_LISTED = re.compile(r"(?<![^\s:?])(?:\*\*)?[(\[]?([A-Za-z]|\d\d?)(?:[)\]][.:]?|[.:](?=[\s*]))(?:\*\*)?\s*")
NUMBERS = tuple(str(number) for number in range(1, 27))


@dataclass(frozen=True)
class Options:
    column: str
    texts: tuple[str, ...]
    own_labels: tuple[str, ...] = ()
    """Those that the row gives them, if any."""
    right: str | None = None
    """Set where the row keeps the right option apart from the wrong ones."""


def option_columns(row: Row) -> list[str]:
    """The columns that hold the options. Only their names are looked at."""
    names = folded_names(row)
    if listed := [names[name] for name in _LIST_COLUMNS if name in names and row[names[name]] not in (None, "", [])]:
        return listed[:1]
    if "correctanswer" in names and (wrong := [names[name] for name in names if _WRONG_COLUMN.fullmatch(name)]):
        return [names["correctanswer"], *wrong]
    for first in filter(None, map(_FIRST_COLUMN.fullmatch, names)):
        suffixes = NUMBERS if first[2] == "1" else ascii_uppercase.lower()
        count = next((n for n, suffix in enumerate(suffixes) if first[1] + suffix not in names), len(suffixes))
        if count > 1:
            return [names[first[1] + suffix] for suffix in suffixes[:count]]
    return []


def read_options(row: Row, question: str) -> Options | None:
    """None if no column holds options."""
    if not (columns := option_columns(row)):
        return None
    if len(columns) == 1:
        return _from_list(columns[0], nested(row[columns[0]]))
    if columns[0] == folded_names(row).get("correctanswer"):
        return _shuffled(row, columns, question)
    texts = _texts(columns[0], [row[column] for column in columns])
    labels = NUMBERS if columns[0].endswith("1") else tuple(ascii_uppercase)
    return Options(columns[0], texts, labels[: len(texts)])


def listed_options(question: str) -> dict[str, str]:
    """The last list in the question that counts from A, a or 1, as labels and texts."""
    runs: dict[str, list[re.Match[str]]] = {}
    lists = []
    for mark in _LISTED.finditer(question):
        labels = NUMBERS if mark[1].isdigit() else ascii_uppercase if mark[1].isupper() else ascii_uppercase.lower()
        run = runs.get(labels[0], [])
        # A label inside a line, as in "vitamin B. It", is no item of a list that has a line for each.
        if run and _starts_line(run[0]) and not _starts_line(mark) and _is_between_lines(run, mark):
            continue
        if mark[1] == labels[0]:
            runs[labels[0]] = [mark]
            lists.append(runs[labels[0]])
        elif run and len(run) < len(labels) and mark[1] == labels[len(run)]:
            run.append(mark)
    run = max((run for run in lists if len(run) > 1), key=lambda run: (run[0][1] == "A", run[0].start()), default=[])
    ends = [*(mark.start() for mark in run[1:]), None]
    texts = [question[mark.end() : end].strip(" ,;\n") for mark, end in zip(run, ends, strict=False)]
    return {
        mark[1]: text if mark is not run[-1] else text.split("\n")[0] for mark, text in zip(run, texts, strict=True)
    }


def _starts_line(mark: re.Match[str]) -> bool:
    return not mark.string[max(mark.start() - 4, 0) : mark.start()].rpartition("\n")[2].strip(" -*")


def _is_between_lines(run: list[re.Match[str]], mark: re.Match[str]) -> bool:
    if len(run) > 1:
        return _starts_line(run[1])
    return bool(re.search(rf"\n[ *(\[-]*{mark[1]}[.):\]]", mark.string[mark.end() : mark.end() + 2000]))


def _from_list(column: str, value: object) -> Options:
    labels: object = ()
    if isinstance(value, dict) and "text" in value:
        labels, value = value.get("label") or (), value["text"]
    elif isinstance(value, dict):
        given = {label: text for label, text in value.items() if text is not None}
        labels, value = list(given), list(given.values())
    elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        labels = [label for item in value if (label := item.get("label", item.get("key"))) is not None]
        value = [item.get("text", item.get("value")) for item in value]
    if not isinstance(value, list):
        raise InputError(f"expected a list of options, not {value!r:.80}", field=column)
    texts = _texts(column, value)
    own = tuple(scalar_text(label) or "" for label in labels) if isinstance(labels, list | tuple) else ()
    if labels and not len(set(own)) == len(own) == len(value):
        raise InputError(f"expected a different label for each option, not {labels!r:.80}", field=column)
    prefixes = [prefix for text in texts if (prefix := _PREFIX.match(text)) and prefix.end() < len(text)]
    if "".join(prefix[1].upper() for prefix in prefixes) == ascii_uppercase[: len(texts)]:
        return Options(column, tuple(one.string[one.end() :] for one in prefixes), own or (*ascii_uppercase,))
    return Options(column, texts, own)


def _shuffled(row: Row, columns: list[str], question: str) -> Options:
    """The order follows from the row's text alone, so it is the same in every file, process and release."""
    values = [row[columns[0]]]
    for column in columns[1:]:
        cell = nested(row[column]) if column[-1] in "sS" else row[column]
        values += cell if isinstance(cell, list) else [cell]
    texts = _texts(columns[0], [values[0], *(value for value in values[1:] if scalar_text(value) != "")])
    seed = "".join(question.split())
    order = sorted(texts, key=lambda text: hashlib.sha256(f"{seed}\0{text}".encode(errors="replace")).digest())
    return Options(columns[0], tuple(order), right=texts[0])


def _texts(column: str, values: list[object]) -> tuple[str, ...]:
    values = list(values)
    while values and values[-1] in (None, ""):  # Tables pad rows that have fewer options.
        values.pop()
    texts = tuple(str(value) if isinstance(value, float) else scalar_text(value) or "" for value in values)
    if not 2 <= len(texts) <= len(ascii_uppercase):
        raise InputError(f"expected 2 to 26 options, not {len(texts)}", field=column)
    if "" in texts:
        raise InputError(f"option {texts.index('') + 1} is empty, or is not text", field=column)
    return texts
