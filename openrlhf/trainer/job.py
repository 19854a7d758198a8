"""Everything that the trainer needs to know of a run, whoever describes it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from openrlhf.run_folder.record import RunRecord
from openrlhf.settings import Settings, updated
from openrlhf.trainer.frozen import FrozenModel
from openrlhf.trainer.parent import Parent
from openrlhf.trainer.ppo_trainer_plugins import TrainerPlugin

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


@dataclass(frozen=True)
class PolicySpec:
    model: str
    rows_per_prompt: int
    chat_template: str | None = None
    """Saved with the model in place of its tokenizer's own."""
    is_multi_turn: bool = False


@dataclass(frozen=True)
class FittedPrompts:
    warnings: list[str]
    longest_row: int | None
    """The most tokens in a prompt and its response, if that is known to be below `data.max_len`."""
    max_len: int
    """`data.max_len`, or the models' context if that is shorter."""


@dataclass(frozen=True)
class Job:
    args: Settings
    run_dir: Path
    plugins: list[TrainerPlugin]
    policies: dict[str, PolicySpec]
    text_critic_updates: int
    """Optimizer steps a rollout of a critic that plugins train; 0 if the critic, if any, is upstream's."""
    describe: Callable[[Mapping[str, object]], RunRecord]
    """Given facts about the hardware, the content of `run.json`."""
    fit_prompts: Callable[[Settings, PreTrainedTokenizerBase, int | None, Mapping[str, FrozenModel]], FittedPrompts]
    """Given the policies' tokenizer and context, and the frozen models', leaves out the prompts that are too long."""
    prepare: Callable[[Settings], list[str]]
    """Given the final settings, the last checks before models load. It returns warnings. Ray is up in a real run."""
    unrecorded: Mapping[str, object]
    """The value of each setting in a saved run that does not record it, as JSON gives it back."""
    frozen: Mapping[str, PolicySpec] = field(default_factory=dict)
    """The models that only generate. Their names end in `.frozen`, as no policy's can."""
    parent: Parent | None = None

    def with_settings(self, derived: Mapping[str, object]) -> Job:
        return replace(self, args=updated(self.args, derived))

    @property
    def models(self) -> list[str]:
        """The name or path of each distinct model: the policies', the frozen ones, and then the critic's."""
        specs = [*self.policies.values(), *self.frozen.values()]
        names = [*(spec.model for spec in specs), self.args.critic.model_name_or_path]
        return list(dict.fromkeys(filter(None, names)))

    @property
    def critic_warmup_steps(self) -> int:
        """Those that come before step 1. Any others are the run's own first steps."""
        options = self.args.c3
        is_first = options.warmup_first and self.text_critic_updates and self.args.max_steps != 0
        return options.critic_warmup_steps if is_first else 0

    def prompts(self, epoch: int) -> list[object]:
        prompts: list[object] = []
        for plugin in self.plugins:
            prompts = plugin.datasets(prompts, epoch)
        return prompts
