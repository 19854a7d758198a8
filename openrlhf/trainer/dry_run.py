"""Goes through a run's start as far as it can without loading weights, downloading or writing."""

from __future__ import annotations

import logging
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError

from openrlhf.memory.machines import described_nodes, local_nodes
from openrlhf.run_folder.files import check_free
from openrlhf.trainer.cluster import cluster_nodes, has_cluster, ray_session
from openrlhf.trainer.continuation import plan_continuation
from openrlhf.trainer.job import Job
from openrlhf.trainer.placement import Placement
from openrlhf.trainer.resume import is_finished
from openrlhf.trainer.start_checks import check_start, place
from openrlhf.utils.errors import UsageError


@dataclass(frozen=True)
class Rehearsal:
    lines: list[str]
    unchecked: list[str]
    warnings: list[str]


def rehearse(job: Job) -> Rehearsal:
    """Raises what the real start would. With `plan_for`, this machine and its folders are no part of the question."""
    args = job.args
    logging.getLogger("DeepSpeed").disabled = True  # On import it would print among the plan that it sees no GPU.
    if not args.plan_for:
        check_free(job.run_dir)
        if is_finished(job):
            return Rehearsal([], [], ["this run has finished, so the command would do nothing"])
    absent = [model for model in job.models if not _is_on_disk(model)]
    asks_cluster = has_cluster() and not args.plan_for
    # A machine that has yet to download the model is often not the one that will train it.
    if absent and not (asks_cluster or args.plan_for):
        job = job.with_settings({"cluster.no_memory_check": True})
    with ray_session() if asks_cluster else nullcontext():
        nodes = cluster_nodes() if asks_cluster else described_nodes(args.plan_for) if args.plan_for else local_nodes()
        job, placement = place(job, nodes)
        checked = check_start(job, placement, nodes, has_models=not absent)
        warnings = checked.warnings + job.prepare(checked.job.args)
    unchecked = [f"prompt lengths and the model: '{model}' is not on disk" for model in absent]
    lines = [f"{'Starts from':<12} {job.parent}"] if job.parent else []
    if continuation := None if args.plan_for else plan_continuation(checked.job, {}):
        lines.append(f"{'Continues':<12} {continuation.line}")
        warnings += continuation.expected_notes()
    return Rehearsal([*lines, f"{'Layout':<12} {_layout(placement)}", *checked.memory.lines()], unchecked, warnings)


def _layout(placement: Placement) -> str:
    ranks = ", ".join(f"{name} x{len(slots)}" for name, slots in placement.ranks.items())
    engines = f"{placement.engine} x{sum(map(len, placement.engines.values()))}"
    frozen = "".join(f"; {name} x1" for name in placement.frozen)
    shared = ", on the same GPUs" if placement.settings["train.colocate_all"] else ""
    return f"{placement.device}; ranks: {ranks}; engines: {engines}{shared}{frozen}"


def _is_on_disk(model: str) -> bool:
    try:
        files = ("config.json", "tokenizer_config.json")
        return Path(model).is_dir() or all(isinstance(try_to_load_from_cache(model, file), str) for file in files)
    except HFValidationError:
        raise UsageError(f"the model '{model}' is neither a folder nor a Hub id") from None
