"""The policy losses and the aggregations that upstream lacks, in the form that its `training_step` calls."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import torch

from openrlhf.models.loss import PolicyLoss, aggregate_loss
from openrlhf.models.utils import compute_approx_kl, masked_mean
from openrlhf.settings import Settings, settled

if TYPE_CHECKING:
    from openrlhf.trainer.ppo_utils.batch_plan import MicroBatch

_LARGEST_LOG_RATIO = 20.0  # as in upstream's PPO loss


class Losses(NamedTuple):
    loss: torch.Tensor
    clip_ratio: torch.Tensor
    ppo_kl: torch.Tensor
    vllm_kl: torch.Tensor | None
    is_filter_ratio: torch.Tensor | None


@dataclass(frozen=True)
class PassLoss:
    """One pass's part of an update's loss. Its divisors are the whole update's, so the parts add up."""

    args: Settings
    batch: MicroBatch
    kl_coef: float

    @property
    def holds_kl(self) -> bool:
        """Whether the KL term is added here. Upstream's own is always a mean over tokens."""
        kl = self.args.algo.kl
        return kl.use_loss and kl.init_coef > 0 and (kl.agg_like_policy or self.args.actor.sums_tokens)

    def __call__(
        self,
        log_probs: torch.Tensor,
        old_log_probs: torch.Tensor,
        advantages: torch.Tensor,
        *,
        action_mask: torch.Tensor,
        rollout_log_probs: torch.Tensor | None,
        **scale: float,
    ) -> Losses:
        actor, upstream = self.args.actor, self._upstream_loss()
        self._measure_gap(old_log_probs, rollout_log_probs, action_mask)
        if actor.sums_tokens:
            length = self.args.longest_response if actor.loss_agg_mode == "seq-mean-token-sum-norm" else 1
            scale["batch_num_tokens"] = self.batch.episodes * length
            upstream.token_level_loss = True
        if actor.policy_loss_type in ("ppo", "gspo"):
            losses = Losses(*upstream(log_probs, old_log_probs, advantages, action_mask, rollout_log_probs, **scale))
        else:
            log_ratio = (log_probs - old_log_probs) * action_mask
            low, high = settled(actor.eps_clip_low_high)
            if actor.policy_loss_type == "cispo":
                objective, clipped = _cispo(log_ratio, log_probs, advantages, 1 - low, 1 + high)
            else:
                objective, clipped = _rloo(log_ratio, action_mask, advantages, 1 - low, 1 + high)
            # At a ratio of 1, upstream's loss is minus what it is given, corrected for the engine's gap and aggregated.
            losses = Losses(*upstream(old_log_probs, old_log_probs, objective, action_mask, rollout_log_probs, **scale))
            losses = losses._replace(
                clip_ratio=masked_mean(clipped.float(), action_mask, dim=None),
                ppo_kl=masked_mean(-log_ratio.detach(), action_mask, dim=None),
            )
        if not self.holds_kl:
            return losses
        experience, kl = self.batch.experience, self.args.algo.kl
        per_token = compute_approx_kl(
            log_probs, experience.base_action_log_probs, old_log_probs, kl.estimator, kl.unbiased_gradient
        )
        term = aggregate_loss(per_token, action_mask, upstream.token_level_loss, **scale)
        experience.info["kl_loss"] = term.detach()
        # Only its gradient is added, so that the metric `policy_loss` holds no KL under any setting.
        return losses._replace(loss=losses.loss + self.kl_coef * (term - term.detach()))

    def _measure_gap(self, trainer: torch.Tensor, engine: torch.Tensor | None, mask: torch.Tensor) -> None:
        """Every pass gives both figures, since all ranks must reduce the same ones."""
        gap = masked_mean((trainer - (trainer if engine is None else engine)).detach().abs(), mask, dim=None)
        self.batch.experience.info |= {"engine_gap": gap, "gap_share": torch.tensor(float(engine is not None))}

    def _upstream_loss(self) -> PolicyLoss:
        actor, advantage = self.args.actor, self.args.algo.advantage
        return PolicyLoss(
            *settled(actor.eps_clip_low_high),
            dual_clip=actor.dual_clip,
            token_level_loss=actor.loss_agg_mode == "token-mean",
            policy_loss_type="gspo" if actor.policy_loss_type == "gspo" else "ppo",
            **{name: value for name, value in vars(advantage).items() if name.startswith("is_correction")},
        )


def _cispo(
    log_ratio: torch.Tensor, log_probs: torch.Tensor, advantages: torch.Tensor, low: float, high: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each token's objective, and whether it is clipped. The ratio is only a weight, so all keep a gradient."""
    ratio = log_ratio.detach().exp()
    return ratio.clamp(low, high) * advantages * log_probs, (ratio < low) | (ratio > high)


def _rloo(
    log_ratio: torch.Tensor, mask: torch.Tensor, advantages: torch.Tensor, low: float, high: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """A response is one action with one objective, of which each token gets an equal share."""
    ratio = log_ratio.sum(-1, keepdim=True).clamp(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO).exp()
    plain, bounded = ratio * advantages, ratio.clamp(low, high) * advantages
    return torch.min(plain, bounded) / mask.sum(-1, keepdim=True).clamp(min=1), bounded < plain
