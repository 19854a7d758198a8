"""Games for teams, in which the role that answers lacks what an earlier role is shown."""

from __future__ import annotations

import random
import zlib
from collections.abc import Iterator

from pydantic import BaseModel

GATES = ("north", "south", "east", "west")
COLOURS = ("red", "blue", "green", "white", "black", "yellow")
DEPOTS = GATES
TOWNS = ("Paris", "Rome", "Berlin", "London", "Madrid", "Vienna", "Dublin", "Athens")
GOODS = ("books", "shoes", "tea", "paper", "glass", "wool", "salt", "rope", "tools", "seeds", "soap", "toys")
SIZES = ("small", "large", "long", "flat", "heavy", "light")
PACKINGS = ("box", "bag", "case", "basket")
UNREADABLE = "smudged"
_HELD_OUT_EVERY = 4
_READABLE = 1 / 3


def depot_of(town: str) -> str:
    """No prompt gives this away, so it is learned from rewards alone."""
    return DEPOTS[TOWNS.index(town) % len(DEPOTS)]


def is_held_out(text: str) -> bool:
    return zlib.crc32(text.encode()) % _HELD_OUT_EVERY == 0


def scout_rows(count: int, seed: int, split: str, options: BaseModel) -> Iterator[dict[str, object]]:
    """`clue` says which flag each gate flies. The splits share no clue."""
    rng = random.Random(f"scout/{split}/{seed}")
    while count:
        flags = {gate: rng.choice(COLOURS) for gate in GATES}
        clue, gate = ", ".join(f"{gate} {colour}" for gate, colour in flags.items()), rng.choice(GATES)
        if is_held_out(clue) == (split == "test"):
            yield {"prompt": f"Which flag does the {gate} gate fly?", "clue": clue, "answers": [flags[gate]]}
            count -= 1


def relay_rows(count: int, seed: int, split: str, options: BaseModel) -> Iterator[dict[str, object]]:
    """`label` names a parcel's town, and so does a third of the `copy` column. The splits share no parcel."""
    rng = random.Random(f"relay/{split}/{seed}")
    while count:
        parcel, town = f"{rng.choice(SIZES)} {rng.choice(PACKINGS)} of {rng.choice(GOODS)}", rng.choice(TOWNS)
        copy = town if rng.random() < _READABLE else UNREADABLE
        if is_held_out(parcel) == (split == "test"):
            yield {
                "prompt": f"Which depot takes the {parcel}?",
                "label": town,
                "copy": copy,
                "answers": [depot_of(town)],
            }
            count -= 1
