"""Finds the model that `RUN`, `RUN@STEP` or `RUN@best` names, and gives it as a folder that transformers loads."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from openrlhf.run_folder.best_checkpoint import best_step, checkpoint_steps
from openrlhf.run_folder.files import StepFile, atomic_folder
from openrlhf.run_folder.metadata import read_run
from openrlhf.trainer.placement import CRITIC
from openrlhf.utils.errors import UsageError

_SOURCE = ".checkpoint"
"""In a kept model: the hash of its checkpoint's manifest, since a resumed run may make a step a second time."""


@dataclass(frozen=True)
class SavedModel:
    """What a run holds of one step."""

    run_dir: Path
    step: int
    checkpoint: Path | None
    """The training state of that step, if the run still has it."""
    final: Path | None
    """`final/`, if the run ended at that step."""
    role: str | None = None
    """The policy that was asked for, as in `RUN@50/ROLE`."""

    def __str__(self) -> str:
        return f"{self.run_dir}@{self.step}"

    @cached_property
    def policies(self) -> list[str]:
        """One name for a shared policy, or else the trained roles."""
        return [name for name in read_run(self.run_dir)["models"] if name != CRITIC and not name.endswith(".frozen")]

    @property
    def has_critic(self) -> bool:
        in_checkpoint = self.checkpoint and (self.checkpoint / "deepspeed" / CRITIC).is_dir()
        return bool(in_checkpoint or self._written(CRITIC) or self._kept(CRITIC).is_dir())

    def starting_model(self, policy: str) -> str:
        """Its Hub id, or its folder. A forked run's own copy in `start/` moves with the run."""
        run = read_run(self.run_dir)
        model = run["models"][policy]
        if not (model["revision"] or "").startswith("fingerprint:"):
            return model["name"]
        folder = Path(run["working_directory"], model["name"])
        own = self.run_dir.joinpath(*folder.parts[-2:])
        return str(own if "parent" in run and own.parent.name == "start" and own.is_dir() else folder)

    def policy_for(self, role: str | None) -> str:
        """The policy that speaks for a role. A run's only policy speaks for any."""
        policies = self.policies
        if len(policies) == 1 or (self.role or role) in policies:
            return policies[0] if len(policies) == 1 else str(self.role or role)
        raise UsageError(
            f"{self.run_dir} has one policy for each of {', '.join(policies)}; name one, as in {self}/{policies[0]}"
        )

    def folder(self, policy: str, trust_remote_code: bool = False, lasting: bool = False) -> Path:
        """A policy or the critic as transformers loads it. Under LoRA it is merged, with the adapter in `adapter/`.

        A checkpoint is converted once, into the run's `models/`. A `lasting` folder always lies there, so it stays as
        it is when checkpoints rotate or the run is extended.
        """
        written, kept = self._written(policy), self._kept(policy)
        if written and not lasting:
            return written
        if not self._is_current(kept):
            kept.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(kept.parent / ".lock"):
                if not self._is_current(kept):
                    with atomic_folder(kept) as partial:
                        self.write(policy, partial, trust_remote_code, link=True)
                        (partial / _SOURCE).write_text(self._source())
        return kept

    def write(
        self, policy: str, folder: Path, trust_remote_code: bool = False, merge: bool = True, link: bool = False
    ) -> None:
        """Fill an empty folder as `folder()` describes. Without `merge`, it may get nothing but `adapter/`."""
        kept = self._kept(policy)
        if ready := self._written(policy) or (kept if self._is_current(kept) else None):
            copy = link_or_copy if link else shutil.copyfile
            inner = "" if merge else "adapter"
            others = shutil.ignore_patterns(CRITIC, _SOURCE)
            shutil.copytree(ready / inner, folder / inner, ignore=others, copy_function=copy, dirs_exist_ok=True)
        elif self.checkpoint is None:
            raise UsageError(f"{self} no longer has a checkpoint, and no model of '{policy}' was kept")
        else:
            print(f"Converting the checkpoint {self.checkpoint}", file=sys.stderr)
            from openrlhf.workers.convert import convert_checkpoint

            run, base = read_run(self.run_dir), self.starting_model(policy)
            convert_checkpoint(run, self.checkpoint, policy, base, folder, trust_remote_code, merge)

    def _written(self, policy: str) -> Path | None:
        """The model that the trainer itself wrote, at the end or under `ckpt.save_hf`."""
        inner = policy if policy == CRITIC or len(self.policies) > 1 else ""
        for root in filter(None, (self.final, self.checkpoint and self.checkpoint / "model")):
            # Of a critic under LoRA the trainer writes only the adapter.
            if (root / inner / "config.json").is_file() and not (root / inner / "adapter_config.json").exists():
                return root / inner
        return None

    def _kept(self, policy: str) -> Path:
        return kept_models(self.run_dir) / f"step_{self.step:06d}" / policy

    def _is_current(self, kept: Path) -> bool:
        source = kept / _SOURCE
        return source.is_file() and self._source() in ("", source.read_text())

    def _source(self) -> str:
        return hashlib.sha256((self.checkpoint / "state.json").read_bytes()).hexdigest() if self.checkpoint else ""


