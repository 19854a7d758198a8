"""The few trainer settings that decide which rows are judged, and by whom. They can be read without the trainer."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import Field

from c3.data.paths import packaged_presets
from c3.errors import InputError
from c3.install import has_trainer, require_trainer
from c3.tasks.keys import Count, Section
from c3.tasks.task import Task
from c3.tasks.validation import validated

if TYPE_CHECKING:
    from c3.data.question import Question
    from c3.rewards.scorer import Scorer
    from openrlhf.settings import Settings

FLAGS = {
    "prompt_dataset": "data.prompt_dataset",
    "eval_dataset": "eval.dataset",
    "agent_file": "train.agent_func_path",
    "remote_url": "reward.remote_url",
    "workers": "reward.workers",
    "patience": "reward.patience",
    "preset": "preset",
}
"""The setting behind each field of `RewardSettings`."""

OLD_NAMES = {
    "prompt_data": "data.prompt_dataset",
    "eval_dataset": "eval.dataset",
    "agent_func_path": "train.agent_func_path",
    "remote_rm_url": "reward.remote_url",
}


class RewardSettings(Section):
    prompt_dataset: str | None = None
    eval_dataset: str | None = None
    agent_file: str | None = None
    remote_url: str | None = None
    workers: Count | None = None
    patience: float = Field(default=30.0, allow_inf_nan=True)
    preset: str | None = None

    @classmethod
    def of(cls, args: Settings) -> RewardSettings:
        from openrlhf.settings import flat

        return cls._from(flat(args))

    @classmethod
    def of_task(cls, task: Task) -> RewardSettings:
        if has_trainer():
            from c3.tasks.settings import resolve_args

            return cls.of(resolve_args(task))
        settings = cls._from(task.settings)
        if settings.preset and settings.preset not in packaged_presets():  # The shipped ones set none of these.
            require_trainer(f"{task.path}: reading the preset '{settings.preset}'")
        return settings

    @classmethod
    def _from(cls, values: Mapping[str, object]) -> RewardSettings:
        return cls().model_copy(update={field: values[flag] for field, flag in FLAGS.items() if flag in values})

    @property
    def server_urls(self) -> list[str]:
        return self.remote_url.split(",") if self.remote_url and not self.remote_url.endswith(".py") else []

    def applied_to(self, task: Task) -> Task:
        """Upstream's `--reward.remote_url FILE.py` takes the place of the task's verifiers."""
        if not self.remote_url or self.server_urls:
            return task
        sets = {
            key: [spec.model_copy(update={"verifier": None}) for spec in getattr(task.environment, key)]
            for key in ("train_datasets", "eval_suites")
        }
        environment = task.environment.model_copy(
            update={"verifier": os.path.abspath(self.remote_url), "data_sources": {}, "accuracy_from": None, **sets}
        )
        return replace(task, environment=environment)

    def remote_scorer(self, questions: Iterable[Question]) -> Scorer | None:
        """A client of the servers in `reward.remote_url`, once they have shown that they can judge these questions."""
        if not self.server_urls:
            return None
        from c3.rewards.client import HttpScorer
        from c3.rewards.scorer import ScoreRequest

        scorer = HttpScorer(self.server_urls, patience=self.patience)
        examples = {tuple(spec.key for spec in question.verifiers): question for question in questions}
        examples.pop((), None)  # Only an environment rewards these.
        scorer.check([ScoreRequest(one.verifiers, one.row, "", one.text) for one in examples.values()])
        return scorer


def pick_reward_settings(section: Mapping[str, object]) -> dict[str, object]:
    """Of a section of trainer settings, these alone, typed and under their dotted names."""
    fields = {flag: field for field, flag in FLAGS.items()}
    picked: dict[str, object] = {}
    for name, value in _leaves(section):
        if field := fields.get(flag := OLD_NAMES.get(name, name)):
            try:
                typed = getattr(validated(RewardSettings, {field: value}), field)
            except InputError as error:
                raise InputError(error.message, field=name) from None
            if picked.setdefault(flag, typed) != typed:
                raise InputError(f"{flag} is set twice, to {picked[flag]!r} and to {typed!r}", field=name)
    return picked


def _leaves(section: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in section.items():
        yield from _leaves(value, f"{prefix}{key}.") if isinstance(value, Mapping) else [(f"{prefix}{key}", value)]
