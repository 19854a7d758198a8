"""Runs inside vLLM's worker processes: loads weights that arrive in buckets, and limits the vocabulary."""

from __future__ import annotations

import math
import pickle
from typing import TYPE_CHECKING

from vllm.model_executor.layers import utils as layer_utils
from vllm.platforms import current_platform

from openrlhf.trainer.ray.vllm_worker_wrap import WorkerWrap
from openrlhf.workers.weight_buckets import unpack

if TYPE_CHECKING:
    from torch import Tensor
    from vllm.v1.worker.gpu_model_runner import GPUModelRunner

_pack_for_cpu = layer_utils.dispatch_cpu_unquantized_gemm

if current_platform.is_cpu():
    # The CPU back end computes with a packed copy and frees the original, after which a sync would do nothing.
    # vLLM imports this module before it loads the model.
    layer_utils.dispatch_cpu_unquantized_gemm = lambda layer, remove_weight: _pack_for_cpu(layer, remove_weight=False)


class BucketLoader(WorkerWrap):
    model_runner: GPUModelRunner

    def limit_vocabulary(self, size: int | None) -> None:
        """Ids from `size` on get no probability. vLLM's own ways cost a list of ids for every request."""
        model = self.model_runner.get_model()

        def compute_logits(*args: object, **kwargs: object) -> Tensor | None:
            logits = type(model).compute_logits(model, *args, **kwargs)
            if logits is not None and size is not None:
                logits[..., size:] = -math.inf
            return logits

        model.compute_logits = compute_logits

    def load_weight_bucket(self, pickled: bytes) -> None:
        self.model_runner.model.load_weights(weights=unpack(pickle.loads(pickled)))

    def repack_weights(self) -> None:
        for layer in self.model_runner.model.modules():
            if hasattr(layer, "cpu_linear"):
                _pack_for_cpu(layer, remove_weight=False)
