"""Loads a policy as upstream's workers do, so that its weights have one name in every process.

Some text models are published with a vision tower, such as Gemma 3 4B and Qwen3.5. Tasks give them only text.
"""

from __future__ import annotations

from os import PathLike

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    PretrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from openrlhf.utils import remote_code


def is_encoder(config: PretrainedConfig) -> bool:
    """Whether each token sees the whole text, as in ModernBERT. Such a model can only be a critic of whole texts."""
    return type(config) in MODEL_FOR_MASKED_LM_MAPPING and type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING


def model_class(config: PretrainedConfig) -> type[AutoModelForCausalLM | AutoModelForImageTextToText]:
    return AutoModelForImageTextToText if hasattr(config, "vision_config") else AutoModelForCausalLM


def load_model(name: str | PathLike[str], dtype: torch.dtype, trust_remote_code: bool) -> PreTrainedModel:
    config = AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code)
    return model_class(config).from_pretrained(name, dtype=dtype, trust_remote_code=trust_remote_code)


def text_tokenizer(name: str, use_fast: bool = True) -> PreTrainedTokenizerBase:
    """Beside a vision tower, upstream's driver would load a processor, which is no tokenizer and needs torchvision."""
    options = {"trust_remote_code": remote_code.trusted(), "use_fast": use_fast}
    tokenizer = AutoTokenizer.from_pretrained(name, **options)
    tokenizer.padding_side, tokenizer.pad_token = "left", tokenizer.pad_token or tokenizer.eos_token
    return tokenizer
