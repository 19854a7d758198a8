"""A checked data row, ready to be posed and judged."""

from __future__ import annotations

from dataclasses import dataclass

from c3.data.published import data_source
from c3.verifiers.base import Message, Row, VerifierSpec

EPISODE_SEED = "episode_seed"
"""The column that fixes how a row's environment starts."""


@dataclass(frozen=True)
class Question:
    id: str
    """`<source>:<row number>`, unique among a task's train sets and among its eval suites."""
    source: str
    """The name of its train set or eval suite."""
    messages: list[Message]
    """The chat prompt of a single agent."""
    row: Row
    verifiers: tuple[VerifierSpec, ...]

    @property
    def data_source(self) -> str | None:
        """Where the row comes from within a mixed set, as a part of a metric's name."""
        source = data_source(self.row)
        return source and source.replace("/", "_")

    @property
    def text(self) -> str:
        """The whole prompt as plain text, for role prompts and reports."""
        return "\n\n".join(message["content"] for message in self.messages)
