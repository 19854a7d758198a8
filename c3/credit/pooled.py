"""Pooled credit: a message's mean return, less the best guess at it from every episode that does not pass through it.

The guess is that of a random-effects model of the tree. It trusts siblings as far as they are many and quiet, and
otherwise leans on the question's other episodes and then on the batch's. So a message needs no sibling.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from c3.credit.components import Components, Judged
from c3.credit.shape import Credits, mean, reach, tied

_MOST_TRUST = 0.9  # so a question that nobody solves weighs at most ten times an average one


class _Guess(NamedTuple):
    value: float
    variance: float


def pooled_credit(batch: Sequence[Judged], components: Components) -> list[Credits]:
    """One credit a node, by tree, which counts once for each of the budget's episodes that its node stands for.

    Their sum estimates the gradient without bias, for any `components` that do not depend on this batch.
    A message with nothing at all to compare it with, as in a batch of one question, gets 0.
    """
    means = [tree.moments[None][0] for tree in batch if tree.children]
    others, centre = len(means) - 1, mean(means or [0.0])
    credits = []
    for tree in batch:
        if others and tree.children:
            question = _Guess(centre + (centre - tree.moments[None][0]) / others, components.question + 1 / others)
        else:
            question = _Guess(0.0, math.inf)
        credits.append(_tree_credit(tree, components, question))
    return credits


def scaled_by_difficulty(batch: Sequence[Judged], components: Components, credits: Sequence[Credits]) -> list[Credits]:
    """Each question's credits over its value, which is measured from the batch's lowest return; then all to unit size.

    For rewards of 0 and 1 this follows the gradient of log success, so solved questions cannot crowd out the rest.
    A question's value leans on the batch's as far as questions have been alike, or luck would pass for difficulty.
    """
    returns = [value for tree in batch for value in tree.returns if value is not None]
    if tied(returns):
        return [[None if credit is None else 0.0 for credit in own] for own in credits]
    lowest, overall = min(returns), mean(returns)
    scaled = []
    for tree, own in zip(batch, credits, strict=True):
        value = overall
        if tree.children:
            trust = components.question / (components.question + _noise(tree, components)[None])
            value += min(trust, _MOST_TRUST) * (tree.moments[None][0] - overall)
        scaled.append([credit and credit / (value - lowest) for credit in own])
    size = math.sqrt(mean([credit**2 for own in scaled for credit in own if credit is not None])) or 1.0
    return [[credit and credit / size for credit in own] for own in scaled]


def _effect(tree: Judged, components: Components, node: int) -> float:
    """The variance of a node's true value about its parent's."""
    return components.signal[tree.decisions[node]] if tree.opens_decision(node) else 0.0


def _noise(tree: Judged, components: Components) -> dict[int | None, float]:
    """The variance of each node's mean return about its true value."""
    noise = dict.fromkeys(tree.moments, 0.0)
    for parent, nodes in reversed(tree.children.items()):
        noise[parent] = math.fsum(_effect(tree, components, node) + noise[node] for node in nodes) / len(nodes) ** 2
    return noise


def _tree_credit(tree: Judged, components: Components, question: _Guess) -> Credits:
    budget, shares, noise = math.prod(tree.fanout), reach(tree.shape), _noise(tree, components)
    guesses: dict[int | None, _Guess] = {None: question}
    credits: Credits = [None] * len(tree.shape)
    for parent, nodes in tree.children.items():
        effect = _effect(tree, components, nodes[0])
        for node in nodes:
            siblings = [_Guess(tree.moments[each][0], effect + noise[each]) for each in nodes if each != node]
            baseline = _combined([guesses[parent], *siblings])
            guesses[node] = _Guess(baseline.value, baseline.variance + effect)
            advantage = tree.moments[node][0] - baseline.value if baseline.variance < math.inf else 0.0
            credits[node] = budget * shares[node] * advantage
    return credits


def _combined(guesses: Sequence[_Guess]) -> _Guess:
    """Independent guesses at one number, each weighted by its precision. It is exact when all agree."""
    known = [guess for guess in guesses if guess.variance < math.inf]
    if not known:
        return guesses[0]
    precisions = [1 / guess.variance for guess in known]
    return _Guess(mean([guess.value for guess in known], precisions), 1 / math.fsum(precisions))
