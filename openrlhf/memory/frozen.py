"""The memory of a frozen model's engine, estimated as that of a run which holds nothing else."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from openrlhf.memory.engines import cached_tokens, engine_parts, vllm_needs
from openrlhf.memory.layout import Choice, Layout, Part
from openrlhf.memory.machines import GIB
from openrlhf.settings import settled
from openrlhf.trainer.frozen import frozen_settings
from openrlhf.trainer.placement import Placement


def frozen_parts(layout: Layout, name: str) -> list[Part]:
    return [replace(part, name=f"{name} {part.name}") for part in engine_parts(*_alone(layout, name), name)]


def starved_frozen_models(layout: Layout) -> Iterator[str]:
    """A line for each whose vLLM would refuse to start, as one whole sequence does not fit beside its weights."""
    if not (layout.device == "cuda" and layout.placement.engine == "vllm" and layout.gpu_bytes):
        return
    for name, spec in layout.frozen.items():
        alone, choice = _alone(layout, name)
        if cached_tokens(alone, choice, name) < (tokens := layout.args.data.max_len):
            needed = vllm_needs(alone, choice, name).share_for(tokens, layout.gpu_bytes) * layout.gpu_bytes
            yield (
                f"the frozen model '{spec.model}' needs {needed / GIB:.1f} GiB for its weights and one sequence of "
                f"{tokens} tokens, but gets {choice.vllm_share:.0%} of one GPU of {layout.gpu_bytes / GIB:.1f} GiB. "
                "Use a smaller model, or serve it and give its role an endpoint."
            )


def _alone(layout: Layout, name: str) -> tuple[Layout, Choice]:
    args = frozen_settings(layout.args)
    placement = Placement(layout.device, layout.placement.engine, {name: []}, {name: [[layout.placement.frozen[name]]]})
    limits = settled(args.vllm.max_num_seqs), settled(args.vllm.max_num_batched_tokens)
    choice = Choice(0, False, False, settled(args.vllm.gpu_memory_utilization), *limits)
    return replace(layout, args=args, placement=placement, policies={name: layout.frozen[name]}), choice
