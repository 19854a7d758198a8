"""The run that another starts from, and the copy of it that the new run keeps in `start/`."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from openrlhf.run_folder.files import atomic_folder
from openrlhf.run_folder.metadata import as_recorded, read_run
from openrlhf.run_folder.provenance import model_revision
from openrlhf.run_folder.record import ParentRecord, RunRecord
from openrlhf.run_folder.saved_models import SavedModel, find_saved, link_or_copy
from openrlhf.settings import Settings, flat
from openrlhf.trainer.checkpoints import can_reshard, sound_state
from openrlhf.trainer.placement import CRITIC
from openrlhf.utils.errors import RunError, UsageError

START, MARK, CRITIC_STATE = "start", "parent.json", "critic.json"
FORMAT_VERSION = 1
_ADAPTER = ("ds.lora.rank", "ds.lora.alpha", "ds.lora.target_modules")
_CRITIC = ("c3.algorithm", "algo.advantage.estimator", "c3.credit_variant", "c3.q_model", "critic.model_name_or_path")
_WEIGHTS_ALONE = "Leave out --with_optimizer to start from its weights alone."


@dataclass(frozen=True)
class Parent:
    record: ParentRecord
    folder: Path
    """The new run's `start/`."""
    fill: Callable[[Path], None] | None = None
    """Writes its content. None in a run that has begun."""

    def __str__(self) -> str:
        what = "weights and optimizer state" if self.record["with_optimizer"] else "weights"
        return f"the {what} of {self.record['run']}@{self.record['step']}"

    def models(self, is_dry_run: bool) -> dict[str, str]:
        """What each policy loads. A dry run writes nothing, so it checks the parent's own model, of the same shape."""
        own = {policy: self.folder / policy for policy in self.record["base_models"]}
        if self.record["with_optimizer"] or (is_dry_run and self.fill):
            return self.record["base_models"]
        return {policy: str(folder) for policy, folder in own.items()}

    def check_room(self) -> None:
        if self.folder.exists() and not (self.folder / MARK).is_file():
            raise UsageError(f"{self.folder} was not made by a run, and --from would overwrite it")

    def keep(self) -> None:
        """After this, the parent may rotate its checkpoints or be extended."""
        if self.fill is None:
            return
        try:
            with atomic_folder(self.folder) as partial:
                self.fill(partial)
                (partial / MARK).unlink(missing_ok=True)  # It may be a link to another run's.
                (partial / MARK).write_text(json.dumps({"version": FORMAT_VERSION, "parent": self.record}, indent=1))
        except OSError as error:
            raise RunError(f"{self} could not be copied to {self.folder}: {error}") from error

    def inherited_state(self) -> Path | None:
        """A folder that is laid out as a checkpoint."""
        if self.record["with_optimizer"] and not (self.folder / MARK).is_file():
            raise UsageError(f"{self.folder} is gone, and the run has no checkpoint yet; give a new --run_dir")
        return self.folder if self.record["with_optimizer"] else None


def find_parent(args: Settings, run_dir: Path, policies: Sequence[str], begun: RunRecord | None) -> Parent | None:
    """A run that has `begun` needs nothing more from its parent."""
    folder = run_dir / START
    if args.start_from is None:
        if args.with_optimizer:
            raise UsageError("--with_optimizer needs --from RUN")
        return None
    if begun:
        return Parent(begun["parent"], folder) if "parent" in begun else None
    if (earlier := Path(args.start_from).expanduser()).joinpath(MARK).is_file():
        return Parent(_same_start(earlier, args, policies), folder, lambda target: _link_tree(earlier, target))
    saved = find_saved(args.start_from)
    run, sources = read_run(saved.run_dir), {policy: saved.policy_for(policy) for policy in policies}
    record: ParentRecord = {
        "run": str(saved.run_dir),
        "step": saved.step,
        "created": run["created"],
        "with_optimizer": args.with_optimizer,
        "base_models": {policy: run["models"][source]["name"] for policy, source in sources.items()},
        "lora": {name: run["config"][name] for name in _ADAPTER},
    }
    if args.with_optimizer:
        return Parent(record, folder, _state_copier(saved, run, args, sources))

    def write_models(target: Path) -> None:
        for policy, source in sources.items():
            (target / policy).mkdir()
            saved.write(source, target / policy, args.trust_remote_code, link=True)

    return Parent(record, folder, write_models)


