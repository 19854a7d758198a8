"""Keeps the questions of a large set as bytes, which take a quarter of the memory of their dicts and lists."""

from __future__ import annotations

import marshal
from typing import TYPE_CHECKING

from c3.data.question import Question
from c3.verifiers.base import Message, Row, VerifierSpec

_LARGEST_PACKED = 2**15

Content = tuple[list[Message], Row]


class PackedQuestion(Question):
    """Each use of `messages` or `row` unpacks a new copy. After `dataclasses.replace` it holds them as usual."""

    packed: bytes | None = None
    mark: bytes | None = None
    """Its fingerprint, which the process that checked it has worked out."""

    @classmethod
    def of(cls, id: str, source: str, packed: bytes, verifiers: tuple[VerifierSpec, ...], mark: bytes) -> Question:
        question, put = cls.__new__(cls), object.__setattr__
        put(question, "id", id)
        put(question, "source", source)
        put(question, "verifiers", verifiers)
        put(question, "packed", packed)
        put(question, "mark", mark)
        return question

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            if name not in ("messages", "row"):
                raise AttributeError(name)
            return marshal.loads(self.packed)[name == "row"]


def packed(content: Content) -> bytes | Content:
    """A large row stays as it is: it is nearly all text, and too slow to copy at each use."""
    try:
        data = marshal.dumps(content)  # type: ignore[arg-type]
    except ValueError:  # A user's verifier has posed it with a class of its own.
        return content
    return data if len(data) <= _LARGEST_PACKED else content
