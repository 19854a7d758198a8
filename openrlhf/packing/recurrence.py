"""Linear attention over a prefix tree.

Such a layer mixes tokens in two functions of its module: a short convolution and the gated delta rule. Transformers has
no interface for them, so they are replaced for the length of a pass. Both then work on the tree's unbranched segments.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers.utils import is_flash_linear_attention_available

from openrlhf.packing.delta_rule import gated_delta_rule
from openrlhf.packing.interface import overridden
from openrlhf.packing.tree import Integers, PrefixTree

_CONVOLUTION, _DELTA_RULE = "causal_conv1d_fn", "torch_chunk_gated_delta_rule"


def delta_rule_module(decoder: nn.Module) -> ModuleType | None:
    """The Python module that defines a decoder, if it has both functions."""
    module = sys.modules[type(decoder).__module__]
    return module if hasattr(module, _CONVOLUTION) and hasattr(module, _DELTA_RULE) else None


class TreeRecurrence:
    def __init__(self, tree: PrefixTree, module: ModuleType, device: torch.device) -> None:
        self._tree, self._module, self._device = tree, module, device
        self._own_convolution = getattr(module, _CONVOLUTION)
        with_kernels = partial(getattr(module, _DELTA_RULE), output_final_state=True, use_qk_l2norm_in_kernel=True)
        self._rule = with_kernels if is_flash_linear_attention_available() else gated_delta_rule
        self._parents = parents = np.full(len(tree.tokens), -1)
        for path in tree.paths:
            parents[path[1:]] = path[:-1]
        starts = np.flatnonzero((parents < 0) | (np.bincount(parents + 1)[parents + 1] > 1))
        self._segments = np.split(np.arange(len(parents)), starts[1:])
        self._windows: tuple[Tensor, Tensor] | None = None

        self._batches = _batches(self._segments, parents)
        padded = [_padded(batch) for batch in self._batches]
        nodes = np.concatenate(padded)
        self._sizes = list(map(len, padded))
        self._nodes, self._slots = self._tensor(nodes + 1), self._tensor(np.argsort(nodes)[-len(parents) :])

    @contextmanager
    def installed(self) -> Iterator[None]:
        with overridden(self._module, _CONVOLUTION, self._convolve), overridden(self._module, _DELTA_RULE, self._recur):
            yield

    def _convolve(self, states: Tensor, weight: Tensor, bias: Tensor | None, activation: str, **_: object) -> Tensor:
        """Of [1, channels, nodes]. The segments form one row, each after the ancestors that its window reaches."""
        if self._windows is None:
            reach, row = weight.shape[-1] - 1, []
            for segment in self._segments:
                before = np.concatenate([np.full(reach, -1), self._tree.ancestors(segment[0])])
                row += [before[len(before) - reach :], segment]
            is_own = np.repeat(np.arange(len(row)) % 2, list(map(len, row)))
            self._windows = self._tensor(np.concatenate(row) + 1), self._tensor(np.flatnonzero(is_own))
        inputs = _with_blank(states.mT).index_select(1, self._windows[0])
        outputs = self._own_convolution(inputs.mT, weight, bias, activation=activation)
        return outputs.mT.index_select(1, self._windows[1]).mT

    def _recur(
        self, query: Tensor, key: Tensor, value: Tensor, *, g: Tensor, beta: Tensor, **_: object
    ) -> tuple[Tensor, None]:
        """Runs again in the backward pass, as a state for each segment in each layer would outgrow a token budget."""
        inputs = (query, key, value, g, beta)
        return checkpoint(self._by_segment, *inputs, use_reentrant=False, preserve_rng_state=False), None

    def _by_segment(self, query: Tensor, key: Tensor, value: Tensor, g: Tensor, beta: Tensor) -> Tensor:
        """Of [1, nodes, heads, ...]. Each segment starts from the state in which its parent ended."""
        parts = (_with_blank(part).squeeze(0).index_select(0, self._nodes) for part in (query, key, value, g, beta))
        states = {-1: key.new_zeros(*key.shape[2:], value.shape[-1], dtype=torch.float32)}
        outputs = []
        for batch, *inputs in zip(self._batches, *(part.split(self._sizes) for part in parts), strict=True):
            *vectors, decays, betas = (part.unflatten(0, (len(batch), -1)) for part in inputs)
            initial = torch.stack([states[self._parents[segment[0]]] for segment in batch])
            output, final = self._rule(*vectors, g=decays, beta=betas, initial_state=initial)
            states.update(zip((segment[-1] for segment in batch), final, strict=True))
            outputs.append(output.flatten(0, 1))
        return torch.cat(outputs).index_select(0, self._slots)[None]

    def _tensor(self, indices: Integers) -> Tensor:
        return torch.from_numpy(indices).to(self._device)


def _batches(segments: list[Integers], parents: Integers) -> list[list[Integers]]:
    """Each segment comes in a later batch than its parent."""
    heights: defaultdict[int, int] = defaultdict(int)
    alike = defaultdict(list)
    for segment in reversed(segments):
        height, parent = heights[segment[-1]], parents[segment[0]]
        heights[parent] = max(heights[parent], height + 1)
        # Lengths within a factor of two go together, so padding takes less than half of a batch.
        alike[-height, len(segment).bit_length()].append(segment)
    return [alike[kind] for kind in sorted(alike)]


def _padded(batch: list[Integers]) -> Integers:
    """The nodes end to end, with -1 after each segment up to the longest one's length."""
    width = max(map(len, batch))
    return np.concatenate([np.pad(segment, (0, width - len(segment)), constant_values=-1) for segment in batch])


def _with_blank(inputs: Tensor) -> Tensor:
    """Puts zeros first, for node -1. They are what precedes a root, and as padding they leave a state as it is."""
    return torch.cat([torch.zeros_like(inputs[:, :1]), inputs], dim=1)
