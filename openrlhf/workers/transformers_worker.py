"""The transformers engine as a Ray worker."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import torch
from peft import inject_adapter_in_model

from openrlhf.cluster.device import DTYPE_NAMES, device_type
from openrlhf.engine.protocol import Completion, Request
from openrlhf.engine.transformers_engine import TransformersEngine
from openrlhf.settings import Settings, settled
from openrlhf.utils import remote_code
from openrlhf.workers.lora import lora_config, syncs_adapter
from openrlhf.workers.weight_buckets import Bucket, unpack


class TransformersWorker(TransformersEngine):
    def __init__(self, model: str, args: Settings) -> None:
        super().__init__(
            model,
            dtype=getattr(torch, DTYPE_NAMES[settled(args.ds.param_dtype)]),
            device=device_type(),
            trust_remote_code=remote_code.trusted(),
            fast=not args.speed.no_fast_decode,
            max_len=args.data.max_len,
            adapt=partial(inject_adapter_in_model, lora_config(args)) if syncs_adapter(args) else None,
        )

    def advance(self, requests: Sequence[Request]) -> list[Completion]:
        self.submit(requests)
        return self.collect()

    def load_bucket(self, bucket: Bucket) -> None:
        self.load_weights(unpack(bucket))

    def finish_sync(self) -> None:
        """Each bucket has dropped what was cached."""
