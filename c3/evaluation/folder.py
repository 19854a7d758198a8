"""The output folder of `c3 eval`. It holds the answers of one model under one set of settings."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from typing import Any

from filelock import lock_descriptor

from c3.errors import InputError
from c3.tasks.documents import read_document

FORMAT_VERSION = 1
ANSWERS = "answers.jsonl"
_SETTINGS = "settings.json"
_FIELDS_OF_FIRST_RELEASE = {
    "Team": ("roles", "reward_mode", "cleans_math"),
    "Role": ("name", "prompt", "with_answer", "ancestors"),
    "VerifierSpec": ("name", "options", "weight", "label"),
}
_NO_PART_IN_ANSWERS = {("Role", "mask_truncated"), ("Chat", "file")}


def recorded(value: Any) -> Any:
    """A record as plain data. A later field is left out while it has its default, so earlier folders still match."""
    if isinstance(value, list | tuple):
        return [recorded(item) for item in value]
    if not is_dataclass(value):
        return value
    kind, plain = type(value).__name__, {}
    for field in fields(value):
        own = getattr(value, field.name)
        default = field.default if field.default_factory is MISSING else field.default_factory()
        is_recorded = own != default or field.name in _FIELDS_OF_FIRST_RELEASE.get(kind, ())
        if is_recorded and (kind, field.name) not in _NO_PART_IN_ANSWERS:
            plain[field.name] = recorded(own)
    return plain


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()


@contextmanager
def claimed(folder: Path, settings: Mapping[str, Any]) -> Iterator[None]:
    """Hold the folder for these settings. Refuse it if it is in use, or holds answers made under others."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / ".lock").open("w")
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}. Name another with --output.", file=folder) from error
    with lock:
        if not lock_descriptor(lock.fileno(), blocking=False):
            raise InputError("another evaluation is writing here", file=folder)
        answers = folder / ANSWERS
        if answers.is_file() and answers.stat().st_size:
            _refuse_other_settings(folder, {"version": FORMAT_VERSION, **settings})
        else:
            write_versioned(folder / _SETTINGS, settings)
        yield


def write_versioned(path: Path, content: Mapping[str, Any]) -> None:
    path.write_text(json.dumps({"version": FORMAT_VERSION, **content}, indent=2) + "\n", encoding="utf-8")


def _refuse_other_settings(folder: Path, settings: Mapping[str, Any]) -> None:
    saved = read_document(folder / _SETTINGS) if (folder / _SETTINGS).is_file() else None
    if not isinstance(saved, dict):
        raise InputError(f"it holds answers, but no {_SETTINGS} to say whose. Name another --output.", file=folder)
    changes = [
        f"{key} was {saved.get(key)}, is now {settings.get(key)}"
        for key in {**saved, **settings}
        if saved.get(key) != settings.get(key)
    ]
    if changes:
        message = f"its answers were made under other settings: {'; '.join(changes)}. Name another --output."
        raise InputError(message, file=folder)
