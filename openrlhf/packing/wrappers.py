"""Reaches the transformers model inside PEFT and a DeepSpeed engine."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from torch import nn

from openrlhf.packing.interface import overridden

if TYPE_CHECKING:
    from transformers import PreTrainedModel

Output = TypeVar("Output")


def call_through(model: nn.Module, forward: Callable[[], Output]) -> Output:
    """A DeepSpeed engine prepares its backward pass and ZeRO-3's prefetching in its own forward."""
    module = without_engine(model)
    usual = module.forward

    def once() -> Output:
        with overridden(module, "forward", usual):
            return forward()

    with overridden(module, "forward", once):
        return model()


def without_engine(model: nn.Module) -> nn.Module:
    return dict(model.named_children()).get("module", model)


def transformers_model(model: nn.Module) -> PreTrainedModel:
    module = without_engine(model)
    return getattr(module, "get_base_model", lambda: module)()
