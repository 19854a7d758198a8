"""Causal attention over a prefix tree, in memory linear in its nodes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint

from openrlhf.packing.flash import ChainAttention, flash_serves
from openrlhf.packing.tree import Integers, PrefixTree

BLOCK_NODES = {"cpu": 64, "cuda": 1024, "meta": 1024}
KEPT_MASK_WIDTH = 2048
"""A call's mask serves every layer if it covers at most this many keys. A wider one is made again each time."""
_KEYS_PER_CALL, _MOST_PADDING = 4096, 1.25


class TreeAttention:
    """Serves every layer of one forward pass: with the flash kernel where there is one, and in blocks elsewhere."""

    def __init__(self, tree: PrefixTree, device: torch.device) -> None:
        self._longest = int(tree.positions.max()) + 1
        self._chains = cache(partial(ChainAttention, tree, device))
        self._blocks = cache(partial(_BlockAttention, tree, device))

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, dropout: float = 0.0, window: int | None = None
    ) -> Tensor:
        """From [nodes, heads, head size] to [nodes, heads * head size]. Keys and values may have fewer heads."""
        window = window if window and window < self._longest else None
        if flash_serves(query, dropout) and value.shape[-1] == query.shape[-1]:
            return self._chains(window)(query, key.to(query.dtype), value.to(query.dtype))
        return self._blocks(window)(query, key, value, dropout)


class _BlockAttention:
    """Queries go in blocks of consecutive nodes.

    In depth-first order, a block can see only itself and the ancestors of its first node, so it is ordinary attention
    with a small mask. Neighbours that see about as many keys form one batch, which gives every core a share.
    """

    def __init__(self, tree: PrefixTree, device: torch.device, window: int | None) -> None:
        size = len(tree.tokens)
        self._block = math.ceil(size / math.ceil(size / BLOCK_NODES[device.type]))
        starts = np.arange(0, size, self._block)
        # The last block is filled up with copies of the last node.
        queries = (starts[:, None] + np.arange(self._block)).clip(max=size - 1)
        keys = [
            np.concatenate([tree.ancestors(own[0])[tree.first_seen(own[0], own[-1] + 1, window) :], np.unique(own)])
            for own in queries
        ]
        self._calls = [_Call(tree, run, queries[run], keys[run], window, device) for run in _runs([*map(len, keys)])]

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
        size, key_heads, _ = key.shape
        # On a CPU the fp32 kernel is the faster one.
        dtype = torch.float32 if query.is_cpu else query.dtype
        # The heads that share a key head become extra queries, so keys are never repeated.
        padded = pad(query.to(dtype), (0, 0, 0, 0, 0, -size % self._block))
        blocks = padded.unflatten(1, (key_heads, -1)).unflatten(0, (-1, self._block)).transpose(1, 2).flatten(2, 3)
        key, value = key.to(dtype), value.to(dtype)
        if query.is_cpu and not dropout and value.shape == key.shape:
            attended = _CpuAttention.apply(blocks, key, value, self._calls)
        else:
            attended = torch.cat(
                [
                    checkpoint(call, blocks[call.blocks], key, value, dropout, use_reentrant=False)
                    for call in self._calls
                ]
            )
        merged = attended.unflatten(2, (self._block, -1)).transpose(1, 2).flatten(0, 1)
        return merged.flatten(1)[:size].to(query.dtype)


def _runs(key_counts: Sequence[int]) -> Iterator[slice]:
    first = 0
    for index in range(1, len(key_counts)):
        counts = key_counts[first : index + 1]
        if max(counts) * len(counts) > min(_KEYS_PER_CALL, _MOST_PADDING * sum(counts)):
            yield slice(first, index)
            first = index
    yield slice(first, None)


class _Call:
    """A batch of blocks, whose keys are padded to one length."""

    def __init__(
        self,
        tree: PrefixTree,
        blocks: slice,
        queries: Integers,
        keys: Sequence[Integers],
        window: int | None,
        device: torch.device,
    ) -> None:
        width = max(map(len, keys))
        nodes = np.stack([np.resize(own, width) for own in keys])
        is_real = np.arange(width) < np.array([len(own) for own in keys])[:, None]
        self.blocks, self._window = blocks, window
        self._mask: Tensor | None = None
        self.key_nodes, self._ends, self._key_positions, self._queries, self._positions = (
            torch.from_numpy(array).to(device)
            for array in (nodes, tree.ends[nodes] * is_real, tree.positions[nodes], queries, tree.positions[queries])
        )

    def __call__(self, blocks: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
        return scaled_dot_product_attention(blocks, self.gather(key), self.gather(value), self.mask(blocks), dropout)

    def gather(self, states: Tensor) -> Tensor:
        return states.index_select(0, self.key_nodes.flatten()).unflatten(0, self.key_nodes.shape).transpose(1, 2)

    def mask(self, blocks: Tensor) -> Tensor:
        if self._mask is not None and self._mask.shape[2] == blocks.shape[2]:
            return self._mask
        queries = self._queries[:, :, None]
        hidden = (queries < self.key_nodes[:, None]) | (queries >= self._ends[:, None])
        if self._window:
            hidden |= self._positions[:, :, None] - self._key_positions[:, None] >= self._window
        mask = torch.zeros_like(hidden, dtype=blocks.dtype).masked_fill_(hidden, -torch.inf)
        mask = mask.repeat_interleave(blocks.shape[2] // mask.shape[1], dim=1)[:, None]
        self._mask = mask if mask.shape[3] <= KEPT_MASK_WIDTH else None
        return mask


class _CpuAttention(torch.autograd.Function):
    """The kernel of `scaled_dot_product_attention`. Its backward pass gathers the keys again, and repeats no more."""

    @staticmethod
    def forward(ctx: Any, blocks: Tensor, key: Tensor, value: Tensor, calls: Sequence[_Call]) -> Tensor:
        results = [
            torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
                blocks[call.blocks], call.gather(key), call.gather(value), attn_mask=call.mask(blocks)
            )
            for call in calls
        ]
        attended, log_sums = (torch.cat(parts) for parts in zip(*results, strict=True))
        ctx.calls = calls
        ctx.save_for_backward(blocks, key, value, attended, log_sums)
        return attended

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        blocks, key, value, attended, log_sums = ctx.saved_tensors
        block_grads, key_grad, value_grad = [], key.new_zeros(key.shape), value.new_zeros(value.shape)
        for call in ctx.calls:
            own, inputs = call.blocks, (blocks[call.blocks], call.gather(key), call.gather(value))
            block_grad, *gathered = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward(
                grad[own], *inputs, attended[own], log_sums[own], 0.0, False, attn_mask=call.mask(blocks)
            )
            block_grads.append(block_grad)
            for total, part in zip((key_grad, value_grad), gathered, strict=True):
                total.index_add_(0, call.key_nodes.flatten(), part.transpose(1, 2).flatten(0, 1))
        return torch.cat(block_grads), key_grad, value_grad, None
