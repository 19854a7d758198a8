"""Finds the fastest decoder that gives a model's own logits."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from openrlhf.engine.decoder import Decoder, Group
from openrlhf.engine.fast_decoder import FastDecoder
from openrlhf.engine.fast_layers import FastLayers
from openrlhf.engine.generic_decoder import GenericDecoder
from openrlhf.engine.protocol import Request
from openrlhf.packing.agreement import SHARED_TOKENS, disagreement, probe_rows
from openrlhf.packing.architectures import foreign_code, unsupported_attention


def untouchable_reason(model: PreTrainedModel) -> str | None:
    """Why not even its linear layers can be replaced."""
    if getattr(model.config, "quantization_config", None) or getattr(model, "peft_config", None):
        return "its layers are quantized or carry adapters"
    return foreign_code(model)


@torch.no_grad()
def fastest_decoder(model: PreTrainedModel, max_len: float) -> tuple[Decoder, FastLayers, str | None]:
    """With the reason, if it uses the model's own attention and cache."""
    if not (reason := unsupported_attention(model, max_len, decoding=True)):
        rows = probe_rows(len(model.get_input_embeddings().weight))
        own = model(torch.from_numpy(rows).to(model.device), use_cache=False).logits
        layers = FastLayers(model, merge=True)

        @torch.inference_mode()
        def decoded() -> Tensor:
            decoder, prompt = FastDecoder(model), SHARED_TOKENS + 1
            first = decoder.start([Group(Request(0, row[:prompt].tolist(), 1, rows.shape[1]), 0, 1) for row in rows])
            return torch.cat([first, *map(decoder.advance, np.ascontiguousarray(rows[:, prompt:].T))])

        if not (reason := disagreement(decoded, own[:, SHARED_TOKENS:].transpose(0, 1).flatten(0, 1), model.dtype)):
            return FastDecoder(model), layers, None
    return GenericDecoder(model), FastLayers(model, merge=False), reason
