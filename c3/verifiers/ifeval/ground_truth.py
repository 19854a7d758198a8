"""Finds a row's instructions: in IFEval's two columns, or in the `ground_truth` of RLVR-IFeval and IF-RLVR."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from c3.errors import InputError
from c3.verifiers.base import Row

IDS, GROUND_TRUTH, FUNCTION = "instruction_id_list", "ground_truth", "func_name"
_ID_KEYS = ("instruction_id", IDS)
# Coding rows have a `func_name` too.
_TULU_NAME = re.compile(r"verify_|validate_")
_TULU_KEY = re.compile(rf"func_name\W+(?:{_TULU_NAME.pattern})")
_DEEPEST = 6


class Written(NamedTuple):
    """An instruction as the row has it, and the fields that a refusal names."""

    name: object
    arguments: object
    name_field: str
    arguments_field: str


def has_instructions(row: Row) -> bool:
    return row.get(IDS) not in (None, "") or _holds_instructions(row.get(GROUND_TRUTH))


def _holds_instructions(value: object) -> bool:
    """Cheap for the ground truth of other verifiers. Broken instructions count, so that we are the one to refuse."""
    first = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(first, str):
        if not first.lstrip().startswith(("[", "{")) or not ("instruction_id" in first or _TULU_KEY.search(first)):
            return False
    elif not isinstance(first, Mapping):
        return False
    try:
        entry = next(_entries(value), {})
    except InputError:
        return True
    return any(entry.get(key) is not None for key in _ID_KEYS) or bool(_TULU_NAME.match(str(entry.get(FUNCTION))))


def written_instructions(row: Row) -> list[Written]:
    if row.get(IDS) not in (None, "") or row.get(GROUND_TRUTH) is None:
        return _listed(row, IDS, "")
    written = []
    for entry in _entries(row[GROUND_TRUTH]):
        if key := next((key for key in _ID_KEYS if entry.get(key) is not None), None):
            written += _listed(entry, key, f"{GROUND_TRUTH}.")
        elif entry.get(FUNCTION) is not None:
            arguments = {key: value for key, value in entry.items() if key != FUNCTION}
            written.append(Written(entry[FUNCTION], arguments, f"{GROUND_TRUTH}.{FUNCTION}", GROUND_TRUTH))
        else:
            raise _not_instructions(entry)
    if not written:
        raise InputError("there must be at least one instruction", field=GROUND_TRUTH)
    return written


def _entries(value: object, depth: int = 0) -> Iterator[Row]:
    """The mappings in a ground truth. Published rows wrap them in lists and in text, sometimes twice."""
    if isinstance(value, Mapping):
        yield value
    elif isinstance(value, str) and depth < _DEEPEST and (decoded := _decoded(value)) is not None:
        yield from _entries(decoded, depth + 1)
    elif isinstance(value, list | tuple) and depth < _DEEPEST:
        for item in value:
            yield from _entries(item, depth + 1)
    else:
        raise _not_instructions(value)


def _not_instructions(value: object) -> InputError:
    expected = f"JSON or a Python literal with `{FUNCTION}`, or with `instruction_id` and `kwargs`"
    return InputError(f"expected {expected}, not {value!r:.80}", field=GROUND_TRUTH)


def _decoded(text: str) -> object:
    """JSON or a Python literal, which is read and never run. None if it is neither."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        try:
            return ast.literal_eval(text.strip())
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return None


def _listed(source: Row, key: str, prefix: str) -> list[Written]:
    names = _list(source.get(key), prefix + key)
    if not names:
        raise InputError("there must be at least one instruction", field=prefix + key)
    given = [None] * len(names) if source.get("kwargs") is None else _list(source["kwargs"], f"{prefix}kwargs")
    if len(given) != len(names):
        raise InputError(f"{len(given)} sets of arguments for {len(names)} instructions", field=f"{prefix}kwargs")
    return [
        Written(name, given[index], f"{prefix}{key}[{index}]", f"{prefix}kwargs[{index}]")
        for index, name in enumerate(names)
    ]


def _list(value: object, field: str) -> list[object]:
    items = _decoded(value) if isinstance(value, str) else value  # A CSV cell holds its list as text.
    if not isinstance(items, list | tuple):
        found = f"the text {value!r:.80}" if isinstance(value, str) else f"{value!r:.80}"
        raise InputError("is missing" if value is None else f"expected a list, not {found}", field=field)
    return list(items)
