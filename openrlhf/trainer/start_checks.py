"""All that is settled and checked before any weights load. A real start and a dry run both come through here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from openrlhf.cluster.device import default_dtype_name, device_type
from openrlhf.settings import Settings
from openrlhf.trainer.checkpoints import Checkpoints, can_reshard
from openrlhf.trainer.cluster import has_cluster
from openrlhf.trainer.frozen import FrozenModel
from openrlhf.trainer.job import Job
from openrlhf.trainer.parent import rounding_warnings
from openrlhf.trainer.placement import Node, Placement, plan_placement
from openrlhf.trainer.resume import started_run
from openrlhf.trainer.schedule_lengths import earlier_lengths

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

    from openrlhf.memory.plan import MemoryPlan


@dataclass(frozen=True)
class CheckedStart:
    job: Job
    """With every setting derived."""
    tokenizer: PreTrainedTokenizerBase | None
    memory: MemoryPlan
    warnings: list[str]
    frozen: dict[str, FrozenModel]


def place(job: Job, nodes: Sequence[Node]) -> tuple[Job, Placement]:
    """The job with the placement's settings. It imports no torch on a CPU, so that workers can start first."""
    if job.args.device == "auto" and not (has_cluster() or job.args.plan_for) and nodes[0].gpus:
        job = job.with_settings({"device": device_type()})  # Ray also counts a GPU that this build of torch cannot use.
    placement = plan_placement(job.args, list(job.policies), nodes, list(job.frozen))
    job = job.with_settings(placement.settings)
    args = job.args
    if args.plan_for or can_reshard(args):
        return job, placement
    copies = args.ds.ring_attn_size * args.ds.tensor_parallel_size
    trained = {name: len(slots) // copies for name, slots in placement.ranks.items() if not name.endswith(".reference")}
    Checkpoints(job.run_dir, args.ckpt.max_num, args.ckpt.max_mem).check_ranks(trained)
    return _with_same_optimizer(job), placement


def check_start(job: Job, placement: Placement, nodes: Sequence[Node], has_models: bool = True) -> CheckedStart:
    """Without `has_models`, the checks that need the models' own files are left out."""
    from openrlhf.memory.plan import plan_memory
    from openrlhf.trainer.model_checks import ModelOutlines, check_update_settings, frozen_models, load_tokenizer

    tokenizer, warnings, longest_row = None, [], None
    job = job.with_settings({"ds.param_dtype": job.args.ds.param_dtype or _default_dtype(job.args)})
    check_update_settings(job.args)
    earlier_lengths(job.args)
    frozen = frozen_models(job) if has_models else {}
    if has_models:
        tokenizer, outlines = load_tokenizer(job), ModelOutlines(job)
        outlines.check_lora()
        outlines.rehearse_saving(tokenizer)
        fitted = job.fit_prompts(job.args, tokenizer, outlines.context_length(), frozen)
        warnings = fitted.warnings + ([] if job.args.plan_for else outlines.check_disk())
        job, longest_row = job.with_settings({"data.max_len": fitted.max_len}), fitted.longest_row
    warnings += rounding_warnings(job.parent, job.args)
    memory = plan_memory(job, placement, nodes, longest_row=longest_row)
    return CheckedStart(job.with_settings(memory.settings), tokenizer, memory, warnings + memory.warnings, frozen)


def _with_same_optimizer(job: Job) -> Job:
    """Under ZeRO-3, sleep decides whose Adam is used, and one cannot go on from the other's state."""
    ds = job.args.ds
    if ds.zero_stage == 3 and ds.enable_sleep is None and (saved := started_run(job.run_dir)):
        return job.with_settings({"ds.enable_sleep": saved["hardware"]["placement"]["ds.enable_sleep"]})
    return job


def _default_dtype(args: Settings) -> str:
    """A cluster's driver may not see the workers' GPUs, and nobody sees described ones."""
    return "bf16" if args.device == "cuda" and (args.plan_for or device_type() != "cuda") else default_dtype_name()
