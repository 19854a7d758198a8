"""Decoding through the model's own forward pass and cache, for any causal language model."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from openrlhf.engine.decoder import Group, cache_token_budget


class GenericDecoder:
    """Works in waves, because two of a model's caches cannot in general be merged."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._accepted = inspect.signature(model.forward).parameters
        self._cache_name = "cache_params" if "cache_params" in self._accepted else "past_key_values"
        self._token_budget = cache_token_budget(model)
        self._cache: Any = None
        self._mask = torch.empty(0, 0)

    def fits(self, groups: Sequence[Group]) -> bool:
        longest_prompt = max(len(group.request.prompt_ids) for group in groups)
        length = longest_prompt + max(group.request.max_new_tokens for group in groups)
        return self._cache is None and sum(group.rows for group in groups) * length <= self._token_budget

    def start(self, groups: Sequence[Group]) -> Tensor:
        prompts = [torch.tensor(group.request.prompt_ids, device=self._model.device) for group in groups]
        padded = pad_sequence(prompts, batch_first=True, padding_value=-1, padding_side="left")
        self._mask = (padded >= 0).long()
        logits = self._forward(padded.clamp(min=0))
        return logits[self._select(np.repeat(np.arange(len(groups)), [group.rows for group in groups]))]

    def advance(self, tokens: NDArray[np.int64]) -> Tensor:
        self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        return self._forward(torch.from_numpy(tokens).to(self._model.device)[:, None])

    def cache_prefix(self, row: int, token_ids: NDArray[np.int64]) -> None:
        """One row cannot in general be taken out of a model's own cache, so every prompt is computed whole."""

    def drop_prefixes(self) -> None:
        """None are kept."""

    def keep(self, alive: NDArray[np.bool_]) -> None:
        if alive.any():
            self._select(np.flatnonzero(alive))
        else:
            self._cache = None

    def free_memory(self) -> None:
        """The cache goes with its last row."""

    def prompt_logits(self, token_ids: Sequence[int]) -> Tensor:
        return self._model(torch.tensor([token_ids], device=self._model.device), use_cache=False).logits[0]

    def _forward(self, tokens: Tensor) -> Tensor:
        positions = (self._mask.cumsum(dim=1) - 1).clamp_(min=0)[:, -tokens.shape[1] :]
        optional = {"position_ids": positions, "logits_to_keep": 1}
        inputs = {name: value for name, value in optional.items() if name in self._accepted}
        # A recurrent model has no past to mask: it wants a mask only for the tokens given.
        mask = self._mask[:, -tokens.shape[1] :] if self._cache_name == "cache_params" else self._mask
        output = self._model(tokens, attention_mask=mask, use_cache=True, **{self._cache_name: self._cache}, **inputs)
        self._cache = output[self._cache_name]
        return output.logits[:, -1]

    def _select(self, rows: NDArray[np.int64]) -> Tensor:
        index = torch.from_numpy(rows).to(self._model.device)
        self._cache.reorder_cache(index)
        self._mask = self._mask[index]
        return index
