"""A game with a tool, small enough to enumerate every tree that the real episode loop can grow.

The agent guesses at once, or calls a tool. The tool's first reply is no help, and its second gives the answer away.
Each turn is a choice of two messages, with one logit for each turn and each count of calls.
"""

import functools
import itertools
import math

import numpy as np
import pytest

from c3.credit.allocation import probes
from c3.credit.components import Components, Judged
from c3.credit.counterfactual import c3_credit
from c3.credit.magrpo import magrpo_credit
from c3.credit.pooled import pooled_credit
from c3.mas.rollout import Services, grow_trees
from c3.mas.sampler import Sampling
from c3.mas.team import Team
from support.scripted_environments import ScriptedEnvironments
from support.scripted_team import FunctionScorer, ScriptedSampler, make_question

LOGITS = np.array([0.4, -0.3, 0.7])
CHOICES = [("guess", "!count"), ("give up", "!count"), ("ignore", "copy")]
PAYOFF = {"guess": 0.5, "give up": 0.1, "ignore": 0.0, "copy": 1.0}


def chance(logit, choice):
    return 1 / (1 + math.exp(-logit if choice else logit))


def exact_gradient():
    """By central differences, so it shares nothing with the estimators."""

    def expected(logits, turn=0):
        values = [PAYOFF[text] if text in PAYOFF else expected(logits, turn + 1) for text in CHOICES[turn]]
        return sum(chance(logits[turn], choice) * value for choice, value in enumerate(values))

    return np.array([(expected(LOGITS + step) - expected(LOGITS - step)) / 2e-5 for step in 1e-5 * np.eye(3)])


@functools.cache
def every_tree(fanout):
    """Counts through the sampler's choices like an odometer. The agent knows its turn only from the tool's reply."""
    found, script = [], []
    while True:
        draws = []

        def write(turn, index, rng, draws=draws, script=script):
            draws.append(script[len(draws)] if len(draws) < len(script) else 0)
            last = turn.prompt.messages[-1]
            return CHOICES[int(last["content"]) if last["role"] == "tool" else 0][draws[-1]]

        scorer, services = FunctionScorer(lambda request: PAYOFF[request.response]), Services(ScriptedEnvironments())
        found += grow_trees(
            [make_question()], Team(max_turns=3), fanout, ScriptedSampler(write), scorer, Sampling(), 0, services
        )
        while draws and draws[-1]:
            draws.pop()
        if not draws:
            return found
        script = [*draws[:-1], 1]


def mean_gradient(fanout, credit):
    """Of the loss that sums over messages and divides by the budget."""
    total, mass = np.zeros(3), 0.0
    for tree in every_tree(fanout):
        choices = [(node.depth, CHOICES[node.depth].index(node.text)) for node in tree.nodes]
        weight = math.prod(chance(LOGITS[turn], choice) for turn, choice in choices)
        mass += weight
        for (turn, choice), own in zip(choices, credit(tree.parents, tree.rewards), strict=True):
            total[turn] += weight * own * (choice - chance(LOGITS[turn], 1)) / math.prod(fanout)
    assert mass == pytest.approx(1, abs=1e-12)
    return total


@pytest.mark.parametrize("fanout", [(3,), (2, 2), (2, 1, 2)])
def test_credit_from_branching_gives_the_exact_gradient_on_average(fanout):
    credit = functools.partial(c3_credit, standardise=False, budget=math.prod(fanout))
    assert mean_gradient(fanout, credit) == pytest.approx(exact_gradient(), abs=1e-9)


def test_it_would_not_if_uneven_trees_were_credited_like_even_ones():
    assert mean_gradient((2, 2), functools.partial(c3_credit, standardise=False)) != pytest.approx(
        exact_gradient(), abs=1e-3
    )


@pytest.mark.parametrize("unit", ["joint_action", "per_role"])
def test_independent_episodes_of_uneven_length_give_it_too(unit):
    credit = functools.partial(magrpo_credit, baseline="rloo", unit=unit, standardise=False)
    assert mean_gradient((3,), credit) == pytest.approx(exact_gradient(), abs=1e-9)


def test_pooled_credit_gives_it_wherever_each_tree_of_a_batch_branches():
    """Episodes may end before their tree's one branch, so some trees hold a single episode."""
    team, components = Team(max_turns=3), Components(0.3, (0.1, 0.4, 0.2), (1, 1, 1))
    trees = [(tree, Judged.of(tree, team, tree.rewards)) for fanout in probes(2, 3) for tree in every_tree(fanout)]
    total = np.zeros(3)
    for batch in itertools.product(trees, repeat=2):
        nodes = [node for tree, _ in batch for node in tree.nodes]
        choices = [(node.depth, CHOICES[node.depth].index(node.text)) for node in nodes]
        weight = math.prod(chance(LOGITS[turn], choice) for turn, choice in choices) / 3**2
        credits = itertools.chain(*pooled_credit([own for _, own in batch], components))
        for (turn, choice), credit in zip(choices, credits, strict=True):
            total[turn] += weight * credit * (choice - chance(LOGITS[turn], 1)) / 4
    assert total == pytest.approx(exact_gradient(), abs=1e-9)
