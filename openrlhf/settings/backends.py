"""The settings of DeepSpeed, vLLM, the cluster and our own speedups."""

from __future__ import annotations

from typing import Literal

from openrlhf.settings.fields import COUNT, NO_TASK, NOT_NEGATIVE, Range, Section, setting


class Lora(Section, frozen=True):
    rank: int = setting(0, "the adapters' rank; 0 trains all weights", NOT_NEGATIVE, old="lora_rank")
    alpha: int = setting(16, "an adapter's output is scaled by this over the rank", old="lora_alpha")
    target_modules: str | tuple[str, ...] = setting("all-linear", "the layers that are adapted", old="target_modules")
    dropout: float = setting(0.0, "dropout on an adapter's input", old="lora_dropout")
    sync: Literal["adapter", "merged"] = setting("adapter", "what the engines are sent")


class DeepSpeed(Section, frozen=True):
    zero_stage: int = setting(
        2,
        "ranks split the optimizer (1), gradients too (2) and weights too (3)",
        Range("0, 1, 2 or 3", ge=0, le=3),
        old="zero_stage",
    )
    param_dtype: Literal["bf16", "fp16", "fp32"] | None = setting(None, "the weights' precision; unset, derived")
    grad_accum_dtype: str | None = setting(None, "the precision in which gradients add up", old="grad_accum_dtype")
    lora: Lora = Lora()
    enable_sleep: bool | None = setting(
        None, "optimizers wait in host memory between updates; unset, derived", old="deepspeed_enable_sleep"
    )
    adam_offload: bool = setting(False, "keep Adam in host memory, and run it there", old="adam_offload")
    attn_implementation: str | None = setting(
        None, "an attention kernel that transformers knows; unset, derived", old="attn_implementation"
    )
    experts_implementation: Literal["eager", "batched_mm", "grouped_mm", "deepgemm"] | None = setting(
        None, "the kernel for a mixture of experts; unset, transformers chooses"
    )
    use_liger_kernel: bool = setting(False, "load the policy with Liger's fused layers", old="use_liger_kernel")
    packing_samples: bool = setting(False, "join rows upstream's way, with FlashAttention", old="packing_samples")
    deepcompile: bool = setting(False, "let DeepSpeed compile the model", old="deepcompile")
    overlap_comm: bool = setting(False, "reduce gradients while the backward pass goes on", old="overlap_comm")
    zpg: int = setting(1, "ranks that share a second copy of the weights under ZeRO-3", old="zpg")
    tensor_parallel_size: int = setting(1, "ranks that split each layer", COUNT, old="ds_tensor_parallel_size")
    ring_attn_size: int = setting(1, "ranks that split each sequence", COUNT, old="ring_attn_size")
    ring_attn_head_stride: int = setting(1, "heads that ring attention exchanges at once", old="ring_head_stride")
    value_head_prefix: str = setting("score", "the name of a critic's output layer", old="value_head_prefix")
    load_in_4bit: bool = setting(False, "quantise the base weights", old="load_in_4bit", refused=NO_TASK)
    use_universal_ckpt: bool = setting(
        False, "load a checkpoint converted for any rank count", old="use_ds_universal_ckpt", refused=NO_TASK
    )


class Vllm(Section, frozen=True):
    num_engines: int | None = setting(None, "engines for each policy; unset, derived", COUNT, old="vllm_num_engines")
    tensor_parallel_size: int = setting(1, "GPUs for each engine", COUNT, old="vllm_tensor_parallel_size")
    gpu_memory_utilization: float | None = setting(
        None, "an engine's share of its GPU; unset, derived", old="vllm_gpu_memory_utilization"
    )
    max_num_seqs: int | None = setting(None, "samples that an engine decodes at once; unset, derived", COUNT)
    max_num_batched_tokens: int | None = setting(None, "tokens in one step of an engine; unset, derived", COUNT)
    enable_sleep: bool | None = setting(
        None, "a colocated engine frees its GPU during updates; unset, derived", old="vllm_enable_sleep"
    )
    enable_prefix_caching: bool = setting(True, "compute a shared beginning once", old="enable_prefix_caching")
    enforce_eager: bool = setting(False, "capture no CUDA graphs", old="enforce_eager")
    sync_backend: str = setting("nccl", "what carries new weights to the engines", old="vllm_sync_backend")
    sync_with_ray: bool = setting(False, "send weights through Ray's collective group", old="vllm_sync_with_ray")


class Cluster(Section, frozen=True):
    wait_seconds: float = setting(120.0, "how long to wait for GPUs that other jobs hold")
    no_memory_check: bool = setting(False, "start even if the memory plan does not fit")


class Speed(Section, frozen=True):
    off: bool = setting(False, "switch every speedup off")
    no_shared_prefix: bool = setting(False, "compute each sample's prompt again")
    no_response_logits: bool = setting(
        False, "use upstream's forward pass, with logits for every token; implies no_shared_prefix"
    )
    no_reuse_log_probs: bool = setting(False, "always make a pass for the old log-probs")
    no_skip_rows: bool = setting(False, "train on rows that cannot contribute, too")
    no_fast_decode: bool = setting(False, "generate through the model's own forward pass")
    no_fused_step: bool = setting(False, "leave DeepSpeed's optimizer step as it is")
    no_shared_process: bool = setting(False, "give the transformers engine a process of its own")
    no_allocator: bool = setting(False, "leave the memory allocator as it is")
