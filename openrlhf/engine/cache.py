"""A preallocated key-value cache in which a prompt's samples share one copy of it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from openrlhf.engine.decoder import Group

MAX_SEGMENTS = 8
CALL_TOKENS = {"cpu": 512, "cuda": 2**17}
"""One more call to attention costs about as much as reading this many slots."""
_LENGTH_STEP = 16
_PACK = np.dtype([("used", np.int64), ("reserved", np.int64), ("segments", np.int64)])
_ROW = np.dtype([("pack", np.int64), ("segment", np.int64), ("position", np.int64)])


def pack_sizes(group: Group) -> list[int]:
    """How many rows go in each of a group's packs.

    Sharing saves reading the prompt once per row, but each row's scores then cover its neighbours' tokens too.
    The sum of the two costs is least near this many segments.
    """
    ratio = len(group.request.prompt_ids) / group.request.max_new_tokens
    segments = min(MAX_SEGMENTS, 2 ** max(0, round(math.log2(8 * ratio) / 2)))
    return [min(segments, group.rows - first) for first in range(0, group.rows, segments)]


class PackedCache:
    """A pack is one packed sequence: a prompt, and then its rows' tokens, interleaved as they come.

    Each row has a segment id within its pack, from which the mask is made.
    One attention call serves neighbouring packs of about one length. Rows come and go without the cache being copied.
    """

    def __init__(self, layers: int, query: Tensor, key: Tensor, token_budget: int) -> None:
        """`query` and `key` are any of the model's, for their shapes, dtype and device."""
        _, self._key_heads, self._head_size = key.shape
        self._group = query.shape[1] // self._key_heads
        self._token_budget = token_budget
        self._packs, self._rows = np.zeros(0, _PACK), np.zeros(0, _ROW)
        # For each layer: [pack, key heads and then value heads, slot, head size].
        self._states = [query.new_zeros(0, 2 * self._key_heads, 0, self._head_size)] * layers
        # The segment of the row that wrote each slot. A prompt's slots hold -1, and unused ones MAX_SEGMENTS.
        self._owners = np.zeros((0, 0), np.int8)

    def reserved_with(self, groups: Sequence[Group]) -> int:
        """The tokens that it may come to hold if these are added."""
        packs = np.concatenate([self._packs, _new_packs(groups)])
        return int(len(packs) * packs["reserved"].max())

    def set_budget(self, tokens: int) -> None:
        """Give back any room beyond it that the rows do not use."""
        self._token_budget = tokens
        self.free_if_idle()
        if self._owners.size > tokens:
            self._resize(len(self._packs), 0)

    def add(self, groups: Sequence[Group], paths: Sequence[NDArray[np.int64]]) -> None:
        """Place the groups' rows. `write_prompts` then takes each group's prompt from the states in its path."""
        packs = _new_packs(groups)
        first = len(self._packs)
        self._reserve(first + len(packs), int(packs["used"].max()))
        self._packs = np.concatenate([self._packs, packs])
        rows = np.zeros(packs["segments"].sum(), _ROW)
        rows["pack"] = np.repeat(first + np.arange(len(packs)), packs["segments"])
        rows["segment"] = np.concatenate([np.arange(segments) for segments in packs["segments"]])
        rows["position"] = np.repeat(packs["used"], packs["segments"])
        self._rows = np.concatenate([self._rows, rows])

        in_prompt = np.arange(self._owners.shape[1]) < packs["used"][:, None]
        self._owners[first : first + len(packs)] = np.where(in_prompt, -1, MAX_SEGMENTS)
        pack, slot = np.nonzero(in_prompt)
        nodes = np.concatenate([path for group, path in zip(groups, paths, strict=True) for _ in pack_sizes(group)])
        self._pack, self._slot, self._nodes = self._to_device(first + pack, slot, nodes)

    def write_prompts(self, layer: int, states: Tensor) -> None:
        self._states[layer][self._pack, :, self._slot] = states.index_select(0, self._nodes)

    def read(self, row: int, start: int, stop: int) -> Tensor:
        """A copy of what a row sees between two positions: [layer, token, key and value heads, head size]."""
        pack, segment = self._rows[["pack", "segment"]][row].tolist()
        (slots,) = self._to_device(np.flatnonzero(np.isin(self._owners[pack], (-1, segment)))[start:stop])
        return torch.stack([states[pack].transpose(0, 1).index_select(0, slots) for states in self._states])

    def begin_step(self) -> Tensor:
        """Give each row a slot for its next token, and return that token's position."""
        packs, pack, segment = self._packs, self._rows["pack"], self._rows["segment"]
        taken = np.zeros((len(packs), MAX_SEGMENTS), np.int64)
        taken[pack, segment] = 1
        # A row's rank among its pack's live rows places both its token and its query.
        rank = self._ranks = taken.cumsum(axis=1)[pack, segment] - 1
        slot = packs["used"][pack] + rank
        packs["used"] += taken.sum(axis=1)
        length = _round_up(int(packs["used"].max()), _LENGTH_STEP)
        self._reserve(len(packs), length)
        self._owners[pack, slot] = segment

        segments = np.full((len(packs), rank.max() + 1, 1), -1, np.int8)
        segments[pack, rank, 0] = segment
        owners = self._owners[: len(packs), None, :length]
        self._seen = (owners == -1) | (owners == segments)
        self._calls: dict[int | None, list[tuple[slice, slice, Tensor]]] = {}
        shape = (len(packs), self._key_heads, segments.shape[1], self._group, self._head_size)
        self._queries = self._states[0].new_zeros(shape)
        self._pack, self._slot, self._rank, position = self._to_device(pack, slot, rank, self._rows["position"])
        self._rows["position"] += 1
        return position

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, window: int | None) -> Tensor:
        """Store each row's key and value, and attend: from [rows, heads, head size] to [rows, heads * head size]."""
        self._states[layer][self._pack, :, self._slot] = torch.cat([key, value], dim=1)
        self._queries[self._pack, :, self._rank] = query.unflatten(1, (self._key_heads, self._group))
        if window not in self._calls:
            self._calls[window] = list(self._plan_calls(window))
        states, queries = self._states[layer], self._queries.flatten(2, 3)
        parts = []
        for packs, slots, mask in self._calls[window]:
            keys, values = states[packs, :, slots].chunk(2, dim=1)
            parts.append(scaled_dot_product_attention(queries[packs], keys, values, mask))
        attended = torch.cat(parts) if len(parts) > 1 else parts[0]
        return attended.unflatten(2, (-1, self._group))[self._pack, :, self._rank].flatten(1)

    def keep(self, alive: NDArray[np.bool_]) -> None:
        """Drop the other rows, and move the last packs into those that this empties."""
        self._rows = self._rows[alive]
        occupied = np.bincount(self._rows["pack"], minlength=len(self._packs)) > 0
        count = int(occupied.sum())
        holes, movers = np.flatnonzero(~occupied[:count]), count + np.flatnonzero(occupied[count:])
        for hole, mover in zip(holes.tolist(), movers.tolist(), strict=True):
            used = int(self._packs["used"][mover])
            for states in self._states:
                states[hole, :, :used] = states[mover, :, :used]
            self._rows["pack"][self._rows["pack"] == mover] = hole
        self._owners[holes], self._packs[holes] = self._owners[movers], self._packs[movers]
        self._packs = self._packs[:count]

    def free_if_idle(self) -> None:
        if not len(self._packs):
            self._states = [states[:0, :, :0].clone() for states in self._states]
            self._owners = self._owners[:0, :0]

    def _plan_calls(self, window: int | None) -> Iterator[tuple[slice, slice, Tensor]]:
        """For each: its packs, the slots that their rows see in this step, and what to add to the scores."""
        seen, used, states = self._seen, self._packs["used"], self._states[0]
        firsts = np.zeros_like(used) if not window or window >= seen.shape[2] else used.copy()
        if firsts.any():
            # A row's tokens lie in order, so its window is the last of those that it sees.
            seen = seen & (seen[..., ::-1].cumsum(axis=2)[..., ::-1] <= window)
            np.minimum.at(firsts, self._rows["pack"], seen[self._rows["pack"], self._ranks].argmax(axis=1))
        for packs in _runs(used.tolist(), CALL_TOKENS[states.device.type]):
            first, end = int(firsts[packs].min()), int(used[packs].max())
            slots = slice(first - first % _LENGTH_STEP, _round_up(end, _LENGTH_STEP))
            hidden = torch.from_numpy(~seen[packs, :, slots]).to(states.device)
            mask = torch.zeros_like(hidden, dtype=states.dtype).masked_fill_(hidden, -torch.inf)
            yield packs, slots, mask.repeat_interleave(self._group, dim=1)[:, None]

    def _reserve(self, packs: int, length: int) -> None:
        if packs > self._owners.shape[0] or length > self._owners.shape[1]:
            self._resize(packs, length)

    def _resize(self, packs: int, length: int) -> None:
        """To half as much again as is needed, so that copying costs a constant for each token."""
        held, used = len(self._packs), min(self._owners.shape[1], int(self._packs["used"].max(initial=0)))
        length = max(length, used)
        room = _round_up(max(length, min(length * 3 // 2, self._token_budget // packs)), _LENGTH_STEP)
        packs = max(packs, min(packs * 3 // 2, self._token_budget // room))
        for layer, old in enumerate(self._states):
            self._states[layer] = old.new_zeros(packs, old.shape[1], room, old.shape[3])
            self._states[layer][:held, :, :used] = old[:held, :, :used]
        owners = np.full((packs, room), MAX_SEGMENTS, np.int8)
        owners[:held, :used] = self._owners[:held, :used]
        self._owners = owners

    def _to_device(self, *indices: NDArray[np.int64]) -> tuple[Tensor, ...]:
        return torch.from_numpy(np.stack(indices)).to(self._states[0].device).unbind()


def _new_packs(groups: Sequence[Group]) -> NDArray[np.void]:
    packs = []
    for group in groups:
        prompt, new = len(group.request.prompt_ids), group.request.max_new_tokens
        packs += [(prompt, prompt + segments * new, segments) for segments in pack_sizes(group)]
    return np.array(packs, _PACK)


def _runs(lengths: Sequence[int], most_padding: int) -> Iterator[slice]:
    """Of neighbours, which together need at most so many slots more to reach the longest."""
    first = longest = total = 0
    for index, length in enumerate(lengths):
        longest, total = max(longest, length), total + length
        if longest * (index + 1 - first) - total > most_padding:
            yield slice(first, index)
            first, longest, total = index, length, length
    yield slice(first, len(lengths))


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step
