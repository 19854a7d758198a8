"""Decoding for Llama, Qwen2 and Qwen3 with our own layer loop, where new rows join at any step."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from openrlhf.engine.cache import PackedCache
from openrlhf.engine.decoder import PREFIX_SHARE, Group, cache_token_budget
from openrlhf.engine.linear import Linear
from openrlhf.engine.prefill import CachedPrefill, Prefill
from openrlhf.engine.prefix_cache import Match, PrefixCache, matched_tokens
from openrlhf.packing.architectures import Rotation, unsupported_architecture
from openrlhf.packing.attention import TreeAttention
from openrlhf.packing.tree import build_tree

PREFILL_TOKENS = {"cpu": 2048, "cuda": 16384}
MIN_CACHED_TOKENS = 16
"""A shorter match, such as the start of a chat template, saves less than attending to it apart costs."""

Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]


def unsupported_reason(model: Any) -> str | None:
    if reason := unsupported_architecture(model):
        return reason
    if model.config.hidden_act != "silu":
        return f"its activation is {model.config.hidden_act}, not silu"
    if getattr(model.config, "quantization_config", None) or getattr(model, "peft_config", None):
        return "its layers are quantized or carry adapters"
    return None


class _Layer:
    def __init__(self, layer: Any) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self._layer = layer
        self._head_size = attention.head_dim
        self._heads = [attention.config.num_attention_heads, attention.config.num_key_value_heads]
        self._head_norms = (attention.q_norm, attention.k_norm) if hasattr(attention, "q_norm") else None
        self._qkv, self._out = Linear(attention.q_proj, attention.k_proj, attention.v_proj), Linear(attention.o_proj)
        self._gate, self._up, self._down = Linear(mlp.gate_proj), Linear(mlp.up_proj), Linear(mlp.down_proj)
        self.linears = [self._qkv, self._out, self._gate, self._up, self._down]

    def project(self, hidden: Tensor, rotate: Rotation) -> tuple[Tensor, Tensor, Tensor]:
        heads = self._qkv(_normalize(self._layer.input_layernorm, hidden)).unflatten(1, (-1, self._head_size))
        query_and_key, value = heads.split(sum(self._heads), dim=1)
        if self._head_norms:
            parts = map(_normalize, self._head_norms, query_and_key.split(self._heads, dim=1))
            query_and_key = torch.cat(list(parts), dim=1)
        query, key = rotate(query_and_key).split(self._heads, dim=1)
        return query, key, value

    def finish(self, hidden: Tensor, attended: Tensor) -> Tensor:
        hidden = self._out(attended).add_(hidden)
        normalized = _normalize(self._layer.post_attention_layernorm, hidden)
        return self._down(self._up.times(normalized, self._gate.silu(normalized))).add_(hidden)


class FastDecoder:
    def __init__(self, model: Any) -> None:
        self._base, self._device = model.base_model, model.device
        self._layers = [_Layer(layer) for layer in self._base.layers]
        self._head = Linear(model.lm_head)
        self._token_budget = cache_token_budget(model)
        self._cache = PackedCache(model, self._token_budget)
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
        for linear in [self._head, *(linear for layer in self._layers for linear in layer.linears)]:
            linear.forget_packed()

    def prompt_logits(self, token_ids: Sequence[int]) -> Tensor:
        tree = build_tree([np.array(token_ids, np.int64)])
        attention = TreeAttention(tree, self._device)
        tokens, positions = self._tensor(tree.tokens), self._tensor(tree.positions)
        return self._logits(tokens, positions, lambda _, query, key, value: attention(query, key, value))

    def _match(self, prompt: NDArray[np.int64]) -> Match:
        """The last token is always computed, for its logits."""
        match = self._prefixes.match(prompt[:-1])
        return match if matched_tokens(match) >= MIN_CACHED_TOKENS else []

    def _prefill(self, groups: Sequence[Group], prompts: list[NDArray[np.int64]], matches: list[Match]) -> Tensor:
        prefill = CachedPrefill(prompts, matches, self._device) if any(matches) else Prefill(prompts, self._device)
        self._cache.add(groups, prefill.paths)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            states = prefill.states(layer, key, value)
            self._cache.write_prompts(layer, states)
            return prefill.attend(query, key, value, states)

        last = self._tensor(np.array([path[-1] for path in prefill.paths]))
        logits = self._logits(self._tensor(prefill.tokens), self._tensor(prefill.positions), attend, last)
        return logits[self._tensor(np.repeat(np.arange(len(groups)), [group.rows for group in groups]))]

    def _logits(self, tokens: Tensor, positions: Tensor, attend: Attend, wanted: Tensor | None = None) -> Tensor:
        hidden = self._base.embed_tokens(tokens)
        rotate = Rotation(self._base.rotary_emb, hidden, positions)
        for index, layer in enumerate(self._layers):
            attended = attend(index, *layer.project(hidden, rotate))
            if wanted is not None and layer is self._layers[-1]:
                hidden, attended = hidden[wanted], attended[wanted]
            hidden = layer.finish(hidden, attended)
        return self._head(_normalize(self._base.norm, hidden))

    def _tensor(self, array: NDArray[np.int64]) -> Tensor:
        return torch.from_numpy(array).to(self._device)


def _normalize(norm: Any, states: Tensor) -> Tensor:
    return torch.rms_norm(states, norm.weight.shape, norm.weight, norm.variance_epsilon)


def _batches(sizes: Sequence[int], limit: int) -> Iterator[slice]:
    """Runs of prompts that have at most `limit` tokens to compute together, or a single prompt."""
    first = tokens = 0
    for index, size in enumerate(sizes):
        if tokens and tokens + size > limit:
            yield slice(first, index)
            first, tokens = index, 0
        tokens += size
    yield slice(first, None)
