"""Reads the inputs and outputs of APPS, TACO, DeepCoder, LiveCodeBench and verl into one form."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from c3.data.published import UnjudgeableRowError
from c3.errors import InputError
from c3.verifiers.base import Row
from c3.verifiers.code.cells import decoded, load_json, unpacked

_LIVE_COLUMNS = ("public_test_cases", "private_test_cases")
_SHARED_COLUMNS = ("input_output", "tests", "ground_truth")
_CALL_TYPES = ("functional", "function_call")
_STDIN_TYPES = ("stdin", "stdin_stdout")
_OPENING = re.compile(r"""\s*+"?(?:\[\s*+)?\{\s*+\\?["']""")
_KEYS = [re.compile(rf"""{name}s?\\?["']\s*:""") for name in ("input", "output")]
_NAMED_FUNCTION = re.compile(r"""fn_name["']\s*:\s*["']\w""")
_DEFINITION = re.compile(r"^[ \t]*def +(?!__)(\w+)", re.MULTILINE)


class Exchange(NamedTuple):
    """A program's input and output as text, or a function's list of arguments and its result."""

    given: object
    expected: object


class Tests(NamedTuple):
    exchanges: Sequence[Exchange]
    function: str | None
    """None for a program that reads standard input."""
    is_live: bool
    """Whether LiveCodeBench's rules hold, and not APPS's."""


def tests_column(row: Row) -> str | None:
    """The column that holds such tests. It decodes nothing."""
    for column in _LIVE_COLUMNS:
        if row.get(column) not in (None, ""):
            return column
    return next((column for column in _SHARED_COLUMNS if _holds_tests(row.get(column))), None)


def calls_function(row: Row) -> bool:
    """Whether a row with open-r1's `verification_info` names a function to call."""
    info = row.get("verification_info")
    if isinstance(info, str):
        return bool(info and (row.get("fn_name") or _NAMED_FUNCTION.search(info)))
    if not isinstance(info, dict) or not isinstance(cases := info.get("test_cases"), list):
        return False
    return any(isinstance(holder, dict) and holder.get("fn_name") for holder in (row, info, *cases))


def read_tests(row: Row, column: str) -> Tests:
    columns = _LIVE_COLUMNS if column in _LIVE_COLUMNS else (column,)
    cells = tuple((name, row[name]) for name in columns if row.get(name) is not None)
    named = row.get("fn_name") or _func_name(row.get("metadata"))
    if not isinstance(named, str | None):
        raise InputError("expected the name of a function", field="fn_name")
    read = _read_cached if all(isinstance(cell, str) for _, cell in cells) else _read
    return read(cells, named, str(row.get("starter_code") or ""))


def _holds_tests(cell: object) -> bool:
    if isinstance(cell, str):
        return bool(_OPENING.match(cell)) and all(key.search(cell) for key in _KEYS)
    if isinstance(cell, list):
        return bool(cell) and isinstance(cell[0], dict) and "input" in cell[0] and "output" in cell[0]
    return isinstance(cell, dict) and cell.get("inputs") is not None and "outputs" in cell


def _read(cells: Sequence[tuple[str, object]], named: str | None, starter: str) -> Tests:
    field = cells[0][0]
    cases = [case for name, cell in cells for case in _cases(cell, name)]
    if not cases:
        raise _refusal("the row has no tests", field)
    function = _function(cases, named, starter, field)
    is_live = field in _LIVE_COLUMNS or any(case.get("testtype") for case in cases)
    exchanges = []
    for number, case in enumerate(cases, 1):
        try:
            given, expected = case["input"], case["output"]
            exchanges.append(_call(given, expected) if function else Exchange(_text(given), _text(expected)))
        except KeyError as error:
            raise InputError(f"test {number} has no {error}", field=field) from None
        except (ValueError, RecursionError) as error:
            raise _refusal(f"test {number}: {error}", field) from None
    return Tests(exchanges, function, is_live)


_read_cached = functools.lru_cache(maxsize=2)(_read)  # A row is read several times in a row, and may be huge.


