"""A saved message, as much of it as a page shows."""

from __future__ import annotations

from dataclasses import dataclass

from c3.mas.tree import Node
from c3.verifiers.thinking import split_thinking

LONGEST_TEXT = 2_000


@dataclass(frozen=True)
class Shown:
    thinking: str
    answer: str
    thinking_length: int


def shown_parts(node: Node, longest: int = LONGEST_TEXT) -> Shown:
    """The prompt's template is not saved. If it opened the thinking, only `thinking_cut` shows that none ended it."""
    parts = split_thinking(node.text, "<think>\n" if node.thinking_cut else "")
    return Shown(shorten(parts.thinking, longest), shorten(parts.answer, longest), len(parts.thinking))


def shorten(text: str, longest: int = LONGEST_TEXT) -> str:
    """A long text without its middle: the end is where the answer is."""
    if len(text) <= longest:
        return text
    half = longest // 2
    return f"{text[:half]}\n[… {len(text) - longest:,} characters left out …]\n{text[-half:]}"
