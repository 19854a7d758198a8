"""`run.json`: all that is needed to tell what a run was, to resume it safely and to run it again."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import cast

from openrlhf import upstream_pin
from openrlhf.run_folder import provenance
from openrlhf.run_folder.documents import flat_values, redacted_copy
from openrlhf.run_folder.record import Document, RunRecord
from openrlhf.run_folder.redaction import REDACTED, redact_command, redact_config, redact_text, secret_values
from openrlhf.run_folder.user_code import user_files
from openrlhf.utils.errors import UsageError

__all__ = [
    "RunMetadataError",
    "describe_run",
    "differences",
    "read_run",
    "redact_command",
    "redact_config",
    "redact_text",
    "secret_values",
    "section_values",
    "write_run",
]

FORMAT_VERSION = 1
_REQUIRED = {
    "created": float,
    "command": list,
    "working_directory": str,
    "config": dict,
    "task": dict,
    "data": list,
    "models": dict,
    "code": dict,
    "packages": dict,
    "hardware": dict,
}
_ABSENT = object()


class RunMetadataError(UsageError):
    """A folder has no `run.json` that this release can read."""


def describe_run(
    *,
    command: Sequence[str],
    config: Mapping[str, object],
    seed: int,
    task_file: Path,
    roles_file: Path | None,
    models: Mapping[str, str],
    data_files: Sequence[Mapping[str, object]],
    hardware: Mapping[str, object] | None = None,
    other_files: Iterable[Path] = (),
    verifiers: Iterable[str] = (),
) -> RunRecord:
    """The content of `run.json`, free of secrets. `command` holds the trainer's flags; `config` has dotted names."""
    secrets = secret_values(command, config)
    task = _document(task_file, secrets)
    named = [*flat_values(task["text"]).values(), *config.values(), *verifiers]
    files = [*user_files(named, task_file.parent), *other_files]
    description: RunRecord = {
        "version": FORMAT_VERSION,
        "created": time.time(),
        "command": [redact_text(word, secrets) for word in redact_command(command)],
        "working_directory": os.getcwd(),
        "config": redact_config(config),
        "seeds": {"train": seed},
        "task": task,
        "roles": None if roles_file is None else _document(roles_file, secrets),
        "data": [redact_config(entry) for entry in data_files],
        "models": {use: {"name": name, "revision": provenance.model_revision(name)} for use, name in models.items()},
        "code": {
            "project": provenance.project_code(),
            "task_repository": provenance.foreign_repository(task_file.resolve().parent),
            "files": {os.path.abspath(path): provenance.file_sha256(path) for path in files},
        },
        "upstream": upstream_pin(),
        "packages": provenance.package_versions(),
        "hardware": {**provenance.machine(), **(hardware or {})},
    }
    # Through JSON, so that a fresh description compares equal to the same one read from disk.
    plain: RunRecord = json.loads(json.dumps(description, default=str))
    return plain


def write_run(run_dir: Path, description: RunRecord) -> None:
    """Writes `run.json` and the copies beside it. It comes last, so a folder that has it has them too."""
    run_dir.mkdir(parents=True, exist_ok=True)
    write_atomically(run_dir / "task.yaml", description["task"]["text"])
    if roles := description["roles"]:
        write_atomically(run_dir / f"roles{Path(roles['path']).suffix}", roles["text"])
    write_atomically(run_dir / "run.json", json.dumps(description, indent=2) + "\n")


def read_run(run_dir: Path) -> RunRecord:
    """The description that `write_run` saved."""
    path = run_dir / "run.json"
    if not path.is_file():
        raise RunMetadataError(f"{run_dir} is not a run folder: it has no run.json")
    try:
        description = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise RunMetadataError(f"{path} cannot be read: {error}") from error
    version = description.get("version") if isinstance(description, dict) else None
    if version != FORMAT_VERSION:
        raise RunMetadataError(f"{path} has format version {version}; this release reads version {FORMAT_VERSION}")
    for key, kind in _REQUIRED.items():
        if not isinstance(description.get(key), kind):
            raise RunMetadataError(f"{path} is damaged: '{key}' is missing or of the wrong type")
    return cast(RunRecord, description)


def section_values(description: RunRecord, section: str) -> Mapping[str, object]:
    """What one section says about a run, by dotted key: the values that `differences` compares."""
    return _SECTIONS[section](description)


def differences(saved: RunRecord, current: RunRecord, sections: Iterable[str], ignore: Iterable[str] = ()) -> list[str]:
    """One line for each key that differs in the given sections, leaving out keys that match an `ignore` pattern.

    The sections are task, roles, data, config, models, code, packages and hardware. Where a file lies does not
    count, and neither does a secret, which may be given another way next time.
    """
    patterns = list(ignore)
    lines = []
    for section in sections:
        before, now = section_values(saved, section), section_values(current, section)
        for key in {**before, **now}:
            old, new = before.get(key, _ABSENT), now.get(key, _ABSENT)
            if old != new and REDACTED not in (old, new) and not any(fnmatchcase(key, p) for p in patterns):
                lines.append(f"{section}: {key} was {_show(old)}, is now {_show(new)}")
    return lines


def _document(path: Path, secrets: list[str]) -> Document:
    return {"path": os.path.abspath(path), "text": redacted_copy(path, secrets)}


def as_recorded(settings: Mapping[str, object]) -> dict[str, object]:
    """As `run.json` would give them back, so that they can be compared with a saved run's."""
    return dict(json.loads(json.dumps(settings, default=str)))


def write_atomically(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("w", encoding="utf-8", newline="") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def _flatten(tree: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat.update(_flatten(value, f"{prefix}{key}."))
        elif value is not None:
            flat[f"{prefix}{key}"] = value
    return flat


def _show(value: object) -> str:
    return "absent" if value is _ABSENT else json.dumps(value, ensure_ascii=False)


_SECTIONS: dict[str, Callable[[RunRecord], Mapping[str, object]]] = {
    "task": lambda run: flat_values(run["task"]["text"]),
    "roles": lambda run: flat_values(roles["text"]) if (roles := run.get("roles")) else {},
    "data": lambda run: {
        f"{entry['use']} set '{entry['name']}'": f"{entry['rows']} rows, SHA-256 {entry['sha256']}"
        for entry in run["data"]
    },
    "config": lambda run: _flatten(run["config"]),
    "models": lambda run: _flatten(run["models"]),
    "code": lambda run: _flatten({**run["code"], "upstream": run.get("upstream")}),
    "packages": lambda run: run["packages"],
    "hardware": lambda run: _flatten(run["hardware"]),
}
