"""Tells which built-in verifier a row was made for, or says why its fields leave that open."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import TypeVar

from c3.data.names import ANSWER_COLUMNS
from c3.data.prompts import question_text
from c3.data.published import data_source, is_for_a_trainer, verifier_of_ability, verifier_of_source
from c3.errors import InputError
from c3.verifiers.base import Row, VerifierSpec
from c3.verifiers.registry import matching_verifiers, reward_label
from c3.verifiers.row_fields import nested

Value = TypeVar("Value")

AUTO = "auto"
"""Stands in a list of verifiers for the one that each row was made for."""
_TEST_COLUMNS = frozenset(
    {"tests", "test", "test_code", "unit_tests", "test_cases", "test_list", "input_output", "fn_name", "starter_code"}
)
_OPTION_COLUMNS = frozenset({"choices", "options"})
_NUMERIC = re.compile(r"[-+$(]*\.?\d[\d.,/)$]*|.*\\[a-zA-Z].*")


def verifier_made_for(row: Row) -> str | None:
    """None if the row has nothing to judge by. Math would accept any short text, so it is never a mere fallback."""
    source = data_source(row) if is_for_a_trainer(row) else None
    if source and (name := verifier_of_source(source)):
        return name
    if source and row.get("images") not in (None, "", "[]", []):
        raise InputError("the row needs images, which are not supported", field="images")
    names = matching_verifiers(row)
    specific = [name for name in names if name != "math"]
    if specific == ["match"] and "math" in names and not source and _lists_numbers(row):
        return "math"
    if len(specific) > 1:
        raise _ambiguous(specific, "has the fields of each")
    if specific:
        return specific[0]
    if source and "answer" not in row:  # A task that maps this column has said what the rows are judged by.
        return verifier_of_ability(row) or _refuse_source(row, source)
    if not names:
        return None
    if idle := next((name for name in row if name in _TEST_COLUMNS and _may_be_tests(name, row[name])), None):
        raise _ambiguous(["math", "code"], f"has an answer, and '{idle}' in no form that code reads")
    if idle := next((name for name in row if name in _OPTION_COLUMNS and row[name]), None):
        raise _ambiguous(["math", "choice"], f"has an answer, and '{idle}' in no form that choice reads")
    return "math"


def by_source(mapping: Mapping[str, Value], row: Row) -> Value | None:
    """What a user's `data_sources` gives the row. Its keys are names, or patterns such as numina_*."""
    if not mapping or (source := data_source(row)) is None:
        return None
    matches = (value for pattern, value in mapping.items() if fnmatchcase(source.lower(), pattern.lower()))
    return mapping.get(source) or next(matches, None)


def fill_auto(specs: Sequence[VerifierSpec], own: Sequence[VerifierSpec]) -> tuple[VerifierSpec, ...]:
    """`specs`, with a row's own verifiers in the place of `auto`. One that is listed beside it counts once."""
    listed = {reward_label(spec) for spec in specs if spec.name != AUTO}
    filled: list[VerifierSpec] = []
    for spec in specs:
        if spec.name != AUTO:
            filled.append(spec)
        else:
            filled += [replace(one, weight=one.weight * spec.weight) for one in own if reward_label(one) not in listed]
    return tuple(filled)


def refuse_misfit(row: Row, specs: Sequence[VerifierSpec]) -> None:
    """For a row that the task gives to `specs`, which would take a program or an option's index for a gold answer."""
    names = [spec.name for spec in specs]
    if is_for_a_trainer(row):
        source = data_source(row) or ""
        if "math" in names and verifier_of_source(source) != "math":
            if (name := _other_than_math(row) or verifier_of_source(source)) not in (None, "match"):
                message = f"rows of '{source}' are made for {name}, not math. Write `auto` in place of `math`"
                raise InputError(message, field="data_source" if "data_source" in row else "dataset")
    elif not _OPTION_COLUMNS.isdisjoint(row) and "choice" not in names:
        name = next((name for name in names if name in ("math", "match", "judge")), None)
        if name and "choice" in matching_verifiers(row) and _hides_named_option(row):
            message = f"the answer names an option, and {name} would not show the options. Use the verifier choice"
            raise InputError(message, field="choices" if "choices" in row else "options")


def _hides_named_option(row: Row) -> bool:
    options = nested(row.get("choices", row.get("options")))
    texts = options.get("text") if isinstance(options, dict) else options
    gold, question = str(_gold(row)).strip(), question_text(row)
    if not (question and isinstance(texts, list) and len(gold) == 1) or gold in map(str, texts):
        return False
    return not all(str(text) in question for text in texts)


def _other_than_math(row: Row) -> str | None:
    return next((name for name in matching_verifiers(row) if name != "math"), None)


def _may_be_tests(column: str, value: object) -> bool:
    """A column `test` may also name an exam, or flag the rows of a split."""
    is_word = isinstance(value, str) and column.startswith("test") and not re.search(r"[(\[{=\n]", value)
    return bool(value) and isinstance(value, str | list | dict) and not is_word


def _gold(row: Row) -> object:
    return next((row[column] for column in ANSWER_COLUMNS if column in row), None)


def _lists_numbers(row: Row) -> bool:
    """As DeepScaleR's alternatives do. Matching text would drop their signs and points."""
    gold = _gold(row)
    return isinstance(gold, list) and all(_NUMERIC.fullmatch(str(item).strip()) for item in gold)


def _ambiguous(names: list[str], reason: str) -> InputError:
    return InputError(f"{' or '.join(names)} could judge it, as it {reason}. Choose one with `verifier` in the task")


def _refuse_source(row: Row, source: str) -> str:
    raise InputError(
        f"no verifier is known for '{source}'. Name one with `data_sources: {{{source}: VERIFIER}}`, "
        "such as math, code, match, choice, judge or your own",
        field="data_source" if "data_source" in row else "dataset",
    )
