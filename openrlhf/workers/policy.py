"""Upstream's policy and reference workers, with packed forward passes, planned updates and bucketed sync."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, cast

import ray
import torch
import torch.distributed as dist
from deepspeed import DeepSpeedEngine

from openrlhf.cluster.device import current_device
from openrlhf.settings import settled
from openrlhf.trainer.ray.launcher import ReferenceModelActor
from openrlhf.trainer.ray.ppo_actor import ActorPPOTrainer, PolicyModelActor
from openrlhf.workers import speedups, weight_buckets
from openrlhf.workers.dropout import settle_dropout
from openrlhf.workers.export import generation_config_as_loaded, save_merged
from openrlhf.workers.host import local_worker
from openrlhf.workers.lora import adapter_off
from openrlhf.workers.planned_updates import PlannedUpdates
from openrlhf.workers.policy_loss import PassLoss
from openrlhf.workers.policy_weights import PolicyWeights
from openrlhf.workers.resharding import load_average
from openrlhf.workers.saved_shards import SavedShards
from openrlhf.workers.strategy import DeviceStrategy

if TYPE_CHECKING:
    from openrlhf.models import Actor
    from openrlhf.trainer.ppo_utils.batch_plan import MicroBatch
    from openrlhf.workers.transformers_worker import TransformersWorker

_BUCKETS_IN_FLIGHT = 2


class SyncingTrainer(ActorPPOTrainer):
    """Where upstream's NCCL and CUDA IPC paths do not apply, copies weights directly or through Ray's object store."""

    strategy: DeviceStrategy

    def _init_vllm_sync_group(self, backend: str) -> None:
        if self.strategy.settings.vllm.sync_backend != "object_store":
            super()._init_vllm_sync_group(backend)

    def local_engine(self) -> TransformersWorker | None:
        """The engine that shares this process. It is then the only one."""
        return cast("TransformersWorker | None", local_worker(self.vllm_engines[0])) if self.vllm_engines else None

    def broadcast_to_vllm(self) -> None:
        if self.strategy.settings.vllm.sync_backend != "object_store":
            super().broadcast_to_vllm()
            return
        weights = PolicyWeights(self.actor.model.module, self.strategy.settings).trained()
        if engine := self.local_engine():
            engine.load_weights(weights)
        else:
            self._send_buckets(weights)

    def _send_buckets(self, weights: Iterable[tuple[str, torch.Tensor]]) -> None:
        in_flight: list[list[ray.ObjectRef]] = []
        for bucket in weight_buckets.pack(weights):
            if dist.get_rank() == 0:
                stored = ray.put(bucket)
                in_flight.append([engine.load_bucket.remote(stored) for engine in self.vllm_engines])
                if len(in_flight) == _BUCKETS_IN_FLIGHT:
                    ray.get(in_flight.pop(0))
        if dist.get_rank() == 0:
            ray.get([load for loads in in_flight for load in loads])
            ray.get([engine.finish_sync.remote() for engine in self.vllm_engines])
        dist.barrier()


class SyncingPolicy(PolicyModelActor.__ray_actor_class__):
    """Upstream's worker, able to feed any of our engines."""

    trainer_class = SyncingTrainer


