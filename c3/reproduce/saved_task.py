"""Brings back the task that a run used, when its file has since changed or gone."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any, cast

import yaml

from c3.data.paths import find_path
from c3.tasks.documents import read_document
from openrlhf.run_folder.documents import redacted_copy
from openrlhf.run_folder.record import Document, RunRecord
from openrlhf.run_folder.redaction import REDACTED, secret_values

_NAMES_A_PATH = re.compile(
    r"(path|model|pretrain|preset|chat_template|runtime_env|by_role(_json)?|data(sets?)?|eval_suites)$"
)


def changed_documents(saved: RunRecord) -> list[str]:
    """The paths of the run's task and role files that no longer hold what it saved."""
    return [document["path"] for document in (saved["task"], saved["roles"]) if document and not _is_intact(document)]


def task_folder(saved: RunRecord) -> Path:
    """Where the task's relative paths start. If its folder is gone, the same place under the working directory."""
    folder = Path(saved["task"]["path"]).parent
    return folder if folder.is_dir() else Path(os.path.abspath(os.path.relpath(folder, saved["working_directory"])))


def restore_task(saved: RunRecord, target: Path) -> Path:
    """Writes the saved task and roles into `target`, with paths that work from there, and returns the task file."""
    target.mkdir(parents=True, exist_ok=True)
    task = target / f"{Path(saved['task']['path']).stem}.yaml"
    task.write_text(saved["task"]["text"], encoding="utf-8")
    document = _anchored("", read_document(task), task_folder(saved))
    if saved["roles"]:
        roles = target / f"{task.stem}.roles{Path(saved['roles']['path']).suffix}"
        roles.write_text(saved["roles"]["text"], encoding="utf-8")
        _anchor_roles(roles, Path(saved["roles"]["path"]).parent)
        document["mas"]["roles_path"] = roles.name
    task.write_text(yaml.safe_dump(document, sort_keys=False, allow_unicode=True), encoding="utf-8")
    return task


def without_credentials(text: str) -> str:
    return text.replace(f"{REDACTED}@", "")


def _is_intact(document: Document) -> bool:
    try:
        return redacted_copy(Path(document["path"]), secret_values([], {})) == document["text"]
    except (OSError, ValueError):
        return False


def _anchor_roles(roles: Path, folder: Path) -> None:
    """A role's chat template, tools and frozen model are named from the folder where its file was."""
    entries = cast("list[dict[str, object]]", read_document(roles))
    named = [(entry, key) for entry in entries for key in entry if entry[key] and key.lower().endswith("template")]
    named += [(entry, "tools") for entry in entries if entry.get("tools")]
    named += [(entry, "model") for entry in entries if entry.get("model") and not entry.get("endpoint")]
    for entry, key in named:
        entry[key] = _anchored("tools" if key == "tools" else "path", entry[key], folder)
    if named:
        roles.write_text(json.dumps(entries, indent=2), encoding="utf-8")


def _anchored(key: str, value: Any, folder: Path) -> Any:
    """The value with its paths made absolute and its secrets left out."""
    if isinstance(value, dict):
        return {name: _anchored(str(name), child, folder) for name, child in value.items() if child != REDACTED}
    if isinstance(value, list):
        return [_anchored(key, child, folder) for child in value]
    if not isinstance(value, str):
        return value
    code = re.fullmatch(r"(.+\.py)(:[\w.]+)?", value)
    name, function = (code[1], code[2] or "") if code else (value, "")
    path = find_path(name, folder) if code or _NAMES_A_PATH.search(key) else None
    return f"{path}{function}" if path else without_credentials(value)
