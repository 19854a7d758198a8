"""Turns pydantic's findings into one message that names the key and the fix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar, get_args

from pydantic import BaseModel, ValidationError

from c3.errors import InputError, nearest

Model = TypeVar("Model", bound=BaseModel)

_EXPECTED = {
    "model_type": "a mapping of keys",
    "dict_type": "a mapping of keys",
    "list_type": "a list",
    "string_type": "text",
}


def validated(model: type[Model], value: object, key: str = "") -> Model:
    """`value` as a `model`. `key` is where the value stands in its file."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        # A misspelt key also makes the right one look missing; the misspelling is the cause.
        finding = min(error.errors(), key=lambda finding: finding["type"] != "extra_forbidden")
    kind, location, given = finding["type"], finding["loc"], finding["input"]
    if kind == "extra_forbidden":
        message = f"unknown key. {nearest(str(location[-1]), _keys_at(model, location[:-1]))}"
    elif kind == "missing":
        message = "this key is required"
    elif kind == "value_error":
        message = str(finding["ctx"]["error"])
    elif given is None:
        message = "it has no value; give it one, or remove the key"
    elif kind in _EXPECTED:
        message = f"it should be {_EXPECTED[kind]}, not {given!r}"
    else:
        message = f"{finding['msg'].replace('Input', 'it', 1)}, not {given!r}"
    field = key + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
    raise InputError(message, field=field.lstrip(".") or None)


def _keys_at(model: type[BaseModel], location: Sequence[int | str]) -> list[str]:
    for part in location:
        if isinstance(part, str):
            annotation = model.model_fields[part].annotation
            options = (*get_args(annotation), annotation)
            model = next(option for option in options if isinstance(option, type) and issubclass(option, BaseModel))
    return list(model.model_fields)