def rounding_warnings(parent: Parent | None, args: Settings) -> list[str]:
    if not parent or parent.record["with_optimizer"] or not parent.record["lora"]["ds.lora.rank"]:
        return []
    advice = "--with_optimizer goes on with the adapter itself"
    rounded = f"the parent's adapter is merged into weights that load in {args.ds.param_dtype}"
    return [] if args.ds.param_dtype == "fp32" else [f"{rounded}, which rounds away part of a small update; {advice}"]


def _state_copier(
    saved: SavedModel, run: RunRecord, args: Settings, sources: Mapping[str, str]
) -> Callable[[Path], None]:
    if (checkpoint := saved.checkpoint) is None:
        raise UsageError(f"{saved} has no checkpoint, and so no optimizer state. {_WEIGHTS_ALONE}")
    theirs, ours = run["config"], as_recorded(flat(args))
    _check_same_weights(str(saved), theirs, args)
    if theirs["actor.optim"] == "muon" or theirs["ds.tensor_parallel_size"] != 1 or not can_reshard(args):
        raise UsageError(f"the state of Muon or of a tensor-parallel model cannot be passed on. {_WEIGHTS_ALONE}")
    for model in (run["models"][source] for source in sources.values()):
        if model["revision"] and model_revision(model["name"]) not in (None, model["revision"]):
            raise UsageError(f"the model '{model['name']}' has changed since {saved} was trained on it")
    is_same_critic = CRITIC in run["models"] and all(theirs.get(name) == ours[name] for name in _CRITIC)
    parts = {**sources, **({CRITIC: CRITIC} if is_same_critic and theirs["critic.optim"] == "adam" else {})}

    def copy_state(target: Path) -> None:
        state = sound_state(checkpoint)
        for name, source in parts.items():
            _link_tree(checkpoint / "deepspeed" / source, target / "deepspeed" / name)
        if CRITIC in parts:  # The task's plugin keeps what the critic's outputs are relative to.
            (target / CRITIC_STATE).write_text(json.dumps(state["plugins"][0]))

    return copy_state


def _check_same_weights(parent: str, theirs: Mapping[str, object], args: Settings) -> None:
    ours = as_recorded(flat(args.ds.lora, "ds.lora."))
    for name in _ADAPTER if args.ds.lora.rank else _ADAPTER[:1]:
        if theirs[name] != ours[name]:
            problem = f"{name} is {theirs[name]} in {parent} and {ours[name]} here"
            raise UsageError(f"{problem}, so its optimizer state is that of other weights. {_WEIGHTS_ALONE}")


def _same_start(folder: Path, args: Settings, policies: Sequence[str]) -> ParentRecord:
    """Another run's `start/` stands for that run's parent."""
    try:
        stored = json.loads((folder / MARK).read_bytes())
        version, record = stored["version"], cast(ParentRecord, dict(stored["parent"]))
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{folder / MARK} is damaged") from error
    if version != FORMAT_VERSION:
        raise UsageError(f"{folder / MARK} has format version {version}; this release reads {FORMAT_VERSION}")
    if record["with_optimizer"] != args.with_optimizer or set(record["base_models"]) != set(policies):
        mode = "with" if record["with_optimizer"] else "without"
        raise UsageError(f"{folder} starts only {', '.join(record['base_models'])}, {mode} --with_optimizer")
    if args.with_optimizer:
        _check_same_weights(str(folder), record["lora"], args)
    return record


def _link_tree(source: Path, target: Path) -> None:
    shutil.copytree(source, target, copy_function=link_or_copy, dirs_exist_ok=True)
