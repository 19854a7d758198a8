"""A model's RMS norms, recognised by what they compute, and a faster way to compute them."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor, nn

_offsets: dict[type, int | None] = {}


@dataclass(frozen=True)
class RMSNorm:
    module: nn.Module
    epsilon: float
    offset: int
    """Gemma and Qwen3.5 multiply by one plus the weight."""

    def with_gradient(self, states: Tensor) -> Tensor:
        return _RMSNorm.apply(states, self.module.weight, self.epsilon, self.offset)

    def without_gradient(self, states: Tensor) -> Tensor:
        weight = cast(Tensor, self.module.weight)
        if self.offset:
            return torch.rms_norm(states.float(), weight.shape, weight.float() + 1, self.epsilon).to(states.dtype)
        return torch.rms_norm(states, weight.shape, weight, self.epsilon)


def rms_norms(model: nn.Module) -> Iterator[RMSNorm]:
    for module in model.modules():
        kind = type(module)
        epsilon = vars(module).get("variance_epsilon") or vars(module).get("eps")
        if kind.__name__.endswith("RMSNorm") and epsilon and list(module._parameters) == ["weight"]:
            if kind not in _offsets:
                _offsets[kind] = _measured_offset(module, epsilon)
            if (offset := _offsets[kind]) is not None:
                yield RMSNorm(module, epsilon, offset)


@torch.no_grad()
def _measured_offset(module: nn.Module, epsilon: float) -> int | None:
    """Tries the class on a weight of our own, since under ZeRO-3 the real one lies on other ranks."""
    forward, weight = type(module).forward, module._parameters["weight"]
    shape = () if weight is None else getattr(weight, "ds_shape", weight.shape)
    if len(shape) != 1 or len(inspect.signature(forward).parameters) != 2:
        return None
    gain, states = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0), device="cpu")
    twin = copy.copy(module)
    twin._parameters = {"weight": nn.Parameter(gain)}
    # At this size the epsilon counts too.
    states = states[None, None] * epsilon**0.5
    found, unit = forward(twin, states), torch.rms_norm(states, shape, None, epsilon)
    return next((offset for offset in (0, 1) if torch.allclose(found, unit * (gain + offset), atol=1e-5)), None)


class _RMSNorm(torch.autograd.Function):
    """Transformers' RMS norm with a third of its passes over memory, and no fp32 copy kept for the backward pass."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, epsilon: float, offset: int) -> Tensor:
        exact = states.to(torch.float32, copy=True)
        scale = torch.linalg.vector_norm(exact, dim=-1, keepdim=True).square_().div_(len(weight)).add_(epsilon).rsqrt_()
        ctx.save_for_backward(states, weight, scale)
        ctx.offset = offset
        if offset:
            return exact.mul_(scale).mul_(weight.float() + 1).to(states.dtype)
        return weight * exact.mul_(scale).to(states.dtype)

    @staticmethod
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        states, weight, scale = ctx.saved_tensors
        unit = states.to(torch.float32, copy=True).mul_(scale)
        grad = output_grad.to(torch.float32, copy=True)
        product, gain = grad * unit, weight.float() + ctx.offset
        weight_grad = product.flatten(0, -2).sum(dim=0).to(weight.dtype) if ctx.needs_input_grad[1] else None
        along_unit = product.mul_(gain).mean(dim=-1, keepdim=True)
        states_grad = grad.mul_(gain).addcmul_(unit, along_unit, value=-1).mul_(scale).to(states.dtype)
        return states_grad, weight_grad, None, None
