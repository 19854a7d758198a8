"""Reads the manual's Markdown: its fenced blocks, and the prose between them."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    lead: str
    """The prose since the block before, on one line."""
    language: str
    text: str


def blocks(markdown):
    parts = _FENCE.split(markdown)
    return [Block(" ".join(parts[at].split()), *parts[at + 1 : at + 3]) for at in range(0, len(parts) - 1, 3)]


def prose(markdown):
    return _FENCE.sub("", markdown)
