"""What the packed forward pass and the fast decoder know about the models that they serve."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from openrlhf.settings import Settings

MODEL_TYPES = ("llama", "qwen2", "qwen3")
_STATIC_ROPE_TYPES = ("default", "linear", "llama3", "yarn")


def unsupported_architecture(model: Any) -> str | None:
    """Why this transformers model's layers cannot be run over a prefix tree, or None if they can."""
    config = model.config
    if config.model_type not in MODEL_TYPES:
        return f"its architecture is {config.model_type}, not one of {', '.join(MODEL_TYPES)}"
    if not type(model.base_model).__module__.startswith("transformers.models."):
        return "it brings its own code"
    if "sliding_attention" in (getattr(config, "layer_types", None) or ()):
        return "it has sliding-window attention"
    if (rope_type := config.rope_parameters["rope_type"]) not in _STATIC_ROPE_TYPES:
        return f"its {rope_type} position encoding depends on the length of the batch"
    return None


class Rotation:
    """The rotary position encoding of a list of positions, applied to [tokens, heads, head size]."""

    def __init__(self, rotary_embedding: Any, like: Tensor, positions: Tensor) -> None:
        cos, sin = (table[0, :, None] for table in rotary_embedding(like, positions[None]))
        self._half = cos.shape[-1] // 2
        self._cos = cos
        self._signed_sin = torch.cat([-sin[..., : self._half], sin[..., self._half :]], dim=-1)

    def __call__(self, states: Tensor) -> Tensor:
        return torch.addcmul(states * self._cos, states.roll(self._half, dims=-1), self._signed_sin)


def conflicting_flag(args: Settings) -> str | None:
    """A setting that only upstream's forward pass serves, if one is on."""
    conflicts = {
        "ds.packing_samples": args.ds.packing_samples,
        "ds.tensor_parallel_size": args.ds.tensor_parallel_size > 1,
        "ds.use_liger_kernel": args.ds.use_liger_kernel,
        "ds.deepcompile": args.ds.deepcompile,
        "actor.aux_loss_coef": args.actor.aux_loss_coef > 0,
    }
    return next((f"{flag} is set" for flag, is_set in conflicts.items() if is_set), None)
