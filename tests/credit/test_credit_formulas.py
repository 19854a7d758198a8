"""The algorithms on numbers worked out by hand."""

import math

import pytest
from pytest import approx

from c3.credit.counterfactual import c3_credit, mean_rewards
from c3.credit.critics import prior_logit, q_targets, q_text, state_text
from c3.credit.group import GROUP_ESTIMATORS, group_credit
from c3.credit.ledger import ledger_entry
from c3.credit.magrpo import magrpo_credit
from c3.credit.mappo import mappo_credit
from c3.mas.rollout import grow_trees
from c3.mas.sampler import Sampling
from support.scripted_team import FunctionScorer, ScriptedSampler, make_question, make_team
from support.tree_shapes import tree_shape

TREE = tree_shape((2, 4))
REWARDS = [1, 1, 0, 1, 0, 0, 1, 0]
Q = [0.6, 0.4, 0.8, 0.6, 0.4, 0.6, 0.2, 0.4, 0.6, 0.4]
Z = [1, -1, 0.577, 0.577, -1.732, 0.577, -0.577, -0.577, 1.732, -0.577]
CHAINS = tree_shape((2, 1))  # episodes 0 -> 2 and 1 -> 3


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"standardise": False}, [0.5, -0.5, 0.333, 0.333, -1, 0.333, -0.333, -0.333, 1, -0.333]),
        (
            {"standardise": False, "baseline": "full_mean"},
            [0.25, -0.25, 0.25, 0.25, -0.75, 0.25, -0.25, -0.25, 0.75, -0.25],
        ),
        ({}, Z),
        ({"baseline": "full_mean"}, Z),
        (
            {"variant": "value_assisted", "standardise": False},
            [0.35, -0.35, 0.467, 0.4, -0.667, 0.4, -0.467, -0.4, 0.667, -0.4],
        ),
        ({"variant": "value_assisted"}, [1, -1, 0.670, 0.529, -1.729, 0.529, -0.670, -0.529, 1.729, -0.529]),
        ({"variant": "value_assisted", "baseline": "full_mean"}, Z),
        ({"variant": "value_assisted", "alpha": 0}, Z),
        ({"variant": "value_only", "standardise": False}, [0.2, -0.2, 0.267, 0, -0.267, 0, -0.267, 0, 0.267, 0]),
    ],
)
def test_the_worked_example(options, expected):
    assert c3_credit(TREE, REWARDS, values=Q, **options) == approx(expected, abs=6e-4)


def test_an_error_drops_out_of_means_and_baselines():
    rewards = [1, None, 0, 1, 0, None, None, None]
    assert mean_rewards(TREE, rewards)[:2] == approx([2 / 3, 0])
    expected = [2 / 3, -2 / 3, 0.5, None, -1, 0.5, 0, None, None, None]
    assert c3_credit(TREE, rewards, standardise=False) == approx(expected)


def test_a_subtree_of_errors_is_not_trained_and_leaves_its_sibling_alone():
    credits = c3_credit(TREE, [1, 0, 0, 0] + [None] * 4, variant="value_assisted", values=Q, standardise=False)
    assert credits[:2] == [0, None]
    assert credits[6:] == [None] * 4


@pytest.mark.parametrize("variant", ["reward_only", "value_assisted"])
def test_noise_in_q_or_kl_is_not_inflated_when_rewards_tie(variant):
    noise = [0.5 + 0.001 * node for node in range(10)]
    credits = c3_credit(TREE, [0.4] * 8, variant=variant, values=noise, penalties=noise)
    assert 0 < max(map(abs, credits)) < 0.01


def test_without_replay_a_role_is_one_group():
    credits = c3_credit(tree_shape((3, 1)), [1, 0, 0], standardise=False)
    assert credits == approx([1, -0.5, -0.5, 1, -0.5, -0.5])


def test_a_message_pays_its_own_kl_and_that_of_later_ones():
    penalties = [0.1, 0.0, 0.2, 0.4, 0.0, 0.0]
    credits = c3_credit(tree_shape((2, 2)), [0] * 4, penalties=penalties, standardise=False)
    assert credits == approx([-0.4, 0.4, 0.2, -0.2, 0, 0])


def test_magrpo_shares_one_standardised_return():
    z = [math.sqrt(2), -math.sqrt(0.5), -math.sqrt(0.5), None]
    assert magrpo_credit(tree_shape((4, 1)), [1, 0, 0, None]) == approx(z + z)
    rloo = magrpo_credit(tree_shape((3, 1)), [1, 0, 0], baseline="rloo")
    assert rloo[:3] == approx([1.5 * value for value in z[:3]])


