"""Turns that extend each other are planned together, and each sampled token is trained once."""

from collections import Counter

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from openrlhf.packing.tree import build_tree
from openrlhf.trainer.ppo_utils.batch_plan import Capacity, assign, make_row, optimizer_batches, plan_updates
from openrlhf.trainer.ppo_utils.turn_rows import as_turns, join_turns, token_ids, tree_of
from support.turn_trees import tree_rows


def actions(batch):
    """Each trained token with all that came before it, its advantage and its log-prob."""
    tokens, advantages, sampled = batch.sequences.tolist(), batch.advantages.tolist(), batch.rollout_log_probs.tolist()
    return Counter(
        (tuple(tokens[row][: at + 2]), advantages[row][at], sampled[row][at])
        for row, at in batch.action_mask.nonzero().tolist()
    )


def computed(rows, capacity):
    if capacity.shares_prefix:
        return len(build_tree(list(map(token_ids, rows))).tokens)
    return len(rows) * max(row.sequences.shape[1] for row in rows)


capacities = st.builds(
    Capacity, st.integers(1, 3), st.integers(1, 60), st.none() | st.integers(1, 4), st.booleans(), st.booleans()
)


@settings(max_examples=40)
@given(seed=st.integers(0, 999), size=st.none() | st.integers(1, 15), capacity=capacities)
def test_each_step_trains_its_rows_tokens_once_in_their_own_context(seed, size, capacity):
    rows = tree_rows(seed) + tree_rows(seed + 1)
    skipped = {id(row) for row in rows[seed % 5 :: 5]}
    batches = optimizer_batches(rows, size, 1, seed)
    assert sorted(id(row) for batch in batches for row in batch) == sorted(map(id, rows))
    plans = plan_updates(batches, capacity, lambda row: id(row) not in skipped)
    for batch, steps in zip(batches, zip(*plans, strict=True), strict=True):
        trained = [actions(each.experience) for step in steps for each in step.micro_batches if each.rows]
        assert sum(trained, Counter()) == sum((actions(row) for row in batch if id(row) not in skipped), Counter())
        tokens = sum(int(row.action_mask.sum()) for row in batch)
        assert {(step.rows, step.tokens) for step in steps} == {(len(batch), tokens)}


@given(seed=st.integers(0, 999), capacity=capacities)
def test_no_pass_exceeds_the_budget_or_its_longest_row(seed, capacity):
    """The memory plan rests on this bound."""
    for rank in assign(tree_rows(seed) + tree_rows(seed + 1), capacity):
        for rows in filter(None, rank):
            assert computed(rows, capacity) <= max(capacity.max_tokens, *(row.sequences.shape[1] for row in rows))
            assert len(rows) <= (capacity.max_rows or len(rows))


@pytest.mark.parametrize(("shares_prefix", "joins_turns"), [(True, True), (True, False), (False, True)])
def test_an_episode_longer_than_the_budget_is_computed_once(shares_prefix, joins_turns):
    trees = [tree_rows(seed, rewrites=False, tokens=999, fanout=(4, 1, 1, 1, 1)) for seed in range(3)]
    capacity = Capacity(2, 5, None, shares_prefix, joins_turns)
    (batch,) = optimizer_batches([row for tree in trees for row in tree], None, 1, seed=0)
    passes = [rows for rank in assign(batch, capacity) for rows in rank if rows]
    episodes = [row.sequences.shape[1] for tree in trees for row in tree[-4:]]
    assert sorted(computed(rows, capacity) for rows in passes) == sorted(episodes)


@pytest.mark.parametrize("joins_turns", [True, False])
def test_a_tree_that_fits_is_one_pass_even_if_its_history_is_rewritten(joins_turns):
    for seed in range(20):
        rows = tree_rows(seed)
        capacity = Capacity(2, 0, None, True, joins_turns)
        capacity = Capacity(2, computed(rows, capacity), None, True, joins_turns)
        assert sum(bool(each) for rank in assign(rows, capacity) for each in rank) == 1


def test_shuffling_moves_whole_trees_and_a_cut_splits_at_most_one_episode():
    trees = [tree_rows(seed, rewrites=False, tokens=999, fanout=(4, 1, 1)) for seed in range(5)]
    batches = optimizer_batches([row for tree in trees for row in tree], 6, 1, seed=0)
    assert [len(join_turns(batch)) for batch in batches] == [2] * 10
    order = [tree_of(batch[0]) for batch in batches]
    assert order[::2] == order[1::2] != [tree_of(tree[0]) for tree in trees]


def test_a_row_whose_prompt_a_plugin_has_unmasked_is_not_joined():
    rows = as_turns([make_row([1, 2], [3]), make_row([1, 2, 3, 4], [5])])
    assert [row.action_mask.tolist() for row in join_turns(rows)] == [[[0, 1, 0, 1]]]
    assert rows[1].action_mask.tolist() == [[0, 0, 0, 1]]
    rows[1].action_mask = torch.ones_like(rows[1].action_mask)
    assert len(join_turns(rows)) == 2
