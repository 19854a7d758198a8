"""Finds where a sample ends at a stop string. The string stays in the sample, as a stop token does."""

from __future__ import annotations

from collections.abc import Sequence

_SPARE_TOKENS = 4
"""A window that starts inside a character, or at a word's leading space, decodes wrongly there."""


def window_tokens(stop: Sequence[str]) -> int:
    """How many of the latest tokens can hold a stop string that the last one completes."""
    return max(len(text.encode()) for text in stop) + _SPARE_TOKENS


def through_first_stop(text: str, stop: Sequence[str]) -> str:
    """The text without what follows its first stop string, which the token that completed it may have added."""
    return text[: min((text.index(each) + len(each) for each in stop if each in text), default=None)]
