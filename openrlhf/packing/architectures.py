"""What a model's config says against the packed forward pass and the fast decoder.

No family is named here. One that passes is still compared with its own forward pass, in `agreement.py`.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from torch import nn

from openrlhf.packing.recurrence import delta_rule_module
from openrlhf.settings import Settings

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_ATTENTION_LAYERS = {"full_attention", "sliding_attention"}
_NEUTRAL_LOGIT_SETTINGS = {"final_logit_softcapping": None, "logit_scale": 1, "logits_scaling": 1}


def decoder_of(model: PreTrainedModel) -> PreTrainedModel:
    """The layers that read text, without a head or a vision tower."""
    return model.base_model.get_decoder()


def foreign_code(model: PreTrainedModel) -> str | None:
    return None if type(model.base_model).__module__.startswith("transformers.models.") else "it brings its own code"


def unsupported_attention(model: PreTrainedModel, max_len: float = math.inf, *, decoding: bool = False) -> str | None:
    """Why this model's layers cannot be run over a prefix tree of rows up to `max_len` tokens, or None if they can."""
    if reason := foreign_code(model):
        return reason
    decoder = decoder_of(model)
    config = decoder.config
    # The fast decoder's cache holds keys and values, and no recurrent state.
    recurrent = {"linear_attention"} if delta_rule_module(decoder) and not decoding else set()
    if others := set(getattr(config, "layer_types", None) or ()) - _ATTENTION_LAYERS - recurrent:
        return f"it has layers of the kind {min(others)}"
    if decoder._is_stateful and not recurrent:
        return "it has recurrent layers"
    # The hybrids call the interface without declaring it.
    if not (decoder.is_backend_compatible() or recurrent):
        return f"{config.model_type} does not use the attention interface of transformers"
    if getattr(config, "attn_logit_softcapping", None):
        return "it caps its attention scores"
    if max_len > (limit := fixed_positions(model)):
        return f"beyond {limit} tokens, its position encoding depends on the length of the batch"
    return None


def fixed_positions(model: PreTrainedModel) -> float:
    """Up to this length, a position's encoding does not depend on the other rows."""
    config = model.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    limits = [math.inf]
    # Models with two kinds of layer have parameters for each.
    for own in (rope, *(value for value in rope.values() if isinstance(value, dict))):
        if own.get("rope_type") == "longrope":
            limits.append(own["original_max_position_embeddings"])
        elif own.get("rope_type") == "dynamic":
            limits.append(config.max_position_embeddings)
    return min(limits)


def unsupported_head(model: PreTrainedModel) -> str | None:
    """Why a language model's logits cannot be made one slice of the vocabulary at a time."""
    if type(model.get_output_embeddings()) is not nn.Linear:
        return "its output layer is not a plain matrix"
    config = model.config.get_text_config()
    changed = [
        name for name, value in _NEUTRAL_LOGIT_SETTINGS.items() if getattr(config, name, None) not in (None, value)
    ]
    return f"its config sets {changed[0]}" if changed else None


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
