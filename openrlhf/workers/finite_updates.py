"""Makes every DeepSpeed optimizer skip a step whose gradient is not finite, as those for fp16 do.

This relies on the pinned DeepSpeed's internals. The engine reads `optimizer.overflow`, and then holds the schedule too.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist
from deepspeed import DeepSpeedEngine
from deepspeed.runtime.bf16_optimizer import BF16_Optimizer
from deepspeed.runtime.zero.stage3 import DeepSpeedZeroOptimizer_Stage3
from deepspeed.runtime.zero.stage_1_and_2 import DeepSpeedZeroOptimizer

from openrlhf.cluster.device import current_device, synchronize

_LARGEST = torch.finfo(torch.float32).max ** 0.5
"""A larger number has no finite square, which Adam and every norm layer need."""


def skip_nonfinite_steps(engine: DeepSpeedEngine) -> None:
    optimizer = engine.optimizer
    if isinstance(optimizer, DeepSpeedZeroOptimizer):
        optimizer.check_grad_overflow = True
        optimizer._has_inf_or_nan = lambda gradient: ~_is_finite(gradient)
    elif isinstance(optimizer, DeepSpeedZeroOptimizer_Stage3):
        _guard_stage_3(optimizer)
    elif not hasattr(optimizer, "overflow"):
        _guard_step(optimizer)


def weights_are_finite(engine: DeepSpeedEngine) -> bool:
    trained = (parameter for parameter in engine.module.parameters() if parameter.requires_grad)
    return _finite_on_every_rank(getattr(parameter, "ds_tensor", parameter) for parameter in trained)


def _guard_stage_3(zero: DeepSpeedZeroOptimizer_Stage3) -> None:
    update_scale = zero._overflow_check_and_loss_scale_update

    def overflows() -> bool:
        synchronize()  # Gradients are reduced on a stream of their own.
        zero.overflow = not _finite_on_every_rank([zero.grad_partitions_flat_buffer])
        if update_scale():
            zero.grad_partitions_flat_buffer.zero_()  # A weight that gets no gradient next time keeps its part.
        return bool(zero.overflow)

    zero._overflow_check_and_loss_scale_update = overflows


def _guard_step(optimizer: Any) -> None:
    """For torch's own optimizer, and DeepSpeed's for bf16 with gradients in fp32."""
    step, keeps_gradients = optimizer.step, isinstance(optimizer, BF16_Optimizer)

    def guarded_step() -> None:
        own = (each.grad for group in optimizer.param_groups for each in group["params"] if each.grad is not None)
        optimizer.overflow = not _finite_on_every_rank(optimizer.fp32_groups_gradients_flat if keeps_gradients else own)
        if not optimizer.overflow:
            step()
        elif keeps_gradients:
            optimizer.clear_hp_grads()

    guarded_step.__dict__.update(getattr(step, "__dict__", {}))  # The scheduler has marked the step that it wrapped.
    optimizer.step = guarded_step


def _finite_on_every_rank(tensors: Iterable[torch.Tensor]) -> bool:
    finite = torch.stack([_is_finite(tensor) for tensor in (torch.zeros(1), *tensors)]).all().int()
    dist.all_reduce(finite, op=dist.ReduceOp.MIN)
    return bool(finite)


def _is_finite(tensor: torch.Tensor) -> torch.Tensor:
    """In one pass, and with no temporary of the tensor's size."""
    bounds = torch.stack(tensor.detach().aminmax()) if tensor.numel() else tensor.new_zeros(1)
    return (bounds.float().abs() < _LARGEST).all().to(current_device())
