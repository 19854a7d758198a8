"""Finds the question and the gold answer of a row."""

from __future__ import annotations

import math
import re
from decimal import Decimal

from c3.data.names import ANSWER_COLUMNS, PROMPT_COLUMNS
from c3.data.prompts import role_and_content
from c3.data.published import is_for_a_trainer
from c3.errors import InputError
from c3.verifiers.base import Row
from c3.verifiers.math import marks
from c3.verifiers.row_fields import nested

_LONGEST_GOLD = 1000
_EMPTY_BOX = re.compile(r"\\boxed\s*\{\s*\}")


def gold_answer(row: Row) -> str:
    return gold_answers(row)[0]


def gold_answers(row: Row) -> list[str]:
    """Any one of them is right. A list holds alternatives, unless `is_multiple_answer` asks for all of it."""
    columns = ("ground_truth", *ANSWER_COLUMNS) if is_for_a_trainer(row) else ANSWER_COLUMNS
    column = next((column for column in columns if row.get(column) is not None), None)
    if column is None:
        raise InputError(f"the gold answer is missing; looked in {', '.join(ANSWER_COLUMNS)}", field="answer")
    value = row[column]
    if isinstance(value, str) and value.startswith(("['", '["')):  # As a table, or Skywork's rows, hold a list.
        value = nested(value)
    golds = [_gold(item, column) for item in (value if isinstance(value, list) and value else [value])]
    return [as_list(", ".join(golds))] if has_several_answers(row) else golds


def as_list(answers: str) -> str:
    """In a row of several answers, a comma never marks thousands."""
    return re.sub(r"(?<=[\d$]),(?=[\d$])", ", ", answers)


def has_several_answers(row: Row) -> bool:
    return str(row.get("is_multiple_answer")).casefold() in ("true", "1")


def _gold(value: object, column: str) -> str:
    if isinstance(value, int | Decimal | float) and not isinstance(value, bool):
        if not isinstance(value, int) and not math.isfinite(value):
            raise InputError(f"the gold answer is {value}", field=column)
        # The last digits of a float such as 0.1 + 0.2 are noise.
        digits = f"{value:.15g}" if isinstance(value, float) and not value.is_integer() else str(value)
        return format(Decimal(digits), "f").removesuffix(".0")
    if not isinstance(value, str):
        raise InputError(f"the gold answer must be text or a number, not {value!r:.80}", field=column)
    if boxes := marks.boxes(value):
        gold = ", ".join(dict.fromkeys(box.text for box in boxes))
    elif "####" in value:
        gold = value.rpartition("####")[2].strip().partition("\n")[0].strip()
    else:
        gold = value.strip()
        if len(gold) > _LONGEST_GOLD or (len(re.findall(r"(?<![\\\w])[^\W\d]{2,}\s", gold)) > 12):
            raise InputError("this is a worked solution with no \\boxed{} or '####' to mark its answer", field=column)
    if _EMPTY_BOX.search(gold) or not re.sub(r"\\(?:boxed|text|fbox)|[\s${}]", "", gold):
        raise InputError("the gold answer is empty", field=column)
    unescaped = re.sub(r"\\.", "", gold)
    if unescaped.count("{") != unescaped.count("}"):
        raise InputError(f"the braces of the gold answer {gold!r:.80} do not match", field=column)
    return gold


def question_text(row: Row) -> str:
    """The question, or the last turn of the user in a chat; empty if the row has none."""
    for column in PROMPT_COLUMNS:
        value = row.get(column)
        if isinstance(value, list):
            turns = [role_and_content(turn) for turn in value if isinstance(turn, dict)]
            value = next((content for role, content in reversed(turns) if role == "user"), None)
        if isinstance(value, str) and value.strip():
            return value
    return ""
