"""Gives a row the same names and types, whichever format it was stored in."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Collection, Mapping
from functools import lru_cache

from c3.data.limits import MAX_ROW_CHARS, check_size
from c3.data.literals import python_literal
from c3.data.names import ANSWER_COLUMNS, KNOWN_COLUMNS, NESTED_COLUMNS, NUMBER_COLUMNS, PROMPT_COLUMNS
from c3.data.published import is_for_a_trainer, with_ground_truth
from c3.data.strict_json import parse_json
from c3.errors import InputError

_CHAT_TEXT = re.compile(r"""\s*\[\s*\{\s*["'](role|content|from|value)["']\s*:""")
_NUMBER = re.compile(r"\s*[-+]?\d{1,18}(\.\d*)?([eE][-+]?\d{1,2})?\s*")


def fold(name: str) -> str:
    """A name without the differences that people do not mean: letter case, width, spaces and hyphens."""
    return _folded(name) if len(name) < 64 else _folded.__wrapped__(name)


@lru_cache(maxsize=1024)
def _folded(name: str) -> str:
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", name).strip()).casefold()


def known_name(name: str) -> str | None:
    """The usual spelling of a column that the built-in verifiers read, or None for any other."""
    return _known_name(name) if len(name) < 64 else None


@lru_cache(maxsize=1024)
def _known_name(name: str) -> str | None:
    return fold(name) if fold(name) in KNOWN_COLUMNS else None


def clean_row(raw: object, columns: Mapping[str, str], json_columns: Collection[str]) -> dict[str, object]:
    """`columns` maps our names to the file's; `json_columns` names further fields that are stored as JSON text."""
    if not isinstance(raw, dict):
        raise InputError(f"a row must be an object with named fields, not {_shown(raw)}")
    row: dict[str, object] = {}
    for key, value in raw.items():
        if value is None or (isinstance(value, float) and math.isnan(value)):
            continue
        name = known_name(key) or key.strip()
        if name in row:
            raise InputError("two columns have this name, apart from letter case or spaces", field=name)
        row[name] = value
    if columns:
        row |= _mapped(row, columns)
    for name, value in row.items():
        if isinstance(value, str):
            row[name] = _typed(name, value, json_columns)
    check_size(row, MAX_ROW_CHARS)
    row = with_ground_truth(row)
    for name in columns if columns and is_for_a_trainer(row) else ():
        if fold(name) in ANSWER_COLUMNS:  # The answer that a user maps wins over the trainer's own.
            row["ground_truth"] = row[fold(name)]
    return _from_meta(row, json_columns) | row if isinstance(row.get("meta"), dict) else row


def _from_meta(row: dict[str, object], json_columns: Collection[str]) -> dict[str, object]:
    """The fields under `meta` serve as columns too, but never displace the row's own prompt or answer."""
    hidden = {*PROMPT_COLUMNS, "response", "verifier"}
    if any(name in row for name in ANSWER_COLUMNS):
        hidden.update(ANSWER_COLUMNS)
    return {name: value for name, value in clean_row(row["meta"], {}, json_columns).items() if name not in hidden}


def _mapped(row: dict[str, object], columns: Mapping[str, str]) -> dict[str, object]:
    mapped = {}
    for name, source in columns.items():
        value = _lookup(row, source)
        if value is None:
            message = f"it is missing or empty, and is mapped to '{name}'. The fields with a value: {', '.join(row)}"
            raise InputError(message, field=source)
        mapped[known_name(name) or name] = value
    return mapped


def _lookup(value: object, source: str) -> object:
    """The field named `source`, in any letter case; dots lead into nested fields."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = _decode(source, value)
    if not isinstance(value, dict):
        return None
    if source in value:
        return value[source]
    folded = {fold(key): item for key, item in value.items()}
    if len(folded) < len(value) and sum(fold(key) == fold(source) for key in value) > 1:
        raise InputError("two columns have this name, apart from letter case or spaces", field=source)
    outer, dot, inner = source.partition(".")
    return folded.get(fold(source)) if fold(source) in folded or not dot else _lookup(folded.get(fold(outer)), inner)


def _typed(name: str, text: str, json_columns: Collection[str]) -> object:
    if name in json_columns or (name in NESTED_COLUMNS and text.lstrip().startswith(("[", "{"))):
        return _decode(name, text)
    if name in PROMPT_COLUMNS and _CHAT_TEXT.match(text):
        return _decode(name, text)
    if name in NUMBER_COLUMNS and _NUMBER.fullmatch(text):
        return int(float(text)) if float(text).is_integer() else float(text)
    return text


def _decode(name: str, text: str) -> object:
    try:
        return parse_json(text)
    except InputError as error:
        value = python_literal(text) if "'" in text else None
        if value is None:
            raise InputError(f"it should hold JSON text, but is {error.message}", field=name) from None
        return value


def _shown(value: object) -> str:
    return {list: "a list", str: "text", type(None): "null"}.get(type(value), repr(value))
