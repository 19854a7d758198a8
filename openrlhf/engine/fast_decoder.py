"""Decoding through the model's own layers and our cache, where new rows join at any step."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedModel

from openrlhf.engine.cache import PackedCache
from openrlhf.engine.decoder import PREFIX_SHARE, Group, cache_token_budget
from openrlhf.engine.prefill import CachedPrefill, Prefill
from openrlhf.engine.prefix_cache import Match, PrefixCache, matched_tokens
from openrlhf.packing.architectures import decoder_of
from openrlhf.packing.attention import TreeAttention
from openrlhf.packing.interface import run_packed
from openrlhf.packing.layers import last_mlp_only_for
from openrlhf.packing.tree import build_tree

PREFILL_TOKENS = {"cpu": 2048, "cuda": 16384}
MIN_CACHED_TOKENS = 16
"""A shorter match, such as the start of a chat template, saves less than attending to it apart costs."""

AttendInLayer = Callable[[int, Tensor, Tensor, Tensor, int | None], Tensor]
"""From the layer's number, the query, key and value, and the window."""


class FastDecoder:
    def __init__(self, model: PreTrainedModel) -> None:
        self._model, self._device = model, model.device
        self._token_budget = cache_token_budget(model)
        self._cache = self._empty_cache()
        self._prefix_budget = int(self._token_budget * PREFIX_SHARE)
        self._prefixes = PrefixCache(self._prefix_budget)
        self._keeps_prefixes = False

    def fits(self, groups: Sequence[Group]) -> bool:
        is_shared = self._keeps_prefixes or any(group.request.keep_cache for group in groups)
        return self._cache.reserved_with(groups) <= self._token_budget - is_shared * self._prefix_budget

    def start(self, groups: Sequence[Group]) -> Tensor:
        if not self._keeps_prefixes and any(group.request.keep_cache for group in groups):
            self._keeps_prefixes = True
            self._cache.set_budget(self._token_budget - self._prefix_budget)
        prompts = [np.array(group.request.prompt_ids, np.int64) for group in groups]
        matches = [self._match(prompt) for prompt in prompts]
        sizes = [len(prompt) - matched_tokens(match) for prompt, match in zip(prompts, matches, strict=True)]
        batches = _batches(sizes, PREFILL_TOKENS[self._device.type])
        return torch.cat([self._prefill(groups[batch], prompts[batch], matches[batch]) for batch in batches])

    def advance(self, tokens: NDArray[np.int64]) -> Tensor:
        return self._logits(self._tensor(tokens), self._cache.begin_step(), self._cache.attend)

    def cache_prefix(self, row: int, token_ids: NDArray[np.int64]) -> None:
        self._prefixes.add(token_ids, partial(self._cache.read, row))

    def drop_prefixes(self) -> None:
        if self._keeps_prefixes:
            self._keeps_prefixes = False
            self._prefixes.clear()
            self._cache.set_budget(self._token_budget)

    def keep(self, alive: NDArray[np.bool_]) -> None:
        self._cache.keep(alive)

    def free_memory(self) -> None:
        self._cache.free_if_idle()

    def prompt_logits(self, token_ids: Sequence[int]) -> Tensor:
        tree = build_tree([np.array(token_ids, np.int64)])
        attention = TreeAttention(tree, self._device)
        tokens, positions = self._tensor(tree.tokens), self._tensor(tree.positions)
        return self._logits(
            tokens, positions, lambda _, query, key, value, window: attention(query, key, value, 0, window)
        )

    def _match(self, prompt: NDArray[np.int64]) -> Match:
        """The last token is always computed, for its logits."""
        match = self._prefixes.match(prompt[:-1])
        return match if matched_tokens(match) >= MIN_CACHED_TOKENS else []

    def _prefill(self, groups: Sequence[Group], prompts: list[NDArray[np.int64]], matches: list[Match]) -> Tensor:
        prefill = CachedPrefill(prompts, matches, self._device) if any(matches) else Prefill(prompts, self._device)
        self._cache.add(groups, prefill.paths)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, window: int | None) -> Tensor:
            states = prefill.states(layer, key, value)
            self._cache.write_prompts(layer, states)
            return prefill.attend(query, key, value, states, window)

        nodes, order = np.unique([path[-1] for path in prefill.paths], return_inverse=True)
        with last_mlp_only_for(decoder_of(self._model), last := self._tensor(nodes)):
            logits = self._logits(self._tensor(prefill.tokens), self._tensor(prefill.positions), attend, last)
        return logits[self._tensor(np.repeat(order, [group.rows for group in groups]))]

    def _logits(self, tokens: Tensor, positions: Tensor, attend: AttendInLayer, wanted: Tensor | int = 0) -> Tensor:
        layers = itertools.count()

        def in_turn(query: Tensor, key: Tensor, value: Tensor, dropout: float = 0, window: int | None = None) -> Tensor:
            return attend(next(layers), query, key, value, window)

        return run_packed(self._model, tokens, positions, in_turn, logits_to_keep=wanted).logits[0]

    def _empty_cache(self) -> PackedCache:
        """Families name their sizes differently, so one token's pass shows them."""
        calls = []

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, window: int | None) -> Tensor:
            calls.append((query, key, value))
            if key.shape != value.shape or (query.shape, key.shape) != (calls[0][0].shape, calls[0][1].shape):
                raise NotImplementedError("its keys and values are not all of one shape")
            return query.flatten(1)

        zero = self._tensor(np.zeros(1, np.int64))
        self._logits(zero, zero, attend)
        return PackedCache(len(calls), *calls[0][:2], self._token_budget)

    def _tensor(self, array: NDArray[np.int64]) -> Tensor:
        return torch.from_numpy(array).to(self._device)


def _batches(sizes: Sequence[int], limit: int) -> Iterator[slice]:
    """Runs of prompts that have at most `limit` tokens to compute together, or a single prompt."""
    first = tokens = 0
    for index, size in enumerate(sizes):
        if tokens and tokens + size > limit:
            yield slice(first, index)
            first, tokens = index, 0
        tokens += size
    yield slice(first, None)
