"""JSON that refuses a repeated key, with errors that say what to fix."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator

from c3.data.limits import TOO_DEEP
from c3.errors import InputError

_SPACE = re.compile(r"[ \t\r\n]*")


def _unique_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"the key '{key}' appears twice in one object")
    return mapping


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys)


def parse_json(text: str, first_line: int = 1) -> object:
    """The one value in `text`, which starts on line `first_line` of its file."""
    value, end = _value_at(text, _skip_space(text, 0), first_line)
    if end < len(text):
        raise _explained(json.JSONDecodeError("More text follows the value", text, end), first_line)
    return value


def parse_json_values(text: str, first_line: int = 1) -> Iterator[object]:
    """The values that follow one another in `text`, as jq prints them."""
    position = _skip_space(text, 0)
    while position < len(text):
        value, position = _value_at(text, position, first_line)
        yield value


def _skip_space(text: str, position: int) -> int:
    if text[position : position + 1] not in (" ", "\t", "\r", "\n"):
        return position
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _value_at(text: str, position: int, first_line: int) -> tuple[object, int]:
    try:
        value, end = _DECODER.raw_decode(text, position)
    except json.JSONDecodeError as error:
        raise _explained(error, first_line) from None
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    except InputError:
        raise
    except ValueError:
        raise InputError("a number has too many digits; store it as text") from None
    return value, _skip_space(text, end)


def _explained(error: json.JSONDecodeError, first_line: int) -> InputError:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if rest.startswith(("//", "/*", "#")):
        cause = "JSON has no comments; remove this one"
    elif (before.endswith(",") and rest.startswith(("]", "}"))) or re.match(r",\s*([\]}]|$)", rest):
        cause = "remove the trailing comma"
    elif rest.startswith(("'", "\u201c", "\u201d")):
        cause = "JSON takes straight double quotes only"
    elif rest.startswith("\xa0"):
        cause = "replace the no-break space with a plain one"
    elif error.msg.startswith("Invalid \\"):
        cause = "a backslash in JSON text must be doubled"
    elif not rest.strip():
        cause = "it ends in the middle of a value"
    else:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
    return InputError(f"not valid JSON at line {first_line + error.lineno - 1}, column {error.colno}: {cause}")
