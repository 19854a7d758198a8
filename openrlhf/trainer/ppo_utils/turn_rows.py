"""Rows of multi-turn episodes. Each holds one turn and all that it saw, so a later one often begins with an earlier."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from openrlhf.packing.tree import common_length
from openrlhf.trainer.ppo_utils.experience import Experience

_ACTION_FIELDS = (
    "action_mask",
    "action_log_probs",
    "base_action_log_probs",
    "rollout_log_probs",
    "values",
    "returns",
    "advantages",
)


@dataclass
class TurnRow(Experience):
    tree: object = None
    """The same object in all rows of one rollout tree."""
    turns: tuple[Experience, ...] = ()
    """The rows that were joined into this one, if any."""


def as_turns(rows: Sequence[Experience]) -> list[Experience]:
    """The rows of one multi-turn tree, marked so that they are planned together."""
    tree = object()
    return [TurnRow(**vars(row), tree=tree) for row in rows]


def tree_of(row: Experience) -> object:
    """None for a row of a single-turn tree."""
    return row.tree if isinstance(row, TurnRow) else None


def turns_of(row: Experience) -> Sequence[Experience]:
    return row.turns if isinstance(row, TurnRow) and row.turns else (row,)


def token_ids(row: Experience) -> NDArray[np.int64]:
    return np.asarray(row.sequences.numpy()[0])


def chains(rows: Sequence[Experience]) -> list[list[Experience]]:
    """One tree's rows in runs where each row's prompt begins with the whole row before it.

    A turn that several branches continue is in one run only. Runs are in depth-first order, as a prefix tree has them.
    """
    ended: list[tuple[int, list[Experience]]] = []
    # The runs whose last row begins the current one, shortest first, each with that row's place in the order.
    growing: list[tuple[int, list[Experience]]] = []
    previous = np.empty(0, np.int64)
    for place, row in enumerate(sorted(rows, key=lambda row: token_ids(row).tobytes())):
        common, previous = common_length(previous, token_ids(row)), token_ids(row)
        while growing and _length(growing[-1][1]) > common:
            ended.append(growing.pop())
        prompt = _first_action(row) + 1
        parent = next((n for n in reversed(range(len(growing))) if _length(growing[n][1]) <= prompt), None)
        growing.append((place, [row] if parent is None else [*growing.pop(parent)[1], row]))
    return [chain for _, chain in sorted(ended + growing, key=lambda each: each[0])]


def join_turns(rows: Sequence[Experience]) -> list[Experience]:
    """Each chain of turns as one row, whose action mask covers what they sampled. Other rows stay as they are."""
    joined: list[Experience] = []
    for tree, members in itertools.groupby(rows, key=tree_of):
        own = list(members)
        joined += own if tree is None else map(_join, chains(own))
    return joined


def _join(chain: list[Experience]) -> Experience:
    *earlier, last = chain
    if not earlier:
        return last
    fields = {name: value.clone() for name in _ACTION_FIELDS if (value := getattr(last, name)) is not None}
    for row in earlier:
        own = slice(_first_action(row), row.action_mask.shape[1])
        for name, value in fields.items():
            value[0, own] = getattr(row, name)[0, own]
    return replace(last, **fields, response_length=sum(row.response_length for row in chain), turns=tuple(chain))


def _first_action(row: Experience) -> int:
    """Read from the mask, which a plugin may have changed."""
    return int(row.action_mask.numpy().argmax()) if row.action_mask.numel() else 0


def _length(chain: list[Experience]) -> int:
    return int(chain[-1].sequences.shape[1])
