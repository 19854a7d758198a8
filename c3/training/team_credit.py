"""Gives each message of a batch of trees its credit, and trains the critic that the algorithm has."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from c3.credit.counterfactual import c3_credit
from c3.credit.critics import prior_logit, q_targets, q_text, state_text
from c3.credit.magrpo import magrpo_credit, token_normalized
from c3.credit.mappo import mappo_credit
from c3.credit.shape import Credits
from c3.mas.tree import Node, Tree
from openrlhf.trainer.batch_feed import step_seed
from openrlhf.trainer.text_critic import Example

if TYPE_CHECKING:
    from openrlhf.trainer.plugin_trainer import PluginTrainer


@dataclass(frozen=True)
class Outcome:
    tree: Tree
    rewards: list[float | None]
    """One a leaf, after bonuses, length penalties and clipping."""
    penalties: list[float]
    """Each message's summed KL penalty."""
    trained_tokens: Sequence[int] = ()
    """Each message's response tokens, or 0 if it trains no policy."""


class TeamCredit:
    def __init__(self, trainer: PluginTrainer, algorithm: str, budget: int | None = None) -> None:
        """`budget` is given for multi-turn episodes, as `c3_credit` takes it."""
        self.args, self.critic = trainer.args, trainer.text_critic
        self.algorithm, self.budget = algorithm, budget
        self.standardise = not self.args.algo.advantage.no_std_norm
        self.q_offset = 0.0
        """The prior logit that the Q critic was last trained with, which scoring must add too."""

    def assign(self, outcomes: Sequence[Outcome], step: int) -> tuple[list[Credits], dict[str, float]]:
        """The credits by tree and node, and the critic's metrics."""
        options = self.args.c3
        if self.algorithm == "mappo":
            return self._mappo(outcomes, step)
        if self.algorithm == "magrpo":
            credits = [
                magrpo_credit(
                    outcome.tree.parents,
                    outcome.rewards,
                    baseline=options.magrpo_baseline,
                    unit=options.magrpo_unit,
                    penalties=outcome.penalties,
                    standardise=self.standardise,
                )
                for outcome in outcomes
            ]
            if options.magrpo_token_normalize:
                tokens = [outcome.trained_tokens for outcome in outcomes]
                credits = token_normalized(credits, tokens, [outcome.rewards for outcome in outcomes])
            return credits, {}
        return self._c3(outcomes, step)

    def _c3(self, outcomes: Sequence[Outcome], step: int) -> tuple[list[Credits], dict[str, float]]:
        options = self.args.c3
        assert options.credit_variant != "pooled"
        texts = self._value_nodes(outcomes, q_text, options.q_max_len, self._probability) if self.critic else []
        credits = [
            c3_credit(
                outcome.tree.parents,
                outcome.rewards,
                variant=options.credit_variant,
                baseline=options.baseline_mode,
                alpha=options.va_alpha,
                values=_values(outcome.tree) if self.critic else None,
                penalties=outcome.penalties,
                standardise=self.standardise,
                budget=self.budget,
            )
            for outcome in outcomes
        ]
        pairs = [
            (ids[node], target)
            for outcome, ids in zip(outcomes, texts, strict=False)
            for node, target in q_targets(outcome.tree.parents, outcome.rewards)
        ]
        if self.critic is None or not pairs:
            return credits, {}
        self.q_offset = prior_logit([target for _, target in pairs])
        examples = [Example(ids, target, self.q_offset) for ids, target in pairs]
        draws, size = random.Random(step_seed(self.args.train.seed, step)), min(options.q_batch_size, len(examples))
        return credits, self.critic.fit(
            [draws.sample(examples, size) for _ in range(options.q_updates)], options.q_loss
        )

    def _mappo(self, outcomes: Sequence[Outcome], step: int) -> tuple[list[Credits], dict[str, float]]:
        assert self.critic is not None
        options, trees = self.args.c3, [outcome.tree for outcome in outcomes]
        texts = self._value_nodes(outcomes, state_text, options.mappo_max_len, float)
        lengths = [[node.tokens for node in tree.nodes] for tree in trees]
        credits, targets = mappo_credit(
            [tree.parents for tree in trees],
            [outcome.rewards for outcome in outcomes],
            [_values(tree) for tree in trees],
            penalties=[outcome.penalties for outcome in outcomes],
            lengths=None if options.mappo_no_token_normalize else lengths,
            gamma=self.args.algo.advantage.gamma,
            lambd=self.args.algo.advantage.lambd,
            scope=options.mappo_scope,
            standardise=self.standardise,
        )
        examples = [
            Example(ids, target, value)
            for tree, tree_texts, tree_targets in zip(trees, texts, targets, strict=True)
            for ids, target, value in zip(tree_texts, tree_targets, _values(tree), strict=True)
            if target is not None
        ]
        draws, batches = random.Random(step_seed(self.args.train.seed, step)), []
        for _ in range(self.args.train.max_epochs * options.mappo_critic_passes if examples else 0):
            shuffled, size = draws.sample(examples, len(examples)), self.args.train.batch_size or len(examples)
            batches += [shuffled[start : start + size] for start in range(0, len(shuffled), size)]
        return credits, self.critic.fit(batches, "value")

    def _value_nodes(
        self,
        outcomes: Sequence[Outcome],
        text: Callable[[Tree, Node], str],
        max_len: int,
        read: Callable[[float], float],
    ) -> list[list[list[int]]]:
        """Set each node's `value`, and return the tokens that the critic read, by tree and node."""
        assert self.critic is not None
        trees = [outcome.tree for outcome in outcomes]
        read_by_critic = [[text(tree, node) for node in tree.nodes] for tree in map(Tree.as_shared, trees)]
        batches = [self.critic.tokenizer(texts, verbose=False) for texts in read_by_critic]
        texts = [[ids[-min(max_len, self.critic.max_len) :] for ids in batch["input_ids"]] for batch in batches]
        outputs = self.critic.values([ids for tree in texts for ids in tree])
        for node, output in zip((node for tree in trees for node in tree.nodes), outputs, strict=True):
            node.value = read(output)
        return texts

    def _probability(self, output: float) -> float:
        return 0.5 + 0.5 * math.tanh((output + self.q_offset) / 2)


def _values(tree: Tree) -> list[float]:
    return [node.value or 0.0 for node in tree.nodes]
