"""One update of a recipe by the real workers, beside the same responses on a plain model."""

import random

import pytest
import torch
from transformers import AutoModelForCausalLM

from c3.mas.tree import Node, Tree
from c3.verifiers.base import Verdict
from support.recipe_losses import KL, LIMIT, Response, log_probs
from support.scripted_team import make_question
from support.training import weights
from support.worker_bench import RATE, assert_same_change, exported, flat_trees, setup, take_step

# How far a token's old log-prob may lie from its new one: each clips some and leaves others.
DRIFT = {"gspo": 2e-3, "cispo": 2.5, "rloo": 0.2}


def single_turns():
    """With ties, errors, a response in DAPO's buffer and one that is cut off."""
    trees = flat_trees()
    for node, length in zip(trees[0].nodes, (LIMIT, LIMIT - 1), strict=False):
        node.token_ids, node.truncated = list(range(20, 20 + length)), length == LIMIT
    return trees


def episodes():
    """Of one to three turns, each continuing the last after a tool's result."""
    draws, trees = random.Random(0), []
    for number, rewards in enumerate([[1, 0, 0.5], [-1, 1, -1]]):
        nodes, tips = [], dict.fromkeys(range(3))
        for turn in range(3):
            for place, parent in list(tips.items())[turn:]:
                node = tips[place] = Node(len(nodes), parent and parent.id, turn, "policy", place == turn, turn=turn)
                node.prompt_ids = [*parent.prompt_ids, *parent.token_ids, 7] if parent else [5, 6, 9 + number]
                node.token_ids = draws.choices(range(3, 200), k=draws.randint(1, 2))
                node.verdict = Verdict(rewards[place], "incorrect") if node.is_leaf else None
                nodes.append(node)
        trees.append(Tree(make_question(number), nodes))
    return trees


class Update:
    def __init__(self, bench, folder, models, recipe, ranks, trees, drift=None):
        self.start, other = models
        settings = {"rollout__max_new_tokens": LIMIT, "train__updates_per_step": 1, "train__micro_batch_size": 3}
        settings |= {"recipe": recipe, "algo__kl__init_coef": KL.get(recipe, 0)}
        plugin, learner = setup(bench, folder, self.start, ranks, reference=other, **settings)
        plugin.team = plugin.team.under(plugin.args)
        self.model, reference = map(AutoModelForCausalLM.from_pretrained, models)
        nodes = [node for tree in trees for node in tree.nodes]
        new = {id(node): log_probs(self.model, node) for node in nodes}
        noise, drift = torch.Generator().manual_seed(0), DRIFT.get(recipe, 0.5) if drift is None else drift
        old = {key: own.detach() + drift * (2 * torch.rand(len(own), generator=noise) - 1) for key, own in new.items()}

        def age(rows):
            for row, node in zip(rows, nodes, strict=True):
                row.action_log_probs = torch.zeros(row.action_mask.shape).masked_scatter(
                    row.action_mask.bool(), old[id(node)]
                )

        _, self.metrics = take_step(plugin, learner, trees, age)
        self.trained = exported(learner.policy, folder / "out")
        self.loss = self.metrics["policy_loss"]
        if learner.args.algo.kl.use_loss:
            self.loss += KL[recipe] * self.metrics.get("kl_loss", self.metrics["kl"])
        self.responses = [
            Response(
                number,
                leaf.verdict.reward,
                leaf.truncated,
                *(torch.cat([own[id(node)] for node in tree.path(leaf)]) for own in (new, old)),
                torch.cat([log_probs(reference, node).detach() for node in tree.path(leaf)]),
            )
            for number, tree in enumerate(trees)
            for leaf in tree.leaves
            if leaf.verdict.reward is not None
        ]

    def assert_follows(self, loss):
        self.assert_has_gradient_of(loss)
        assert self.loss == pytest.approx(loss.item(), rel=1e-3, abs=1e-5)

    def assert_has_gradient_of(self, loss):
        named = dict(self.model.named_parameters())
        gradients = torch.autograd.grad(loss, list(named.values()), retain_graph=True)
        by_hand = {name: named[name].detach() - RATE * each for name, each in zip(named, gradients, strict=True)}
        assert_same_change(weights(self.start), self.trained, by_hand)
