"""What policy and critic workers share: running a plan of optimizer steps, and saving their state."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import torch
import torch.distributed as dist
from deepspeed import DeepSpeedEngine

from openrlhf.cluster.device import current_device, device_type, empty_cache
from openrlhf.trainer.checkpoints import can_reshard
from openrlhf.trainer.ppo_utils.batch_plan import MicroBatch, OptimizerStep
from openrlhf.workers import schedules
from openrlhf.workers.finite_updates import skip_nonfinite_steps, weights_are_finite
from openrlhf.workers.resharding import has_same_layout, load_resharded
from openrlhf.workers.saved_shards import SavedShards
from openrlhf.workers.strategy import DeviceStrategy

if TYPE_CHECKING:
    from openrlhf.trainer.ray.ppo_actor import ActorPPOTrainer
    from openrlhf.trainer.ray.ppo_critic import CriticPPOTrainer

TrainingStep = Callable[[MicroBatch, dict[str, float]], Mapping[str, float | torch.Tensor]]


class PlannedUpdates:
    """A mixin for upstream's workers. Upstream's `training_step` still makes the loss and steps the optimizer."""

    strategy: DeviceStrategy
    trainer: ActorPPOTrainer | CriticPPOTrainer
    plan: Sequence[OptimizerStep] = ()
    model_kind: str
    """`actor` or `critic`, as in the names of metrics."""

    @property
    def engine(self) -> DeepSpeedEngine:
        raise NotImplementedError

    def guard_updates(self) -> None:
        """A loss that is not finite spoils its gradient, and a spoilt gradient makes every rank skip the step."""
        skip_nonfinite_steps(self.engine)
        backward = self.strategy.backward

        def guarded_backward(loss: torch.Tensor, *args: object) -> None:
            self._losses.append(loss.detach())
            backward(loss * (1 + 0 * loss.detach()), *args)

        self._losses: list[torch.Tensor] = []
        self.strategy.backward = guarded_backward

    def release_parameters(self) -> None:
        """After a pass with no backward pass, ZeRO-3 is still fetching for one, and could not gather or save."""
        if self.strategy.settings.ds.zero_stage == 3:
            self.engine.empty_partition_cache()

    def set_plan(self, plan: Sequence[OptimizerStep]) -> None:
        self.plan = plan

    def run_plan(self, training_step: TrainingStep, *, totals: Sequence[str], means: Sequence[str]) -> dict[str, float]:
        """Metrics averaged over optimizer steps. `totals` add up over micro-batches; `means` are per token."""
        group = self.strategy.ds_device_mesh["dp"].get_group()
        ranks, buffer = dist.get_world_size(group), self.trainer.replay_buffer
        sums: dict[str, float] = defaultdict(float)
        faults: Counter[str] = Counter()
        self.engine.train()  # Models load in eval mode, in which no layer is checkpointed.
        for step in self.plan:
            for micro_batch in step.micro_batches:
                is_last = micro_batch is step.micro_batches[-1]
                self.engine.set_gradient_accumulation_boundary(is_last)
                buffer.dynamic_optimizer_step = [is_last]
                buffer.dynamic_sample_loss_scale = [micro_batch.rows * ranks / step.rows]
                # A filler only keeps this rank in the collectives: an infinite denominator makes its gradient 0.
                tokens, rows = (step.tokens, step.rows) if micro_batch.rows else (math.inf, math.inf)
                experience = micro_batch.experience.to_device(current_device())
                status = training_step(
                    micro_batch, {"dp_size": ranks, "batch_num_tokens": tokens, "global_batch_size": rows}
                )
                weights = dict.fromkeys(totals, 1 / ranks)
                weights |= dict.fromkeys(means, float(experience.action_mask.sum()) / tokens)
                for name, weight in weights.items():
                    if name in status:
                        sums[name] += float(status[name]) * weight / len(self.plan)
            faults.update(self._faults_of_step())
        self.plan = ()
        if not weights_are_finite(self.engine):
            faults["weight"] = 1
        empty_cache()  # A colocated engine is about to need the memory.
        reduced = torch.tensor(list(sums.values()), dtype=torch.float64, device=current_device())
        dist.all_reduce(reduced, group=group)
        counts = {f"nonfinite/{self.model_kind}_{kind}": count for kind, count in faults.items()}
        return dict(zip(sums, reduced.tolist(), strict=True)) | counts

    def _faults_of_step(self) -> list[str]:
        """Why the optimizer step just ended was skipped, if it was. The same on every rank."""
        losses, self._losses = self._losses, []
        if self.engine.was_step_applied():
            return []
        finite = torch.stack(losses).isfinite().all().int()
        dist.all_reduce(finite, op=dist.ReduceOp.MIN)
        if not finite:
            return ["loss"]
        return ["scaled_gradient" if self.engine.fp16_enabled() else "gradient"]

    def grad_norm(self) -> float:
        """Of the latest optimizer step. After a skipped one DeepSpeed still holds the one before."""
        return float(self.strategy.get_grad_norm(self.engine)) if self.engine.was_step_applied() else math.nan

    def sees(self, path: Path) -> bool:
        return path.exists()

    @property
    def _saves_only_adapter(self) -> bool:
        """A resume loads a policy's frozen weights with its model. A critic's include a head that was drawn anew."""
        return bool(self.strategy.settings.ds.lora.rank) and self.model_kind == "actor"

    def save_state(self, folder: Path) -> None:
        self.engine.save_checkpoint(
            str(folder.parent), tag=folder.name, save_latest=False, exclude_frozen_parameters=self._saves_only_adapter
        )
        torch.save(_random_state(), folder / f"random_{dist.get_rank()}.pt")

    def load_state(self, folder: Path) -> None:
        """It may have been saved on other ranks, or at another ZeRO stage."""
        saved, engine = SavedShards(folder), self.engine
        if has_same_layout(engine, saved) or not can_reshard(self.strategy.settings):
            engine.load_checkpoint(str(folder.parent), tag=folder.name, load_module_strict=not self._saves_only_adapter)
        else:
            load_resharded(engine, saved, with_frozen=not self._saves_only_adapter)
            schedules.move_to(engine.lr_scheduler, saved.header["lr_scheduler"]["last_epoch"])
        random_state = torch.load(folder / f"random_{dist.get_rank() % saved.ranks}.pt")
        if random_state.shape == _random_state().shape:  # Another kind of device has another generator.
            (torch.cuda.set_rng_state if device_type() == "cuda" else torch.set_rng_state)(random_state)

    def inherit_state(self, folder: Path) -> None:
        """Another run's weights and Adam's moments, under this run's settings and at the start of its schedule."""
        load_resharded(self.engine, SavedShards(folder), with_frozen=not self._saves_only_adapter)

    def set_schedule(self, updates: int, first_updates: int) -> float:
        """Returns the next update's learning rate."""
        scheduler = self.engine.lr_scheduler
        schedules.set_length(scheduler, getattr(self.strategy.settings, self.model_kind), updates, first_updates)
        return float(scheduler.get_last_lr()[0])


def _random_state() -> torch.Tensor:
    return torch.cuda.get_rng_state() if device_type() == "cuda" else torch.get_rng_state()
