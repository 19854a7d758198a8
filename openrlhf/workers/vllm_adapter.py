"""The LoRA adapter that a vLLM engine decodes with. vLLM loads one only from a folder."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from safetensors.torch import save_file

from openrlhf.workers.weight_buckets import Bucket, unpack

if TYPE_CHECKING:
    from vllm.lora.request import LoRARequest
    from vllm.v1.engine.async_llm import AsyncLLM


class VllmAdapter:
    def __init__(self, rank: int, alpha: float) -> None:
        self.request: LoRARequest | None = None
        self._config = {"peft_type": "LORA", "r": rank, "lora_alpha": alpha}
        self._received: dict[str, torch.Tensor] = {}

    def receive(self, bucket: Bucket) -> None:
        for name, tensor in unpack(bucket):
            self._received[f"base_model.model.{name.replace('.default', '')}"] = tensor.clone()

    async def replace_in(self, llm: AsyncLLM) -> None:
        """Load what was received, under a new name and id: vLLM caches adapters by one and prefixes by the other."""
        from vllm.lora.request import LoRARequest

        number = self.request.lora_int_id + 1 if self.request else 1
        modules = sorted({name.partition(".lora_")[0].rpartition(".")[2] for name in self._received})
        # vLLM keeps the only adapter in memory, so it never reads the folder again.
        with tempfile.TemporaryDirectory(prefix="openrlhf-adapter-") as folder:
            Path(folder, "adapter_config.json").write_text(json.dumps(self._config | {"target_modules": modules}))
            save_file(self._received, Path(folder, "adapter_model.safetensors"))
            self.request, self._received = LoRARequest(f"policy-{number}", number, folder), {}
            await llm.add_lora(self.request)
