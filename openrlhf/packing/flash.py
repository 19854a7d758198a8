"""Attention over a prefix tree through torch's variable-length flash kernel, which needs no mask."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn
from torch.utils.checkpoint import checkpoint

from openrlhf.packing.tree import Integers, PrefixTree

KEYS_PER_NODE = 2
"""Up to this ratio, gathered keys are kept for the backward pass. Above it, sharing has saved more than half of the
tokens, which pays for attending again."""
MIN_KEYS_PER_CALL = 2**15
"""A call takes this many keys or `KEYS_PER_NODE`, whichever is more. Its backward pass copies each for every head."""
MAX_HEAD_SIZE = 192
"""Some cards have no backward kernel for larger heads."""


def flash_serves(query: Tensor, dropout: float) -> bool:
    """Meta tensors count as a recent card's, so that a trace follows what a GPU does."""
    head_size = query.shape[-1]
    if dropout or query.dtype not in (torch.bfloat16, torch.float16) or head_size % 8 or head_size > MAX_HEAD_SIZE:
        return False
    return query.is_meta or (query.is_cuda and _has_kernel(query.device))


@cache
def _has_kernel(device: torch.device) -> bool:
    is_built = torch.version.hip is None and torch.backends.cuda.is_flash_attention_available()
    return is_built and torch.cuda.get_device_capability(device) >= (8, 0)


class ChainAttention:
    """In depth-first order the nodes fall into chains, one for each leaf.

    A chain is one sequence to the kernel. Its keys are its first node's ancestors and then its own nodes, and flash
    aligns a causal mask to the last key, so each query sees those ancestors and the chain up to itself.
    """

    def __init__(self, tree: PrefixTree, device: torch.device, window: int | None) -> None:
        size = len(tree.tokens)
        bounds = np.concatenate([[0], np.flatnonzero(np.diff(tree.positions) != 1) + 1, [size]])
        key_counts = tree.positions[bounds[1:] - 1] + 1 - [tree.first_seen(n, n + 1, window) for n in bounds[:-1]]
        self._keeps_keys = key_counts.sum() <= KEYS_PER_NODE * size
        runs = _runs(key_counts, max(KEYS_PER_NODE * size, MIN_KEYS_PER_CALL))
        self._calls = [_Call.of(tree, bounds[first : last + 1], device, window) for first, last in runs]

    def __call__(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if self._keeps_keys:
            (call,) = self._calls
            return call(query, key, value).flatten(1)
        outputs = [
            checkpoint(call, queries, key, value, use_reentrant=False, preserve_rng_state=False)
            for call, queries in zip(self._calls, query.split([call.queries for call in self._calls]), strict=True)
        ]
        return torch.cat(outputs).flatten(1)


def _runs(counts: Integers, limit: int) -> Iterator[tuple[int, int]]:
    """Consecutive ranges whose counts add up to at most `limit`, or a single count."""
    first = total = 0
    for index, count in enumerate(counts.tolist()):
        if total and total + count > limit:
            yield first, index
            first, total = index, 0
        total += count
    yield first, len(counts)


@dataclass(frozen=True)
class _Call:
    """One launch of the kernel, over consecutive chains. Its sizes are on the host, so no layer waits for the GPU."""

    queries: int
    query_offsets: Tensor
    key_offsets: Tensor
    most_queries: int
    most_keys: int
    window: int | None
    key_nodes: Tensor | None
    """None if the keys are in place already, because nothing is shared."""

    @staticmethod
    def of(tree: PrefixTree, bounds: Integers, device: torch.device, window: int | None) -> _Call:
        chains = zip(bounds[:-1], bounds[1:], strict=True)
        keys = [
            np.concatenate([tree.ancestors(start), np.arange(start, end)])[tree.first_seen(start, end, window) :]
            for start, end in chains
        ]
        key_nodes = np.concatenate(keys)
        in_place = np.array_equal(key_nodes, np.arange(len(tree.tokens)))
        return _Call(
            queries=int(bounds[-1] - bounds[0]),
            query_offsets=torch.from_numpy(bounds - bounds[0]).to(device, torch.int32),
            key_offsets=torch.from_numpy(np.cumsum([0, *map(len, keys)])).to(device, torch.int32),
            most_queries=int(np.diff(bounds).max()),
            most_keys=max(map(len, keys)),
            window=window,
            key_nodes=None if in_place else torch.from_numpy(key_nodes).to(device),
        )

    def __call__(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if self.key_nodes is not None:
            key, value = _Gather.apply(key, self.key_nodes), _Gather.apply(value, self.key_nodes)
        layout = (self.query_offsets, self.key_offsets, self.most_queries, self.most_keys)
        before = self.window - 1 if self.window else -1
        return cast(Tensor, varlen_attn(query, key, value, *layout, window_size=(before, 0), **_GROUPED_HEADS))


# The kernel has always taken fewer key heads than query heads, but torch 2.11 has no keyword that says so.
_GROUPED_HEADS: dict[str, Any] = (
    {"enable_gqa": True} if "enable_gqa" in inspect.signature(varlen_attn).parameters else {}
)


class _Gather(torch.autograd.Function):
    """`index_select` that adds up its gradient in fp32, since a prompt's keys get a share from every answer."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, nodes: Tensor) -> Tensor:
        ctx.nodes, ctx.shape = nodes, states.shape
        return states.index_select(0, nodes)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        total = grad.new_zeros(ctx.shape, dtype=torch.float32).index_add_(0, ctx.nodes, grad.float())
        return total.to(grad.dtype), None
