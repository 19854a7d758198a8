"""A tiny model of each family, with the options that make it differ from Llama. A new family is one more line."""

from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from support.tiny_model import make_tiny_model

WINDOW = {"sliding_window": 5}
MIXED = WINDOW | {"layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 16}
SHARED_EXPERTS = EXPERTS | {"num_experts": 4, "shared_expert_intermediate_size": 16}
LINEAR = {"linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 8, "linear_value_head_dim": 6}
LINEAR |= {"layer_types": ["linear_attention", "full_attention"]}

ATTENTION_ONLY = {
    "mistral": WINDOW,
    "gemma3_text": MIXED | {"query_pre_attn_scalar": 3},
    "phi": {"partial_rotary_factor": 0.5},
    "phi3": WINDOW | {"partial_rotary_factor": 0.75},
    "olmo2": {},
    "olmo3": MIXED,
    "smollm3": {"no_rope_layers": [1, 0]},
    "qwen3_moe": EXPERTS | {"num_experts": 4},
}
HYBRID = {
    "qwen3_5_text": LINEAR,
    "qwen3_5_moe_text": LINEAR | SHARED_EXPERTS,
    "qwen3_next": LINEAR | SHARED_EXPERTS,
    "olmo_hybrid": LINEAR,
}
FAMILIES = ATTENTION_ONLY | HYBRID


def make_family(directory, family):
    """The bias towards text is left out: it cancels in gradients, which puts fp32's own error above 1e-4."""
    return make_tiny_model(directory, family, writes_text=False, **FAMILIES[family])


VISION = {
    "gemma3": {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1},
    "qwen3_5": {"hidden_size": 8, "intermediate_size": 8, "depth": 1, "num_heads": 1, "out_hidden_size": 32},
}


def make_with_vision_tower(directory, family):
    """As Gemma 3 4B and Qwen3.5 are published: the language model is one part of the checkpoint."""
    text = AutoModelForCausalLM.from_pretrained(make_family(directory, f"{family}_text"))
    config = AutoConfig.for_model(
        family, text_config=text.config.to_dict(), vision_config=VISION[family], tie_word_embeddings=False
    )
    model = AutoModelForImageTextToText.from_config(config)
    model.model.language_model.load_state_dict(text.model.state_dict())
    model.lm_head.load_state_dict(text.lm_head.state_dict())
    model.save_pretrained(directory)
    return directory
