"""One-step word problems with whole-number answers."""

from __future__ import annotations

import operator
import random
import zlib
from collections.abc import Iterator
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

_HELD_OUT_EVERY = 5
_THINGS = ("apples", "pencils", "marbles", "stamps", "shells", "buttons", "coins", "cards")
_PROBLEMS = (
    (operator.add, "A box holds {a} {things}, and {b} more are put in. How many {things} are in the box now?"),
    (operator.add, "One bag has {a} {things} and another has {b}. How many {things} are there in all?"),
    (operator.sub, "A box holds {a} {things}, and {b} are taken out. How many {things} are left?"),
    (operator.sub, "One bag has {a} {things} and another has {b}. How many more {things} does the first have?"),
    (operator.mul, "There are {b} bags with {a} {things} in each. How many {things} are there in all?"),
)


class ArithmeticOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    max_number: Annotated[int, Field(ge=9, le=10**12)] = 20
    """The largest number in a problem."""


def arithmetic_rows(count: int, seed: int, split: str, options: ArithmeticOptions) -> Iterator[dict[str, object]]:
    """The splits share no pair of numbers."""
    rng = random.Random(f"arithmetic/{split}/{seed}")
    while count:
        b, a = sorted(rng.randint(2, options.max_number) for _ in range(2))
        if (zlib.crc32(f"{a} {b}".encode()) % _HELD_OUT_EVERY == 0) == (split == "test"):
            operation, wording = rng.choice(_PROBLEMS)
            yield {"problem": wording.format(a=a, b=b, things=rng.choice(_THINGS)), "answer": str(operation(a, b))}
            count -= 1
