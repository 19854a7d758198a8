"""One policy's side of a step, on upstream's base trainer: experiences, the update and the weight sync."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from openrlhf.models.utils import compute_approx_kl
from openrlhf.trainer.ppo_trainer import BasePPOTrainer
from openrlhf.trainer.ppo_utils.batch_plan import collate, optimizer_batches
from openrlhf.trainer.ppo_utils.experience import Experience
from openrlhf.trainer.rollout_engines import EngineGroup
from openrlhf.trainer.worker_group import WorkerGroup
from openrlhf.utils.utils import zero_pad_sequences

_ROWS_PADDED_TOGETHER = 256


class Learner(BasePPOTrainer):
    def __init__(
        self,
        policy: WorkerGroup,
        reference: WorkerGroup | None,
        critic: WorkerGroup | None,
        engine: EngineGroup,
        tokenizer: Any,
    ) -> None:
        super().__init__(policy.strategy, policy, critic, None, reference, engine.actors, tokenizer)
        self.args = policy.args
        self.policy, self.reference, self.critic, self.engine = policy, reference, critic, engine

    @property
    def has_reference(self) -> bool:
        """Under LoRA it has no workers of its own: it is the policy with the adapter off."""
        return bool(self.args.algo.kl.init_coef > 0)

    @property
    def penalises_kl(self) -> bool:
        """Whether the KL is taken from rewards. Otherwise it is in the loss, or absent."""
        return self.has_reference and not self.args.algo.kl.use_loss

    @contextmanager
    def engine_awake(self) -> Iterator[None]:
        """A colocated vLLM holds the GPU's memory only while it generates."""
        if self.args.vllm.enable_sleep:
            self.engine.run("wake_up")
        try:
            yield
            self.engine.drop_prefixes()
        finally:
            if self.args.vllm.enable_sleep:
                self.engine.run("sleep")

    def annotate(self, rows: Sequence[Experience]) -> None:
        """Add what advantages are made from: the per-token KL and the critic's values."""
        if self.reference is not None:
            self.reference.annotate(rows, "base_action_log_probs")
        elif self.has_reference:
            self.policy.annotate(rows, "base_action_log_probs", "base_forward")
        if self.critic is not None:
            self.critic.annotate(rows, "values")
        if self.penalises_kl:
            self.policy.annotate(rows, "action_log_probs")
        for row in rows:
            if self.penalises_kl:
                estimator = self.args.algo.kl.estimator
                row.kl = compute_approx_kl(row.action_log_probs, row.base_action_log_probs, kl_estimator=estimator)
            else:
                row.kl = torch.zeros(row.action_mask.shape)

    def spread_rewards(self, rows: Sequence[Experience], rewards: Sequence[float], hold_kl: bool = False) -> None:
        """Set advantages and returns by upstream's estimator, from rewards whose baseline is already subtracted.

        Each token's KL is taken from them, unless they already `hold_kl`.
        """
        starts = range(0, len(rows), _ROWS_PADDED_TOGETHER)
        chunks = [rows[start : start + _ROWS_PADDED_TOGETHER] for start in starts]
        batches = [collate(chunk) for chunk in chunks]
        for batch, chunk in zip(batches, chunks, strict=True):
            batch.kl = zero_pad_sequences([row.kl for row in chunk], side="right")
            if hold_kl:
                batch.kl = torch.zeros_like(batch.kl)
        if batches:
            self.experience_maker.spread_rewards_over_tokens(
                batches, torch.tensor(rewards).split(_ROWS_PADDED_TOGETHER)
            )
        for batch, chunk in zip(batches, chunks, strict=True):
            for index, row in enumerate(chunk):
                row.advantages = batch.advantages[index : index + 1, : row.action_mask.shape[1]] * row.action_mask
                row.returns = batch.returns[index : index + 1, : row.action_mask.shape[1]] * row.action_mask

    def update(self, rows: Sequence[Experience], step: int, seed: int) -> dict[str, float]:
        """Train on the rows that have advantages. `step` counts from 1."""
        rows = [row for row in rows if row.advantages is not None]
        if not rows:
            return {"rows_trained": 0}
        if not all(np.isfinite(row.advantages.float().numpy(force=True)).all() for row in rows):
            return {"nonfinite/advantage": 1, "rows_trained": 0}
        train = self.args.train
        batches = optimizer_batches(rows, train.batch_size, train.max_epochs, seed, self.args.updates_per_step)
        if not self.penalises_kl:
            self.policy.annotate(self._rows_needing_old_log_probs(rows, batches), "action_log_probs")
        self.policy.send_plan(batches, self._contributes, self._loss_is_per_token)
        if self.critic is not None:
            self.critic.send_plan(batches)
        metrics: dict[str, float] = self.ppo_train(step - 1)
        if self.penalises_kl:
            metrics["kl"] = sum(float(row.kl.sum() / row.response_length) for row in rows) / len(rows)
        if math.isfinite(metrics.get("kl", math.nan)):
            self.kl_ctl.update(metrics["kl"], len(rows))
        return metrics | {"rows_trained": sum(map(self._contributes, rows))}

    @property
    def _loss_is_per_token(self) -> bool:
        """The other losses average or gate over a row, or count the tokens of a pass."""
        actor = self.args.actor
        return bool(
            actor.loss_agg_mode != "seq-mean-token-mean"
            and actor.policy_loss_type not in ("gspo", "rloo")
            and self.args.algo.advantage.is_correction_level != "seq"
            and not actor.aux_loss_coef > 0
        )

    def _rows_needing_old_log_probs(self, rows: list[Experience], batches: list[list[Experience]]) -> list[Experience]:
        """Before the first optimizer step, the training pass itself gives the old log-probs."""
        if self.args.speed.no_reuse_log_probs or self.policy.forward_pass.has_dropout:
            return rows
        later = rows if self.args.train.max_epochs > 1 else [row for batch in batches[1:] for row in batch]
        return [row for row in later if self._contributes(row)]

    def _contributes(self, row: Experience) -> bool:
        has_other_terms = (
            (self.has_reference and self.args.algo.kl.use_loss)
            or self.args.actor.entropy_coef is not None
            or self.args.actor.aux_loss_coef > 0
        )
        return bool(self.args.speed.no_skip_rows or has_other_terms or (row.advantages * row.action_mask).any())
