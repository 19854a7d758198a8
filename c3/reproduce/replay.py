"""Works out the flags that repeat a run, and what would still differ from it."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from c3.reproduce.saved_task import changed_documents, restore_task, task_folder, without_credentials
from c3.tasks.loading import load_task
from c3.tasks.recorded_settings import BEFORE_THE_SETTING
from c3.tasks.settings import resolve_args
from c3.training.job import build_job
from openrlhf.cli.train_ppo_ray_tooling import split_flags
from openrlhf.run_folder.metadata import differences
from openrlhf.run_folder.provenance import foreign_repository, model_revision
from openrlhf.run_folder.record import RunRecord
from openrlhf.run_folder.redaction import REDACTED, redact_config
from openrlhf.settings import flat
from openrlhf.settings.values import from_flags
from openrlhf.trainer.parent import MARK, START
from openrlhf.trainer.resume import LAYOUT
from openrlhf.trainer.schedule_lengths import depends_on_length, earlier_lengths

_PLACES = (
    *("task", "run_dir", "run_id", "eval.dump_path", "from", "start_from", "train.earlier_lengths"),
    *("ckpt.path", "ckpt_path", "ckpt.output_dir", "save_path"),
)
"""Flags that are not repeated as they were given."""
_KNOWN_ONLY_IN_TRAINING = ("nodes", "placement.*", "memory_plan.*")


def replay_flags(
    saved: RunRecord, run_dir: Path, overrides: Sequence[str] = (), original: Path | None = None
) -> list[str]:
    """The trainer's flags for the run in `original` again in `run_dir`, whose `inputs/` gets a restored task."""
    task = restore_task(saved, run_dir / "inputs") if changed_documents(saved) else Path(saved["task"]["path"])
    flags = [
        without_credentials(word)
        for name, words in split_flags(saved["command"])
        if name not in _PLACES and words != [REDACTED]
        for word in (f"--{name}", *words)
    ]
    flags += ["--task", str(task), "--run_dir", str(run_dir)]
    if saved["config"].get("eval.dump_path"):
        flags += ["--eval.dump_path", str(run_dir / "eval")]
    if parent := saved.get("parent"):
        # The run's own copy, since the parent may have trained on, or have rotated that checkpoint away.
        has_copy = original and (original / START / MARK).is_file()
        flags += ["--from", str(original / START) if original and has_copy else f"{parent['run']}@{parent['step']}"]
    # Without the overrides, so that what they change in turn, as a recipe does, is not put back.
    now = redact_config(flat(resolve_args(load_task(task), flags)))
    flags += _drifted_settings(BEFORE_THE_SETTING | saved["config"], now)
    recorded = from_flags(saved["config"])
    if (stretches := earlier_lengths(recorded, saved)) and depends_on_length(recorded):
        flags += ["--train.earlier_lengths", *map(str, stretches)]
    return [*flags, *overrides]


def history_notes(saved: RunRecord) -> Iterator[str]:
    """What happened to the run along the way, and is not repeated."""
    for each in saved.get("continuations", []):
        if moved := sorted(each["changed"].keys() & set(LAYOUT)):
            yield (
                f"the run changed {', '.join(moved)} after step {each['step']}. All steps are made in its last "
                "layout, so they agree only within rounding"
            )


def list_differences(saved: RunRecord, overrides: Sequence[str] = (), original: Path | None = None) -> list[str]:
    """How a run with `replay_flags` would differ from the saved one. It reads all the data."""
    with tempfile.TemporaryDirectory() as scratch:
        flags = replay_flags(saved, Path(scratch), overrides, original)
        job = build_job(flags[flags.index("--task") + 1], flags)
        now = job.describe({})
    for use, model in now["models"].items():
        if original and use in saved["models"] and Path(model["name"]).is_relative_to(scratch):
            copy = original / Path(model["name"]).relative_to(scratch)
            now["models"][use] = {"name": saved["models"][use]["name"], "revision": model_revision(str(copy))}
    saved = {**saved, "config": {**job.unrecorded, **saved["config"]}}
    now["code"]["task_repository"] = foreign_repository(task_folder(saved))
    sections = ("code", "packages", "data", "models", "config", "hardware")
    return differences(saved, now, sections, ignore=_PLACES + _KNOWN_ONLY_IN_TRAINING)


def _drifted_settings(recorded: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Flags that put back what a changed default or preset would alter."""
    flags = []
    for name, value in recorded.items():
        words = [
            json.dumps(word) if isinstance(word, dict) else str(word)
            for word in (value if isinstance(value, list) else [value])
        ]
        can_be_given = value is not None and name in now and name not in _PLACES and REDACTED not in "".join(words)
        # A path that led nowhere any more has been found again elsewhere, and must not be put back.
        if can_be_given and now[name] != value and not any(word.startswith("/") for word in words):
            flags += [f"--{name}", *words]
    return flags
