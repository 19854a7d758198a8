"""The keys and values of ended samples, kept for the requests that continue them."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor

from openrlhf.packing.tree import Integers, common_length


@dataclass(eq=False)
class Segment:
    """Consecutive tokens that all the samples through it share."""

    tokens: Integers
    states: Tensor
    """[layer, token, key heads and then value heads, head size]"""
    siblings: dict[int, Segment]
    """Its parent's `children`."""
    children: dict[int, Segment] = field(default_factory=dict)
    """By their first token."""


Match = list[tuple[Segment, int]]
"""The segments that a sequence begins with, and how many tokens of each. Only the last may be partial."""


class PrefixCache:
    """A radix tree of at most `capacity` tokens. The least recently used go first, by calls and never by a clock."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._roots: dict[int, Segment] = {}
        # A segment always comes after its descendants, so the first is a leaf.
        self._by_use: OrderedDict[Segment, None] = OrderedDict()
        self.tokens = 0

    def match(self, tokens: Integers) -> Match:
        found: Match = []
        children = self._roots
        while len(tokens) and (segment := children.get(int(tokens[0]))):
            common = common_length(segment.tokens, tokens)
            found.append((segment, common))
            tokens, children = tokens[common:], segment.children if common == len(segment.tokens) else {}
        self._touch([segment for segment, _ in found])
        return found

    def add(self, tokens: Integers, states_between: Callable[[int, int], Tensor]) -> None:
        """Keep a sequence, or as much of its beginning as could ever fit. Only its new tokens' states are asked for."""
        tokens = tokens[: self._capacity]
        found = self.match(tokens)
        known = matched_tokens(found)
        if known == len(tokens):
            return
        path = [segment if count == len(segment.tokens) else self._split(segment, count) for segment, count in found]
        self._touch(path)
        while self.tokens + len(tokens) - known > self._capacity:
            oldest, _ = self._by_use.popitem(last=False)
            del oldest.siblings[int(oldest.tokens[0])]
            self.tokens -= len(oldest.tokens)
        siblings = path[-1].children if path else self._roots
        added = Segment(tokens[known:].copy(), states_between(known, len(tokens)), siblings)
        siblings[int(added.tokens[0])] = added
        self.tokens += len(added.tokens)
        self._touch([*path, added])

    def clear(self) -> None:
        # Segments refer to each other in cycles, which would hold their memory until the collector runs.
        for segment in self._by_use:
            segment.siblings.clear()
        self._by_use.clear()
        self.tokens = 0

    def _split(self, tail: Segment, count: int) -> Segment:
        """Put a segment's first tokens into a new parent. Both are copies, so that evicting one frees its memory."""
        head = Segment(tail.tokens[:count], tail.states[:, :count].clone(), tail.siblings)
        tail.tokens, tail.states, tail.siblings = tail.tokens[count:], tail.states[:, count:].clone(), head.children
        head.siblings[int(head.tokens[0])], head.children[int(tail.tokens[0])] = head, tail
        return head

    def _touch(self, path: list[Segment]) -> None:
        for segment in reversed(path):
            self._by_use[segment] = None
            self._by_use.move_to_end(segment)


def matched_tokens(match: Match) -> int:
    return sum(count for _, count in match)
