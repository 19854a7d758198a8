"""A ZeRO optimizer step for a single rank that passes over memory once.

With one rank, ZeRO-1 and ZeRO-2 have nothing to reduce or partition, yet they copy each micro-batch's gradients
through buckets and a collective, and then flatten, widen, scale and apply them as whole-model tensors. Here gradients
stay on their parameters, and each piece is widened, clipped, applied and written back while it is in the cache.
The state remains DeepSpeed's own, so checkpoints do not change. This relies on the pinned DeepSpeed's internals.
"""

from __future__ import annotations

from functools import partial

import torch
from deepspeed import DeepSpeedEngine
from deepspeed.runtime.zero.stage_1_and_2 import DeepSpeedZeroOptimizer
from torch import Tensor

PIECE_ELEMENTS = {"cpu": 2**19, "cuda": 2**26}


def tune_engine(engine: DeepSpeedEngine) -> None:
    """Call after `deepspeed.initialize`. An engine whose step would not be the same is left as it is."""
    zero = engine.optimizer
    if not _is_plain_adamw_on_one_rank(engine):
        return
    zero._coalesce_grad_reduction = True
    engine.enable_backward_allreduce = False
    zero.step = partial(_step, zero)
    if zero.bit16_groups_flat[0].is_cpu and zero.dtype == torch.float32:
        _drop_master_copy(zero)


def _drop_master_copy(zero: DeepSpeedZeroOptimizer) -> None:
    """Weights in fp32 can be their own master. Not on a GPU, which the two may leave separately."""
    for master, weights in zip(zero.single_partition_of_fp32_groups, zero.bit16_groups_flat, strict=True):
        master.data = weights
    zero._link_all_hp_params()


def _is_plain_adamw_on_one_rank(engine: DeepSpeedEngine) -> bool:
    zero = engine.optimizer
    return (
        type(zero) is DeepSpeedZeroOptimizer
        and type(zero.optimizer) is torch.optim.AdamW
        and torch.distributed.get_world_size() == 1
        and all(group["fused"] and not (group["amsgrad"] or group["maximize"]) for group in zero.optimizer.param_groups)
        and not (zero.cpu_offload or zero.use_separate_grad_accum or zero.overlap_comm)
        and not (engine.fp16_enabled() or engine.is_deepcompile_enabled())
    )


@torch.no_grad()
def _step(zero: DeepSpeedZeroOptimizer) -> None:
    gradients = [[_pieces(_gradient(parameter)) for parameter in group] for group in zero.round_robin_bit16_groups]
    squares = [_sum_of_squares(piece) for group in gradients for pieces in group for piece in pieces]
    norm = torch.stack(squares).sum().sqrt()
    zero.overflow = zero.check_grad_overflow and not norm.isfinite()
    if zero.overflow:
        return
    zero._global_grad_norm = norm
    divisor = ((norm + 1e-6) / zero.clip_grad).clamp(min=1.0) if zero.clip_grad > 0 else None

    for group, weights, pieces_by_parameter in zip(
        zero.optimizer.param_groups, zero.bit16_groups_flat, gradients, strict=True
    ):
        (master,) = group["params"]
        state = zero.optimizer.state[master]
        if not state:
            state.update(
                step=master.new_zeros(()), exp_avg=torch.zeros_like(master), exp_avg_sq=torch.zeros_like(master)
            )
        state["step"] += 1
        start = 0
        for gradient in (piece for pieces in pieces_by_parameter for piece in pieces):
            span = slice(start, start + len(gradient))
            torch._fused_adamw_(
                [master[span]],
                [gradient.float()],
                [state["exp_avg"][span]],
                [state["exp_avg_sq"][span]],
                [],
                [state["step"]],
                lr=group["lr"],
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                weight_decay=group["weight_decay"],
                eps=group["eps"],
                amsgrad=False,
                maximize=False,
                grad_scale=divisor,
            )
            weights[span] = master[span]
            start = span.stop
    zero._lazy_init_hp_params_optimizer_state()
    zero.optimizer._opt_called = True  # Or the scheduler warns that it was stepped first.


def _gradient(parameter: Tensor) -> Tensor:
    return torch.zeros_like(parameter) if parameter.grad is None else parameter.grad


def _pieces(tensor: Tensor) -> tuple[Tensor, ...]:
    return tensor.reshape(-1).split(PIECE_ELEMENTS[tensor.device.type])


def _sum_of_squares(piece: Tensor) -> Tensor:
    wide = piece.float()
    return wide @ wide
