"""Causal attention over a prefix tree, in memory linear in its nodes."""

from __future__ import annotations

from functools import cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint

from openrlhf.packing.flash import ChainAttention, flash_serves
from openrlhf.packing.tree import PrefixTree

BLOCK_NODES = {"cpu": 64, "cuda": 1024, "meta": 1024}
KEPT_KEYS_PER_NODE = 8
"""Up to this ratio, the blocks' masks and keys are kept for the backward pass. Above it they are made again."""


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

    In depth-first order, a block can see only itself and the ancestors of its first node, so each block is one
    ordinary attention call with a small mask.
    """

    def __init__(self, tree: PrefixTree, device: torch.device, window: int | None) -> None:
        size = len(tree.tokens)
        self._window, self._positions = window, torch.from_numpy(tree.positions).to(device)
        self._block = BLOCK_NODES[device.type]
        self._ends = torch.from_numpy(tree.ends).to(device)
        self._nodes = torch.arange(size, device=device)
        self._starts = range(0, size, self._block)
        self._skipped = [tree.first_seen(start, start + self._block, window) for start in self._starts]
        self._key_counts = [
            int(tree.positions[start]) - skipped + min(self._block, size - start)
            for start, skipped in zip(self._starts, self._skipped, strict=True)
        ]
        self._masks: list[Tensor] = []
        self._key_nodes: Tensor | None = None
        if sum(self._key_counts) <= KEPT_KEYS_PER_NODE * size:
            own = np.split(np.arange(size), self._starts[1:])
            seen = [
                part
                for nodes, skipped in zip(own, self._skipped, strict=True)
                for part in (tree.ancestors(nodes[0])[skipped:], nodes)
            ]
            self._key_nodes = torch.from_numpy(np.concatenate(seen)).to(device)

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, dropout: float) -> Tensor:
        size, key_heads, head_size = key.shape
        group = query.shape[1] // key_heads
        # On a CPU the fp32 kernel is the faster one.
        dtype = torch.float32 if query.is_cpu else query.dtype
        # The heads that share a key head become extra queries, so keys are never repeated.
        folded = query.unflatten(1, (key_heads, group)).transpose(0, 1).to(dtype, memory_format=torch.contiguous_format)
        blocks = folded.reshape(1, key_heads, size * group, head_size).split(self._block * group, dim=2)
        key, value = key.to(dtype), value.to(dtype)

        if self._key_nodes is None:
            outputs = [
                checkpoint(self._attend_anew, block, key, value, index, dropout, use_reentrant=False)
                for index, block in enumerate(blocks)
            ]
        else:
            self._masks = self._masks or [
                self._mask(start, nodes, group, dtype)
                for start, nodes in zip(self._starts, self._key_nodes.split(self._key_counts), strict=True)
            ]
            keys, values = (states.index_select(0, self._key_nodes).split(self._key_counts) for states in (key, value))
            outputs = [_attend(*block, dropout) for block in zip(blocks, keys, values, self._masks, strict=True)]
        merged = torch.cat(outputs, dim=2).reshape(key_heads, size, -1).transpose(0, 1)
        return merged.to(query.dtype, memory_format=torch.contiguous_format).reshape(size, -1)

    def _attend_anew(self, block: Tensor, key: Tensor, value: Tensor, index: int, dropout: float) -> Tensor:
        start, skipped = self._starts[index], self._skipped[index]
        own = self._nodes[start : start + self._block]
        is_seen = self._ends[: start + len(own)] > start
        nodes = torch.nonzero_static(is_seen, size=skipped + self._key_counts[index])[skipped:, 0]
        mask = self._mask(start, nodes, block.shape[2] // len(own), block.dtype)
        return _attend(block, key.index_select(0, nodes), value.index_select(0, nodes), mask, dropout)

    def _mask(self, start: int, key_nodes: Tensor, group: int, dtype: torch.dtype) -> Tensor:
        queries = self._nodes[start : start + self._block, None]
        hidden = (queries < key_nodes) | (queries >= self._ends[key_nodes])
        if self._window:
            hidden |= self._positions[queries] - self._positions[key_nodes] >= self._window
        return torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf).repeat_interleave(group, dim=0)


def _attend(block: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout: float) -> Tensor:
    return scaled_dot_product_attention(block, key.transpose(0, 1)[None], value.transpose(0, 1)[None], mask, dropout)
