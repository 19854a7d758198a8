"""Writes a trained policy as a folder that transformers loads."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path
from unittest import mock

import torch
from peft import PeftModel
from transformers import GenerationConfig, PreTrainedModel

from openrlhf.utils import remote_code
from openrlhf.utils.pretrained import load_model
from openrlhf.workers.lora import adapted_layers


def generation_config_as_loaded() -> AbstractContextManager[object]:
    """Transformers refuses to save some that it loads, such as one with a temperature and no `do_sample`."""
    return mock.patch.object(GenerationConfig, "validate")


def template_file(checkpoint: Path, policy: str) -> Path:
    """Where a checkpoint has the chat template that its task gave a policy in place of the tokenizer's."""
    return checkpoint / f"{policy}.chat_template.jinja"


def adapts_tied_embedding(model: PreTrainedModel) -> bool:
    """Whether LoRA changes one side of a matrix that the input and the output layer share."""
    sides = (model.get_input_embeddings(), model.get_output_embeddings())
    return sides[0].weight is sides[1].weight and any(layer in sides for layer in adapted_layers(model).values())


def save_merged(base_model: str, dtype: torch.dtype, folder: Path) -> None:
    """Merge `folder/adapter` into its base in fp32, since bf16 would round most of a small update away."""
    base = load_model(base_model, dtype, remote_code.trusted())
    adapted = PeftModel.from_pretrained(base.float(), folder / "adapter", torch_device="cpu")
    if adapts_tied_embedding(base):
        head = base.get_output_embeddings()
        head = getattr(head, "base_layer", head)
        head.weight = torch.nn.Parameter(head.weight.detach().clone())
        base.config.tie_word_embeddings = False
    adapted.merge_and_unload().save_pretrained(folder)
