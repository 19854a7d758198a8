"""The order in which an epoch takes rows from several train sets."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import TypeVar

from c3.errors import InputError

MAX_EPOCH_ROWS = 50_000_000

Item = TypeVar("Item")


@dataclass(frozen=True)
class Mix:
    mode: str
    weights: Mapping[str, float]
    seed: int
    reshuffle: bool

    def counts(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """Rows from each set in an epoch: the fewest that keep to the weights and leave no row out."""
        if self.mode == "concat" or not sizes:
            return dict(sizes)
        scale = max(size / self.weights[name] for name, size in sizes.items())
        total = scale * sum(self.weights[name] for name in sizes)
        if not math.isfinite(total) or total > max(MAX_EPOCH_ROWS, sum(sizes.values())):
            raise InputError(f"these weights make an epoch of more than {MAX_EPOCH_ROWS:,} rows", field="weight")
        return {name: max(size, round(scale * self.weights[name])) for name, size in sizes.items()}

    def epoch(self, sets: Mapping[str, Sequence[Item]], index: int, seed: int, most: int | None = None) -> list[Item]:
        """Epoch `index` of a run seeded with `seed`. Every epoch has the same length.

        As in the C3 paper's code, it keeps the first `most` rows of the mix, but under `merge_epoch` of the shuffle.
        """
        sets = {name: rows for name, rows in sets.items() if rows}
        counts = self.counts({name: len(rows) for name, rows in sets.items()})
        turn = index if self.mode == "merge_epoch" else 0
        draws = [name for name, count in counts.items() for _ in range(count)]
        if self.mode != "concat":
            random.Random(f"mix/{self.seed}/{turn}").shuffle(draws)
        # A repeated set goes on where the last epoch left it, so its rows are repeated equally often.
        streams = {name: islice(cycle(rows), turn * counts[name] % len(rows), None) for name, rows in sets.items()}
        order = [next(streams[name]) for name in draws[: None if self.mode == "merge_epoch" else most]]
        if self.reshuffle:
            random.Random(f"shuffle/{self.seed}/{seed}/{index}").shuffle(order)
        return order[:most]
