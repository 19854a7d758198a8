"""Runs a model's own forward pass over one list of tokens, with our attention plugged into transformers' interface.

A model asks for one mask for each kind of layer, and hands it to that layer's attention. Our "mask" is the attention
itself, with the window that the model asked for. So windows come from where the plain pass gets them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Protocol

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
from transformers.utils import ModelOutput

_NAME = "openrlhf_packed"
_SCORE_TERMS = ("softcap", "s_aux", "position_bias", "alibi")


class Attend(Protocol):
    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, dropout: float = 0.0, window: int | None = None
    ) -> Tensor:
        """From [tokens, heads, head size] to [tokens, heads * head size]. A window counts the query's own token."""


_ATTEND: ContextVar[Attend] = ContextVar("attend")


@contextmanager
def overridden(owner: object, name: str, value: object) -> Iterator[None]:
    """Of a module's `forward`: calling the module then runs `value`, inside all of the module's hooks."""
    attributes = vars(owner)
    had, previous = name in attributes, attributes.get(name)
    attributes[name] = value
    try:
        yield
    finally:
        del attributes[name]
        if had:
            attributes[name] = previous


def our_attention(model: PreTrainedModel) -> AbstractContextManager[None]:
    return overridden(model.config.get_text_config(), "_attn_implementation_internal", _NAME)


def run_packed(
    model: PreTrainedModel, tokens: Tensor, positions: Tensor, attend: Attend, **options: object
) -> ModelOutput:
    """The output for a batch of one row."""
    # Without a mask, transformers would search the positions for the ends of packed sequences, and wait for the GPU.
    inputs = {"position_ids": positions[None], "attention_mask": torch.ones_like(tokens, dtype=torch.bool)[None]}
    previous = _ATTEND.set(attend)
    try:
        with our_attention(model):
            return model(input_ids=tokens[None], use_cache=False, **inputs, **options)
    finally:
        _ATTEND.reset(previous)


def _mask(*, local_size: int | None = None, use_vmap: bool = False, **_: object) -> Attend:
    if use_vmap:
        raise NotImplementedError("the model adds a mask of its own")
    return partial(_ATTEND.get(), window=local_size)


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Attend,
    dropout: float = 0.0,
    scaling: float | None = None,
    **options: object,
) -> tuple[Tensor, None]:
    """Transformers gives [1, heads, tokens, head size], and takes [1, tokens, heads, head size]."""
    for name in _SCORE_TERMS:
        if options.get(name) is not None:
            raise NotImplementedError(f"its attention takes {name}")
    _, heads, tokens, size = query.shape
    if scaling is not None and not math.isclose(factor := scaling * size**0.5, 1):
        query = query * factor
    # Indexing would make the backward pass fill and copy a tensor, where squeezing makes it take a view.
    query, key, value = (states.squeeze(0).transpose(0, 1) for states in (query, key, value))
    return attention_mask(query, key, value, dropout).view(1, tokens, heads, -1), None


AttentionInterface.register(_NAME, _attention)
AttentionMaskInterface.register(_NAME, _mask)