def _refusal(message: str, field: str) -> InputError:
    """APPS, TACO and verl's copies of them have rows with unusable tests, which must not stop the rest."""
    return (UnjudgeableRowError if field in ("input_output", "ground_truth") else InputError)(message, field=field)


def _cases(cell: object, field: str) -> list[Mapping[str, object]]:
    value = unpacked(cell, field) if field in _LIVE_COLUMNS else decoded(cell, field)
    function = value.get("fn_name") if isinstance(value, dict) else None
    if isinstance(value, dict) and field == "verification_info":
        value = value.get("test_cases")
    elif isinstance(value, dict):
        inputs, outputs = value.get("inputs"), value.get("outputs")
        if not (isinstance(inputs, list) and isinstance(outputs, list)):
            raise InputError("`inputs` and `outputs` must be lists", field=field)
        if len(inputs) != len(outputs):
            raise _refusal(f"it has {len(inputs)} inputs and {len(outputs)} outputs", field)
        value = [{"input": given, "output": expected} for given, expected in zip(inputs, outputs, strict=True)]
    if value is None:
        return []
    if not (isinstance(value, list) and all(isinstance(case, dict) for case in value)):
        raise InputError("expected a list of tests, each with `input` and `output`", field=field)
    return [{**case, "fn_name": case.get("fn_name") or function} for case in value] if function else value


def _function(cases: Sequence[Mapping[str, object]], named: str | None, starter: str, field: str) -> str | None:
    stated = [named, *(case.get("fn_name") or _func_name(case.get("metadata")) for case in cases)]
    names = {str(name).strip() for name in stated if name}
    types = {str(kind) for case in cases if (kind := case.get("testtype") or case.get("type"))}
    if unknown := types.difference(_CALL_TYPES, _STDIN_TYPES):
        known = ", ".join((*_STDIN_TYPES, *_CALL_TYPES))
        raise InputError(f"a test has the type {min(unknown)!r:.60}, which is none of {known}", field=field)
    if not names and types.intersection(_CALL_TYPES):
        names = set(_DEFINITION.findall(starter))
        if len(names) != 1:
            raise InputError("the tests call a function, but no `fn_name` or `func_name` names it", field=field)
    if len(names) > 1:
        raise InputError(f"the tests name several functions: {', '.join(sorted(names)):.200}", field=field)
    if names and not min(names).isidentifier():
        raise InputError(f"`fn_name` must be the name of a function, not {min(names)!r:.60}", field=field)
    return min(names, default=None)


def _func_name(metadata: object) -> object:
    if isinstance(metadata, str) and "func_name" in metadata:
        metadata = decoded(metadata, "metadata")
    return metadata.get("func_name") or None if isinstance(metadata, dict) else None


def _call(given: object, expected: object) -> Exchange:
    """LiveCodeBench and verl write JSON text, an argument a line. APPS has the values themselves."""
    if isinstance(given, list):
        return Exchange([_with_integer_keys(argument) for argument in given], expected)
    if not isinstance(given, str):
        raise ValueError("a function's input must be a list of arguments, or text with one in JSON on each line")
    try:
        arguments = [load_json(line) for line in given.split("\n") if line.strip()]
        return Exchange(arguments, load_json(expected) if isinstance(expected, str) else expected)
    except ValueError as error:
        raise ValueError(f"each line of a function's input, and its output, must be JSON: {error}") from None


def _with_integer_keys(value: object) -> object:
    """JSON has turned them into text."""
    if isinstance(value, dict) and all(re.fullmatch(r"0|-?[1-9][0-9]{0,99}", str(key)) for key in value):
        return {int(key): item for key, item in value.items()}
    return value


def _text(value: object) -> str:
    lines = value if isinstance(value, list) else [value]
    if not all(isinstance(line, str | int | float) for line in lines):
        raise ValueError("without `fn_name`, an input or output must be text or a list of lines")
    # `str` refuses an integer of many digits.
    return "\n".join(str(Decimal(line) if type(line) is int else line) for line in lines)
