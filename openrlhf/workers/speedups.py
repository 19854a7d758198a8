"""Puts our faster forward pass and optimizer step into upstream's models, where they are exact and allowed."""

from __future__ import annotations

from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING

import torch
from deepspeed import DeepSpeedEngine

from openrlhf.packing import response_log_probs, response_values, unsupported_reason
from openrlhf.packing.architectures import conflicting_flag
from openrlhf.settings import Settings
from openrlhf.workers.deepspeed_tuning import tune_engine
from openrlhf.workers.dropout import has_dropout

if TYPE_CHECKING:
    from openrlhf.models import Actor


@dataclass(frozen=True)
class ForwardPass:
    """What the driver must know of a model to plan its passes."""

    is_packed: bool
    shares_prefix: bool
    has_dropout: bool
    fallback_reason: str | None


def choose_forward_pass(engine: DeepSpeedEngine, args: Settings) -> ForwardPass:
    reason = None if args.speed.no_response_logits else conflicting_flag(args) or unsupported_reason(engine)
    is_packed = not (args.speed.no_response_logits or reason)
    return ForwardPass(is_packed, is_packed and not args.speed.no_shared_prefix, has_dropout(engine), reason)


def pack_actor(actor: Actor, args: Settings) -> ForwardPass:
    """Replace the forward pass of upstream's `Actor`."""
    chosen = choose_forward_pass(actor.model, args)

    def forward(
        sequences: torch.Tensor,
        action_mask: torch.Tensor,
        attention_mask: torch.Tensor,
        return_output: bool = False,
        return_entropy: bool = False,
        **_unused: object,
    ) -> torch.Tensor | tuple[torch.Tensor, SimpleNamespace]:
        log_probs, entropy = response_log_probs(
            actor.model,
            sequences,
            attention_mask,
            action_mask,
            temperature=actor.temperature,
            entropy=return_entropy,
            share_prefix=chosen.shares_prefix,
        )
        return (log_probs, SimpleNamespace(entropy=entropy)) if return_output else log_probs

    if chosen.is_packed:
        actor.forward = forward
    return chosen


class PackedCritic:
    """Stands in for a critic's DeepSpeed engine, changing only how it is called."""

    def __init__(self, engine: DeepSpeedEngine, shares_prefix: bool) -> None:
        self._engine = engine
        self._shares_prefix = shares_prefix

    def __call__(
        self,
        sequences: torch.Tensor,
        action_mask: torch.Tensor,
        attention_mask: torch.Tensor,
        return_output: bool = False,
        **_unused: object,
    ) -> torch.Tensor | tuple[torch.Tensor, None]:
        values = response_values(self._engine, sequences, attention_mask, action_mask, share_prefix=self._shares_prefix)
        return (values, None) if return_output else values

    def __getattr__(self, name: str) -> object:
        return getattr(self._engine, name)


def fuse_step(engine: DeepSpeedEngine, args: Settings) -> None:
    if not args.speed.no_fused_step:
        tune_engine(engine)
