"""Divides rows among optimizer steps, ranks and micro-batches, losing none and keeping related rows together."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from openrlhf.packing.tree import common_length
from openrlhf.trainer.ppo_utils.experience import Experience
from openrlhf.trainer.ppo_utils.turn_rows import chains, join_turns, token_ids, tree_of

EPISODE_SHARE = "episode_share"
"""The key in a row's `info` of how many episodes it counts for, where that is not 1."""


@dataclass
class MicroBatch:
    experience: Experience
    rows: int
    """0 for a filler, which gives a rank with less work as many passes as the others."""
    temperature: float | None = None
    episodes: float = math.inf
    """In its whole optimizer step, which a loss that sums tokens divides by. Infinite for a filler."""


@dataclass
class OptimizerStep:
    """One rank's part of a step."""

    micro_batches: list[MicroBatch]
    rows: int
    tokens: int
    """With `rows`, the loss's denominator: the total over all ranks, skipped rows included."""


@dataclass(frozen=True)
class Capacity:
    """What a group of workers takes in one pass."""

    ranks: int
    max_tokens: int
    max_rows: int | None = None
    shares_prefix: bool = False
    joins_turns: bool = False
    """Whether turns that extend each other may be one row. A loss that looks at whole rows forbids it."""


@dataclass(frozen=True)
class _Piece:
    """Rows that go into one pass."""

    rows: list[Experience]
    distinct: int
    """At least the number of nodes in their prefix tree."""
    longest: int

    @staticmethod
    def of(chain: list[Experience]) -> _Piece:
        length = int(chain[-1].sequences.shape[1])
        return _Piece(chain, length, length)

    def __add__(self, other: _Piece) -> _Piece:
        distinct = self.distinct + other.distinct - _shared_tokens(self.rows[-1], other.rows[-1])
        return _Piece(self.rows + other.rows, distinct, max(self.longest, other.longest))

    def cost(self, capacity: Capacity) -> int:
        """The tokens that a pass computes."""
        return self.distinct if capacity.shares_prefix else len(self.rows) * self.longest


def make_row(
    prompt_ids: Sequence[int],
    token_ids: Sequence[int],
    truncated: bool = False,
    log_probs: Sequence[float] | None = None,
    temperature: float | None = None,
) -> Experience:
    """The experience of one response, in upstream's layout: per-token fields are aligned with `sequences[1:]`.

    `temperature` is that at which it was sampled, where that is not `rollout.temperature`.
    """
    # Torch reads a Python list several times slower than numpy does.
    sequences = torch.from_numpy(np.fromiter([*prompt_ids, *token_ids], np.int64)[None])
    before = len(prompt_ids) - 1
    action_mask = np.zeros((1, before + len(token_ids)), np.int64)
    action_mask[:, before:] = 1
    sampled = None
    if log_probs is not None:
        sampled = np.zeros(action_mask.shape, np.float32)
        sampled[0, before:] = np.fromiter(log_probs, np.float32)
    return Experience(
        sequences=sequences,
        attention_mask=torch.ones_like(sequences),
        action_mask=torch.from_numpy(action_mask),
        rollout_log_probs=None if sampled is None else torch.from_numpy(sampled),
        response_length=torch.tensor([len(token_ids)]),
        total_length=torch.tensor([sequences.shape[1]]),
        truncated=torch.tensor([truncated]),
        info={} if temperature is None else {"temperature": temperature},
    )


def temperature_of(rows: Sequence[Experience]) -> float | None:
    """Of the rows of one pass, which all have the same. None is `rollout.temperature`."""
    return rows[0].info.get("temperature") if rows else None


def optimizer_batches(
    rows: Sequence[Experience], size: int | None, epochs: int, seed: int, updates: int = 1
) -> list[list[Experience]]:
    """Each epoch's rows, shuffled by group and cut into batches of `size`, of which the last may be short.

    Without a size, whole groups are divided evenly among at most `updates` batches.
    """
    shuffler = random.Random(seed)
    groups = [[row for chain in _chains(group) for row in chain] for group in _groups(rows)]
    batches = []
    for _ in range(epochs if rows else 0):
        shuffler.shuffle(groups)
        if size:
            shuffled = [row for group in groups for row in group]
            batches += [shuffled[start : start + size] for start in range(0, len(rows), size)]
        else:
            batches += [
                [row for group in groups[n::updates] for row in group] for n in range(min(updates, len(groups)))
            ]
    return batches


