"""LoRA's settings as PEFT takes them, and what the trainer does with an adapted model."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from openrlhf.settings import Settings

if TYPE_CHECKING:
    from peft import LoraConfig
    from peft.tuners.lora import LoraLayer
    from torch import nn


def syncs_adapter(args: Settings) -> bool:
    """Whether engines hold the adapter beside the base weights, and are sent only that."""
    return bool(args.ds.lora.rank and args.ds.lora.sync == "adapter")


def lora_config(args: Settings) -> LoraConfig:
    """The adapter that upstream gives the policy, without its dropout."""
    from peft import LoraConfig

    lora = args.ds.lora
    targets = lora.target_modules if isinstance(lora.target_modules, str) else list(lora.target_modules)
    return LoraConfig(task_type="CAUSAL_LM", r=lora.rank, lora_alpha=lora.alpha, target_modules=targets)


def adapted_layers(model: nn.Module) -> dict[str, LoraLayer]:
    """By their names in the plain transformers model."""
    from peft import PeftModel
    from peft.tuners.lora import LoraLayer

    inner = model.get_base_model() if isinstance(model, PeftModel) else model
    return {name: module for name, module in inner.named_modules() if isinstance(module, LoraLayer)}


@contextmanager
def adapter_off(model: nn.Module) -> Iterator[None]:
    """The model computes as its base does. PEFT's own switch skips modules, and ZeRO-3 relies on their order."""
    scales = {layer: layer.scaling["default"] for layer in adapted_layers(model).values()}
    for layer in scales:
        layer.scaling["default"] = 0.0
    try:
        yield
    finally:
        for layer, scale in scales.items():
            layer.scaling["default"] = scale


def attach(adapter: Path, model: nn.Module) -> None:
    from peft import PeftModel

    PeftModel.from_pretrained(model, adapter, autocast_adapter_dtype=False, torch_device="cpu")


def unmerge(adapter: Path, model: nn.Module) -> None:
    """Give a model its merged adapter back as layers of their own, as it was trained.

    Loading in 16 bits has rounded much of the update away. Subtracting it rounds back to the base's weights.
    """
    attach(adapter, model)
    for layer in adapted_layers(model).values():
        weight = layer.get_base_layer().weight.data
        weight.copy_(weight.float() - layer.get_delta_weight("default").float())
