"""How long and how alike a step's rewarded answers are. A policy that games its verifier shows in these first."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from c3.mas.tree import Node, Tree

_CHARACTERS_COMPARED = 2_000
_WORD = re.compile(r"[\u3040-\u9fff]|\w+|\S")  # Chinese and Japanese have no spaces.


def rewarded_metrics(trees: Sequence[Tree]) -> dict[str, float]:
    """Likeness is measured between prompts, since the right answers to one prompt may well agree."""
    rewarded = [(tree, leaves) for tree in trees if (leaves := _rewarded(tree))]
    if not rewarded:
        return {}
    lengths = [sum(node.tokens for node in tree.path(leaf)) for tree, leaves in rewarded for leaf in leaves]
    metrics = {"rewarded_length_mean": fmean(lengths)}
    phrases = {tree.question.id: _word_pairs(leaves[0].text) for tree, leaves in rewarded}
    if shares := [len(one & other) / len(one | other) for one, other in pairwise(phrases.values())]:
        metrics["rewarded_similarity"] = fmean(shares)
    return metrics


def _rewarded(tree: Tree) -> list[Node]:
    """Correct, or paid more than the mean of its group."""
    paid = [(leaf, one.status, one.reward) for leaf in tree.leaves if (one := leaf.verdict) and one.reward is not None]
    mean = fmean(reward for *_, reward in paid) if paid else 0.0
    return [leaf for leaf, status, reward in paid if status == "correct" or reward > mean + 1e-9]


def _word_pairs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(["", *_WORD.findall(text[-_CHARACTERS_COMPARED:]), ""]))
