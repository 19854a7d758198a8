"""What the settings in a run's `run.json` mean today, whichever release wrote it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from c3.tasks.settings import trainer_flags
from openrlhf.cli.train_ppo_ray_tooling import FlagError
from openrlhf.run_folder.metadata import as_recorded
from openrlhf.run_folder.record import RunRecord
from openrlhf.run_folder.redaction import REDACTED
from openrlhf.trainer.resume import MAY_CHANGE_ON_RESUME

BEFORE_THE_SETTING: dict[str, object] = {
    "train.model_dropout": True,
    "c3.share_thinking": True,
    "reward.shape_last_message_only": True,
    "data.exclude_eval_prompts": False,  # As its default, but a shipped task may now say otherwise.
}
"""What runs did before each of these settings existed. For every other new setting, they did what its default does."""


def default_settings(plugins: Sequence[str]) -> dict[str, object]:
    return trainer_flags(tuple(plugins)).defaults()


def defaults_of_run(saved: RunRecord, plugins: Sequence[str]) -> dict[str, object]:
    """The run's own values, to stand in for today's defaults and shipped presets when it is resumed."""
    flags = trainer_flags(tuple(plugins))
    try:
        # A flag that was given then and is missing now is a change, which must not be papered over.
        given = flags.from_command_line(saved["command"])
    except FlagError:
        return {}  # It had a plugin that is gone, and will be refused for that.
    known, free = flags.defaults(), (*MAY_CHANGE_ON_RESUME, "plugin", "reward.remote_url")
    return {
        name: value
        for name, value in (BEFORE_THE_SETTING | saved["config"]).items()
        if name in known and name not in given and REDACTED not in str(value)
        if not any(fnmatchcase(name, pattern) for pattern in free)
    }


def kept_defaults(todays: Mapping[str, object], resumed: Mapping[str, object]) -> list[str]:
    """A line for each setting in which a resumed run differs from a new one with the same command."""
    then, now = as_recorded(resumed), as_recorded(todays)
    return [
        f"{name} stays {json.dumps(value)}, as when this run began; a new run would get {json.dumps(todays[name])}"
        for name, value in resumed.items()
        if then[name] != now[name]
    ]
