"""vLLM's sampling parameters, or the same fields for the transformers engine."""

from __future__ import annotations

from types import SimpleNamespace


def sampling_params_class(args: SimpleNamespace) -> type:
    if getattr(args.rollout, "engine", "vllm") == "transformers":
        return SimpleNamespace
    from vllm import SamplingParams

    return SamplingParams