def plan_updates(
    batches: Sequence[Sequence[Experience]], capacity: Capacity, contributes: Callable[[Experience], bool]
) -> list[list[OptimizerStep]]:
    """Each rank's steps. A row that does not contribute gets no pass, but still counts in the denominator."""
    plans: list[list[OptimizerStep]] = [[] for _ in range(capacity.ranks)]
    for batch in batches:
        tokens = sum(int(row.response_length) for row in batch)
        episodes = sum(row.info.get(EPISODE_SHARE, 1) for row in batch)
        needed = [row for row in batch if contributes(row)]
        for plan, passes in zip(plans, assign(needed, capacity), strict=True):
            micro_batches = [
                MicroBatch(collate(rows), len(rows), temperature_of(rows), episodes)
                if rows
                else MicroBatch(collate([filler(batch[0])]), 0)
                for rows in passes
            ]
            plan.append(OptimizerStep(micro_batches, len(batch), tokens))
    return plans


def assign(rows: Sequence[Experience], capacity: Capacity) -> list[list[list[Experience]]]:
    """The rows of each rank's passes. Every rank gets as many passes, at least one; some may be empty."""
    alike: dict[float | None, list[Experience]] = {}
    for row in rows:
        alike.setdefault(temperature_of([row]), []).append(row)
    groups = [group for own in alike.values() for group in _groups(join_turns(own) if capacity.joins_turns else own)]
    pieces = [piece for group in groups for piece in _split(group, capacity)]
    shares: list[list[_Piece]] = [[] for _ in range(capacity.ranks)]
    loads = [0] * capacity.ranks
    for piece in sorted(pieces, key=lambda piece: -piece.cost(capacity)):
        lightest = loads.index(min(loads))
        shares[lightest].append(piece)
        loads[lightest] += piece.cost(capacity)
    for share in shares:
        share.sort(key=lambda piece: temperature_of(piece.rows) or 0)
    passes = [[piece.rows for piece in _fill(share, capacity)] for share in shares]
    count = max(1, *map(len, passes))
    return [rank + [[] for _ in range(count - len(rank))] for rank in passes]


def collate(rows: Sequence[Experience]) -> Experience:
    """Rows padded into one batch, without what only the driver reads."""
    bare = [replace(row, info={}, labels=[], rewards=None, kl=None) for row in rows]
    if any(row.rollout_log_probs is None or row.rollout_log_probs.shape != row.action_mask.shape for row in rows):
        bare = [replace(row, rollout_log_probs=None) for row in bare]  # A plugin wrote or changed a row.
    return Experience.concat_experiences(bare, pad_token_id=0)


def filler(like: Experience) -> Experience:
    """A two-token row with the same fields."""
    lengths = {"sequences": 2, "attention_mask": 2}
    cut = {
        name: value[:, -lengths.get(name, 1) :]
        for name, value in vars(like).items()
        if Experience.is_step_tensor_field(name) and value is not None
    }
    return replace(like, **cut)


def _groups(rows: Sequence[Experience]) -> list[list[Experience]]:
    """The rows of each multi-turn tree, and elsewhere the siblings of each prompt."""
    return [list(group) for _, group in itertools.groupby(rows, key=lambda row: tree_of(row) or _prompt(row))]


def _chains(group: list[Experience]) -> list[list[Experience]]:
    return chains(group) if tree_of(group[0]) else [[row] for row in group]


def _prompt(row: Experience) -> bytes:
    return token_ids(row)[: _prompt_length(row)].tobytes()


def _prompt_length(row: Experience) -> int:
    return int(row.sequences.shape[1] - int(row.response_length))


def _split(group: list[Experience], capacity: Capacity) -> list[_Piece]:
    """A chain of turns costs no more than its last row, so it stays whole even where that is over the budget."""
    if not capacity.shares_prefix:
        return _fill([_Piece.of([row]) for row in group], capacity)
    if not tree_of(group[0]):
        # A prompt that nearly fills a pass by itself gets a larger one, or its siblings would share nothing.
        # The memory plan allows for that, but not for as much beside the long prompt of a late turn.
        capacity = replace(capacity, max_tokens=max(capacity.max_tokens, 3 * _prompt_length(group[0]) // 2))
    most = capacity.max_rows or len(group)
    parts = [chain[start : start + most] for chain in _chains(group) for start in range(0, len(chain), most)]
    return _fill([_Piece.of(part) for part in parts], capacity)


def _fill(pieces: Sequence[_Piece], capacity: Capacity) -> list[_Piece]:
    """Join neighbouring pieces while they fit in a pass. A piece is never split."""
    passes = list(pieces[:1])
    for piece in pieces[1:]:
        joined = passes[-1] + piece
        rows = len(joined.rows)
        fits = rows <= (capacity.max_rows or rows) and joined.cost(capacity) <= capacity.max_tokens
        if fits and temperature_of(piece.rows) == temperature_of(joined.rows):
            passes[-1] = joined
        else:
            passes.append(piece)
    return passes


def _shared_tokens(first: Experience, second: Experience) -> int:
    """How many tokens two rows are counted as sharing. Of single turns, only siblings' prompts are."""
    if tree_of(first) or tree_of(second):
        return common_length(token_ids(first), token_ids(second))
    return _prompt_length(first) if _prompt(first) == _prompt(second) else 0
