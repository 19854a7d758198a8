"""What a second reward must not change: the groups that dynamic filtering keeps, and a dry run's lightness."""

from dataclasses import replace

import pytest

from c3.mas.judging import episode_verdict
from c3.mas.tree import Node, Tree
from c3.rewards.combine import combine
from c3.training.experiences import tree_group
from c3.training.scoring import rehearse_scoring
from c3.verifiers.base import Verdict, VerifierSpec
from openrlhf.settings import Settings
from openrlhf.trainer.ppo_utils.dynamic_filtering import DynamicFilter
from support.scripted_team import make_question


@pytest.mark.parametrize("roles", ["a", "ab"])
@pytest.mark.parametrize("weight", [0, 1, 5])
@pytest.mark.parametrize(("rights", "is_kept"), [((0, 0), False), ((1, 1), False), ((1, 0), True)])
def test_a_group_is_filtered_by_the_reward_that_decides_accuracy(rights, is_kept, weight, roles):
    specs = (VerifierSpec("math", weight=weight), VerifierSpec("length"))
    nodes = [Node(number, None, 0, "a", True) for number in range(2)]
    for node, right, length in zip(nodes, rights, (0.2, 0.9), strict=True):
        parts = [Verdict(right, "correct" if right else "incorrect"), Verdict(length, "incorrect")]
        node.verdict = episode_verdict(dict.fromkeys(roles, combine(specs, parts)), None)
    group = tree_group(Tree(replace(make_question(0), verifiers=specs), nodes), {})
    assert DynamicFilter().keeps(group.scores) == is_kept


def test_a_dry_run_loads_no_reward_model(tmp_path):
    (unchecked,) = rehearse_scoring(Settings(), [], [VerifierSpec("reward_model", {"model": str(tmp_path)})])
    assert str(tmp_path) in unchecked
