"""Tree shapes and the arithmetic that the algorithms share.

A shape lists each node's parent, with parents before children. Rewards come one a leaf, in node order, and None
marks a verifier's `error`. Values, penalties and credits come one a node, and a credit of None is not trained.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from statistics import fmean

Shape = Sequence[int | None]
Rewards = Sequence[float | None]
Credits = list[float | None]

_TIE = 1e-9  # above the rounding of a mean, below any real difference in reward


def leaves(shape: Shape) -> list[int]:
    inner = set(shape)
    return [node for node in range(len(shape)) if node not in inner]


def path_to(shape: Shape, node: int) -> list[int]:
    parent = shape[node]
    return [node] if parent is None else [*path_to(shape, parent), node]


def is_independent(shape: Shape) -> bool:
    """Whether no two episodes share a message, as with the fan-out B,1,..."""
    return len(leaves(shape)) == sum(parent is None for parent in shape)


def comparison_keys(shape: Shape) -> Sequence[int | None]:
    """A key for each node, equal for those that are compared: siblings, or among independent episodes a role."""
    return [len(path_to(shape, node)) for node in range(len(shape))] if is_independent(shape) else shape


def reach(shape: Shape) -> list[float]:
    """Each node's share of its question: 1 divided by the alternatives at each decision down to it."""
    siblings = Counter(shape)
    shares: list[float] = []
    for parent in shape:
        shares.append((1.0 if parent is None else shares[parent]) / siblings[parent])
    return shares


def episodes(shape: Shape, rewards: Rewards) -> list[tuple[list[int], float]]:
    """The nodes and the reward of each episode that has a reward."""
    pairs = zip(leaves(shape), rewards, strict=True)
    return [(path_to(shape, leaf), reward) for leaf, reward in pairs if reward is not None]


def per_node(shape: Shape, numbers: Sequence[float] | None) -> Sequence[float]:
    """`numbers`, checked against the shape; zeros if there are none."""
    if numbers is not None and len(numbers) != len(shape):
        raise ValueError(f"expected one number for each of {len(shape)} nodes, not {len(numbers)}")
    return [0.0] * len(shape) if numbers is None else numbers


def groups(keys: Iterable[tuple[int, Hashable]]) -> list[list[int]]:
    """The members that share each key, from (member, key) pairs."""
    found: dict[Hashable, list[int]] = {}
    for member, key in keys:
        found.setdefault(key, []).append(member)
    return list(found.values())


def mean(numbers: Sequence[float], weights: Sequence[float] = ()) -> float:
    """Exact when all are equal, which a plain sum of 0.4, 0.4, 0.4 is not."""
    if len(set(weights)) > 1:
        return numbers[0] + fmean([number - numbers[0] for number in numbers], weights)
    return numbers[0] + math.fsum(number - numbers[0] for number in numbers) / len(numbers)


def tied(numbers: Sequence[float]) -> bool:
    return not numbers or max(numbers) - min(numbers) <= _TIE


def minus_baseline(numbers: Sequence[float], *, leave_one_out: bool) -> list[float]:
    """Each number minus the mean of the others, or of all. A lone number gives 0."""
    centre, count = mean(numbers), len(numbers)
    scale = count / (count - 1) if leave_one_out and count > 1 else 1.0
    return [(number - centre) * scale for number in numbers]


def spread(numbers: Sequence[float], weights: Sequence[float] = ()) -> float:
    """The divisor that standardises: the root of population variance plus 1e-8."""
    centre = mean(numbers, weights)
    return math.sqrt(mean([(number - centre) ** 2 for number in numbers], weights) + 1e-8)
