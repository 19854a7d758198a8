"""Turns rollout trees into the trainer's rows, and rewards on those rows into advantages."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

import torch

from c3.credit.group import GROUP_ESTIMATORS, batch_scaled_credit, group_credit
from c3.credit.shape import Credits, leaves, path_to
from c3.mas.tree import Tree
from c3.training.filter_scores import filter_score
from c3.training.team_credit import Outcome
from openrlhf.trainer.ppo_trainer_plugins import UNTRAINED, Group
from openrlhf.trainer.ppo_utils.batch_plan import EPISODE_SHARE, make_row
from openrlhf.trainer.ppo_utils.turn_rows import as_turns

if TYPE_CHECKING:
    from openrlhf.trainer.learner import Learner
    from openrlhf.trainer.ppo_utils.experience import Experience


@dataclass(frozen=True)
class Origin:
    """The message that a row trains on. It is the row's `labels[0]`."""

    question: str
    node: int
    parent: int | None
    depth: int
    role: str
    is_leaf: bool
    context: str


def tree_group(tree: Tree, policy_of_role: Mapping[str, str], temperatures: Mapping[str, float] | None = None) -> Group:
    """One row a node, in the same order, holding the very tokens that were sampled. Some roles have `temperatures`."""
    if tree.paused:
        return Group([], [], [], tree, is_finished=False)
    rows, temperatures = [], temperatures or {}
    policies = [policy_of_role.get(node.role, UNTRAINED) if node.token_ids else UNTRAINED for node in tree.nodes]
    for node, policy in zip(tree.nodes, policies, strict=True):
        # An untrained message keeps an empty row, which holds its episode's reward if it is a leaf.
        tokens = ([0], []) if policy == UNTRAINED else (node.prompt_ids, node.token_ids)
        row = make_row(*tokens, node.truncated, node.log_probs, temperatures.get(node.role))
        row.labels = [Origin(tree.question.id, node.id, node.parent, node.depth, node.role, node.is_leaf, node.context)]
        if node.verdict is not None and node.verdict.reward is not None:
            row.rewards = torch.tensor([node.verdict.reward], dtype=torch.float64)
        rows.append(row)
    if len(tree.leaves) < len(rows):
        _share_episodes(tree, rows, policies)
    if any(node.turn or node.round for node in tree.nodes):
        rows = as_turns(rows)
    scores = [filter_score(tree.question.verifiers, verdict) for verdict in tree.verdicts]
    return Group(rows, policies, scores, tree)


def _share_episodes(tree: Tree, rows: Sequence[Experience], policies: Sequence[str]) -> None:
    """Each episode counts once for each policy, in equal parts over the messages that the policy wrote in it."""
    for path in map(tree.path, tree.leaves):
        messages = Counter(policies[node.id] for node in path)
        for node in path:
            info = rows[node.id].info
            info[EPISODE_SHARE] = info.get(EPISODE_SHARE, 0) + 1 / messages[policies[node.id]]


def leaf_rewards(group: Group) -> list[float | None]:
    return [None if row.rewards is None else float(row.rewards) for row in group.rows if row.labels[0].is_leaf]


def outcome(group: Group, learners: Mapping[str, Learner], clip_range: Sequence[float]) -> Outcome:
    low, high = clip_range
    rewards = [None if reward is None else min(max(reward, low), high) for reward in leaf_rewards(group)]
    penalties = [
        0.0 if policy == UNTRAINED else learners[policy].kl_ctl.value * float(row.kl.sum())
        for policy, row in zip(group.policies, group.rows, strict=True)
    ]
    tokens = [
        0 if policy == UNTRAINED else node.tokens
        for policy, node in zip(group.policies, group.source.nodes, strict=True)
    ]
    return Outcome(group.source, rewards, penalties, tokens)


def copy_credits_to_tokens(groups: Sequence[Group], credits: Sequence[Credits]) -> None:
    for group, own in zip(groups, credits, strict=True):
        for row, credit in zip(group.rows, own, strict=True):
            row.advantages = None if credit is None else row.action_mask * float(credit)


def single_agent_credits(
    groups: Sequence[Group], estimator: str, learner: Learner
) -> tuple[list[Credits], list[Credits]]:
    """Subtract the estimator's baseline without the failed verdicts, and let upstream do the per-token part.

    Gives the credits by episode and by message. Every turn has its episode's.
    """
    advantage = learner.args.algo.advantage
    # Where a response is one action, its whole KL is part of its reward, and so of the others' baseline.
    hold_kl = learner.penalises_kl and learner.args.actor.policy_loss_type == "rloo"
    credits = [_rewards_less_kl(group, learner) if hold_kl else leaf_rewards(group) for group in groups]
    if estimator == "group_norm" and (advantage.std_scope == "batch" or advantage.normalize_each_reward):
        credits = batch_scaled_credit(credits)
    elif estimator in GROUP_ESTIMATORS:
        credits = [group_credit(rewards, estimator) for rewards in credits]
    elif estimator == "flash_reinforce":
        mean = fmean([reward for rewards in credits for reward in rewards if reward is not None] or [0.0])
        credits = [[None if reward is None else reward - mean for reward in rewards] for rewards in credits]
    by_message = [_along_episodes(group.source, own) for group, own in zip(groups, credits, strict=True)]
    scored = [
        (row, credit)
        for group, own in zip(groups, by_message, strict=True)
        for row, credit in zip(group.rows, own, strict=True)
        if credit is not None
    ]
    learner.spread_rewards([row for row, _ in scored], [credit for _, credit in scored], hold_kl)
    return credits, by_message


def _rewards_less_kl(group: Group, learner: Learner) -> Credits:
    tree: Tree = group.source
    kl = [
        0.0 if policy == UNTRAINED else float(row.kl.sum())
        for policy, row in zip(group.policies, group.rows, strict=True)
    ]
    return [
        None if reward is None else reward - learner.kl_ctl.value * sum(kl[node.id] for node in tree.path(leaf))
        for leaf, reward in zip(tree.leaves, leaf_rewards(group), strict=True)
    ]


def _along_episodes(tree: Tree, credits: Credits) -> Credits:
    shape = tree.parents
    found = {node: credit for leaf, credit in zip(leaves(shape), credits, strict=True) for node in path_to(shape, leaf)}
    return [found[node] for node in range(len(shape))]
