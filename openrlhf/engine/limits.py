"""What a model can read and write, from its config and its tokenizer."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from transformers import PretrainedConfig, PreTrainedTokenizerBase


def context_length(config: PretrainedConfig) -> int | None:
    """The most tokens in one sequence, position scaling included. None if the model sets no limit."""
    text = config.get_text_config()
    positions = getattr(text, "max_position_embeddings", None)
    if not positions or positions < 0:
        return None
    rope = getattr(text, "rope_parameters", None) or {}
    factor = rope.get("factor") or 1
    if rope.get("rope_type") == "yarn":
        return int(factor * (rope.get("original_max_position_embeddings") or positions))
    return int(positions * factor if rope.get("rope_type") in ("linear", "dynamic") else positions)


def vocabulary_size(tokenizer: PreTrainedTokenizerBase) -> int:
    """Models pad their output layer beyond this. The ids there have no text, so they must never be sampled."""
    text_tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # a vision model has a processor around it
    return int(max(text_tokenizer.get_vocab().values())) + 1
