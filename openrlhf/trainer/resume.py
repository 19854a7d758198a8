"""Decides whether a run folder holds the run that is being started."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from openrlhf.run_folder.metadata import differences, read_run
from openrlhf.run_folder.record import RunRecord
from openrlhf.trainer.job import Job
from openrlhf.utils.errors import UsageError

MAY_CHANGE_ON_RESUME = (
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
_OWN_FILES = ("metrics.jsonl", "checkpoints", "final", "task.yaml", "roles.json")


def started_run(run_dir: Path) -> RunRecord | None:
    """The description of the run in this folder, if that got as far as its first metrics."""
    return read_run(run_dir) if all((run_dir / name).exists() for name in ("run.json", "metrics.jsonl")) else None


def is_finished(job: Job) -> bool:
    """Refuse a folder that holds another run, or files that this one would overwrite."""
    now = job.describe({})
    if not (job.run_dir / "run.json").exists():
        sources = {document["path"] for document in (now["task"], now["roles"]) if document}
        for path in (job.run_dir / name for name in _OWN_FILES):
            if str(path) in sources or (path.exists() and path.suffix not in (".yaml", ".json")):
                raise UsageError(f"{job.run_dir} is not a run folder, and a run would overwrite its {path.name}")
        return False
    saved = read_run(job.run_dir)
    changed = _changes({**saved, "config": {**job.unrecorded, **saved["config"]}}, now)
    if changed and (job.run_dir / "metrics.jsonl").exists():
        listed = "".join(f"\n  {line}" for line in changed)
        raise UsageError(f"{job.run_dir} holds a different run; undo the change or give a new --run_dir:{listed}")
    return (job.run_dir / "final").exists()


def _changes(saved: RunRecord, now: RunRecord) -> list[str]:
    sections, ignored = ["task", "roles", "data", "config"], list(MAY_CHANGE_ON_RESUME)
    # A server may move, but a reward function is part of the experiment.
    if not any(str(run["config"]["reward.remote_url"]).endswith(".py") for run in (saved, now)):
        ignored.append("*reward.remote_url")
    if now["config"]["ds.zero_stage"] != 3:
        ignored.append("*ds.enable_sleep")
    ignored.append("[[]*].endpoint")  # of a role, whose `model` says what is served
    # A Hub model has no known revision on a machine that has yet to download it.
    if all(model["revision"] for run in (saved, now) for model in run["models"].values()):
        sections.append("models")
    return [*differences(saved, now, sections, ignored), *_edited_files(saved["code"]["files"], now["code"]["files"])]


def _edited_files(saved: Mapping[str, str], now: Mapping[str, str]) -> Iterator[str]:
    """A file that is no longer where it was is looked for by its name: a Ray job runs in a new copy each time."""
    for path, digest in saved.items():
        same = [path] if path in now else [other for other in now if Path(other).name == Path(path).name]
        if same and digest not in (now[other] for other in same):
            yield f"code: {same[0]} has been edited (SHA-256 was {digest[:12]}, is now {now[same[0]][:12]})"
