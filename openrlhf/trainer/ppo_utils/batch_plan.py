"""Divides rows among optimizer steps, ranks and micro-batches, losing none and keeping siblings together."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from openrlhf.trainer.ppo_utils.experience import Experience


@dataclass
class MicroBatch:
    experience: Experience
    rows: int
    """0 for a filler, which gives a rank with less work as many passes as the others."""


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


def make_row(
    prompt_ids: Sequence[int],
    token_ids: Sequence[int],
    truncated: bool = False,
    log_probs: Sequence[float] | None = None,
) -> Experience:
    """The experience of one response, in upstream's layout: per-token fields are aligned with `sequences[1:]`."""
    # Torch reads a Python list several times slower than numpy does.
    sequences = torch.from_numpy(np.fromiter([*prompt_ids, *token_ids], np.int64)[None])
    before = len(prompt_ids) - 1
    action_mask = np.zeros((1, before + len(token_ids)), np.int64)
    action_mask[:, before:] = 1
    sampled = None if log_probs is None else np.fromiter([*[0.0] * before, *log_probs], np.float32)[None]
    return Experience(
        sequences=sequences,
        attention_mask=torch.ones_like(sequences),
        action_mask=torch.from_numpy(action_mask),
        rollout_log_probs=None if sampled is None else torch.from_numpy(sampled),
        response_length=torch.tensor([len(token_ids)]),
        total_length=torch.tensor([sequences.shape[1]]),
        truncated=torch.tensor([truncated]),
    )


def optimizer_batches(rows: Sequence[Experience], size: int | None, epochs: int, seed: int) -> list[list[Experience]]:
    """Each epoch's rows, shuffled by sibling group and cut into batches. The last batch may be short."""
    shuffler, groups = random.Random(seed), _siblings(rows)
    batches = []
    for _ in range(epochs if rows else 0):
        shuffler.shuffle(groups)
        shuffled = [row for group in groups for row in group]
        batches += [shuffled[start : start + (size or len(rows))] for start in range(0, len(rows), size or len(rows))]
    return batches


def plan_updates(
    batches: Sequence[Sequence[Experience]], capacity: Capacity, contributes: Callable[[Experience], bool]
) -> list[list[OptimizerStep]]:
    """Each rank's steps. A row that does not contribute gets no pass, but still counts in the denominator."""
    plans: list[list[OptimizerStep]] = [[] for _ in range(capacity.ranks)]
    for batch in batches:
        tokens = sum(int(row.response_length) for row in batch)
        needed = [row for row in batch if contributes(row)]
        for plan, passes in zip(plans, assign(needed, capacity), strict=True):
            micro_batches = [MicroBatch(collate(rows or [filler(batch[0])]), len(rows)) for rows in passes]
            plan.append(OptimizerStep(micro_batches, len(batch), tokens))
    return plans


def assign(rows: Sequence[Experience], capacity: Capacity) -> list[list[list[Experience]]]:
    """The rows of each rank's passes. Every rank gets as many passes, at least one; some may be empty."""
    pieces = [piece for group in _siblings(rows) for piece in _split(group, capacity)]
    shares: list[list[list[Experience]]] = [[] for _ in range(capacity.ranks)]
    loads = [0] * capacity.ranks
    for piece in sorted(pieces, key=lambda piece: -_cost([piece], capacity)):
        lightest = loads.index(min(loads))
        shares[lightest].append(piece)
        loads[lightest] += _cost([piece], capacity)
    passes = [_fill(share, capacity) for share in shares]
    count = max(1, *map(len, passes))
    return [rank + [[] for _ in range(count - len(rank))] for rank in passes]


def collate(rows: Sequence[Experience]) -> Experience:
    """Rows padded into one batch, without what only the driver reads."""
    bare = [replace(row, info={}, labels=[], rewards=None, kl=None) for row in rows]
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


def _siblings(rows: Sequence[Experience]) -> list[list[Experience]]:
    return [list(group) for _, group in itertools.groupby(rows, key=_prompt)]


def _prompt(row: Experience) -> bytes:
    return bytes(row.sequences.numpy()[0, : _prompt_length(row)].tobytes())


def _prompt_length(row: Experience) -> int:
    return int(row.sequences.shape[1] - int(row.response_length))


def _split(siblings: list[Experience], capacity: Capacity) -> list[list[Experience]]:
    """A prompt that nearly fills a pass by itself gets a larger one, or its siblings would share nothing."""
    if capacity.shares_prefix:
        capacity = replace(capacity, max_tokens=max(capacity.max_tokens, 3 * _prompt_length(siblings[0]) // 2))
    return _fill([[row] for row in siblings], capacity)


def _fill(pieces: Sequence[list[Experience]], capacity: Capacity) -> list[list[Experience]]:
    """Join neighbouring pieces while they fit in a pass. A piece is never split."""
    passes: list[list[list[Experience]]] = []
    for piece in pieces:
        joined = [*passes[-1], piece] if passes else []
        rows = sum(map(len, joined))
        if joined and rows <= (capacity.max_rows or rows) and _cost(joined, capacity) <= capacity.max_tokens:
            passes[-1] = joined
        else:
            passes.append([piece])
    return [[row for piece in joined for row in piece] for joined in passes]


def _cost(pieces: Sequence[Sequence[Experience]], capacity: Capacity) -> int:
    """The tokens that a pass computes."""
    rows = [row for piece in pieces for row in piece]
    if not capacity.shares_prefix:
        return len(rows) * max(int(row.sequences.shape[1]) for row in rows)
    prompts = sum(_prompt_length(group[0]) for group in _siblings(rows))
    return prompts + sum(int(row.response_length) for row in rows)
