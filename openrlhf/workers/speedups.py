"""Puts our faster forward pass and optimizer step into upstream's models, where they are exact and allowed."""

from __future__ import annotations

from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING

import torch
from deepspeed import DeepSpeedEngine

from openrlhf.packing import Layout, fastest_layout, response_log_probs, response_values
from openrlhf.packing.architectures import conflicting_flag
from openrlhf.settings import Settings
from openrlhf.workers.deepspeed_tuning import tune_engine
from openrlhf.workers.dropout import has_dropout

if TYPE_CHECKING:
    from openrlhf.models import Actor


@dataclass(frozen=True)
class ForwardPass:
    """What the driver must know of a model to plan its passes."""

    layout: Layout
    shares_prefix: bool
    has_dropout: bool
    fallback_reason: str | None


def choose_forward_pass(engine: DeepSpeedEngine, args: Settings) -> ForwardPass:
    """It runs the model, so every rank must call it."""
    layout: Layout = "plain"
    reason = None if args.speed.no_response_logits else conflicting_flag(args)
    if not (args.speed.no_response_logits or reason):
        layout, reason = fastest_layout(engine, args.data.max_len)
        engine.empty_partition_cache()
    return ForwardPass(layout, layout == "tree" and not args.speed.no_shared_prefix, has_dropout(engine), reason)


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
            by_row=chosen.layout == "rows",
        )
        return (log_probs, SimpleNamespace(entropy=entropy)) if return_output else log_probs

    if chosen.layout != "plain":
        actor.forward = forward
    return chosen


class PackedCritic:
    """Stands in for a critic's DeepSpeed engine, changing only how it is called."""

    def __init__(self, engine: DeepSpeedEngine, chosen: ForwardPass) -> None:
        self._engine = engine
        self._options = {"share_prefix": chosen.shares_prefix, "by_row": chosen.layout == "rows"}

    def __call__(
        self,
        sequences: torch.Tensor,
        action_mask: torch.Tensor,
        attention_mask: torch.Tensor,
        return_output: bool = False,
        **_unused: object,
    ) -> torch.Tensor | tuple[torch.Tensor, None]:
        values = response_values(self._engine, sequences, attention_mask, action_mask, **self._options)
        return (values, None) if return_output else values

    def __getattr__(self, name: str) -> object:
        return getattr(self._engine, name)


def fuse_step(engine: DeepSpeedEngine, args: Settings) -> None:
    if not args.speed.no_fused_step:
        tune_engine(engine)
