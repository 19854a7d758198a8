"""Turns, calls, failures and causes of ending, for training and evaluation alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from c3.mas.tree import Tree


def episode_metrics(trees: Sequence[Tree]) -> dict[str, float]:
    """Means per episode, and rates per call. A call that several episodes share counts once in the rates."""
    episodes = [tree.path(leaf) for tree in trees for leaf in tree.leaves]
    if not episodes:
        return {}
    metrics = {
        "episode/turns_mean": fmean(map(len, episodes)),
        "episode/tokens_mean": fmean(sum(node.tokens for node in nodes) for nodes in episodes),
        "episode/calls_mean": fmean(sum(len(node.calls) for node in nodes) for nodes in episodes),
    }
    ends = Counter(nodes[-1].end for nodes in episodes)
    metrics |= {f"episode/end/{end}": count / len(episodes) for end, count in sorted(ends.items()) if end}
    if results := [result for tree in trees for node in tree.nodes for result in node.results]:
        failures = Counter(result.status for result in results if result.status != "ok")
        metrics["tools/calls"] = len(results)
        metrics["tools/failure_rate"] = failures.total() / len(results)
        metrics |= {f"tools/{status}_rate": count / len(results) for status, count in sorted(failures.items())}
        metrics["tools/cut_rate"] = fmean(result.cut for result in results)
        metrics["tools/seconds_mean"] = sum(result.seconds for result in results) / len(episodes)
    return metrics
