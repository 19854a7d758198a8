"""Decides whether a run folder holds the run that is being started."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from openrlhf.run_folder.metadata import differences, read_run
from openrlhf.run_folder.record import RunRecord
from openrlhf.run_folder.saved_models import finished_step
from openrlhf.settings import updated
from openrlhf.settings.catalog import ENTRIES
from openrlhf.trainer.batch_feed import planned_steps
from openrlhf.trainer.checkpoints import can_reshard
from openrlhf.trainer.job import Job
from openrlhf.utils.errors import UsageError

LENGTH = ("max_steps", "train.num_episodes")
_SHAPE_THE_STATE = ("ds.zero_stage", "ds.adam_offload")
LAYOUT = (
    *(f"{model}.{count}" for model in ("actor", "critic", "ref") for count in ("num_nodes", "num_gpus_per_node")),
    *("vllm.num_engines", "vllm.tensor_parallel_size", "vllm.enable_sleep"),
    *("train.colocate_all", "train.colocate_actor_ref", "ref.offload", "preset"),
    *("ds.enable_sleep", "ds.zpg", "ds.overlap_comm", *_SHAPE_THE_STATE),
)
MAY_CHANGE_ON_RESUME = (
    *LENGTH,
    *LAYOUT,
    "task",
    "run_dir",
    "run_id",
    "dry_run",
    "plan_for",
    "*ckpt.*",
    "*logger.*",
    "*cluster.*",
    "*speed.*",
    "*max_tokens_per_gpu",
    "*micro_batch_size",
    "*gradient_checkpointing*",
    "*gpu_memory_utilization",
    "*vllm.max_num_*",
    "*lora.sync",
    "*reward.workers",
    "*reward.patience",
    "*reward.max_error_rate",
)
KEPT_OVER_THE_TASK = ("data.exclude_eval_prompts",)
"""A run goes on with its own value whatever its task now says, since shipped tasks have gained these."""
_UPLOAD = re.compile(r'"/[^"]*/working_dir_files/[^/"]+/')
_OWN_FILES = ("metrics.jsonl", "checkpoints", "final", "finals", "task.yaml", "roles.json")


def started_run(run_dir: Path) -> RunRecord | None:
    """The description of the run in this folder, if that got as far as its first metrics."""
    return read_run(run_dir) if all((run_dir / name).exists() for name in ("run.json", "metrics.jsonl")) else None


def is_finished(job: Job) -> bool:
    """Refuse a folder that holds another run, or files that this one would overwrite."""
    now = job.describe({})
    if job.parent and job.parent.fill:
        job.parent.check_room()
    if not (job.run_dir / "run.json").exists():
        sources = {document["path"] for document in (now["task"], now["roles"]) if document}
        for path in (job.run_dir / name for name in _OWN_FILES):
            if str(path) in sources or (path.exists() and path.suffix not in (".yaml", ".json")):
                raise UsageError(f"{job.run_dir} is not a run folder, and a run would overwrite its {path.name}")
        return False
    saved = read_run(job.run_dir)
    saved["config"] = {**job.unrecorded, **saved["config"]}
    changed = _changes(saved, now, can_reshard(job.args))
    if changed and (job.run_dir / "metrics.jsonl").exists():
        listed = "".join(f"\n  {line}" for line in changed)
        raise UsageError(
            f"{job.run_dir} holds a different run; undo the change, or give a new --run_dir (with --from "
            f"{job.run_dir} to start from its weights):{listed}"
        )
    if not (job.run_dir / "final").exists():
        return False
    if not started_run(job.run_dir) or all(saved["config"][name] == now["config"][name] for name in LENGTH):
        return True
    check_longer(job, saved)
    return False


def steps_planned_by(saved: RunRecord, job: Job) -> int:
    return planned_steps(updated(job.args, {name: saved["config"][name] for name in LENGTH}), len(job.prompts(0)))


def check_longer(job: Job, saved: RunRecord) -> None:
    """For a run whose length has been changed."""
    args, config = job.args, saved["config"]
    # Filtering may have ended a run of epochs before its planned step.
    before = (args.max_steps and finished_step(job.run_dir)) or steps_planned_by(saved, job)
    if (steps := planned_steps(args, len(job.prompts(0)))) <= before:
        name = "train.num_episodes" if config["max_steps"] is None else "max_steps"
        hint = f"Give --{name} {config[name]} or more, or a new --run_dir."
        if args.max_steps is not None and args.train.num_episodes != config["train.num_episodes"]:
            hint = f"train.num_episodes has no effect while max_steps is set. {hint}"
        raise UsageError(f"{job.run_dir} is a run of {before} steps and can only grow, but this is {steps}. {hint}")


def _changes(saved: RunRecord, now: RunRecord, may_reshard: bool) -> list[str]:
    fixed = () if may_reshard else (*_SHAPE_THE_STATE, *["ds.enable_sleep"] * (now["config"]["ds.zero_stage"] == 3))
    ignored = [pattern for pattern in MAY_CHANGE_ON_RESUME if pattern not in fixed]
    ignored += [key for name in (*LENGTH, *LAYOUT, *KEPT_OVER_THE_TASK) for key in _task_keys(name)]
    # A server may move, but a reward function is part of the experiment.
    if not any(str(run["config"]["reward.remote_url"]).endswith(".py") for run in (saved, now)):
        ignored.append("*reward.remote_url")
    ignored.append("[[]*].endpoint")  # of a role, whose `model` says what is served
    ignored += _same_in_another_upload(saved, now)
    lines = differences(saved, now, ["task", "roles", "data", "config"], ignored)
    # A Hub model has no known revision on a machine that has yet to download it.
    if all(model["revision"] for run in (saved, now) for model in run["models"].values()):
        lines += differences(saved, now, ["models"], ["*.name"] if "parent" in saved else [])  # It may have moved.
    return [*lines, *_edited_files(saved["code"]["files"], now["code"]["files"])]


def _same_in_another_upload(saved: RunRecord, now: RunRecord) -> Iterator[str]:
    """Settings that name the same files of a Ray job's working directory, which any edit gives another path."""
    for name in saved["config"].keys() & now["config"].keys():
        texts = [
            (json.dumps(run["config"][name], ensure_ascii=False), run["working_directory"]) for run in (saved, now)
        ]
        before, after = (_UPLOAD.sub('"', text).replace(f'"{home}/', '"') for text, home in texts)
        if before == after and any(_UPLOAD.search(text) for text, _ in texts):
            yield name


def _task_keys(name: str) -> list[str]:
    """Where a task file may set it. No wider pattern, since a user's environment may have a `max_steps` too."""
    entry = ENTRIES[name]
    spellings = filter(None, (name, entry.usage.alias, *entry.old_names))
    return [f"{section}.{spelling}" for spelling in spellings for section in ("trainer", "c3", "environment")]


def _edited_files(saved: Mapping[str, str], now: Mapping[str, str]) -> Iterator[str]:
    """A file that is no longer where it was is looked for by its name: a Ray job runs in a new copy each time."""
    for path, digest in saved.items():
        same = [path] if path in now else [other for other in now if Path(other).name == Path(path).name]
        if same and digest not in (now[other] for other in same):
            yield f"code: {same[0]} has been edited (SHA-256 was {digest[:12]}, is now {now[same[0]][:12]})"
