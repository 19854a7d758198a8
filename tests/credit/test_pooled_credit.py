"""Pooled credit, the evidence that it keeps, and the fan-outs that follow from it."""

import math
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from c3.credit.allocation import best_fanout, draw_fanouts
from c3.credit.components import Components, Evidence, Judged
from c3.credit.pooled import pooled_credit, scaled_by_difficulty
from c3.credit.shape import leaves, path_to
from support.tree_shapes import tree_shape

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)
EVEN = Evidence.none(3).components()
reward = st.integers(-20, 20).map(lambda tenths: tenths / 10)


def judged(fanout, returns):
    shape = tree_shape(fanout)
    return Judged(
        shape, returns, [len(path_to(shape, node)) - 1 for node in range(len(shape))], fanout, [2] * len(shape)
    )


@st.composite
def trees(draw):
    fanout = draw(st.tuples(*[st.integers(1, 2)] * 3))
    size = math.prod(fanout)
    return judged(fanout, draw(st.lists(reward | reward | st.none(), min_size=size, max_size=size)))


batches = st.lists(trees(), min_size=1, max_size=3)


def scaled(batch, components=EVEN):
    return scaled_by_difficulty(batch, components, pooled_credit(batch, components))


def test_a_worked_example():
    components = Components(0.5, (0.25, 0.25), (1, 1))
    first, _ = pooled_credit([judged((1, 2), [1, 0]), judged((2, 1), [0, 0])], components)
    # The plan has only the other question, whose 0 has the variance 0.5 + 1. It stands for two episodes.
    # An action also has its sibling, of variance 0.25, against 1.5 + 0.25: that is 7/8 of the weight.
    assert first == approx([2 * 0.5, 1 - 0, 0 - 7 / 8])


@seeded
@given(batches)
def test_a_message_is_trained_exactly_when_one_of_its_episodes_was_judged(batch):
    for tree, credits in zip(batch, scaled(batch), strict=True):
        ends = [leaf for leaf, value in zip(leaves(tree.shape), tree.returns, strict=True) if value is not None]
        trained = {node for node, credit in enumerate(credits) if credit is not None}
        assert trained == {node for leaf in ends for node in path_to(tree.shape, leaf)}
        assert all(math.isfinite(credits[node]) for node in trained)


@seeded
@given(st.lists(trees(), min_size=2, max_size=3), st.floats(0.01, 100), st.floats(-100, 100))
def test_the_unit_and_the_origin_of_rewards_change_nothing(batch, unit, origin):
    def changed(tree):
        return judged(tree.fanout, [None if value is None else value * unit + origin for value in tree.returns])

    others = list(map(changed, batch))
    if any(credit and abs(credit) > 1e-9 for own in pooled_credit(batch, EVEN) for credit in own):
        for first, second in zip(scaled(batch), scaled(others), strict=True):
            assert first == approx(second, abs=1e-6)
    assert Evidence.none(3).after(others).components().signal == approx(
        Evidence.none(3).after(batch).components().signal, abs=1e-6
    )


@seeded
@given(st.lists(batches, max_size=3))
def test_components_are_positive_shares_whatever_the_evidence(steps):
    evidence = Evidence.none(3)
    for batch in steps:
        evidence = evidence.after(batch)
    components = evidence.components()
    assert min(components.question, *components.signal) > 0
    assert components.question + sum(components.signal) == approx(1)
    assert math.prod(best_fanout(components, 12)) == 12


def test_a_batch_that_ties_gets_exactly_nothing():
    batch = [judged((1, 3, 1), [0.4] * 3), judged((3, 1, 1), [0.4] * 3), judged((1, 1, 3), [0.4] * 3)]
    assert {credit for own in pooled_credit(batch, EVEN) + scaled(batch) for credit in own} == {0}


def test_a_rare_success_counts_for_more_than_a_common_one():
    rare, common = scaled([judged((4, 1, 1), [1, 0, 0, 0]), judged((4, 1, 1), [1, 1, 1, 0])])
    assert rare[0] > 1.5 * abs(common[3]) > 1.5 * common[0] > 0


@pytest.mark.parametrize("deciding", [0, 1, 2])
def test_the_evidence_finds_the_decision_that_matters(deciding):
    def tree(branch, number):
        fanout = tuple(4 if place == branch else 1 for place in range(3))
        return judged(fanout, [0, 1, 0, 1] if branch <= deciding else [number % 2] * 4)

    evidence = Evidence.none(3).after([tree(branch, number) for branch in range(3) for number in range(20)])
    assert evidence.components().signal[deciding] > 0.8
    assert evidence.components().tokens == approx([2, 2, 2])


def test_trees_branch_after_what_is_long_and_idle_and_before_what_matters():
    assert best_fanout(Components(0.1, (0.01, 0.88, 0.01), (1000, 10, 10)), 8) == (1, 8, 1)
    assert best_fanout(Components(0.1, (0.88, 0.01, 0.01), (1000, 10, 10)), 8) == (8, 1, 1)


def test_most_trees_get_the_favoured_fanout_and_every_decision_is_probed():
    drawn = Counter(draw_fanouts(EVEN, 8, 1000, seed=0))
    assert drawn.keys() == {best_fanout(EVEN, 8), (8, 1, 1), (1, 8, 1), (1, 1, 8)}
    assert 850 < drawn[best_fanout(EVEN, 8)] < 950


def test_a_frozen_role_gets_no_alternatives_for_its_own_sake():
    components = Components(0.1, (0.8, 0.1), (1000, 10))
    assert best_fanout(components, 8)[0] >= 4 and best_fanout(components, 8, untrained={0}) == (1, 8)


def test_no_tree_plans_to_branch_where_episodes_seldom_get():
    short = [Judged([None] * 4, [0, 1, 0, 1], [0] * 4, (4, 1, 1), [5] * 4)] * 9
    components = Evidence.none(3).after([*short, judged((4, 1, 1), [0, 1, 0, 1])]).components()
    assert set(draw_fanouts(components, 4, 100, seed=0)) == {(4, 1, 1)}
    assert best_fanout(replace(components, reached=None), 4) != (4, 1, 1)


def test_replays_that_were_not_judged_are_no_evidence_of_low_variance():
    judged = Evidence.none(2).with_replays(0, [[0.0, 1.0], []])
    assert Evidence.none(2).with_replays(0, [[0.0, 1.0], [], [None, None], [1.0, None]]) == judged
    assert judged.trees[1] == 2
