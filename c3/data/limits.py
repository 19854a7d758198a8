"""How large and how deep users' files may be."""

from __future__ import annotations

from c3.errors import InputError

MAX_FILE_BYTES = 16 * 2**30
"""After expanding gzip or Parquet."""
MAX_ROWS = 5_000_000
MAX_LINES = 20 * MAX_ROWS
MAX_GENERATED_ROWS = 1_000_000
MAX_ROW_CHARS = 256 * 2**20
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
            elif isinstance(item, dict):
                chars += len(item)
                deeper += item.values()
            elif isinstance(item, list):
                chars += len(item)
                deeper += item
            if chars > max_chars:
                raise too_large(max_chars)
        if not deeper:
            return
        level = deeper
    raise InputError(TOO_DEEP)


def check_count(count: int | None, field: str, most: int = MAX_GENERATED_ROWS) -> None:
    if count and count > most:
        raise InputError(f"{count:,} rows are more than {most:,}, which is the limit", field=field)


def file_too_large() -> InputError:
    return InputError(f"expanded, it is over {MAX_FILE_BYTES / 2**30:g} GiB, which is the limit for a file; split it")


def too_many_rows() -> InputError:
    return InputError(f"it has more than {MAX_ROWS:,} rows, which is the limit; a set's `limit` keeps the first rows")


def too_large(max_chars: int) -> InputError:
    return InputError(f"it holds more than {max_chars:,} characters, which is the limit")
