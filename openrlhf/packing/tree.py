"""Token sequences merged into a prefix tree, so that a shared beginning is stored and computed once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class PrefixTree:
    """Nodes are in depth-first order: node `j` attends to node `i` exactly when `i <= j < ends[i]`."""

    tokens: Integers
    positions: Integers
    ends: Integers
    paths: list[Integers]
    """For each sequence, in the order given, the nodes that spell it."""

    def ancestors(self, node: int) -> Integers:
        return np.flatnonzero(self.ends[:node] > node)

    def first_seen(self, start: int, stop: int, window: int | None) -> int:
        """The lowest position that any of these nodes attends to."""
        return max(0, int(self.positions[start:stop].min()) - window + 1) if window else 0


def build_tree(sequences: Sequence[Integers], *, share: bool = True) -> PrefixTree:
    """Merge one or more sequences. Without `share` they are only laid end to end."""
    paths = [np.empty(0, np.int64)] * len(sequences)
    ends = np.zeros(sum(map(len, sequences)), np.int64)
    tokens, positions = [], []
    previous = previous_path = paths[0]
    size = 0
    # In sorted order, no earlier sequence shares more with this one than the one just before it.
    for index in sorted(range(len(sequences)), key=lambda index: sequences[index].tobytes()):
        sequence = sequences[index]
        common = common_length(previous, sequence) if share else 0
        path = np.concatenate([previous_path[:common], size + np.arange(len(sequence) - common)])
        tokens.append(sequence[common:])
        positions.append(np.arange(common, len(sequence)))
        size += len(sequence) - common
        ends[path] = size
        paths[index] = path
        previous, previous_path = sequence, path
    return PrefixTree(np.concatenate(tokens), np.concatenate(positions), ends[:size], paths)


def common_length(first: Integers, second: Integers) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length
