"""Questions whose answers only a tool knows: which locker holds a thing."""

from __future__ import annotations

import random
import zlib
from collections.abc import Iterator

from pydantic import BaseModel

from c3.data.generators.topics import TOPICS

_HELD_OUT_EVERY = 4
_QUESTIONS = (
    "Which locker has the book about {topic}?",
    "Where is the book about {topic}?",
    "Find the locker of the book about {topic}.",
    "I need the book about {topic}. Which locker is it in?",
    "Tell me the locker number for {topic}.",
    "What is the locker number of the book on {topic}?",
)
_EXAMPLE = (
    ("user", "Where is the book about moss?"),
    ("assistant", '<call>locker(topic="moss")</call>'),
    ("user", "<result>512</result>"),
    ("assistant", "It is in locker \\boxed{512}."),
)


class LockerOptions(BaseModel, extra="forbid"):
    worked_example: bool = False
    """Open each chat with one solved question, in the text format for models that have no tool format."""


def locker(topic: str) -> str:
    """Gives the number of the locker that holds the book about a topic.

    Args:
        topic: What the book is about.
    """
    if (name := topic.strip().lower()) not in TOPICS:
        raise LookupError(f"there is no book about {topic!r}")
    return str(100 + zlib.crc32(name.encode()) % 900)


def locker_rows(count: int, seed: int, split: str, options: LockerOptions) -> Iterator[dict[str, object]]:
    """The splits share no topic, so a held-out number cannot be remembered."""
    topics = [topic for index, topic in enumerate(TOPICS) if (index % _HELD_OUT_EVERY == 0) == (split == "test")]
    asked = [(topic, question) for topic in topics for question in _QUESTIONS]
    random.Random(f"lockers/{split}/{seed}").shuffle(asked)
    for index in range(count):
        topic, question = asked[index % len(asked)]
        turns = [*(_EXAMPLE if options.worked_example else ()), ("user", question.format(topic=topic))]
        yield {"prompt": [{"role": role, "content": text} for role, text in turns], "answer": locker(topic)}
