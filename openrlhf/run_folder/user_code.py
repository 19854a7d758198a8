"""Finds the user's own Python files behind a run: those that its settings name, and the neighbours they import."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_OURS = ("c3", "openrlhf", "openrlhf_upstream")


def user_files(values: Iterable[object], task_folder: Path) -> list[Path]:
    """Settings name them as `file.py`, `file.py:name` or `package.module:name`. Installed packages are left out."""
    pending = [found for value in _texts(values) for found in _named(value, task_folder)]
    files: dict[Path, None] = {}
    while pending:
        file, root = pending.pop(0)
        if (file := Path(os.path.abspath(file))) not in files:
            files[file] = None
            pending += [(neighbour, root) for neighbour in _imported(file, root)]
    return list(files)


def _texts(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _texts(value)
        elif isinstance(value, str):
            yield value


def _named(value: str, task_folder: Path) -> list[tuple[Path, Path]]:
    """Each file with the folder from which its imports start."""
    if match := re.fullmatch(r"(.+\.py)(:[\w.]+)?", value):
        return [(path, path.parent) for path in (task_folder / match[1], Path(match[1])) if os.path.isfile(path)][:1]
    if match := re.fullmatch(r"([\w.]+):[\w.]+", value):
        roots = [Path(folder) for folder in ("", *os.environ.get("PYTHONPATH", "").split(os.pathsep))]
        return [(file, root) for root in roots for file in _module_files(match[1], root)]
    return []


def _imported(file: Path, root: Path) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return  # Importing it reports that, if the run ever does.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (found for alias in node.names for found in _module_files(alias.name, root))
        elif isinstance(node, ast.ImportFrom):
            start = file.parents[node.level - 1] if 0 < node.level <= len(file.parents) else root
            names = (".".join(filter(None, (node.module, alias.name))) for alias in node.names)
            yield from (found for name in names for found in _module_files(name, start))


def _module_files(name: str, root: Path) -> Iterator[Path]:
    """The files under `root` that importing this dotted name runs."""
    parts = name.split(".")
    if parts[0] not in _OURS:
        for stem in (root.joinpath(*parts[:count]) for count in range(1, len(parts) + 1)):
            yield from filter(os.path.isfile, (Path(f"{stem}.py"), stem / "__init__.py"))
