"""The metrics that the verifiers of some trees declare."""

from __future__ import annotations

from collections.abc import Sequence

from c3.evaluation.statistics import Estimate, average, proportion
from c3.mas.tree import Tree
from c3.verifiers.groups import JudgedGroup, Mean, Phase, Share
from c3.verifiers.hooks import declared_metrics


def judged_group(tree: Tree) -> JudgedGroup:
    return JudgedGroup(tree.question.row, [leaf.text for leaf in tree.leaves], tree.verdicts)


def with_verifier_metrics(metrics: dict[str, float], trees: Sequence[Tree], phase: Phase) -> dict[str, float]:
    """A verifier's figure never replaces one of ours. Only an evaluation gives intervals."""
    declared: dict[str, float] = {}
    groups = [(tree.question.verifiers, judged_group(tree)) for tree in trees]
    for name, figure in declared_metrics(groups, phase).items():
        if name not in metrics:
            estimate = _estimate(figure)
            declared |= {name: estimate.value} if phase == "training" else estimate.named(name)
    return metrics | declared


def _estimate(figure: float | Mean | Share) -> Estimate:
    if isinstance(figure, Mean):
        return average(list(map(float, figure.numbers)))
    if isinstance(figure, Share):
        return proportion(list(map(float, figure.hits)), list(map(int, figure.trials)))
    return Estimate(figure)
