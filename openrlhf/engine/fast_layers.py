"""Gives the modules of a model that only decodes faster ways to the same results."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import cast

from torch import Tensor, nn

from openrlhf.engine.linear import Linear
from openrlhf.packing.norms import rms_norms

_COMMON_INPUT = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"))


class FastLayers:
    """Stays in place for the model's life, or until another replaces it."""

    def __init__(self, model: nn.Module, *, merge: bool) -> None:
        """With `merge`, projections of one input are one product. Their outputs are then not contiguous."""
        self._linears = []
        for layers in _linear_layers(model, merge):
            self._linears.append(linear := Linear(*layers))
            merged = _Merged(linear, [layer.out_features for layer in layers])
            for index, layer in enumerate(layers):
                vars(layer)["forward"] = linear if len(layers) == 1 else partial(merged.part, index)
        for norm in rms_norms(model):
            vars(norm.module)["forward"] = norm.without_gradient

    def forget_packed(self) -> None:
        for linear in self._linears:
            linear.forget_packed()


class _Merged:
    def __init__(self, linear: Linear, widths: list[int]) -> None:
        self._linear, self._widths = linear, widths
        self._inputs: Tensor | None = None
        self._parts: dict[int, Tensor] = {}

    def part(self, index: int, inputs: Tensor) -> Tensor:
        if inputs is not self._inputs or index not in self._parts:
            self._parts = dict(enumerate(self._linear(inputs).split_with_sizes(self._widths, dim=-1)))
        part = self._parts.pop(index)
        self._inputs = inputs if self._parts else None
        return part


def _linear_layers(module: nn.Module, merge: bool) -> Iterator[list[nn.Linear]]:
    """A layer with LoRA counts as one."""
    own = {}
    for name, child in module.named_children():
        if type(getattr(child, "base_layer", child)) is nn.Linear:
            own[name] = cast(nn.Linear, child)
        else:
            yield from _linear_layers(child, merge)
    for names in _COMMON_INPUT if merge else ():
        if own.keys() >= set(names) and len({(own[n].in_features, own[n].bias is None) for n in names}) == 1:
            yield [own.pop(name) for name in names]
    yield from ([layer] for layer in own.values())
