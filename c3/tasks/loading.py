"""Reads a task file: the model, the data, the verifier, the team and the trainer's settings."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from c3.data.paths import find_path, missing_file, packaged_tasks, resolve_code, resolve_model
from c3.errors import InputError, nearest
from c3.install import has_trainer, require_trainer
from c3.tasks.documents import read_document
from c3.tasks.reward_settings import FLAGS, OLD_NAMES, pick_reward_settings
from c3.tasks.schema import Environment, TaskFile
from c3.tasks.task import Task
from c3.tasks.validation import validated

_PAPER_FLAGS = "^(c3|marl|magrpo|mappo|critic|q_critic)_"
"""The C3 paper's tasks give these settings under `environment`."""
_FILE_SETTINGS = (
    "c3.models_by_role",
    "reward.runtime_env",
    "data.prompt_dataset",
    "eval.dataset",
    "data.chat_template",
)


def load_task(path: str | PathLike[str]) -> Task:
    """The task in a YAML or JSON file, or the shipped task of that name.

    Without the trainer, its `settings` are only those that bear on rewards.
    """
    file = _find_task(str(path))
    document = read_document(file)
    try:
        return _task(file, document)
    except InputError as error:
        raise error.at(file) from None


def task_schema() -> dict[str, Any]:
    """The JSON Schema of a task file, for editors."""
    require_trainer("the schema of a task file")
    from c3.tasks.recipes import RECIPES
    from openrlhf.settings.schema import settings_schema

    schema = TaskFile.model_json_schema()
    schema["properties"]["recipe"]["anyOf"][0] = {"enum": list(RECIPES), "type": "string"}
    definitions = schema["$defs"]
    definitions["Settings"] = settings_schema()
    for section in ("c3", "trainer"):
        schema["properties"][section]["anyOf"][0] = {"$ref": "#/$defs/Settings"}
    definitions["Environment"]["patternProperties"] = {_PAPER_FLAGS: {}}
    environment = definitions["Environment"]["properties"]
    for key in ("train_datasets", "eval_suites"):
        entry = {"anyOf": [{"type": "string"}, environment[key].pop("items")]}
        del environment[key]["type"]
        environment[key]["anyOf"] = [{"type": "array", "items": entry}, entry]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _find_task(name: str) -> Path:
    path = Path(os.path.abspath(os.path.expanduser(name)))
    if os.path.exists(path) and not path.is_dir():
        return path
    shipped = packaged_tasks()
    if name in shipped:
        return shipped[name]
    hint = nearest(name, map(str, Path(name).parent.glob("*.y*ml"))) if path.suffix else ""
    raise InputError(f"there is no such task file. {hint} The shipped tasks are {', '.join(shipped)}", file=name)


def _task(file: Path, document: Any) -> Task:
    if not isinstance(document, dict):
        raise InputError("a task file is a mapping with keys such as 'model' and 'environment'")
    _refuse_misplaced_keys(document)
    environment_flags = {}
    if isinstance(environment := document.get("environment"), dict):
        foreign = environment.keys() - Environment.model_fields.keys()
        environment_flags = {key: environment[key] for key in environment if key in foreign and _is_flag(key)}
        document = {**document, "environment": {k: v for k, v in environment.items() if k not in environment_flags}}
    spec = validated(TaskFile, document)
    folder = file.parent
    roles_path = find_path(spec.mas.roles_path, folder) if spec.mas else None
    if spec.mas and roles_path is None:
        raise missing_file(spec.mas.roles_path, folder, "mas.roles_path")
    plugins = [resolve_code(plugin, folder, "plugins") for plugin in spec.plugins]
    recipe = {"recipe": spec.recipe} if spec.recipe else None
    sections = {"recipe": recipe, "environment": environment_flags, "c3": spec.c3, "trainer": spec.trainer}
    return Task(
        path=file,
        name=spec.experiment_name or file.stem,
        model=spec.model and resolve_model(spec.model, folder),
        plugins=plugins,
        roles_path=roles_path,
        environment=spec.environment,
        settings=_settings(file, sections, plugins),
        rounds=spec.mas.rounds if spec.mas else 1,
    )


def _is_flag(key: Any) -> bool:
    if not has_trainer():
        return key in (*FLAGS.values(), *OLD_NAMES) or bool(re.match(_PAPER_FLAGS, str(key)))
    from c3.tasks.settings import setting_names

    return key in setting_names()


def _refuse_misplaced_keys(document: dict[Any, Any]) -> None:
    for key in document:
        if key not in TaskFile.model_fields:
            home = "environment" if key in Environment.model_fields else "trainer" if _is_flag(key) else None
            if home:
                raise InputError(f"this key belongs under '{home}'", field=key)


def _settings(file: Path, sections: Mapping[str, Mapping[str, Any] | None], plugins: list[str]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    homes: dict[str, str] = {}
    for section, values in sections.items():
        for key, value in _normalized(values or {}, file, plugins, section).items():
            if key in settings:
                raise InputError(f"it is set under both '{homes[key]}' and '{section}'", field=key)
            homes[key] = section
            settings[key] = _located(key, value, file.parent)
    return settings


def _normalized(values: Mapping[str, object], file: Path, plugins: list[str], section: str) -> dict[str, object]:
    if not has_trainer():
        return pick_reward_settings(values)
    from c3.tasks.settings import normalize_settings

    return normalize_settings(values, file, plugins, section)


def _located(key: str, value: Any, folder: Path) -> Any:
    if isinstance(value, str) and key.endswith(("model_name_or_path", "q_model")):
        return resolve_model(value, folder)
    if isinstance(value, str) and value.endswith(".py") and "://" not in value:
        return resolve_code(value, folder, key)
    if isinstance(value, str) and key in _FILE_SETTINGS:
        return str(find_path(value, folder) or value)
    return value
