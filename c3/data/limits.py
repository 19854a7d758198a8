"""How large and how deep users' files may be."""

from __future__ import annotations

from c3.errors import InputError

MAX_ROW_CHARS = 64 * 2**20
MAX_DOCUMENT_CHARS = 2**20
MAX_NESTING = 32

TOO_DEEP = f"lists and mappings are nested more than {MAX_NESTING} deep, which is the limit"


def check_size(value: object, max_chars: int) -> None:
    """Refuse a parsed value that is too deep or too large. Safe on YAML aliases that repeat or contain themselves."""
    chars = 0
    level = [value]
    for _ in range(MAX_NESTING + 1):
        deeper: list[object] = []
        for item in level:
            if isinstance(item, str):
                chars += len(item)
            elif isinstance(item, dict | list):
                chars += len(item)
                deeper.extend(item.values() if isinstance(item, dict) else item)
            if chars > max_chars:
                raise too_large(max_chars)
        if not deeper:
            return
        level = deeper
    raise InputError(TOO_DEEP)


def too_large(max_chars: int) -> InputError:
    return InputError(f"it holds more than {max_chars:,} characters, which is the limit")
