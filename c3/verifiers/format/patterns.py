"""Regular expressions that give up, since a response can be written to make one backtrack for ever."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

from c3.errors import InputError

if TYPE_CHECKING:
    from regex import Pattern

PATTERN_SECONDS = 1.0


@lru_cache(maxsize=1024)
def compiled(pattern: str, field: str, *, dot_matches_newline: bool = False) -> Pattern[str]:
    """Its methods take a `timeout`, and then raise `TimeoutError`."""
    import regex

    try:
        return regex.compile(pattern, regex.DOTALL if dot_matches_newline else 0)
    except regex.error as error:
        raise InputError(f"{pattern!r:.80} is not a regular expression: {error}", field=field) from None
