"""Finds the fastest forward pass that gives a policy's or a critic's own results."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from openrlhf.packing.agreement import SHARED_TOKENS, disagreement, probe_rows
from openrlhf.packing.architectures import decoder_of, foreign_code, unsupported_attention, unsupported_head
from openrlhf.packing.layers import hidden_states, hidden_states_by_row
from openrlhf.packing.tree import PrefixTree, build_tree
from openrlhf.packing.wrappers import call_through, transformers_model, without_engine

Layout = Literal["tree", "rows", "plain"]
"""`rows` has the model's own attention over padded rows, and still makes logits only for responses."""


def fastest_layout(model: nn.Module, max_len: float = math.inf) -> tuple[Layout, str | None]:
    """With the reason, if that is not a tree. It runs the model, so under ZeRO-3 every rank must call it."""
    if any(config.is_prompt_learning for config in getattr(without_engine(model), "peft_config", {}).values()):
        return "plain", "its adapter adds virtual tokens"
    inner = transformers_model(model)
    is_critic = hasattr(inner, "value_head_prefix")
    if reason := foreign_code(inner) or (None if is_critic else unsupported_head(inner)):
        return "plain", reason
    modes = {module: module.training for module in inner.modules()}
    inner.eval()
    try:
        with torch.no_grad():
            return call_through(model, lambda: _try_layouts(inner, is_critic, max_len))
    finally:
        for module, mode in modes.items():
            module.training = mode


def _try_layouts(model: PreTrainedModel, is_critic: bool, max_len: float) -> tuple[Layout, str | None]:
    decoder = decoder_of(model)
    rows = probe_rows(decoder.config.vocab_size)
    tokens, tree = torch.from_numpy(rows).to(model.device), build_tree(list(rows))
    wanted, order = torch.from_numpy(np.stack(tree.paths)[:, SHARED_TOKENS:].ravel()).unique(return_inverse=True)
    own = (model.base_model if is_critic else model)(tokens, attention_mask=torch.ones_like(tokens), use_cache=False)
    plain = own["last_hidden_state" if is_critic else "logits"][:, SHARED_TOKENS:].flatten(0, 1)
    head = nn.Identity() if is_critic else model.get_output_embeddings()

    def differs(run: Callable[[PreTrainedModel, PrefixTree, Tensor], Tensor]) -> str | None:
        return disagreement(lambda: head(run(decoder, tree, wanted.to(model.device)))[order], plain, model.dtype)

    if not (reason := unsupported_attention(model, max_len) or differs(hidden_states)):
        return "tree", None
    return ("plain", other) if (other := differs(hidden_states_by_row)) else ("rows", reason)
