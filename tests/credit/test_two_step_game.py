"""A game small enough to enumerate every tree of budget 8, so means and variances are exact.

A reasoner picks one of two plans, then an actor who sees the plan picks one of two actions. Run with `-s` for the
table in docs/multi-agent.md.
"""

import functools
import itertools
import math
from collections import Counter

import numpy as np
import pytest

from c3.credit.counterfactual import c3_credit
from c3.credit.magrpo import magrpo_credit
from support.tree_shapes import tree_shape

LOGITS = np.array([0.3, -0.5, 0.8])  # for plan 1; for action 1 after plan 0; for action 1 after plan 1
GAMES = {
    "the plan matters most": ((0.0, 0.2), (0.8, 1.0)),
    "the action matters most": ((0.0, 0.8), (0.2, 1.0)),
    "both must be right": ((0.0, 0.0), (0.0, 1.0)),
}
ESTIMATORS = {
    "C3 2,4": ((2, 4), functools.partial(c3_credit, standardise=False)),
    "C3 4,2": ((4, 2), functools.partial(c3_credit, standardise=False)),
    "MAGRPO 8,1": ((8, 1), functools.partial(magrpo_credit, baseline="rloo", standardise=False)),
}


def chance(logit, choice):
    return 1 / (1 + math.exp(-logit if choice else logit))


def exact_gradient(payoff):
    """By central differences, so it shares nothing with the estimators."""

    def expected(logits):
        plays = itertools.product((0, 1), repeat=2)
        return sum(chance(logits[0], p) * chance(logits[1 + p], a) * payoff[p][a] for p, a in plays)

    return np.array([(expected(LOGITS + step) - expected(LOGITS - step)) / 2e-5 for step in 1e-5 * np.eye(3)])


def every_tree(plans, actions):
    """Each multiset of subtrees with its probability; their order changes no estimate."""
    subtrees = {
        (plan, moves): chance(LOGITS[0], plan) * math.prod(chance(LOGITS[1 + plan], move) for move in moves)
        for plan in (0, 1)
        for moves in itertools.product((0, 1), repeat=actions)
    }
    for tree in itertools.combinations_with_replacement(subtrees, plans):
        orders = math.factorial(plans) / math.prod(map(math.factorial, Counter(tree).values()))
        yield orders * math.prod(subtrees[subtree] for subtree in tree), tree


def moments(payoff, fanout, credit):
    """The mean and variance of the policy gradient that averages over each role's rows."""
    weights, gradients = [], []
    for weight, tree in every_tree(*fanout):
        episodes = [(plan, move) for plan, moves in tree for move in moves]
        credits = credit(tree_shape(fanout), [payoff[plan][move] for plan, move in episodes])
        gradient = np.zeros(3)
        for (plan, _), advantage in zip(tree, credits[: len(tree)], strict=True):
            gradient[0] += advantage * (plan - chance(LOGITS[0], 1)) / len(tree)
        for (plan, move), advantage in zip(episodes, credits[len(tree) :], strict=True):
            gradient[1 + plan] += advantage * (move - chance(LOGITS[1 + plan], 1)) / len(episodes)
        weights.append(weight)
        gradients.append(gradient)
    assert sum(weights) == pytest.approx(1)
    mean = np.average(gradients, axis=0, weights=weights)
    return mean, np.average((gradients - mean) ** 2, axis=0, weights=weights)


@pytest.mark.parametrize("game", GAMES)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_each_role_gets_its_exact_gradient_on_average(game, estimator):
    mean, variance = moments(GAMES[game], *ESTIMATORS[estimator])
    print(f"\n| {game} | {estimator} | {1000 * variance[0]:.2f} | {1000 * variance[1:].sum():.2f} |")
    assert mean == pytest.approx(exact_gradient(GAMES[game]), abs=1e-9)


def test_the_full_mean_baseline_is_biased_by_its_known_factor():
    payoff = GAMES["both must be right"]
    mean, _ = moments(payoff, (2, 4), functools.partial(c3_credit, baseline="full_mean", standardise=False))
    assert mean == pytest.approx(exact_gradient(payoff) * [1 / 2, 3 / 4, 3 / 4], abs=1e-9)


def test_c3_spares_the_actor_the_noise_of_the_plan():
    payoff = GAMES["the plan matters most"]
    c3, magrpo = (moments(payoff, *ESTIMATORS[name])[1] for name in ("C3 2,4", "MAGRPO 8,1"))
    assert c3[1:].sum() < magrpo[1:].sum() / 5
    assert c3[0] > magrpo[0]