def test_magrpo_charges_kl_to_the_episode_or_to_each_role():
    options = {"penalties": [0.2, 0, 0, 0.6], "standardise": False}
    assert magrpo_credit(CHAINS, [0, 0], **options) == approx([0.2, -0.2, 0.2, -0.2])
    assert magrpo_credit(CHAINS, [0, 0], unit="per_role", **options) == approx([-0.1, 0.1, 0.3, -0.3])
    assert max(magrpo_credit(CHAINS, [1, 1], penalties=[0.002, 0, 0, 0])) == approx(0.001)


def test_mappo_is_gae_over_roles():
    options = {"penalties": [[0.1, 0, 0.2, 0]], "gamma": 0.9, "lambd": 0.5, "standardise": False}
    (credits,), (targets,) = mappo_credit([CHAINS], [[1, None]], [[0.5, 0.5, 0.7, 0.1]], **options)
    last = 1 - 0.2 - 0.7
    first = -0.1 + 0.9 * 0.7 - 0.5 + 0.45 * last
    assert credits == approx([first, None, last, None])
    assert targets == approx([first + 0.5, None, 0.8, None])


@pytest.mark.parametrize(
    ("scope", "groups"),
    [
        ("global", [range(8)]),
        ("group", [range(4), range(4, 8)]),
        ("group_role", [(0, 1), (2, 3), (4, 5), (6, 7)]),
        ("episode", [(0, 2), (1, 3), (4, 6), (5, 7)]),
    ],
)
def test_mappo_standardises_within_its_scope_then_divides_by_length(scope, groups):
    lengths = [[1, 2, 3, 4], [5, 6, 7, 8]]
    values = [[0.5, 0.5, 0.9, 0.2], [0.1, 0.1, 0.3, 0.7]]
    credits, _ = mappo_credit([CHAINS] * 2, [[1, 0], [0.5, 1]], values, lengths=lengths, scope=scope)
    whole = [credit * (index + 1) for index, credit in enumerate(credits[0] + credits[1])]
    for group in groups:
        assert sum(whole[index] for index in group) == approx(0, abs=1e-9)
        assert sum(whole[index] ** 2 for index in group) == approx(len(group), rel=1e-4)


@pytest.mark.parametrize("estimator", GROUP_ESTIMATORS)
def test_ties_give_exactly_zero(estimator):
    assert group_credit([0.4, 0.4, None, 0.4], estimator) == [0, 0, None, 0]
    assert group_credit([None, 1], estimator) == [None, 0]
    assert group_credit([None], estimator) == [None]


@pytest.mark.parametrize(
    "call",
    [
        lambda: c3_credit(TREE, REWARDS[:-1]),
        lambda: c3_credit(TREE, REWARDS, variant="value_only"),
        lambda: c3_credit(TREE, REWARDS, baseline="rloo"),
        lambda: c3_credit(TREE, REWARDS, penalties=[0.0] * 8),
        lambda: magrpo_credit(TREE, REWARDS),
        lambda: mappo_credit([TREE], [REWARDS], [Q]),
        lambda: group_credit(REWARDS, "gae"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(call):
    with pytest.raises(ValueError):
        call()


def test_q_learns_every_prefix_of_every_judged_episode():
    assert q_targets(tree_shape((1, 3)), [2.0, None, -1.0]) == [(0, 1), (1, 1), (0, 0), (3, 0)]
    assert prior_logit([0, 0, 0]) == approx(math.log(0.125 / 0.875))
    assert prior_logit([]) == 0


@pytest.fixture
def tree(tmp_path):
    sampler = ScriptedSampler(lambda turn, index, rng: f"{turn.role[0]}{index}")
    scorer = FunctionScorer(lambda request: 1)
    return grow_trees([make_question()], make_team(tmp_path), (2, 4), sampler, scorer, Sampling(), 0)[0]


def test_q_reads_a_message_and_v_does_not(tree):
    before = "Question: Q1\n\n--- reasoner's Answer ---\nr1\n\n"
    assert q_text(tree, tree.nodes[9]) == before + "--- actor's Answer ---\na3\n\n"
    assert state_text(tree, tree.nodes[9]) == before + "Next role: actor\nStep: 1\n"


def test_the_ledger_counts_calls_and_each_prefill_once(tree):
    entry = ledger_entry([tree, tree], step=3, epoch=0, algorithm="c3", roles=["reasoner", "actor"], fanout=(2, 4))
    assert (entry["questions"], entry["budget"], entry["verifier_calls"]) == (2, 8, 16)
    assert entry["response_tokens_by_role"] == {"reasoner": 8, "actor": 32}
    assert entry["prompt_tokens"] == 2 * sum(len(tree.nodes[node].prompt_ids) for node in (0, 2, 6))