def names_run(name: str) -> bool:
    """Whether a model's name is a run, a checkpoint's folder, or has a step. No Hub id holds an `@`."""
    path = os.path.expanduser(name)
    if os.path.isdir(path):
        return _is_checkpoint(Path(path)) or (Path(path, "run.json").is_file() and not _is_model(Path(path)))
    return "@" in name


def split_name(name: str) -> tuple[str, str]:
    """The run's folder, and the rest from the `@` on. A folder's own name may hold an `@` too."""
    match = None if os.path.isdir(os.path.expanduser(name)) else re.fullmatch(r"(.+)(@[^@/]*(?:/[^@/]*)?)", name)
    return (match[1], match[2]) if match else (name, "")


def find_saved(name: str) -> SavedModel:
    """Without a step it is the final model, or the newest checkpoint of a run that has not finished."""
    place, suffix = split_name(name)
    run_dir = Path(os.path.abspath(os.path.expanduser(place)))
    wanted, _, role = suffix.removeprefix("@").partition("/")
    if not suffix and _is_checkpoint(run_dir):
        run_dir, wanted = run_dir.parents[1], run_dir.name.removeprefix("step_")
    if not os.path.isdir(run_dir):
        raise UsageError(f"there is no run folder {run_dir}")
    read_run(run_dir)
    checkpoints, last = checkpoint_steps(run_dir), finished_step(run_dir)
    kept = {int(path.parents[1].name[5:]) for path in kept_models(run_dir).glob(f"step_[0-9]*/[!.]*/{_SOURCE}")}
    steps = sorted({*checkpoints, *kept} | ({last} if last is not None else set()))
    if not steps:
        raise UsageError(f"{run_dir} has saved no model yet: it has no checkpoint, and has not finished")
    held = f"it has the step{'s' * (len(steps) > 1)} {', '.join(map(str, steps))}"
    if wanted == "best":
        if (step := best_step(run_dir, steps)) is None:
            raise UsageError(f"{run_dir} has kept no best checkpoint, which takes ckpt.best_metric_key; {held}")
    elif not (wanted or suffix):
        step = steps[-1] if last is None else last
    elif not re.fullmatch(r"[0-9]{1,18}", wanted):
        raise UsageError(f"'{name}' needs a step or 'best' after the @; {held}")
    elif (step := int(wanted)) not in steps:
        raise UsageError(f"{run_dir} has no model of step {step}; {held}")
    saved = SavedModel(run_dir, step, checkpoints.get(step), run_dir / "final" if step == last else None, role or None)
    if role and role not in saved.policies:
        raise UsageError(f"{run_dir} has no policy '{role}', only {', '.join(saved.policies)}")
    return saved


def kept_models(run_dir: Path) -> Path:
    """Where a run's converted checkpoints lie: in it, or in the user's cache if it is someone else's."""
    if os.access(run_dir, os.W_OK):
        return run_dir / "models"
    key = hashlib.sha256(f"{run_dir.resolve()} {read_run(run_dir)['created']}".encode()).hexdigest()[:16]
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "openrlhf-c3", "models", key)


def finished_step(run_dir: Path) -> int | None:
    rows = StepFile(run_dir / "metrics.jsonl").rows() if (run_dir / "final").is_dir() else None
    return None if rows is None else int(rows[-1]["step"]) if rows else 0


def _is_checkpoint(folder: Path) -> bool:
    folder = Path(os.path.abspath(folder))
    return bool(re.fullmatch(r"step_\d+", folder.name)) and (folder.parent.parent / "run.json").is_file()


def _is_model(folder: Path) -> bool:
    return (folder / "config.json").is_file()


def link_or_copy(source: str, target: str) -> None:
    with suppress(OSError):
        return os.link(source, target)
    shutil.copyfile(source, target)
