"""A delivery in three tool calls. Two look things up, and the third, the choice of a depot, decides the outcome."""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterator

from pydantic import BaseModel

from c3.data.generators.team_games import COLOURS, GOODS, PACKINGS, SIZES, TOWNS, depot_of, is_held_out

ANIMALS = ("fox", "owl", "bear", "wolf", "deer", "hare", "swan", "crow", "frog", "goat", "mole", "seal")
RECEIPTS = ("oak", "elm", "pine", "birch", "maple", "willow", "cedar", "palm")
REFUSED = "refused"

_draws = random.Random("parcels")
_tickets = [" ".join(words) for words in itertools.product(COLOURS, ANIMALS, PACKINGS)]
_parcels = [" ".join(words) for words in itertools.product(SIZES, GOODS, PACKINGS)]
_PARCEL_OF = dict(zip(_tickets, _draws.sample(_parcels, len(_parcels)), strict=True))
_TOWN_OF = {parcel: _draws.choice(TOWNS) for parcel in _parcels}
_RECEIPT_OF = {parcel: _draws.choice(RECEIPTS) for parcel in _parcels}


def find(ticket: str) -> str:
    """Gives a ticket's parcel."""
    return _PARCEL_OF.get(ticket, REFUSED)


def label(parcel: str) -> str:
    """Gives a parcel's town."""
    return _TOWN_OF.get(parcel, REFUSED)


def send(parcel: str, depot: str) -> str:
    """Gives a receipt, if this depot (north, south, east or west) serves the parcel's town."""
    return _RECEIPT_OF[parcel] if parcel in _TOWN_OF and depot == depot_of(_TOWN_OF[parcel]) else REFUSED


def parcel_rows(count: int, seed: int, split: str, options: BaseModel) -> Iterator[dict[str, object]]:
    """The splits share no ticket and no parcel, so a held-out receipt cannot be remembered."""
    tickets = [ticket for ticket in _tickets if is_held_out(ticket) == (split == "test")]
    random.Random(f"parcels/{split}/{seed}").shuffle(tickets)
    for ticket in itertools.islice(itertools.cycle(tickets), count):
        yield {
            "prompt": f"Send the parcel of ticket {ticket}. What is its receipt?",
            "answers": [_RECEIPT_OF[find(ticket)]],
        }
