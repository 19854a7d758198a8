"""Task and data files for tests."""

import json
from pathlib import Path

import yaml

from c3.data.task_data import load_task_data
from c3.tasks.loading import load_task


def sums(count, start=0):
    return [{"question": f"What is {n} + 1?", "answer": str(n + 1)} for n in range(start, start + count)]


def write_jsonl(path: Path, rows) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_task(folder: Path, environment, **top) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "task.yaml"
    path.write_text(yaml.safe_dump({"environment": environment, **top}))
    return path


def load_data(folder: Path, environment, **options):
    return load_task_data(load_task(write_task(folder, environment)), **options)
