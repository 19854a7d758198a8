"""What the critics read and learn: C3's Q after a message, and MAPPO's V before one."""

from __future__ import annotations

import math
from collections.abc import Sequence

from c3.credit.shape import Rewards, Shape, episodes
from c3.mas.tree import Node, Tree


def q_text(tree: Tree, node: Node) -> str:
    """The question and every message through `node`."""
    return _transcript(tree, node, tree.path(node))


def state_text(tree: Tree, node: Node) -> str:
    """The question, the messages before `node`, and whose turn it is."""
    return _transcript(tree, node, tree.path(node)[:-1]) + f"Next role: {node.role}\nStep: {node.depth}\n"


def q_targets(shape: Shape, rewards: Rewards) -> list[tuple[int, float]]:
    """(node, target) pairs: every prefix of every episode, against its reward clipped to [0, 1]."""
    return [(node, min(max(reward, 0.0), 1.0)) for path, reward in episodes(shape, rewards) for node in path]


def prior_logit(targets: Sequence[float]) -> float:
    """The logit of the smoothed mean target. Add it to the critic's output in training and in scoring alike."""
    prior = (math.fsum(targets) + 0.5) / (len(targets) + 1)
    return math.log(prior / (1 - prior))


def _transcript(tree: Tree, last: Node, nodes: Sequence[Node]) -> str:
    answers = "".join(f"--- {node.role}'s Answer ---\n{node.text}\n\n{_reply(node)}" for node in nodes)
    return f"Question: {tree.question.text}{tree.path(last)[0].context}\n\n{answers}"


def _reply(node: Node) -> str:
    replies = [*(result.content for result in node.results), *filter(None, [node.observation])]
    return "".join(f"--- Observation ---\n{reply}\n\n" for reply in replies)
