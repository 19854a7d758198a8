"""What must hold for every tree, and agreement with OpenRLHF's own estimators."""

import math
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from c3.credit.counterfactual import c3_credit
from c3.credit.group import GROUP_ESTIMATORS, group_credit
from c3.credit.magrpo import magrpo_credit
from c3.credit.shape import leaves, path_to
from support.tree_shapes import tree_shape

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
reward = st.integers(-20, 20).map(lambda tenths: tenths / 10)
options = st.fixed_dictionaries({"baseline": st.sampled_from(["loo", "full_mean"]), "standardise": st.booleans()})


@st.composite
def trees(draw):
    fanout = tuple(draw(st.lists(st.integers(1, 4), min_size=1, max_size=3)))
    size = math.prod(fanout)
    return fanout, draw(st.lists(reward | reward | st.none(), min_size=size, max_size=size))


@seeded
@given(trees().filter(lambda tree: math.prod(tree[0][1:]) > 1 or len(tree[0]) == 1), options)
def test_siblings_sum_to_zero(tree, options):
    shape = tree_shape(tree[0])
    credits = c3_credit(shape, tree[1], **options)
    for parent in set(shape):
        siblings = [credit for credit, other in zip(credits, shape, strict=True) if other == parent]
        assert sum(credit or 0 for credit in siblings) == approx(0, abs=1e-9)


@seeded
@given(trees(), options, st.floats(-100, 100))
def test_a_constant_added_to_every_reward_changes_nothing(tree, options, constant):
    shape = tree_shape(tree[0])
    shifted = [None if value is None else value + constant for value in tree[1]]
    assert c3_credit(shape, shifted, **options) == approx(c3_credit(shape, tree[1], **options), abs=1e-9)


@seeded
@given(trees())
def test_a_message_is_trained_exactly_when_one_of_its_episodes_was_judged(tree):
    shape = tree_shape(tree[0])
    judged = [leaf for leaf, value in zip(leaves(shape), tree[1], strict=True) if value is not None]
    trained = {node for node, credit in enumerate(c3_credit(shape, tree[1])) if credit is not None}
    assert trained == {node for leaf in judged for node in path_to(shape, leaf)}


@seeded
@given(st.lists(reward | st.none(), min_size=1, max_size=8))
def test_c3_without_replay_is_magrpo(rewards):
    shape = tree_shape((len(rewards), 1, 1))
    assert c3_credit(shape, rewards, baseline="full_mean") == approx(magrpo_credit(shape, rewards))


@seeded
@given(st.lists(reward | st.none(), max_size=8), st.sampled_from(GROUP_ESTIMATORS))
def test_an_error_is_as_if_never_sampled(rewards, estimator):
    kept = [credit for credit in group_credit(rewards, estimator) if credit is not None]
    assert kept == group_credit([value for value in rewards if value is not None], estimator)


@pytest.fixture(scope="module")
def upstream():
    """The returns that OpenRLHF's experience maker gives one group of one-token responses."""
    import torch

    from openrlhf.trainer.ppo_utils.experience_maker import RemoteExperienceMaker

    def returns(rewards, estimator):
        count = len(rewards)
        penalties = SimpleNamespace(clip_range=None, overlong_buffer_len=None, stop_properly_penalty_coef=None)
        advantage = SimpleNamespace(estimator=estimator, gamma=1.0, no_std_norm=False)
        args = SimpleNamespace(
            rollout=SimpleNamespace(n_samples_per_prompt=count),
            algo=SimpleNamespace(advantage=advantage),
            reward=penalties,
        )
        maker = object.__new__(RemoteExperienceMaker)
        maker.strategy, maker.advantage_estimator = SimpleNamespace(args=args), estimator
        maker.kl_ctl = SimpleNamespace(value=0.0)
        rows = SimpleNamespace(
            index=list(range(count)),
            rewards=torch.tensor(rewards, dtype=torch.float64),
            kl=torch.zeros(count, 1, dtype=torch.float64),
            action_mask=torch.ones(count, 1, dtype=torch.bool),
            info={},
        )
        return maker.compute_advantages_and_returns([rows])[0].returns.flatten().tolist()

    return returns


@seeded
@given(st.lists(reward, min_size=2, max_size=8), st.sampled_from(GROUP_ESTIMATORS))
def test_group_baselines_equal_upstream(upstream, rewards, estimator):
    assert group_credit(rewards, estimator) == approx(upstream(rewards, estimator), abs=1e-6)


@seeded
@given(st.lists(reward, min_size=2, max_size=8))
def test_one_role_without_standardising_is_upstream_rloo(upstream, rewards):
    credits = c3_credit(tree_shape((len(rewards),)), rewards, standardise=False)
    assert credits == approx(upstream(rewards, "rloo"), abs=1e-6)
