"""The parts that a rollout engine holds on one GPU, or on its node's CPU."""

from __future__ import annotations

import math
from dataclasses import dataclass

from openrlhf.engine.decoder import MAX_ROWS, PREFIX_SHARE, cache_bytes
from openrlhf.engine.fast_decoder import PREFILL_TOKENS
from openrlhf.memory.layout import GENERATE, PHASES, SAVE, SCORE, SYNC, Choice, Layout, Part
from openrlhf.memory.machines import GIB
from openrlhf.memory.passes import Pass
from openrlhf.trainer.placement import shares_process

_SAMPLER_BYTES_A_LOGIT = {"transformers": 16, "vllm": 24}
"""Several fp32 copies, and in vLLM the int64 indices of the sort for top-p."""
_VLLM_GRAPHS, _VLLM_BUFFERS = GIB, GIB // 2
"""Allowances. Both stay on the GPU while vLLM sleeps."""
_VLLM_CPU_CACHE = GIB
_CACHE_GROWTH = 1.5


@dataclass(frozen=True)
class VllmNeeds:
    """In bytes, on each of an engine's GPUs. vLLM gives what is left of its share to the cache."""

    weights: int
    lasting: int
    working: int
    token: int

    def share_for(self, cached_tokens: int, gpu_bytes: int) -> float:
        needed = self.weights + self.lasting + self.working + cached_tokens * self.token
        return math.ceil(100 * needed / gpu_bytes) / 100

    def cache(self, share: float, gpu_bytes: int) -> int:
        return max(0, int(share * gpu_bytes) - self.weights - self.lasting - self.working)


def vllm_needs(layout: Layout, choice: Choice, policy: str) -> VllmNeeds:
    shape, width = layout.shape(policy), layout.args.vllm.tensor_parallel_size
    sampler = choice.vllm_sequences * shape.vocabulary * _SAMPLER_BYTES_A_LOGIT["vllm"]
    return VllmNeeds(
        weights=_weights(layout, policy) // width,
        lasting=_VLLM_BUFFERS + (0 if layout.args.vllm.enforce_eager else _VLLM_GRAPHS),
        working=_prefill(layout, policy, choice.vllm_tokens) // width + sampler,
        # A key head is never split among GPUs.
        token=max(1, shape.cached_per_token * layout.itemsize // max(1, min(width, shape.key_heads))),
    )


def cached_tokens(layout: Layout, choice: Choice, policy: str) -> int:
    """How many tokens vLLM's cache holds on a GPU."""
    needs = vllm_needs(layout, choice, policy)
    return needs.cache(choice.vllm_share, layout.gpu_bytes or 0) // needs.token


def engine_parts(layout: Layout, choice: Choice, policy: str) -> list[Part]:
    name = "engine" if len(layout.policies) == 1 else f"{policy} engine"
    if layout.placement.engine == "transformers":
        return _transformers_parts(layout, policy, name)
    needs = vllm_needs(layout, choice, policy)
    if layout.device == "cpu":
        # The CPU build keeps a packed copy of each weight.
        sizes = {"weights": 2 * needs.weights, "cache": _VLLM_CPU_CACHE, "activations": needs.working}
        return [Part(f"{name} {kind}", size) for kind, size in sizes.items()]
    sleeps = bool(layout.args.vllm.enable_sleep)
    awake = (GENERATE,) if sleeps else PHASES
    # vLLM does not start unless its cache holds one sequence of the greatest length.
    cache = max(needs.cache(choice.vllm_share, layout.gpu_bytes or 0), needs.token * layout.args.data.max_len)
    has_nccl_buffer = layout.args.vllm.sync_backend != "object_store" and not layout.args.train.colocate_all
    return [
        # A sync wakes the weights, and they stay until the next generation has ended.
        Part(f"{name} weights", needs.weights, (GENERATE, SYNC, SAVE) if sleeps else PHASES),
        Part(f"{name} weights", needs.weights * sleeps, on_host=True),
        Part(f"{name} cache", cache, awake),
        Part(f"{name} activations", needs.working, awake),
        Part(f"{name} graphs and buffers", needs.lasting, is_tensors=False),
        Part(
            f"{name} weights in transit",
            layout.shape(policy).largest_parameter * layout.itemsize * has_nccl_buffer,
            (SYNC,),
        ),
    ]


def _transformers_parts(layout: Layout, policy: str, name: str) -> list[Part]:
    args, shape, device = layout.args, layout.shape(policy), layout.device
    is_fast = args.data.max_len <= shape.decodable_length and not args.speed.no_fast_decode
    rows = min(layout.samples_an_engine(policy), MAX_ROWS[device])
    prompts = -(-rows // args.rollout.n_samples_per_prompt)
    # In the fast decoder, about four answers share a copy of their prompt.
    tokens = max(prompts, rows // 4) * layout.prompt + rows * (layout.row - layout.prompt)
    wanted = (tokens * _CACHE_GROWTH if is_fast else rows * layout.row) * shape.cached_per_token * layout.itemsize
    budget = cache_bytes(layout.gpu_bytes or 0) if device == "cuda" else cache_bytes(None)
    row_bytes, spec = layout.row * shape.cached_per_token * layout.itemsize, layout.policies[policy]
    for_prefixes = int(budget * PREFIX_SHARE) if is_fast and spec.is_multi_turn else 0
    cache = min(int(wanted), max(budget - for_prefixes, row_bytes))
    cache += min(for_prefixes, args.rollout.batch_size * spec.rows_per_prompt * row_bytes)
    prefilled = min(prompts * layout.prompt, max(PREFILL_TOKENS[device], layout.prompt) if is_fast else math.inf)
    sampler = rows * shape.vocabulary * _SAMPLER_BYTES_A_LOGIT["transformers"]
    # Only a policy in the same process can use what the engine frees.
    busy = (GENERATE, SCORE) if shares_process(args, layout.placement, policy) else PHASES
    weights = _weights(layout, policy)
    return [
        Part(f"{name} weights", weights),
        Part(f"{name} packed weights", weights if device == "cpu" and not args.speed.no_fast_decode else 0, busy),
        Part(f"{name} cache", cache, busy),
        Part(f"{name} activations", _prefill(layout, policy, int(prefilled)) + sampler, busy),
    ]


def _weights(layout: Layout, policy: str) -> int:
    shape = layout.shape(policy)
    adapter = layout.adapter_parameters(shape) if layout.args.ds.lora.sync == "adapter" else 0
    return (shape.parameters + adapter) * layout.itemsize


def _prefill(layout: Layout, policy: str, tokens: int) -> int:
    return Pass(layout.shape(policy), layout.device, layout.itemsize, tokens, layout.prompt).layer_forward()
