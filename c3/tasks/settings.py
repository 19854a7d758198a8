"""Resolves the trainer's settings for a task, in layers: defaults, a recipe, the task, a preset, the flags."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from c3.data.paths import find_path, packaged_presets
from c3.errors import InputError
from c3.tasks.documents import read_document
from c3.tasks.folder_flags import checked_folders
from c3.tasks.paper_command import as_the_paper_means, is_paper_command
from c3.tasks.recipes import recipe_layer
from c3.tasks.setting_rules import check_setting, complete, total_length
from c3.tasks.task import Task
from openrlhf.cli.train_ppo_ray_tooling import FlagError, Flags, split_flags
from openrlhf.settings import Settings
from openrlhf.settings.catalog import ENTRIES
from openrlhf.settings.parser import build_parser
from openrlhf.settings.values import from_flags
from openrlhf.trainer.ppo_trainer_plugins import load_plugin
from openrlhf.trainer.resume import KEPT_OVER_THE_TASK
from openrlhf.utils.errors import UsageError

_COMMAND_LINE_ONLY = {"help", *(name for name, entry in ENTRIES.items() if not entry.usage.in_files)}


@functools.cache
def trainer_flags(plugins: tuple[str, ...] = ()) -> Flags:
    parser = build_parser()
    for path in plugins:
        load_plugin(path).add_arguments(parser)
    return Flags(parser)


def setting_names() -> list[str]:
    """Every spelling that a task file may use."""
    return [name for name in trainer_flags().names() if name not in _COMMAND_LINE_ONLY]


def normalize_settings(
    settings: Mapping[str, object], file: str | PathLike[str], plugins: Sequence[str] = (), section: str = ""
) -> dict[str, object]:
    """Typed values under their dotted names. Within `section`, keys may leave out that prefix."""
    try:
        flags = trainer_flags(tuple(plugins))
        named = {f"{section}.{key}" if f"{section}.{key}" in flags.actions else key: v for key, v in settings.items()}
        values = flags.from_mapping(named)
        for name, value in values.items():
            if name in _COMMAND_LINE_ONLY:
                raise FlagError(name, "this flag works only on the command line")
            check_setting(name, value)
    except FlagError as error:
        raise InputError(error.problem, file=file, field=error.flag) from None
    except UsageError as error:
        raise InputError(str(error), file=file, field="plugins") from None
    return values


def resolve_args(task: Task, argv: Sequence[str] = (), run_defaults: Mapping[str, object] | None = None) -> Settings:
    """The run's settings. Placement and dtype stay None where they are to be derived.

    `run_defaults` are those of a run that is being resumed. They replace ours, a recipe's and a shipped preset's.
    """
    plugins = [*task.plugins, *(word for name, words in split_flags(argv) if name == "plugin" for word in words)]
    flags = trainer_flags(tuple(plugins))
    given = flags.from_command_line(argv)
    for name, value in given.items():
        check_setting(name, value)
    given |= checked_folders(given, task)
    preset_name = given.get("preset") or task.settings.get("preset")
    preset = {} if preset_name is None else _preset(str(preset_name), task)
    # A preset lies just under the layer that names it.
    stored = task.settings | preset if "preset" in given else preset | task.settings
    if is_paper_command(task, argv):
        given = as_the_paper_means(given, stored, argv)
    chosen = {**({"actor.model_name_or_path": task.model} if task.model else {}), **stored, **given}
    ours = preset.keys() - task.settings.keys() - given.keys() if preset_name in packaged_presets() else set()
    ours |= set(KEPT_OVER_THE_TASK) - given.keys()
    inherited = {name: value for name, value in (run_defaults or {}).items() if name in ours or name not in chosen}
    try:
        chosen |= total_length(*((task.settings, preset) if "preset" in given else (preset, task.settings)), given)
        chosen = recipe_layer(from_flags(chosen), chosen) | chosen | inherited
        settings = flags.defaults() | chosen | {"plugin": plugins, "task": str(task.path)}
        return complete(from_flags(settings), set(chosen))
    except FlagError as error:
        raise InputError(error.problem, file=None if error.flag in given else task.path, field=error.flag) from None


def _preset(name: str, task: Task) -> dict[str, object]:
    shipped = packaged_presets()
    path: Path | None = shipped.get(name) or find_path(name, task.path.parent)
    if path is None:
        raise InputError(f"there is no preset '{name}'; the shipped ones are {', '.join(shipped)}", field="preset")
    document = read_document(path)
    if not isinstance(document, dict):
        raise InputError("a preset is a mapping of trainer settings", file=path)
    return normalize_settings(document, path)
