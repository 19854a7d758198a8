"""What a row asks the judge to look for: a rubric's criteria, or agreement with a reference."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from c3.data.literals import python_literal
from c3.data.names import ANSWER_COLUMNS
from c3.data.prompts import prompt_columns, read_messages, role_and_content
from c3.errors import InputError
from c3.verifiers.base import Message, Row

_RUBRIC_COLUMNS = ("rubrics", "rubric")
_REFERENCE_COLUMNS = ("reference", "reference_answer", *ANSWER_COLUMNS, "golden_answers")
_TEXT_KEYS = ("criterion", "description", "rubric_item", "ingredient")


@dataclass(frozen=True)
class Criterion:
    text: str
    points: float = 1.0
    is_graded: bool = False
    """It may be met in part, as in open-instruct."""


@dataclass(frozen=True)
class Rubric:
    criteria: tuple[Criterion, ...]
    references: tuple[str, ...] = ()

    def reward(self, grades: Sequence[float]) -> float:
        """HealthBench divides by the positive points, and open-instruct by the sizes of all weights."""
        earned = math.fsum(grade * one.points for grade, one in zip(grades, self.criteria, strict=True))
        return earned / math.fsum(abs(one.points) for one in self.criteria if one.points > 0 or one.is_graded)


def has_rubric(row: Row) -> bool:
    """Many sets have a note called `rubric`, so that name counts only if it holds a list."""
    column = _column(row, _RUBRIC_COLUMNS)
    if column and (column.casefold() == "rubrics" or _is_nested(row[column])):
        return True
    return _label(row) is not None


def read_criteria(row: Row) -> tuple[Criterion, ...] | None:
    """None if the row has no rubric."""
    if column := _column(row, _RUBRIC_COLUMNS):
        return criteria_of(row[column], column)
    label = _label(row)
    return None if label is None else criteria_of(label["rubrics"], "ground_truth.rubrics")


def criteria_of(value: object, field: str) -> tuple[Criterion, ...]:
    value = _decoded(value, field)
    if isinstance(value, Mapping) and "rubrics" in value:
        value = value["rubrics"]
    items = value if isinstance(value, list | tuple) else [value]
    criteria = [_criterion(item, f"{field}[{index}]") for index, item in enumerate(items)]
    if not any(one.points > 0 or (one.is_graded and one.points) for one in criteria):
        raise InputError("a rubric needs a criterion with positive points", field=field)
    return tuple(one for one in criteria if one.points)


def read_references(row: Row) -> tuple[str, ...]:
    """The right answers, any of which will do. A chat's closing assistant turn is one."""
    if column := _column(row, _REFERENCE_COLUMNS):
        value = row[column]
        if isinstance(value, Mapping) and "target" in value:
            value = value["target"]
        items = value if isinstance(value, list | tuple) else [value]
        texts = (one if isinstance(one, str) else json.dumps(one, default=str) for one in items if one is not None)
        return tuple(text for text in texts if text.strip())
    chat = next((row[name] for name in prompt_columns(row) if isinstance(row[name], list) and row[name]), [None])
    role, content = role_and_content(chat[-1]) if isinstance(chat[-1], Mapping) else (None, None)
    return (content,) if role == "assistant" and isinstance(content, str) and content.strip() else ()


def read_conversation(row: Row) -> list[Message]:
    """What the response replies to. Empty if the row does not say."""
    if columns := prompt_columns(row):
        return read_messages(row, columns[0])
    label = _label(row) or {}
    query = label.get("query") or label.get("Question")
    return [{"role": "user", "content": query}] if isinstance(query, str) else []


def _column(row: Row, names: Sequence[str]) -> str | None:
    """The first of these columns that holds something, in any letter case."""
    present = {name.casefold().replace(" ", "_"): name for name, value in row.items() if not _is_blank(value)}
    return next((present[name] for name in names if name in present), None)


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _label(row: Row) -> Mapping[str, object] | None:
    """open-instruct keeps `query` and `rubrics` in `ground_truth`, as JSON text and perhaps in a list of one."""
    value = row.get("ground_truth")
    for _ in range(2):
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
        if isinstance(value, str) and ('"rubrics"' in value or "'rubrics'" in value):
            value = _decoded(value, "ground_truth")
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    return value if isinstance(value, Mapping) and value.get("rubrics") is not None else None


def _is_nested(value: object) -> bool:
    if isinstance(value, str):
        return "".join(value[:40].split()).startswith(("[{", '["', "['", "[]", '{"', "{'"))
    return isinstance(value, list | tuple | Mapping)


def _decoded(value: object, field: str) -> object:
    """A table's cell holds a list as JSON, or as pandas writes it."""
    if not (isinstance(value, str) and _is_nested(value)):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError) as error:
        if (literal := python_literal(value.strip())) is None:
            raise InputError(f"it should hold a rubric as JSON text: {error}", field=field) from None
        return literal


def _criterion(item: object, field: str) -> Criterion:
    if isinstance(item, str) and item.strip():
        return Criterion(item.strip())
    fields = item.items() if isinstance(item, Mapping) else ()
    given = {str(key).casefold(): value for key, value in fields if not _is_blank(value)}
    key = next((key for key in _TEXT_KEYS if isinstance(given.get(key), str)), None)
    if key is None:
        message = f"expected `criterion` and `points`, `description` and `weight`, or text, not {item!r:.80}"
        raise InputError(message, field=field)
    if "points" in given and "weight" in given and given["points"] != given["weight"]:
        raise InputError("it has both `points` and `weight`; keep one", field=field)
    name = "weight" if "weight" in given else "points"
    if name not in given and (other := next((k for k in ("score", "point", "weights") if k in given), None)):
        raise InputError("what a criterion is worth is called `points` or `weight`", field=f"{field}.{other}")
    if key == "criterion" and name not in given and isinstance(item, Mapping) and "points" in item:
        raise InputError("it is empty", field=f"{field}.points")
    is_graded = key != "criterion" and "points" not in given
    return Criterion(str(given[key]).strip(), _number(given.get(name, 1), f"{field}.{name}"), is_graded)


def _number(value: object, field: str) -> float:
    try:
        number = float(value) if isinstance(value, int | float | str) and not isinstance(value, bool) else math.nan
    except (ValueError, OverflowError):
        number = math.nan
    if not abs(number) < 1e100:
        raise InputError(f"expected a finite number, not {value!r:.80}", field=field)
    return number
