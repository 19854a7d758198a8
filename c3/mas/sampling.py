"""How a role's messages are sampled. It stands apart from the sampler, so that roles load without the trainer."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Sampling:
    max_new_tokens: int | None = None
    """None allows whatever the prompt leaves of the sampler's `max_len`."""
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = -1
    log_probs: bool = False
    stop: tuple[str, ...] = ()
