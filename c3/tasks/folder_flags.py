"""Upstream's flags for its two output folders, which a task takes where they agree with the run folder."""

from __future__ import annotations

import os
from collections.abc import Mapping

from c3.tasks.task import Task
from openrlhf.cli.train_ppo_ray_tooling import FlagError
from openrlhf.run_folder.files import locate_run
from openrlhf.settings.values import from_flags

_RUNS_OWN = ("checkpoints", "eval", "finals", "inputs", "logs", "models", "rollouts", "start")
_FILE_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml", ".html")


def checked_folders(given: Mapping[str, object], task: Task) -> dict[str, str]:
    """Those of the two that are given, as absolute paths."""
    folders = {
        name: locate_run(str(given[name]), None, "") for name in ("ckpt.path", "ckpt.output_dir") if name in given
    }
    args = from_flags({**task.settings, **given})
    run_dir = os.path.realpath(locate_run(args.run_dir, args.run_id, task.name))
    if (path := folders.get("ckpt.path")) and os.path.realpath(path) != run_dir:
        raise FlagError("ckpt.path", "checkpoints go to checkpoints/ in --run_dir, so it can only name that run folder")
    if link := folders.get("ckpt.output_dir"):
        if os.path.realpath(link.parent) != run_dir:
            problem = "the model goes to final/ in --run_dir, so it can only name a link to make beside that"
            raise FlagError("ckpt.output_dir", f"{problem}, such as RUN_DIR/final_hf")
        is_ours = link.name == "final" or (link.is_symlink() and os.readlink(link) == "final")
        is_reserved = link.name in _RUNS_OWN or link.name.startswith(".") or link.suffix in _FILE_SUFFIXES
        if is_reserved or (os.path.lexists(link) and not is_ours):
            raise FlagError("ckpt.output_dir", f"{link} is taken, so it cannot become a link to final/")
    return {name: str(folder) for name, folder in folders.items()}
