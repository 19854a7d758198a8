"""Random models of real shapes, so that `gpu_step.py` and `make test-gpu` need no download."""

from __future__ import annotations

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM, GenerationConfig, PretrainedConfig, PreTrainedTokenizerFast

from openrlhf.cluster.device import usable_cores
from openrlhf.memory.shapes import published_config

TOY = "toy"
_LARGE_GPU = 44 * 2**30


def default_shape() -> str:
    """The larger one is above the billion parameters from which ZeRO-3 stops keeping a whole model gathered."""
    sizes = [torch.cuda.get_device_properties(index).total_memory for index in range(torch.cuda.device_count())]
    return "Qwen2.5-1.5B" if min(sizes) >= _LARGE_GPU else "Qwen2.5-0.5B"


def shape_config(shape: str) -> PretrainedConfig | None:
    if shape != TOY:
        return published_config(shape)
    # vLLM's attention kernels need heads of 64.
    heads = {"hidden_size": 128, "num_attention_heads": 2, "num_key_value_heads": 1}
    sizes = {"vocab_size": 2048, "num_hidden_layers": 2, "intermediate_size": 256}
    return AutoConfig.for_model("qwen2", tie_word_embeddings=True, **heads, **sizes)


def make_random_model(config: PretrainedConfig, folder: Path) -> Path:
    """Its tokens are all about equally likely, so nearly every answer of a real shape runs to the length limit."""
    # As in the published models, the output layer is a little wider than the tokenizer.
    tokenizer = _tokenizer(config.vocab_size - config.vocab_size // 512)
    special_ids = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    config.update(special_ids)
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.config.architectures = [type(model).__name__]
    for part in (tokenizer, model.config, GenerationConfig(**special_ids)):
        part.save_pretrained(folder)

    def draw(seed: int, name: str, like: torch.Tensor) -> torch.Tensor:
        if "norm" in name:
            return torch.ones(like.shape, dtype=like.dtype)
        generator = torch.Generator().manual_seed(seed)
        return torch.empty(like.shape).normal_(0, config.initializer_range, generator=generator).to(like.dtype)

    # One generator fills a tensor on one core.
    outline = dict(model.named_parameters())
    with ThreadPoolExecutor(usable_cores()) as pool:
        weights = dict(zip(outline, pool.map(draw, range(len(outline)), outline, outline.values()), strict=True))
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def _tokenizer(size: int) -> PreTrainedTokenizerFast:
    """The tests' tokenizer of single bytes, filled up with words that a model can write but no text encodes to."""
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
    from support.tiny_model import BYTE_LEVEL_SPACE, make_tokenizer

    small = make_tokenizer()
    description = json.loads(small.backend_tokenizer.to_str())
    description["model"]["vocab"] |= {f"{BYTE_LEVEL_SPACE}{index:x}": index for index in range(len(small), size)}
    backend = Tokenizer.from_str(json.dumps(description))
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token=small.pad_token,
        eos_token=small.eos_token,
        chat_template=small.chat_template,
    )
