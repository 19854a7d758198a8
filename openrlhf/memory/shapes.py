"""The sizes of a model, from its config alone."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from huggingface_hub import try_to_load_from_cache
from torch import nn
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, Conv1D, PretrainedConfig

from openrlhf.packing.architectures import fixed_positions, foreign_code, unsupported_attention, unsupported_head
from openrlhf.utils.errors import UsageError
from openrlhf.utils.pretrained import is_encoder

_FIELDS = (
    "num_hidden_layers",
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "num_key_value_heads",
    "vocab_size",
    "tie_word_embeddings",
)
_PUBLISHED = {
    "qwen2.5-0.5b": (24, 896, 4864, 14, 2, 151936, True),
    "qwen2.5-1.5b": (28, 1536, 8960, 12, 2, 151936, True),
    "qwen2.5-3b": (36, 2048, 11008, 16, 2, 151936, True),
    "qwen2.5-7b": (28, 3584, 18944, 28, 4, 152064, False),
    "qwen3-0.6b": (28, 1024, 3072, 16, 8, 151936, True),
    "qwen3-1.7b": (28, 2048, 6144, 16, 8, 151936, True),
    "qwen3-4b": (36, 2560, 9728, 32, 8, 151936, True),
    "qwen3-8b": (36, 4096, 12288, 32, 8, 151936, False),
}
_PUBLISHED_NAME = re.compile(r"(?:qwen/)?(qwen[\d.]+-[\d.]+b)(-base|-instruct|-thinking)?(-2507)?")


@dataclass(frozen=True)
class Shape:
    """Sizes are in elements."""

    parameters: int
    largest_parameter: int
    layers: int
    attention_layers: int
    hidden: int
    mlp: int
    """The width that one token passes through. Of a mixture, that of its active experts together."""
    heads: int
    key_heads: int
    head_size: int
    vocabulary: int
    is_tied: bool
    has_head_norms: bool
    linear_keys: int
    linear_values: int
    """The widths of a gated delta rule's keys and values, or 0 without such layers."""
    packable_length: float
    """Rows up to this length can be run as a prefix tree. It is 0 for layers that cannot follow one."""
    decodable_length: float
    """The same for the fast decoder."""
    has_plain_head: bool
    matrices: Mapping[str, tuple[int, bool]] = field(repr=False)
    """By the name of each module that LoRA can adapt: its inputs plus outputs, and whether `all-linear` selects it."""

    @property
    def embedding(self) -> int:
        return self.vocabulary * self.hidden

    @property
    def queries(self) -> int:
        return self.heads * self.head_size

    @property
    def keys(self) -> int:
        return self.key_heads * self.head_size

    @property
    def cached_per_token(self) -> int:
        return 2 * self.attention_layers * self.keys

    def adapter_parameters(self, rank: int, targets: str | Sequence[str]) -> int:
        """As in PEFT, a target is the end of a module's name."""
        if not rank:
            return 0
        endings = tuple(f".{target}" for target in targets)
        width = sum(
            size
            for name, (size, is_inner) in self.matrices.items()
            if (is_inner if targets == "all-linear" else f".{name}".endswith(endings))
        )
        if not width:
            raise UsageError(f"ds.lora.target_modules names no layer of the model: {', '.join(targets)}")
        return rank * width


def published_config(name: str) -> PretrainedConfig | None:
    """A config with the sizes of a well-known model. It serves for estimates and random models, not for its weights."""
    match = _PUBLISHED_NAME.fullmatch(name.lower())
    if not match or match[1] not in _PUBLISHED:
        return None
    sizes = dict(zip(_FIELDS, _PUBLISHED[match[1]], strict=True))
    sizes["max_position_embeddings"] = 262144 if match[3] else 32768
    if match[1].startswith("qwen3"):
        return AutoConfig.for_model("qwen3", head_dim=128, rope_theta=1e6, **sizes)
    return AutoConfig.for_model("qwen2", rope_theta=1e6, **sizes)


def read_config(name: str, *, may_fetch: bool, trust_remote_code: bool = False) -> PretrainedConfig:
    """From disk, else from the published sizes, else from the Hub. Raises `OSError` or `ValueError`."""
    is_on_disk = Path(name).is_dir() or isinstance(try_to_load_from_cache(name, "config.json"), str)
    if not is_on_disk and (published := published_config(name)):
        return published
    if not (is_on_disk or may_fetch):
        raise FileNotFoundError("its config is not on disk (--plan_for fetches it)")
    return AutoConfig.from_pretrained(name, local_files_only=is_on_disk, trust_remote_code=trust_remote_code)


def shape_of(config: PretrainedConfig, *, trust_remote_code: bool = False) -> Shape:
    """Raises `ValueError` if this is neither a causal language model nor an encoder."""
    with torch.device("meta"):
        model = (AutoModel if is_encoder(config) else AutoModelForCausalLM).from_config(
            copy.deepcopy(config), attn_implementation="eager", trust_remote_code=trust_remote_code
        )
    text = config.get_text_config()

    def size(*names: str) -> int:
        """Families name these differently, and some give one for each layer."""
        value = next(filter(None, (getattr(text, name, None) for name in names)), 0)
        return int(max(value) if isinstance(value, list | tuple) else value)

    def fast_length(*, decoding: bool) -> float:
        return 0 if is_encoder(config) or unsupported_attention(model, 0, decoding=decoding) else fixed_positions(model)

    vocabulary, hidden = model.get_input_embeddings().weight.shape
    layers, heads = size("num_hidden_layers"), size("num_attention_heads") or 1
    mlp = size("intermediate_size", "ffn_dim", "n_inner") or 4 * hidden
    if active := size("num_experts_per_tok"):
        expert = size("moe_intermediate_size") or mlp
        mlp = (active + size("n_shared_experts")) * expert + size("shared_expert_intermediate_size")
    kinds = getattr(text, "layer_types", None) or ["full_attention"] * layers
    head = model.get_output_embeddings()
    return Shape(
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        largest_parameter=max(parameter.numel() for parameter in model.parameters()),
        layers=layers,
        attention_layers=sum("attention" in kind and "linear" not in kind for kind in kinds),
        hidden=hidden,
        mlp=mlp,
        heads=heads,
        key_heads=size("num_key_value_heads") or heads,
        head_size=size("head_dim") or hidden // heads,
        vocabulary=vocabulary,
        is_tied=head is None or head.weight is model.get_input_embeddings().weight,
        has_head_norms=any(name.endswith(".q_norm") for name, _ in model.named_modules()),
        linear_keys=size("linear_num_key_heads") * size("linear_key_head_dim"),
        linear_values=size("linear_num_value_heads") * size("linear_value_head_dim"),
        packable_length=fast_length(decoding=False),
        decodable_length=fast_length(decoding=True),
        has_plain_head=not (foreign_code(model) or unsupported_head(model)),
        matrices={
            name: (sum(module.weight.shape), not (module is head or isinstance(module, nn.Embedding)))
            for name, module in model.named_modules()
            if isinstance(module, nn.Linear | nn.Embedding | Conv1D)
        },
    )
