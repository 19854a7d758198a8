"""From verdicts to credits through the task's plugin: length shaping, GDPO and the batch's deviation."""

import random
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from c3.mas.roles import Role
from c3.mas.team import Team
from c3.mas.tree import Node, Tree
from c3.rewards.combine import combine
from c3.training.experiences import leaf_rewards, tree_group
from c3.training.method import Method
from c3.training.plugin import TaskPlugin
from c3.training.team_credit import TeamCredit
from c3.verifiers.base import Verdict, VerifierSpec
from openrlhf.settings import Settings, updated
from openrlhf.trainer.ppo_trainer_plugins import Batch
from openrlhf.trainer.ppo_utils.length_penalty import apply_length_penalties
from support.scripted_team import make_question

DUO = Team((Role("a"), Role("b")))
BUFFER = {"rollout.max_new_tokens": 10, "reward.overlong_buffer_len": 4}
STOP = "reward.stop_properly_penalty_coef"
GDPO = {"algo.advantage.normalize_each_reward": True}


def tree(*episodes, verifiers=()):
    """An episode is its reward or verdict, and then each message's role and length. One of 10 tokens is cut off."""
    nodes, tips = [], [None] * len(episodes)
    for depth in range(max(map(len, episodes)) - 1):
        for place, (verdict, *messages) in enumerate(episodes):
            for role, length in messages[depth : depth + 1]:
                node = Node(len(nodes), tips[place], depth, role, depth == len(messages) - 1, truncated=length == 10)
                node.prompt_ids, node.token_ids, tips[place] = [1] * 5, [2] * length, node.id
                if node.is_leaf:
                    node.verdict = verdict if isinstance(verdict, Verdict) else Verdict(verdict, "incorrect")
                nodes.append(node)
    return Tree(replace(make_question(0), verifiers=tuple(verifiers)), nodes)


def credited(trees, settings, team=DUO, algorithm="group_norm", trained="ab"):
    args, routes = updated(Settings(), settings), dict.fromkeys(trained, "policy")
    learner = SimpleNamespace(
        args=args, penalises_kl=False, kl_ctl=SimpleNamespace(value=0), spread_rewards=lambda *_: 0
    )
    plugin = TaskPlugin(None, args, team, Method(algorithm, (), {}, routes, 0, {}), None, None)
    plugin.trainer = SimpleNamespace(args=args, learners={"policy": learner}, text_critic=None)
    plugin.team_credit = TeamCredit(plugin.trainer, algorithm)
    groups = [tree_group(each, routes) for each in trees]
    for row in (row for group in groups for row in group.rows):
        row.kl = torch.zeros(1)
    plugin.advantages(Batch(1, 0, groups))
    return groups


def shaped(episode, settings, **options):
    return leaf_rewards(credited([tree(episode)], settings, **options)[0])[0]


@pytest.mark.parametrize(
    ("messages", "settings", "reward"),
    [
        ([("a", 8), ("b", 2)], BUFFER, 0.5),
        ([("a", 8), ("a", 7), ("a", 9)], BUFFER, -0.5),
        ([("a", 8), ("b", 7)], BUFFER | {"reward.shape_last_message_only": True}, 0.75),
        ([("a", 10), ("b", 2)], {STOP: 0.5}, 0.5),
        ([("a", 10), ("b", 10)], {STOP: 0.5}, 0.5),
        ([("a", 10), ("b", 2)], {STOP: -0.3}, -0.3),
        ([("a", 10), ("b", 2)], {STOP: 0.5, "reward.shape_last_message_only": True}, 1),
        ([("a", 8), ("frozen", 10)], BUFFER | {STOP: 0.0}, 0.5),
        ([("a", 9)], {"data.max_len": 15, "reward.overlong_buffer_len": 0.2}, 0.5),
        ([("a", 10)], BUFFER | {"reward.overlong_buffer_len": 0}, 1),
    ],
)
def test_every_trained_message_shapes_its_episodes_reward(messages, settings, reward):
    assert shaped((1, *messages), settings) == pytest.approx(reward)


def test_a_role_is_measured_against_its_own_limit():
    team = Team((Role("a", max_new_tokens=5), Role("b", max_new_tokens=20)))
    lengths = [("a", 3), ("a", 4), ("a", 5), ("b", 16), ("b", 18)]
    assert [shaped((1, message), BUFFER, team=team) for message in lengths] == [1, 0.5, 0, 1, 0.5]


