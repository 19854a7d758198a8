"""One pass over prompts that start together: which of their tokens are computed, and what those attend to."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from openrlhf.engine.prefix_cache import Match, Segment, matched_tokens
from openrlhf.packing.attention import TreeAttention
from openrlhf.packing.tree import Integers, build_tree

QUERY_BLOCK = 256


class Prefill:
    """As one prefix tree, so that a system prompt or a question that several prompts share is computed once."""

    def __init__(self, prompts: Sequence[Integers], device: torch.device) -> None:
        tree = build_tree(prompts)
        self._attention = TreeAttention(tree, device)
        self.tokens, self.positions = tree.tokens, tree.positions
        self.paths = tree.paths
        """For each prompt, the rows of `states` that spell it. The computed tokens are the first rows."""

    def states(self, layer: int, key: Tensor, value: Tensor) -> Tensor:
        return torch.cat([key, value], dim=1)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, states: Tensor, window: int | None) -> Tensor:
        return self._attention(query, key, value, window=window)


class CachedPrefill(Prefill):
    """Computes only the nodes of the tree that follow each prompt's match in the prefix cache."""

    def __init__(self, prompts: Sequence[Integers], matches: Sequence[Match], device: torch.device) -> None:
        tree = build_tree(prompts)
        rows = np.full(len(tree.tokens), -1)
        fresh = []
        computed = 0
        for path, match in zip(tree.paths, matches, strict=True):
            after = path[matched_tokens(match) :]
            fresh.append(after[rows[after] < 0])
            rows[fresh[-1]] = computed + np.arange(len(fresh[-1]))
            computed += len(fresh[-1])
        nodes = np.concatenate(fresh)
        self.tokens, self.positions = tree.tokens[nodes], tree.positions[nodes]

        first_rows: dict[Segment, int] = {}
        size = computed
        for path, match in zip(tree.paths, matches, strict=True):
            position = 0
            for segment, count in match:
                if segment not in first_rows:
                    first_rows[segment], size = size, size + len(segment.tokens)
                cached = path[position : position + count]
                rows[cached] = np.where(rows[cached] < 0, first_rows[segment] + np.arange(count), rows[cached])
                position += count
        self._cached = [segment.states for segment in first_rows]
        self.paths = [rows[path] for path in tree.paths]

        # For each prompt with tokens of its own: the rows that it sees, and the positions of those tokens.
        self._runs = [
            (torch.from_numpy(path).to(device), torch.from_numpy(tree.positions[own]).to(device))
            for path, own in zip(self.paths, fresh, strict=True)
            if len(own)
        ]

    def states(self, layer: int, key: Tensor, value: Tensor) -> Tensor:
        return torch.cat([super().states(layer, key, value), *(states[layer] for states in self._cached)])

    def attend(self, query: Tensor, key: Tensor, value: Tensor, states: Tensor, window: int | None) -> Tensor:
        key_heads = key.shape[1]
        group = query.shape[1] // key_heads
        # On a CPU the fp32 kernel is the faster one.
        dtype = torch.float32 if query.is_cpu else query.dtype
        # The heads that share a key head become extra queries, so keys are never repeated.
        folded = query.to(dtype).unflatten(1, (key_heads, group)).transpose(0, 1)
        outputs = []
        for queries, (rows, positions) in zip(
            folded.split([len(positions) for _, positions in self._runs], dim=1), self._runs, strict=True
        ):
            keys, values = states.index_select(0, rows).to(dtype).transpose(0, 1)[None].chunk(2, dim=1)
            places = torch.arange(len(rows), device=rows.device)
            for block, own in zip(queries.split(QUERY_BLOCK, dim=1), positions.split(QUERY_BLOCK), strict=True):
                distances = own.repeat_interleave(group)[:, None] - places
                seen = (distances >= 0) & (distances < (window or len(rows)))
                outputs.append(scaled_dot_product_attention(block.flatten(1, 2)[None], keys, values, seen)[0])
        return torch.cat(outputs, dim=1).unflatten(1, (-1, group)).transpose(0, 1).flatten(1).to(query.dtype)
