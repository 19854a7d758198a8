"""The arguments of a vLLM engine, which need no vLLM to work out."""

from __future__ import annotations

from openrlhf.cluster.device import DTYPE_NAMES
from openrlhf.settings import Settings, settled
from openrlhf.workers.lora import syncs_adapter

MAX_TEMPERATURE = 2
LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
"""vLLM reserves room for an adapter of one of these ranks."""


def engine_arguments(args: Settings, model: str, bundles: list[int], gpu_share: float) -> dict[str, object]:
    """For upstream's vLLM actor. `bundles` and `gpu_share` place the workers of a tensor-parallel engine."""
    is_parallel = args.vllm.tensor_parallel_size > 1
    adapter: dict[str, object] = {}
    if syncs_adapter(args):
        adapter = {"enable_lora": True, "max_lora_rank": min(rank for rank in LORA_RANKS if rank >= args.ds.lora.rank)}
    batches = {"max_num_seqs": args.vllm.max_num_seqs, "max_num_batched_tokens": args.vllm.max_num_batched_tokens}
    if args.device == "cpu":
        # The CPU build dies if it splits the prompt of a request that has a seed.
        tokens = max(settled(args.vllm.max_num_batched_tokens), args.data.max_len)
        batches |= {"enable_chunked_prefill": False, "max_num_batched_tokens": tokens}
    return {
        **adapter,
        **batches,
        "model": model,
        "dtype": DTYPE_NAMES[settled(args.ds.param_dtype)],
        "trust_remote_code": args.trust_remote_code,
        "seed": args.train.seed,
        "max_model_len": args.data.max_len,
        "logprobs_mode": "processed_logprobs",
        "max_logprobs": 1,
        "enforce_eager": args.vllm.enforce_eager or args.device == "cpu",
        "enable_prefix_caching": args.vllm.enable_prefix_caching,
        "enable_sleep_mode": args.vllm.enable_sleep,
        "gpu_memory_utilization": args.vllm.gpu_memory_utilization,
        "tensor_parallel_size": args.vllm.tensor_parallel_size,
        "distributed_executor_backend": "ray" if is_parallel else "uni",
        "worker_extension_cls": "openrlhf.workers.vllm_extension.BucketLoader",
        "full_determinism": args.train.full_determinism_enable,
        "bundle_indices": bundles if is_parallel else None,
        "num_gpus": gpu_share,
    }
