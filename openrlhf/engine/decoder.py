"""What the engine's scheduler needs from a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from openrlhf.engine.protocol import Request

MAX_ROWS = {"cpu": 128, "cuda": 512}
CPU_CACHE_BYTES = 2 * 2**30
CUDA_CACHE_SHARE = 0.25
PREFIX_SHARE = 0.5
"""Of the cache, for ended turns. It is fixed, since what is evicted must not depend on earlier batches."""


@dataclass(frozen=True)
class Group:
    """Some of one request's samples: `rows` of them, from the index `first`."""

    request: Request
    first: int
    rows: int


class Decoder(Protocol):
    """Holds rows in the order in which they were started. Logits come back in that order."""

    def fits(self, groups: Sequence[Group]) -> bool:
        """Whether these may start now, beside the rows already held."""

    def start(self, groups: Sequence[Group]) -> Tensor:
        """Add rows, and return the logits of their first tokens."""

    def advance(self, tokens: NDArray[np.int64]) -> Tensor:
        """Give each row its latest token, and return the logits of the next."""

    def cache_prefix(self, row: int, token_ids: NDArray[np.int64]) -> None:
        """A later prompt may begin with these tokens, which are all that the row has been given."""

    def drop_prefixes(self) -> None:
        """Forget what `cache_prefix` kept."""

    def keep(self, alive: NDArray[np.bool_]) -> None:
        """Drop the other rows."""

    def free_memory(self) -> None:
        """Drop an idle cache."""

    def prompt_logits(self, token_ids: Sequence[int]) -> Tensor:
        """The logits after each token. The rows held are not disturbed."""


def cache_token_budget(model: Any) -> int:
    """How many tokens' keys and values may be held at once."""
    config = model.config.get_text_config()
    heads = getattr(config, "num_attention_heads", 1)
    head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
    key_heads = getattr(config, "num_key_value_heads", None) or heads
    token_bytes = 2 * config.num_hidden_layers * key_heads * head_size * model.dtype.itemsize
    gpu_bytes = torch.cuda.get_device_properties(model.device).total_memory if model.device.type == "cuda" else None
    return cache_bytes(gpu_bytes) // token_bytes


def cache_bytes(gpu_bytes: int | None) -> int:
    """The cache's budget on a GPU of this size, or on a CPU."""
    return CPU_CACHE_BYTES if gpu_bytes is None else int(gpu_bytes * CUDA_CACHE_SHARE)