@pytest.mark.parametrize("algorithm", ["c3", "magrpo"])
def test_a_team_learns_against_a_long_first_message(algorithm):
    both = tree((1, ("a", 9), ("b", 2)), (1, ("a", 2), ("b", 2)))
    credited([both], BUFFER, algorithm=algorithm)
    assert both.nodes[0].credit < 0 < both.nodes[1].credit


@pytest.mark.parametrize("seed", range(40))
def test_a_single_message_is_shaped_as_upstream_shapes_it(seed):
    draws = random.Random(seed)
    settings = {
        "rollout.max_new_tokens": draws.choice([10, None]),
        "data.max_len": 15,
        "reward.overlong_buffer_len": draws.choice([None, 1, 7.5, 10]),
        "reward.overlong_penalty_factor": draws.random() * 2,
        STOP: draws.choice([None, 0.0, 0.3, -0.5]),
    }
    answers = tree(*((draws.uniform(-1, 1), ("a", length)) for length in range(1, 11)))
    theirs = tree_group(answers, {"a": "policy"})
    apply_length_penalties(theirs.rows, updated(Settings(), settings))
    assert leaf_rewards(credited([answers], settings)[0]) == pytest.approx(leaf_rewards(theirs))


def judged(parts, weights):
    """One tree for each group in `parts`, which is by group, response and reward."""
    specs = [VerifierSpec("math", weight=weight, label=f"part{n}") for n, weight in enumerate(weights)]
    verdicts = [
        [combine(specs, [Verdict(part, "incorrect") for part in own]) for own in group] for group in parts.tolist()
    ]
    return [tree(*((verdict, ("a", 2)) for verdict in group), verifiers=specs) for group in verdicts]


def credits_of(trees):
    return torch.tensor([[leaf.credit for leaf in each.leaves] for each in trees], dtype=torch.float64)


@pytest.mark.parametrize("seed", range(30))
def test_gdpo_and_the_batchs_deviation_follow_their_formulas(seed):
    draws, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    weights = [draws.choice([1, 0.2, 3, -1]) for _ in range(draws.randint(1, 3))]
    parts = torch.randint(0, 2, (3, 4, len(weights)), generator=generator).double() * draws.choice([1, 2.5])
    normalised = (parts - parts.mean(1, keepdim=True)) / (parts.std(1, keepdim=True) + 1e-9)
    summed, totals = (each @ torch.tensor(weights, dtype=torch.float64) for each in (normalised, parts))
    expected = [
        (GDPO, (summed - summed.mean()) / (summed.std() + 1e-9)),
        ({"algo.advantage.std_scope": "batch"}, (totals - totals.mean(1, keepdim=True)) / (totals.std() + 1e-9)),
    ]
    for settings, advantages in expected:
        credited(trees := judged(parts, weights), settings)
        torch.testing.assert_close(credits_of(trees), advantages, rtol=0, atol=1e-6)


def test_gdpo_tells_apart_groups_that_grpo_takes_for_the_same():
    trees = judged(torch.tensor([[[0, 0], [0, 1]], [[0, 0], [1, 1]]]), [1, 1])
    credited(trees, {})
    assert credits_of(trees)[1, 1] == pytest.approx(credits_of(trees)[0, 1])
    credited(trees, GDPO)
    assert credits_of(trees)[1, 1] == pytest.approx(2 * credits_of(trees)[0, 1])


def test_gdpo_leaves_out_errors_counts_the_environment_and_keeps_a_penaltys_size():
    def earned(verifiers, environments):
        return Verdict(verifiers + environments, "incorrect", info={"rewards": {"environment": environments}})

    episodes = [(earned(1, 100), ("a", 2)), (Verdict.error("away"), ("a", 2)), (earned(0, 0), ("a", 7))]
    (group,) = credited([tree(*episodes, verifiers=[VerifierSpec("math")])], GDPO | BUFFER)
    assert leaf_rewards(group) == pytest.approx([2**0.5, None, -(2**0.5) - 0.25])


def test_under_gdpo_a_cut_response_still_loses_its_reward():
    answers = tree((1, ("a", 10)), (0, ("a", 2)), verifiers=[VerifierSpec("math")])
    credited([answers], GDPO | {STOP: 0.0})
    assert [leaf.credit for leaf in answers.leaves] == [0, 0]
