"""Chooses where trees branch, from each decision's measured signal, noise and cost."""

from __future__ import annotations

import math
import operator
import random
from collections.abc import Collection
from itertools import accumulate, combinations_with_replacement

from c3.credit.components import Components
from c3.mas.fanout import Fanout

PROBES = 0.1  # of the trees: few, since they spend tokens less well than the best fan-out


def gradient_variances(components: Components, fanout: Fanout) -> list[float]:
    """For each decision, the variance of its pooled credit, over the number of its messages in a tree."""
    below = [0.0]  # What later decisions add to a message's mean return.
    for signal, count in zip(components.signal[:0:-1], fanout[:0:-1], strict=True):
        below.insert(0, (signal + below[0]) / count)
    variances, messages, doubt = [], 1, components.question  # The doubt is the variance of the baseline.
    for signal, count, noise in zip(components.signal, fanout, below, strict=True):
        messages *= count
        doubt = 1 / (1 / doubt + (count - 1) / (signal + noise))
        variances.append((signal + noise + doubt) / messages)
        doubt += signal
    return variances


def trained_tokens(components: Components, untrained: Collection[int]) -> list[float]:
    """By decision. Each adds its own noise to the gradient."""
    return [0.0 if decision in untrained else count for decision, count in enumerate(components.tokens)]


def tokens_for_precision(components: Components, fanout: Fanout, untrained: Collection[int] = ()) -> float:
    """In proportion to the tokens that must be sampled to know the gradient equally well."""
    tokens = math.fsum(map(operator.mul, accumulate(fanout, operator.mul), components.tokens))
    noise = map(operator.mul, gradient_variances(components, fanout), trained_tokens(components, untrained))
    return tokens * math.fsum(noise)


def best_fanout(components: Components, budget: int, untrained: Collection[int] = ()) -> Fanout:
    """Among those that branch at one or two decisions. `untrained` are those of frozen and served roles.

    A branch that most episodes never get to would look cheap, and leave most of the budget unspent.
    """
    places = range(len(components.signal))
    candidates = (
        tuple((first if place == early else 1) * (budget // first if place == late else 1) for place in places)
        for early, late in combinations_with_replacement(places[: components.reached], 2)
        for first in range(1, budget + 1)
        if budget % first == 0
    )
    return min(dict.fromkeys(candidates), key=lambda fanout: tokens_for_precision(components, fanout, untrained))


def probes(budget: int, decisions: int) -> list[Fanout]:
    """For each decision, the tree that branches there alone, and so measures what remains at it."""
    return [tuple(budget if place == branch else 1 for place in range(decisions)) for branch in range(decisions)]


def draw_fanouts(
    components: Components, budget: int, trees: int, seed: int, untrained: Collection[int] = ()
) -> list[Fanout]:
    """A few branch at one sampled decision, which keeps all measured. Drawn before any sample, they bias no credit."""
    draws, best = random.Random(seed), best_fanout(components, budget, untrained)
    others = probes(budget, len(best))[: components.reached]
    return [draws.choice(others) if draws.random() < PROBES else best for _ in range(trees)]
