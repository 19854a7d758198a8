"""Lays out the trees of the rollout browser, within a budget that keeps the page small."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import fmean

from c3.mas.tree import Node
from c3.report.rollouts import Sample, SavedTree
from c3.report.run import Run
from c3.report.texts import LONGEST_TEXT, Shown, shorten, shown_parts

MOST_BRANCHES = 40
MOST_TURNS = 12
MOST_CALLS = 6
LONGEST_RESULT = 800
_CHARACTERS_PER_PAGE = 3_000_000
_MARKUP_PER_NODE = 500


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str
    status: str
    """Its result's, or "not run"."""
    result: str
    cut: bool = False
    seconds: float = 0.0


@dataclass(frozen=True)
class Card:
    node: Node
    shown: Shown
    calls: list[Call]
    turns_left_out: int = 0
    """Just before this one."""


@dataclass(frozen=True)
class Branch:
    """A message and those that follow it, up to the next choice between alternatives."""

    cards: list[Card]
    children: list[Branch]
    mean_reward: float | None
    """Over all the leaves below it, drawn or not."""


@dataclass(frozen=True)
class DrawnTree:
    tree: SavedTree
    branches: list[Branch]
    nodes_left_out: int
    size: int


@dataclass(frozen=True)
class Shelf:
    """The trees of one run at one step."""

    run: Run
    sample: Sample
    trees: list[DrawnTree]


def fill_shelves(runs: Sequence[Run]) -> list[Shelf]:
    samples = [(run, sample) for run in runs for sample in run.training[::-1] + run.evaluation[::-1]]
    shelves = []
    for run, sample in samples:
        room, trees = _CHARACTERS_PER_PAGE // len(samples), []
        for tree in sample.trees:
            if room > 0:
                trees.append(drawn := _draw(tree, room))
                room -= drawn.size + 2 * _MARKUP_PER_NODE + min(len(tree.question.text), LONGEST_TEXT)
        shelves.append(Shelf(run, sample, trees))
    return shelves


def _draw(tree: SavedTree, room: int) -> DrawnTree:
    children: dict[int | None, list[Node]] = defaultdict(list)
    rewards: dict[int | None, list[float]] = defaultdict(list)
    for node in tree.nodes:
        children[node.parent].append(node)
    for node in reversed(tree.nodes):
        if node.is_leaf and node.verdict and node.verdict.reward is not None:
            rewards[node.id].append(node.verdict.reward)
        rewards[node.parent] += rewards[node.id]
    count = size = 0
    left_out = len(tree.nodes)

    def grow(parent: int | None) -> list[Branch]:
        nonlocal count, size, left_out
        branches = []
        for node in children.pop(parent, []):
            if count == MOST_BRANCHES or size > room:
                break
            turns = [node]
            while len(children[turns[-1].id]) == 1:
                turns += children.pop(turns[-1].id)
            cards = _cards(turns)
            count, size, left_out = count + 1, size + sum(map(_size, cards)), left_out - len(turns)
            branches.append(Branch(cards, grow(turns[-1].id), fmean(rewards[node.id]) if rewards[node.id] else None))
        return branches

    branches = grow(None)
    return DrawnTree(tree, branches, left_out, size)


def _cards(turns: list[Node]) -> list[Card]:
    """Of many turns, the first and the last."""
    half, left_out = MOST_TURNS // 2, max(0, len(turns) - MOST_TURNS)
    kept = turns[:half] + turns[half + left_out :]
    return [Card(node, shown_parts(node), _calls(node), left_out * (index == half)) for index, node in enumerate(kept)]


def _calls(node: Node) -> list[Call]:
    calls = []
    for call, result in zip_longest(node.calls[:MOST_CALLS], node.results[: min(len(node.calls), MOST_CALLS)]):
        arguments = ", ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in call.arguments.items())
        status, text = (result.status, result.content) if result else ("not run", call.problem or "")
        timing = (result.cut, result.seconds) if result else (False, 0.0)
        calls.append(
            Call(call.name, shorten(arguments, LONGEST_RESULT), status, shorten(text, LONGEST_RESULT), *timing)
        )
    return calls


def _size(card: Card) -> int:
    texts = sum(
        min(len(text or ""), LONGEST_TEXT) for text in (card.shown.thinking, card.shown.answer, card.node.observation)
    )
    return _MARKUP_PER_NODE + texts + sum(_MARKUP_PER_NODE + len(one.arguments) + len(one.result) for one in card.calls)
