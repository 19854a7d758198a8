"""Upstream's critic worker, with packed forward passes, planned updates and losses for probabilities."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

import torch
from deepspeed import DeepSpeedEngine
from torch.nn.functional import binary_cross_entropy_with_logits

from openrlhf.models import ValueLoss, aggregate_loss
from openrlhf.trainer.ray.ppo_critic import CriticModelActor
from openrlhf.utils.pretrained import is_encoder
from openrlhf.workers import speedups
from openrlhf.workers.dropout import has_dropout, settle_dropout
from openrlhf.workers.planned_updates import PlannedUpdates
from openrlhf.workers.strategy import DeviceStrategy

CriticLoss = Literal["value", "bce", "mse"]


class ProbabilityLoss(torch.nn.Module):
    """For a critic that predicts sigmoid(value + offset). Rows carry the offset in place of old values."""

    def __init__(self, kind: CriticLoss) -> None:
        super().__init__()
        self.kind = kind

    def forward(
        self,
        values: torch.Tensor,
        offsets: torch.Tensor,
        targets: torch.Tensor,
        action_mask: torch.Tensor,
        **scale: object,
    ) -> torch.Tensor:
        logits = values.float() + offsets
        if self.kind == "bce":
            losses = binary_cross_entropy_with_logits(logits, targets, reduction="none")
        else:
            losses = (logits.sigmoid() - targets) ** 2
        return aggregate_loss(losses, action_mask, **scale)


class CriticWorker(PlannedUpdates, CriticModelActor.__ray_actor_class__):
    critic: DeepSpeedEngine
    """Or the `PackedCritic` that stands in for it."""
    model_kind = "critic"

    @property
    def engine(self) -> DeepSpeedEngine:
        return self._engine

    def init_model_from_pretrained(self, strategy: DeviceStrategy, *args: object) -> speedups.ForwardPass:
        super().init_model_from_pretrained(strategy, *args)
        self._engine = self.critic
        speedups.fuse_step(self._engine, strategy.settings)
        self.guard_updates()
        settle_dropout(self._engine, strategy.settings)
        if is_encoder(self._engine.module.config):  # Its rows can share nothing, so this is no fallback.
            return speedups.ForwardPass("plain", False, has_dropout(self._engine), None)
        chosen = speedups.choose_forward_pass(self._engine, strategy.settings)
        if chosen.layout != "plain":
            self.critic = self.trainer.critic = speedups.PackedCritic(self._engine, chosen)
        return chosen

    def fit(self, loss: CriticLoss = "value") -> dict[str, float]:
        value_clip = self.strategy.settings.critic.value_clip
        self.trainer.critic_loss_fn = ValueLoss(value_clip) if loss == "value" else ProbabilityLoss(loss)
        learning_rate = self.critic_scheduler.get_last_lr()[0]
        metrics = self.run_plan(
            lambda batch, scale: self.trainer.training_step(batch.experience, 0, scale),
            totals=["critic_loss"],
            means=["values"],
        )
        return metrics | {"critic_lr": learning_rate, "critic_grad_norm": self.grad_norm()}

    def export(self, folder: Path) -> None:
        self.strategy.save_model(self.engine, self.tokenizer, str(folder))
