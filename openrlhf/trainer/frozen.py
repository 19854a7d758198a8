"""A model that only generates: it has one engine of the run's kind, no ranks, and never gets a weight sync."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from openrlhf.settings import Settings, updated

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

    from openrlhf.engine.protocol import Engine


@dataclass(frozen=True)
class FrozenModel:
    """What is known of it before its weights load."""

    tokenizer: PreTrainedTokenizerBase
    context: int | None


@dataclass(frozen=True)
class FrozenEngine:
    engine: Engine
    tokenizer: PreTrainedTokenizerBase
    max_len: int


def frozen_settings(args: Settings, context: int | None = None) -> Settings:
    """Those of its engine. Nothing shares its GPU, so what the run derives for the policy's engines does not apply."""
    own = {
        "data.max_len": min(args.data.max_len, context or args.data.max_len),
        "ds.lora.rank": 0,
        "train.colocate_all": False,
        "vllm.enable_sleep": False,
        "vllm.tensor_parallel_size": 1,
        "vllm.sync_backend": "object_store",
        "vllm.gpu_memory_utilization": 0.85,
        "vllm.max_num_seqs": 256,
        "vllm.max_num_batched_tokens": 8192,
    }
    return updated(args, own)