class PolicyWorker(PlannedUpdates, SyncingPolicy):
    model_kind = "actor"

    @property
    def engine(self) -> DeepSpeedEngine:
        return self.actor.model

    def init_model_from_pretrained(self, strategy: DeviceStrategy, *args: object) -> speedups.ForwardPass:
        # Tasks hold only text, so a vision tower would get optimizer state and no gradient.
        strategy.args.actor.freeze_visual_encoder = True
        super().init_model_from_pretrained(strategy, *args)
        speedups.fuse_step(self.engine, strategy.settings)
        self.guard_updates()
        settle_dropout(self.engine, strategy.settings)
        self._weights = PolicyWeights(self.engine.module, strategy.settings)
        return speedups.pack_actor(self.actor, strategy.settings)

    def fit(self, kl_ctl: float = 0) -> dict[str, float]:
        if engine := self.trainer.local_engine():
            engine.free_memory()
        learning_rate = self.actor_scheduler.get_last_lr()[0]

        def training_step(batch: MicroBatch, scale: dict[str, float]) -> Mapping[str, float]:
            self.trainer.actor_loss_fn = loss = PassLoss(self.strategy.settings, batch, kl_ctl)
            with _at_temperature(self.actor, batch.temperature):
                status = self.trainer.training_step(batch.experience, 0 if loss.holds_kl else kl_ctl, 0, scale)
            return dict(status["metrics"])

        metrics = self.run_plan(
            training_step,
            totals=["policy_loss", "entropy_loss", "kl", "kl_loss"],
            means=["ppo_clip_ratio", "ppo_kl", "vllm_kl", "is_filter_ratio", "engine_gap", "gap_share"],
        )
        # Rows that got no pass count in every mean as 0, which would tie the gap to the share of groups with signal.
        gap, share = metrics.pop("engine_gap", 0), metrics.pop("gap_share", 0)
        metrics |= {"engine_gap": gap / share} if share else {}
        return metrics | {"actor_lr": learning_rate, "actor_grad_norm": self.grad_norm()}

    def forward(self, *inputs: torch.Tensor, temperature: float | None = None, **named: torch.Tensor) -> torch.Tensor:
        with _at_temperature(self.actor, temperature):
            return cast(torch.Tensor, super().forward(*inputs, **named))

    def base_forward(self, temperature: float | None = None, **inputs: torch.Tensor) -> torch.Tensor:
        """The reference's log-probs under LoRA."""
        with adapter_off(self.engine.module):
            return self.forward(temperature=temperature, **inputs)

    def prompt_log_probs(self, token_ids: list[int]) -> list[float]:
        """Of each token but the first, at temperature 1."""
        sequences = torch.tensor([token_ids], device=current_device())
        ones = torch.ones_like(sequences)
        log_probs = self.forward(sequences, ones[:, 1:], ones, temperature=1.0)
        self.release_parameters()
        return list(log_probs[0].tolist())

    def distort_weights(self) -> None:
        self._weights.distort()

    def restore_weights(self) -> None:
        self._weights.restore()

    def save_state(self, folder: Path) -> None:
        super().save_state(folder)
        if self.ema_model is not None:
            torch.save(self._ema_shards(), folder / f"ema_{dist.get_rank()}.pt")

    def load_state(self, folder: Path) -> None:
        super().load_state(folder)
        if self.ema_model is not None and self.strategy.settings.ds.tensor_parallel_size == 1:
            load_average(self.ema_model, SavedShards(folder))
        elif self.ema_model is not None:
            for shard, saved in zip(self._ema_shards(), torch.load(folder / f"ema_{dist.get_rank()}.pt"), strict=True):
                shard.copy_(saved)

    def inherit_state(self, folder: Path) -> None:
        super().inherit_state(folder)
        if self.ema_model is not None:  # The average begins anew, from the inherited weights.
            for shard, weight in zip(self._ema_shards(), self.engine.module.parameters(), strict=True):
                shard.copy_(getattr(weight, "ds_tensor", weight).data)

    def export(self, folder: Path, chat_template: str | None = None) -> None:
        """A model that transformers loads. With LoRA it is merged, and the adapter lies in `adapter/`."""
        args, model = self.strategy.settings, self.ema_model or self.actor
        self.tokenizer.chat_template = chat_template or self.tokenizer.chat_template
        model.model.module.config.use_cache = True
        with generation_config_as_loaded():
            self.strategy.save_model(model, self.tokenizer, str(folder / "adapter" if args.ds.lora.rank else folder))
            if args.ds.lora.rank and dist.get_rank() == 0:
                save_merged(settled(args.actor.model_name_or_path), self.engine.module.dtype, folder)
                self.tokenizer.save_pretrained(folder)
        model.model.module.config.use_cache = False

    def _ema_shards(self) -> list[torch.Tensor]:
        return [getattr(parameter, "ds_tensor", parameter).data for parameter in self.ema_model.parameters()]


class ReferenceWorker(ReferenceModelActor.__ray_actor_class__):
    def init_model_from_pretrained(self, strategy: DeviceStrategy, *args: object) -> speedups.ForwardPass:
        super().init_model_from_pretrained(strategy, *args)
        return speedups.pack_actor(self.model, strategy.settings)

    def forward(self, *inputs: torch.Tensor, temperature: float | None = None, **named: torch.Tensor) -> torch.Tensor:
        with _at_temperature(self.model, temperature):
            return cast(torch.Tensor, super().forward(*inputs, **named))

    def release_parameters(self) -> None:
        self.model.model.empty_partition_cache()


@contextmanager
def _at_temperature(actor: Actor, temperature: float | None) -> Iterator[None]:
    """Upstream's forward pass and ours both read it from the actor. None leaves it at `rollout.temperature`."""
    usual, actor.temperature = actor.temperature, temperature or actor.temperature
    try:
        yield
    finally:
        actor.temperature = usual
