"""A model's dropout. Left on, an update would see another policy than the one that was sampled and scored."""

from __future__ import annotations

from collections.abc import Iterator

from torch import nn

from openrlhf.settings import Settings


def settle_dropout(model: nn.Module, args: Settings) -> None:
    """Switch off what the model's config asks for, and leave the config as it is. LoRA's is the user's own."""
    if not args.train.model_dropout:
        for name, module, attribute in _rates(model):
            if "lora_dropout" not in name:
                setattr(module, attribute, 0.0)


def has_dropout(model: nn.Module) -> bool:
    return any(_rates(model))


def _rates(model: nn.Module) -> Iterator[tuple[str, nn.Module, str]]:
    """Where each rate above 0 is kept: in a dropout layer, or in an attribute such as `attention_dropout`."""
    for name, module in model.named_modules():
        for attribute, value in list(vars(module).items()):
            is_rate = attribute == "p" if isinstance(module, nn.Dropout) else "dropout" in attribute
            if is_rate and isinstance(value, float) and value > 0:
                yield name, module, attribute
