"""Upstream's DeepSpeed strategy, made to run on a CPU without a compiler."""

from __future__ import annotations

import os
from datetime import timedelta
from types import SimpleNamespace
from typing import Any

import deepspeed
import torch
import torch.distributed as dist
from deepspeed import DeepSpeedEngine

from openrlhf.cluster.device import device_type, set_device
from openrlhf.cluster.local_ray import RENDEZVOUS_VARIABLE
from openrlhf.memory.states import REDUCE_BUCKET_ELEMENTS
from openrlhf.settings import Settings
from openrlhf.utils.deepspeed import DeepspeedStrategy


class DeviceStrategy(DeepspeedStrategy):
    """Upstream's workers read `args`, its namespace. Ours read `settings`."""

    def __init__(self, settings: Settings, namespace: SimpleNamespace) -> None:
        self.settings = settings
        super().__init__(
            seed=settings.train.seed,
            full_determinism=settings.train.full_determinism_enable,
            max_norm=settings.actor.max_norm,
            micro_train_batch_size=settings.train.micro_batch_size,
            train_batch_size=settings.train.batch_size,
            zero_stage=settings.ds.zero_stage,
            args=namespace,
        )

    def setup_distributed(self, timeout: timedelta = timedelta(minutes=60)) -> None:
        on_cpu = device_type() == "cpu"
        if on_cpu:
            # DeepSpeed would compile this op at run time.
            deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
            deepspeed.zero.Init._allgather_params_coalesced = _gather_in_turn
        if not dist.is_initialized():
            _join_ranks("gloo" if on_cpu else "nccl", timeout)
        super().setup_distributed(timeout)

    def get_ds_train_config(self, optim_dict: dict[str, Any] | None = None, **options: object) -> dict[str, Any]:
        # ZeRO-3 can move only DeepSpeed's own Adam off the GPU.
        needs_own_adam = self.adam_offload or (self.stage == 3 and self.settings.ds.enable_sleep)
        if optim_dict and optim_dict["type"] == "AdamW" and not needs_own_adam:
            # DeepSpeed's own fused Adam is compiled at run time; torch ships one.
            optim_dict["params"] |= {"torch_adam": True, "fused": True}
        config: dict[str, Any] = super().get_ds_train_config(optim_dict, **options)
        config["zero_optimization"]["reduce_bucket_size"] = REDUCE_BUCKET_ELEMENTS[device_type()]
        return config

    def prepare(
        self, *models: torch.nn.Module | tuple[torch.nn.Module, object] | None
    ) -> DeepSpeedEngine | list[DeepSpeedEngine | None]:
        """Each is a model, or a model and its optimizer's settings."""
        for model in (each[0] if isinstance(each, tuple) else each for each in models):
            if model is not None:
                _restore_rotary_frequencies(model)
        return super().prepare(*models)

    def moving_average(
        self, model: torch.nn.Module, model_ema: torch.nn.Module, beta: float = 0.992, device: object = "cpu"
    ) -> None:
        """Under ZeRO-3 upstream changes gathered copies, which are then dropped. Here each rank averages its shards."""
        if self.stage != 3:
            super().moving_average(model, model_ema, beta, device)
            return
        self.time_steps["ema"] += 1
        if self.time_steps["ema"] % self.accumulated_gradient == 0 or self.use_dynamic_batch:
            for weight, average in zip(model.parameters(), model_ema.parameters(), strict=True):
                shard, own = (getattr(each, "ds_tensor", each).data for each in (weight, average))
                if weight.requires_grad:
                    own.lerp_(shard.to(own), 1 - beta)


def _gather_in_turn(
    zero: deepspeed.zero.Init, parameters: list[torch.nn.Parameter], hierarchy: int = 0, quantize: bool = False
) -> None:
    """Of several gathers DeepSpeed waits only for the last, and gloo may finish them in any order."""
    zero._allgather_params_sequential(parameters, hierarchy)


def _restore_rotary_frequencies(model: torch.nn.Module) -> None:
    """ZeRO-3 loads them in 16 bits. A thousand tokens in, the angles are then radians away from the engine's."""
    for module in model.modules():
        for name, buffer in list(module.named_buffers(recurse=False)):
            if name.endswith("inv_freq") and buffer.dtype != torch.float32 and hasattr(module, "config"):
                setattr(module, name, getattr(type(module)(module.config), name).to(buffer.device))


def _join_ranks(backend: str, timeout: timedelta) -> None:
    rendezvous = os.environ.get(RENDEZVOUS_VARIABLE)
    set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group(
        backend,
        init_method=f"file://{rendezvous}/{os.environ['MASTER_PORT']}" if rendezvous else "env://",
        rank=int(os.environ["RANK"]),
        world_size=int(os.environ["WORLD_SIZE"]),
        timeout=timeout,
    )
