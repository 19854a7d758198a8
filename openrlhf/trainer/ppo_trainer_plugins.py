"""The trainer's hooks, and the loading of plugins by import path."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from openrlhf.utils.errors import UsageError

if TYPE_CHECKING:
    from openrlhf.trainer.plugin_trainer import PluginTrainer
    from openrlhf.trainer.ppo_utils.experience import Experience

SHARED_POLICY = "policy"
UNTRAINED = ""
"""In place of a policy, for a row that trains none: a frozen or served role's. It holds no tokens."""


@dataclass
class Group:
    """All that was sampled for one prompt. It is kept or filtered out whole."""

    rows: list[Experience]
    """One experience a sampled message, siblings adjacent. `rewards` is None on a row with no verdict."""
    policies: list[str]
    """The policy that each row trains."""
    scores: list[float | None]
    """The verifier's own scores, which filtering reads; None is a fault of the verifier."""
    source: Any = None
    """Whatever the plugin that made the group needs later."""
    is_finished: bool = True
    """If not, it has no rows yet, and its prompt is carried into the next draw."""


@dataclass
class Batch:
    """What one step trains on."""

    step: int
    epoch: int
    groups: list[Group]
    discarded: list[Group] = field(default_factory=list)
    """Generated for this step, and left out by dynamic filtering."""
    metrics: dict[str, float] = field(default_factory=dict)

    def rows_of(self, policy: str) -> list[Experience]:
        owned = (pair for group in self.groups for pair in zip(group.rows, group.policies, strict=True))
        return [row for row, owner in owned if owner == policy]


class TrainerPlugin:
    """Override any hook. Plugins run in the driver, in order, each on the result of those before it."""

    def add_arguments(self, parser: ArgumentParser) -> None:
        """Add flags. They work in task files too, and appear in `trainer.args`."""

    def start(self, trainer: PluginTrainer) -> None:
        """Called once, when the models are loaded and before any state is restored."""

    def datasets(self, prompts: list[Any], epoch: int) -> list[Any]:
        """One epoch's prompts, in order. The same epoch must always give the same list. Called before `start`."""
        return prompts

    def rollouts(self, groups: list[Group], prompts: Sequence[Any], seed: int) -> list[Group]:
        """One group a prompt, in order. In async training this runs in a second thread.

        The first plugin is given the last draw's unfinished groups, which are those of the first prompts.
        """
        return groups

    def rewards(self, batch: Batch) -> None:
        """Change `row.rewards` in place. Length penalties come after this."""

    def advantages(self, batch: Batch) -> None:
        """Set `row.advantages`. A row left with None stays out of the loss."""

    def evaluate(self, step: int) -> dict[str, float]:
        """Metrics of the current weights, at step 0, every `eval.steps` and at the end."""
        return {}

    def log(self, step: int, metrics: dict[str, float], batch: Batch | None) -> None:
        """See a step's metrics, or add to them, before they are written. Step 0 has no batch."""

    def state_dict(self) -> dict[str, Any]:
        """State to keep in a checkpoint, as JSON values."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` gave."""

    def close(self) -> None:
        """Called once when a started run ends, for any reason."""


def load_plugin(path: str) -> TrainerPlugin:
    """Build the plugin named `package.module:Class` or `file.py:Class`."""
    location, _, name = path.rpartition(":")
    if not location:
        raise UsageError(f"plugin '{path}': expected package.module:Class or file.py:Class")
    # As for verifiers, a plugin's neighbours import under any command, and shadow nothing.
    folder = str(Path(location).resolve().parent if location.endswith(".py") else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        module = _import_file(Path(location)) if location.endswith(".py") else importlib.import_module(location)
    except (ImportError, FileNotFoundError, SyntaxError) as error:
        raise UsageError(f"plugin '{path}' cannot be imported: {error}") from error
    plugin = getattr(module, name, None)
    if not (isinstance(plugin, type) and issubclass(plugin, TrainerPlugin)):
        raise UsageError(f"plugin '{path}': {location} has no subclass of TrainerPlugin named '{name}'")
    return plugin()


def _import_file(file: Path) -> ModuleType:
    name = f"openrlhf_plugin:{file.resolve()}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file.resolve(strict=True))
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
