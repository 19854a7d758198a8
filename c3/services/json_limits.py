"""Reads JSON from a client that we do not trust."""

from __future__ import annotations

import json

from c3.errors import InputError


def load_json(text: str | bytes | bytearray, max_depth: int) -> object:
    too_deep = InputError(f"nested more than {max_depth} levels deep")
    try:
        document = json.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(f"not JSON: {error}") from None
    level = [document]
    for _ in range(max_depth + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return document
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise too_deep
