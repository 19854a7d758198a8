"""Reads a row's instructions, and refuses any that could not be judged as written."""

from __future__ import annotations

import functools
import inspect
import math
import re
from collections.abc import Callable, Mapping

from c3.data.names import PROMPT_COLUMNS
from c3.errors import InputError, nearest
from c3.verifiers.base import Row
from c3.verifiers.ifeval import checks, if_rlvr, ifbench, tulu
from c3.verifiers.ifeval.ground_truth import FUNCTION, GROUND_TRUTH, Written, written_instructions
from c3.verifiers.ifeval.ifbench.layout import is_span_of_characters, is_span_of_words
from c3.verifiers.ifeval.language import known_languages

Check = Callable[..., bool]
Reader = Callable[[object], object]
BY_ID: Mapping[str, Check] = checks.CHECKS | if_rlvr.CHECKS | ifbench.CHECKS
_RANGES = (("min_words", "max_words"), ("n_start", "n_end"))


def instruction_ids(row: Row) -> list[object]:
    return [written.name for written in written_instructions(row)]


def read_instructions(row: Row, by_id: Mapping[str, Check] = BY_ID) -> list[tuple[str, Callable[[str], bool]]]:
    """Each instruction's id, with the function that tells whether a text follows it."""
    instructions: list[tuple[str, Callable[[str], bool]]] = []
    for written in written_instructions(row):
        name, known = written.name, tulu.CHECKS if written.name_field.endswith(FUNCTION) else by_id
        if not isinstance(name, str) or name not in known:
            raise InputError(f"unknown instruction {name!r}. {nearest(str(name), known)}", field=written.name_field)
        check = known[name]
        # IFBench's checker counts characters, but its published prompts ask for words.
        if check is is_span_of_characters and any("word indices" in str(row.get(key)) for key in PROMPT_COLUMNS):
            check = is_span_of_words
        follows = functools.partial(check, **_read_arguments(written, _readers(check)))
        is_trimmed = written.name_field.startswith(GROUND_TRUTH)  # As open-instruct does for both of its sets.
        instructions.append((name, functools.partial(_on_trimmed, follows) if is_trimmed else follows))
    return instructions


def _on_trimmed(follows: Callable[[str], bool], text: str) -> bool:
    return follows(text.strip())


@functools.cache
def _readers(check: Check) -> dict[str, Reader]:
    _, *parameters = inspect.signature(check).parameters.values()
    return {each.name: _BY_NAME.get(each.name) or _BY_KIND[each.annotation] for each in parameters}


def _read_arguments(written: Written, readers: Mapping[str, Reader]) -> dict[str, object]:
    name, given, _, field = written
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"expected a mapping of arguments, not {given!r:.80}", field=field)
    arguments = {}
    for key, value in (given or {}).items():
        # Tables pad each instruction with the arguments of all the others.
        if value is None or (isinstance(value, float) and math.isnan(value)):
            continue
        if key not in readers:
            hint = nearest(str(key), readers) or "It takes none."
            raise InputError(f"{name} has no such argument. {hint}", field=f"{field}.{key}")
        try:
            arguments[key] = readers[key](value)
        except ValueError as expected:
            raise InputError(f"expected {expected}, not {value!r:.80}", field=f"{field}.{key}") from None
    for key in readers:
        if key not in arguments:
            raise InputError(f"{name} needs this argument", field=f"{field}.{key}")
    for low, high in _RANGES:
        if low in arguments and _count(arguments[low]) > _count(arguments[high]):
            raise InputError(f"must not exceed {high}", field=f"{field}.{low}")
    # IF-RLVR's generator can ask for the paragraph after the last. Such a row loads, and that part is never met.
    nth, beyond = arguments.get("nth_paragraph"), field.startswith(GROUND_TRUTH)
    if nth is not None and not 1 <= _count(nth) <= _count(arguments["num_paragraphs"]) + beyond:
        raise InputError("must lie between 1 and num_paragraphs", field=f"{field}.nth_paragraph")
    return arguments


def _number(value: object) -> float | None:
    if isinstance(value, str) and re.fullmatch(r"\d{1,15}(\.\d*)?", value.strip()):
        return float(value)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _count(value: object, least: int = 0) -> int:
    number = _number(value)
    if number is None or not least <= number < 1e18 or number % 1:
        raise ValueError(f"a whole number, {least} or more")
    return int(number)


def _percentage(value: object) -> float:
    number = _number(value)
    if number is None or not 0 <= number <= 100:
        raise ValueError("a number from 0 to 100")
    return number


def _verbatim(value: object) -> str:
    if isinstance(value, list | tuple) and len(value) == 1:  # IF-RLVR's generator leaves some words in a list.
        value = value[0]
    if not isinstance(value, str) or not value.strip():
        raise ValueError("text that is not blank")
    return value


def _text(value: object) -> str:
    return _verbatim(value).strip()


def _texts(value: object) -> list[str]:
    if not isinstance(value, list | tuple) or not value or not all(isinstance(v, str) and v.strip() for v in value):
        raise ValueError("a list of one or more words")
    return list(value)


def _options(value: object) -> list[str]:
    if isinstance(value, str):
        separator = "/" if "/" in value else r"\bor\b" if re.search(r"\bor\b", value) else ","
        value = [option for option in re.split(separator, value) if option.strip()]
    return [option.strip() for option in _texts(value)]


def _one_of(*choices: str) -> Reader:
    def read(value: object) -> object:
        if value not in choices:
            raise ValueError(" or ".join(map(repr, choices)))
        return value

    return read


def _letter(value: object) -> str:
    if not isinstance(value, str) or len(value.strip()) != 1:
        raise ValueError("one character")
    return value.strip()


def _language(value: object) -> str:
    code = _text(value).lower()
    if code not in known_languages():
        raise ValueError(f"one of {', '.join(sorted(known_languages()))}")
    return code


_BY_NAME: dict[str, Reader] = {
    **dict.fromkeys(("relation", "let_relation", "capital_relation"), _one_of(*checks.RELATIONS)),
    "quantifier": _one_of(*tulu.QUANTIFIERS),
    "percentage": _percentage,
    "letter": _letter,
    "language": _language,
}
_BY_KIND: dict[str, Reader] = {
    "int": _count,
    "Position": functools.partial(_count, least=1),
    "str": _text,
    "Verbatim": _verbatim,
    "list[str]": _texts,
    "Options": _options,
}
