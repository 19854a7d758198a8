"""Finds the files that a task names, from whichever directory it is run."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path

from c3.data.readers import DATA_SUFFIXES, data_suffix
from c3.errors import InputError

_PACKAGE = Path(__file__).resolve().parent.parent


def packaged_tasks() -> dict[str, Path]:
    """The shipped tasks by name: inside the package in a wheel, beside it in a checkout."""
    inside = _PACKAGE / "configs" / "tasks"
    folder = inside if inside.is_dir() else _PACKAGE.parent / "configs" / "tasks"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def packaged_presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(packaged_tasks()["demo"].parents[1].glob("presets/*.yaml"))}


def find_path(name: str, task_folder: Path) -> Path | None:
    """The absolute path of a file or folder that a task in `task_folder` names, or None if there is none."""
    for folder in _search_folders(task_folder):
        path = folder / os.path.expanduser(name.strip())
        if os.path.exists(path):  # unlike Path.exists, it does not raise for a name that is too long
            return path.resolve() if ".." in path.parts else path
    return None


def missing_file(name: str, task_folder: Path, field: str | None, hint: str = "") -> InputError:
    folders = "" if os.path.isabs(name) else f" in {' or '.join(map(str, _search_folders(task_folder)))}"
    return InputError(f"there is no '{name}'{folders}{hint}", field=field)


def resolve_model(name: str, task_folder: Path) -> str:
    """A local model's or a run's absolute path, with the run's `@STEP` if it has one; a Hub id as it is."""
    for place in filter(None, (name, name.rpartition("@")[0])):
        if (path := find_path(place, task_folder)) and path.is_dir():
            return f"{path}{name.removeprefix(place)}"
    return name


def resolve_code(reference: str, task_folder: Path, field: str) -> str:
    """`file.py` or `file.py:name` with the file's absolute path; any other name as it is."""
    match = re.fullmatch(r"(.+\.py)(:[\w.]+)?", reference.strip())
    if match is None:
        return reference
    path = find_path(match[1], task_folder)
    if path is None:
        raise missing_file(match[1], task_folder, field)
    return f"{path}{match[2] or ''}"


def looks_like_hub_id(name: str, task_folder: Path) -> bool:
    """Whether `name`, which is no local file, is meant for the Hub. A misspelt `data/train` is not sent there."""
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) or data_suffix(Path(name)) in DATA_SUFFIXES:
        return False
    return find_path(name.partition("/")[0], task_folder) is None


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", file=path) from None


def _search_folders(task_folder: Path) -> list[Path]:
    """The task's folder, the working directory, and the root of the project whose `configs/` holds the task."""
    roots = [folder.parent for folder in (task_folder, *task_folder.parents) if folder.name == "configs"]
    return list(dict.fromkeys([task_folder, Path.cwd(), *roots[:1]]))
