"""Turns a task's variance components into the algorithm and fan-out that they favour, with the reason."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass

from c3.credit.allocation import best_fanout, tokens_for_precision, trained_tokens
from c3.credit.components import Components, Evidence
from c3.mas.fanout import independent
from c3.mas.team import Team

_WORTH_BRANCHING = 0.8  # A smaller saving is within what 50 questions can tell, and tied groups are no longer skipped.


@dataclass(frozen=True)
class Advice:
    settings: dict[str, str]
    """Empty if the measurements favour nothing."""
    reason: str
    fanout: tuple[int, ...] | None = None
    """The best one today. `auto` follows it as the policy changes."""
    relative_tokens: float | None = None
    """What pooled credit samples at that fan-out for an equally precise gradient, as a share of MAGRPO's tokens."""


def advise(evidence: Evidence, team: Team, budget: int) -> Advice:
    names, is_team, untrained = [name for name, _ in team.decisions], len(team.roles) > 1, team.untrained_decisions
    if not any(evidence.remaining[1:]):
        reason = "No question's episodes differed in reward, so no algorithm has anything to learn from."
        return Advice({}, f"{reason} Try more --questions, easier or harder ones, or a higher temperature.")
    usual = {"c3.algorithm": "magrpo" if is_team else "auto"}
    if len(names) == 1:
        return Advice(usual, "An episode is one message, so there is no credit to divide.")
    components = evidence.components()
    fanout = best_fanout(components, budget, untrained)
    relative = tokens_for_precision(components, fanout, untrained) / _for_magrpo(components, budget, untrained)
    shares = [signal / math.fsum(components.signal) for signal in components.signal]
    name, share, tokens = max(zip(names, shares, components.tokens, strict=True), key=lambda each: each[1])
    reason = (
        f"Within a question, {name} causes {share:.0%} of the reward's variance, with "
        f"{tokens / math.fsum(components.tokens):.0%} of the tokens. The best fan-out is {','.join(map(str, fanout))}, "
        f"at which pooled credit needs {relative:.0%} of the tokens of {'MAGRPO' if is_team else 'GRPO'} "
        "for an equally precise gradient."
    )
    if relative > _WORTH_BRANCHING or fanout == independent(budget, len(names)):
        return Advice(usual, f"{reason} So branching gains little here.", fanout, relative)
    pooled = {"c3.algorithm": "c3", "c3.credit_variant": "pooled", "c3.fanout": "auto"}
    return Advice(pooled, f"{reason} auto follows that fan-out as the policy changes.", fanout, relative)


def _for_magrpo(components: Components, budget: int, untrained: Collection[int]) -> float:
    """Every message carries the noise of its whole episode, and that of the other episodes' mean."""
    noise = math.fsum(components.signal) * budget / (budget - 1) * math.fsum(trained_tokens(components, untrained))
    return math.fsum(components.tokens) * noise
