"""Reads a policy's weights as an engine needs them, gathered from all ranks, and distorts them for the sync check."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import deepspeed
import torch
from peft import PeftModel

from openrlhf.settings import Settings
from openrlhf.workers.lora import adapted_layers, syncs_adapter

if TYPE_CHECKING:
    from peft.tuners.lora import LoraLayer

_DISTORTION = -16.0
"""A power of two, so that dividing by it is exact."""


class PolicyWeights:
    """Its methods are collective: every rank calls them."""

    def __init__(self, model: torch.nn.Module, args: Settings) -> None:
        self.model = model.get_base_model() if isinstance(model, PeftModel) else model
        self.args = args
        self._adapted = adapted_layers(model)
        self._undistorted: torch.Tensor | None = None

    @torch.no_grad()
    def trained(self) -> Iterator[tuple[str, torch.Tensor]]:
        """Each weight that training changes, under its name in the engine's model."""
        if self._adapted and not syncs_adapter(self.args):
            yield from self._merged()
            return
        sharded = self.args.ds.zero_stage == 3 or self.args.ds.tensor_parallel_size > 1
        for name, parameter in self.model.named_parameters():
            if parameter.requires_grad or not self._adapted:
                with self._gathered([parameter]):
                    whole = parameter.data.clone() if sharded else parameter.data
                yield name, whole

    @torch.no_grad()
    def distort(self) -> None:
        """Change the last projection that training changes, by many times its size."""
        if not self._adapted:
            with self._modified([weight := self._last_matrix()]):
                weight.data.mul_(_DISTORTION)
            return
        layer = list(self._adapted.values())[-1]
        with self._modified(list(layer.parameters())):
            # The adapter starts at zero, which no factor would change.
            factor = _zero_at_start(layer)
            self._undistorted = factor.data.clone()
            factor.data.copy_(torch.randn(factor.shape, generator=torch.Generator().manual_seed(0)))
            sizes = [matrix.float().norm() for matrix in (layer.weight, layer.get_delta_weight("default"))]
            factor.data.mul_(_DISTORTION * sizes[0] / sizes[1])

    @torch.no_grad()
    def restore(self) -> None:
        """Undo `distort` exactly."""
        weight = _zero_at_start(list(self._adapted.values())[-1]) if self._adapted else self._last_matrix()
        with self._modified([weight]):
            weight.data.copy_(weight.data / _DISTORTION if self._undistorted is None else self._undistorted)

    def _merged(self) -> Iterator[tuple[str, torch.Tensor]]:
        for name, layer in self._adapted.items():
            with self._gathered(list(layer.parameters())):
                base = layer.get_base_layer().weight
                merged = (base.float() + layer.get_delta_weight("default").float()).to(base.dtype)
            yield f"{name}.weight", merged

    def _last_matrix(self) -> Any:
        embeddings = (self.model.get_input_embeddings(), self.model.get_output_embeddings())  # type: ignore[operator]
        return [layer for layer in self.model.modules() if layer not in embeddings and _has_matrix(layer)][-1].weight

    def _modified(self, parameters: list[torch.nn.Parameter]) -> AbstractContextManager[None]:
        return self._unsharded(parameters, modifier_rank=0)

    def _gathered(self, parameters: list[torch.nn.Parameter]) -> AbstractContextManager[object]:
        context: AbstractContextManager[object]
        if self.args.ds.tensor_parallel_size > 1:
            context = deepspeed.module_inject.layers.GatherReplacedLayerParams(parameters, self.model, enabled=True)
        else:
            context = self._unsharded(parameters)
        return context

    @contextmanager
    def _unsharded(self, parameters: list[torch.nn.Parameter], modifier_rank: int | None = None) -> Iterator[None]:
        """One at a time: of several, DeepSpeed waits only for the last, and gloo may finish them in any order."""
        with ExitStack() as stack:
            for parameter in parameters if self.args.ds.zero_stage == 3 else ():
                stack.enter_context(deepspeed.zero.GatheredParameters([parameter], modifier_rank=modifier_rank))
            yield


def _zero_at_start(layer: LoraLayer) -> torch.nn.Parameter:
    return layer.lora_embedding_A["default"] if layer.lora_embedding_A else layer.lora_B["default"].weight


def _has_matrix(layer: torch.nn.Module) -> bool:
    weight = getattr(layer, "weight", None)
    return weight is not None and len(getattr(weight, "ds_shape", weight.shape)) == 2
