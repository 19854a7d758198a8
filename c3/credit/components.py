"""Variance components: how much of the return's variance each decision causes, and what it costs in tokens.

Two episodes that part at decision d differ by all that is decided from d on. Half their mean squared difference is the
variance that *remains* at d, and a decision's *signal* is what remains at it less what remains at the next.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

from c3.credit.shape import Rewards, Shape, episodes, mean, reach

if TYPE_CHECKING:
    from c3.mas.team import Team
    from c3.mas.tree import Tree

_MEMORY = 256  # questions, after which a measurement counts 1/e as much
_PRIOR_TREES = 2.0  # what the guess that all decisions matter alike is worth
_FLOOR = 0.1  # of an equal share: a measured 0 would make a baseline trust its siblings without limit


@dataclass(frozen=True)
class Judged:
    """One question's tree."""

    shape: Shape
    returns: Rewards
    """One a leaf."""
    decisions: Sequence[int]
    """One a node. A turn at which no tree can branch belongs to the decision before it."""
    fanout: Sequence[int]
    """As it was planned, before any sample was drawn."""
    tokens: Sequence[int]
    """One a node."""

    @staticmethod
    def of(tree: Tree, team: Team, returns: Rewards) -> Judged:
        decisions, tokens = list(map(team.last_decision, tree.nodes)), [node.tokens for node in tree.nodes]
        return Judged(tree.parents, returns, decisions, tree.fanout, tokens)

    def opens_decision(self, node: int) -> bool:
        parent = self.shape[node]
        return parent is None or self.decisions[parent] != self.decisions[node]

    @cached_property
    def children(self) -> dict[int | None, list[int]]:
        """Of the nodes that have a judged episode, parents first. The question is None."""
        found: dict[int | None, list[int]] = {}
        for node in sorted({node for path, _ in episodes(self.shape, self.returns) for node in path}):
            found.setdefault(self.shape[node], []).append(node)
        return found

    @cached_property
    def moments(self) -> dict[int | None, tuple[float, float]]:
        """Each such node's mean return and mean squared return. Siblings weigh alike, whatever follows them."""
        found: dict[int | None, tuple[float, float]] = {
            path[-1]: (value, value**2) for path, value in episodes(self.shape, self.returns)
        }
        for parent, nodes in reversed(self.children.items()):
            found[parent] = mean([found[node][0] for node in nodes]), mean([found[node][1] for node in nodes])
        return found


@dataclass(frozen=True)
class Components:
    """The variances are shares of the return's, and sum to 1."""

    question: float
    """What the choice of the question causes."""
    signal: tuple[float, ...]
    tokens: tuple[float, ...]
    """What an episode samples at each decision."""
    reached: int | None = None
    """How many of the decisions most episodes get to, if that is not all."""


@dataclass(frozen=True)
class Evidence:
    """Fading sums over the trees so far. Entry 0 is for the question, and entry d + 1 for decision d."""

    remaining: tuple[float, ...]
    trees: tuple[float, ...]
    tokens: tuple[float, ...]
    episodes: tuple[float, ...]
    """Those that got there, with each question counting as one."""

    @classmethod
    def none(cls, decisions: int) -> Evidence:
        return cls(*[(0.0,) * (decisions + 1)] * 4)

    def after(self, batch: Sequence[Judged]) -> Evidence:
        batch = [tree for tree in batch if tree.children]
        kept = math.exp(-len(batch) / _MEMORY)
        remaining, trees, tokens, reached = ([kept * total for total in sums] for sums in astuple(self))
        reached[0] += len(batch)
        if len(batch) > 1:
            remaining[0] += len(batch) * _apart([tree.moments[None] for tree in batch])
            trees[0] += len(batch)
        for tree in batch:
            shares = reach(tree.shape)
            for decision, count in enumerate(tree.fanout):
                trees[decision + 1] += count > 1  # Also if its episodes ended sooner, as nothing then remained.
            for parent, nodes in tree.children.items():
                if len(nodes) > 1:
                    apart = _apart([tree.moments[node] for node in nodes])
                    remaining[tree.decisions[nodes[0]] + 1] += apart * (1.0 if parent is None else shares[parent])
            for node, (decision, share, count) in enumerate(zip(tree.decisions, shares, tree.tokens, strict=True)):
                tokens[decision + 1] += share * count
                reached[decision + 1] += share * tree.opens_decision(node)
        return Evidence(tuple(remaining), tuple(trees), tuple(tokens), tuple(reached))

    def with_replays(self, decision: int, returns: Sequence[Rewards]) -> Evidence:
        """For each question, the returns of episodes that part at `decision`, or none if its episode ended sooner."""
        judged = [[(value, value**2) for value in own if value is not None] for own in returns]
        remaining, trees = list(self.remaining), list(self.trees)
        remaining[decision + 1] += math.fsum(_apart(moments) for moments in judged if len(moments) > 1)
        # Errors that leave nothing to compare say nothing of the variance.
        trees[decision + 1] += sum(
            len(moments) > 1 or None not in own for moments, own in zip(judged, returns, strict=True)
        )
        return replace(self, remaining=tuple(remaining), trees=tuple(trees))

    def components(self) -> Components:
        """Decisions that no tree has told apart get equal shares of what they cause together."""
        levels = len(self.remaining)
        measured = [
            (total / trees, trees) if trees else None for total, trees in zip(self.remaining, self.trees, strict=True)
        ]
        remaining = _decreasing(_filled(measured))
        total = remaining[0] or 1.0
        shares = [max((a - b) / total, _FLOOR / levels) for a, b in pairwise([*remaining, 0.0])]
        question, *signal = (share / math.fsum(shares) for share in shares)
        questions, *reached = self.episodes
        tokens = (count / questions if questions else 1.0 for count in self.tokens[1:])
        return Components(question, tuple(signal), tuple(tokens), sum(2 * count >= questions for count in reached))


def _apart(moments: Sequence[tuple[float, float]]) -> float:
    """Half the mean squared difference between episodes of two different members."""
    means = [first for first, _ in moments]
    centre, count = mean(means), len(means)
    within = mean([second - first**2 for first, second in moments])
    return max(within, 0.0) + math.fsum((own - centre) ** 2 for own in means) / (count - 1)


def _filled(measured: Sequence[tuple[float, float] | None]) -> list[tuple[float, float]]:
    """(value, weight) pairs, each drawn a little toward the straight line between its measured neighbours."""
    known = {level: pair[0] for level, pair in enumerate(measured) if pair} | {len(measured): 0.0}
    if (first := min(known)) > 0:
        known[0] = known[first] * len(measured) / max(len(measured) - first, 1)
    filled = []
    for level, pair in enumerate(measured):
        before = max((other for other in known if other < level), default=level)
        after = min(other for other in known if other > level)
        line = known[before] + (known[after] - known[before]) * (level - before) / (after - before)
        value, weight = pair or (0.0, 0.0)
        filled.append(((value * weight + line * _PRIOR_TREES) / (weight + _PRIOR_TREES), weight + _PRIOR_TREES))
    return filled


def _decreasing(pairs: Sequence[tuple[float, float]]) -> list[float]:
    """The nearest sequence that never rises, by pooling adjacent violators."""
    blocks: list[list[tuple[float, float]]] = []

    def level(block: list[tuple[float, float]]) -> float:
        return mean(*zip(*block, strict=True))

    for pair in pairs:
        blocks.append([pair])
        while len(blocks) > 1 and level(blocks[-2]) < level(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    return [level(block) for block in blocks for _ in block]
