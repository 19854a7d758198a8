"""Goes through a run's start as far as it can without loading weights, downloading or writing."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError

from openrlhf.trainer.cluster import cluster_nodes, has_cluster, ray_session
from openrlhf.trainer.job import Job
from openrlhf.trainer.placement import Node
from openrlhf.trainer.resume import is_finished
from openrlhf.trainer.start_checks import check_start, place
from openrlhf.utils.errors import UsageError
from openrlhf.utils.run_folder import check_free


@dataclass(frozen=True)
class Rehearsal:
    lines: list[str]
    unchecked: list[str]
    warnings: list[str]


def rehearse(job: Job) -> Rehearsal:
    """Raises what the real start would. With `plan_for`, this machine and its folders are no part of the question."""
    args = job.args
    if not args.plan_for:
        check_free(job.run_dir)
        if is_finished(job):
            return Rehearsal([], [], ["this run has finished, so the command would do nothing"])
    models = dict.fromkeys(
        filter(None, (*(spec.model for spec in job.policies.values()), args.critic.model_name_or_path))
    )
    absent = [model for model in models if not _is_on_disk(model)]
    with ray_session() if has_cluster() and not args.plan_for else nullcontext():
        nodes = cluster_nodes() if has_cluster() else [Node("", 2, 0)]
        checked = check_start(job, place(job, nodes), nodes, has_models=not absent)
        warnings = checked.warnings + job.prepare()
    return Rehearsal([], [f"prompt lengths and the model: '{model}' is not on disk" for model in absent], warnings)


def _is_on_disk(model: str) -> bool:
    try:
        files = ("config.json", "tokenizer_config.json")
        return Path(model).is_dir() or all(isinstance(try_to_load_from_cache(model, file), str) for file in files)
    except HFValidationError:
        raise UsageError(f"the model '{model}' is neither a folder nor a Hub id") from None
