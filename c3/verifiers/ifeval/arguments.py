"""Reads a row's instructions, and refuses any that could not be judged as written."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Mapping
from functools import partial

from c3.errors import InputError, nearest
from c3.verifiers.base import Row
from c3.verifiers.ifeval.checks import CHECKS, RELATIONS
from c3.verifiers.ifeval.language import known_languages

PARAMETERS = {name: tuple(inspect.signature(check).parameters)[1:] for name, check in CHECKS.items()}


def instruction_ids(row: Row) -> list[object]:
    return _list_field(row, "instruction_id_list")


def read_instructions(row: Row) -> list[tuple[str, Callable[[str], bool]]]:
    """Each instruction's id, with the function that tells whether a text follows it."""
    names = instruction_ids(row)
    if not names:
        raise InputError("there must be at least one instruction", field="instruction_id_list")
    all_arguments = [None] * len(names) if row.get("kwargs") is None else _list_field(row, "kwargs")
    if len(all_arguments) != len(names):
        raise InputError(f"{len(all_arguments)} sets of arguments for {len(names)} instructions", field="kwargs")
    instructions: list[tuple[str, Callable[[str], bool]]] = []
    for index, name in enumerate(names):
        if not isinstance(name, str) or name not in CHECKS:
            message = f"unknown instruction {name!r}. {nearest(str(name), CHECKS)}"
            raise InputError(message, field=f"instruction_id_list[{index}]")
        arguments = _read_arguments(name, all_arguments[index], f"kwargs[{index}]")
        instructions.append((name, partial(CHECKS[name], **arguments)))
    return instructions


def _list_field(row: Row, field: str) -> list[object]:
    value = row.get(field)
    if isinstance(value, str):  # A CSV cell holds its list as JSON.
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            raise InputError(f"expected a list, not the text {value!r:.80}", field=field) from None
    if not isinstance(value, list | tuple):
        raise InputError("is missing" if value is None else f"expected a list, not {value!r:.80}", field=field)
    return list(value)


def _read_arguments(name: str, given: object, field: str) -> dict[str, object]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"expected a mapping of arguments, not {given!r:.80}", field=field)
    parameters = PARAMETERS[name]
    arguments = {}
    for key, value in (given or {}).items():
        if value is None:  # Tables pad each instruction with the arguments of all the others.
            continue
        if key not in parameters:
            hint = nearest(str(key), parameters) or "It takes none."
            raise InputError(f"{name} has no such argument. {hint}", field=f"{field}.{key}")
        try:
            arguments[key] = _READERS.get(key, _count)(value)
        except ValueError as expected:
            raise InputError(f"expected {expected}, not {value!r:.80}", field=f"{field}.{key}") from None
    for key in parameters:
        if key not in arguments:
            raise InputError(f"{name} needs this argument", field=f"{field}.{key}")
    nth = arguments.get("nth_paragraph")
    if nth is not None and not 1 <= _count(nth) <= _count(arguments["num_paragraphs"]):
        raise InputError("must lie between 1 and num_paragraphs", field=f"{field}.nth_paragraph")
    return arguments


def _count(value: object) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or value < 0:
        raise ValueError("a whole number, 0 or more")
    return value


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("text that is not blank")
    return value.strip()


def _texts(value: object) -> list[str]:
    if not isinstance(value, list | tuple) or not value or not all(isinstance(v, str) and v.strip() for v in value):
        raise ValueError("a list of one or more words")
    return list(value)


def _relation(value: object) -> str:
    if not isinstance(value, str) or value not in RELATIONS:
        raise ValueError(" or ".join(map(repr, RELATIONS)))
    return value


def _letter(value: object) -> str:
    if not isinstance(value, str) or len(value.strip()) != 1:
        raise ValueError("one character")
    return value.strip()


def _language(value: object) -> str:
    code = _text(value).lower()
    if code not in known_languages():
        raise ValueError(f"one of {', '.join(sorted(known_languages()))}")
    return code


# Every other argument is a count.
_READERS: dict[str, Callable[[object], object]] = {
    **dict.fromkeys(("relation", "let_relation", "capital_relation"), _relation),
    **dict.fromkeys(("keywords", "forbidden_words"), _texts),
    **dict.fromkeys(
        ("keyword", "first_word", "postscript_marker", "section_spliter", "prompt_to_repeat", "end_phrase"), _text
    ),
    "letter": _letter,
    "language": _language,
}
