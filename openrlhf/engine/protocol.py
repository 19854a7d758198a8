"""The token-level interface that every rollout engine offers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Request:
    """`n` samples from one prompt. Temperature 0 is greedy; `top_k` below 1 is off."""

    id: int
    prompt_ids: list[int]
    n: int
    max_new_tokens: int
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = -1
    seed: int = 0
    """Each sample's draws depend on this and its index alone, so engines keep no random state."""
    log_probs: bool = False
    stop: tuple[str, ...] = ()
    """A sample also ends with the token that completes one of these in its text, special tokens spelled out."""
    affinity: int | None = None
    """Requests with one value extend each other, so they go to one engine. Consecutive values take engines in turn."""
    keep_cache: bool = False
    """Whether a later request may extend one of these samples."""


@dataclass(frozen=True)
class Completion:
    request_id: int
    index: int
    token_ids: list[int]
    """The sampled tokens, the stop token included."""
    truncated: bool
    log_probs: list[float] | None = None
    """Of each token under the distribution that it was drawn from; at temperature 1 if greedy."""


class Engine(Protocol):
    def submit(self, requests: Sequence[Request]) -> None:
        """Queue requests. They join those already being decoded. Another thread may be waiting in `collect`."""

    def collect(self) -> list[Completion]:
        """Wait until at least one sample ends and return all that have. Empty when idle."""

    def drop_prefixes(self) -> None:
        """No later request will extend a sample so far."""
