"""A task file, once it is read and checked."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from c3.tasks.schema import Environment


@dataclass(frozen=True)
class Task:
    """A checked task file. Its rows are read by `c3.data.task_data.load_task_data`."""

    path: Path
    name: str
    model: str | None
    plugins: list[str]
    roles_path: Path | None
    environment: Environment
    settings: dict[str, Any]
    """The trainer's flags by their dotted names."""
    rounds: int = 1
