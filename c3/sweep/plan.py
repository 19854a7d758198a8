"""`sweep.json`: a sweep's grid, and the runs that follow from it."""

from __future__ import annotations

import hashlib
import itertools
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, PositiveInt

from c3.data.writing import write_lines
from c3.errors import InputError
from c3.tasks.documents import read_document
from c3.tasks.validation import validated
from openrlhf.run_folder.redaction import redact_command, redact_text

FILE = "sweep.json"
TRAINER = ("-m", "openrlhf.cli.train_ppo_ray")
_LONGEST_NAME = 200


class Value(BaseModel, frozen=True):
    label: str
    """Its part of a run folder's name, the same however the value was spelt."""
    flags: list[str]


class Sweep(BaseModel, frozen=True):
    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    working_directory: str
    """Where the relative paths of the task and the flags start."""
    task: str | None = None
    flags: list[str] = []
    grid: dict[str, list[Value]] = {}
    seeds: list[int] = []
    address: str | None = None
    """Of the Ray job server. Without one, runs take turns here."""
    jobs: PositiveInt = 1
    upload: bool = False
    """Whether Ray copies the working directory to the cluster."""
    runtime_env: str | None = None


@dataclass(frozen=True)
class Cell:
    """One run of a sweep."""

    folder: Path
    settings: tuple[str, ...]
    """Its flags, apart from its seed and its folder."""
    seed: int

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def argv(self) -> list[str]:
        return [*self.settings, "--train.seed", str(self.seed), "--run_dir", str(self.folder)]


def cells(sweep: Sweep, folder: Path) -> list[Cell]:
    """All settings at one seed come before the next seed, so that half a sweep already compares them."""
    shared = [*([f"--task={sweep.task}"] if sweep.task else []), *sweep.flags]
    found = []
    for seed, values in itertools.product(sweep.seeds, itertools.product(*sweep.grid.values())):
        stem = "".join(f"{key}={value.label}_" for key, value in zip(sweep.grid, values, strict=True))
        if len(stem) > _LONGEST_NAME:
            stem = f"{stem[:_LONGEST_NAME]}-{short_hash(stem)}_"
        settings = (*shared, *(word for value in values for word in value.flags))
        found.append(Cell(folder / f"{stem}seed={seed}", settings, seed))
    return found


def label_of(value: object) -> str:
    """A value as part of a file name. Where that loses something, a hash keeps it apart from other values."""
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)
    if re.fullmatch(r"[A-Za-z0-9._+-]{1,40}", text):
        return text
    words = re.findall(r"[A-Za-z0-9._]+", text.rstrip("/").rpartition("/")[2])
    return "-".join(filter(None, ["-".join(words)[:40], short_hash(text)]))


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:8]


def read_sweep(folder: Path) -> Sweep | None:
    if not (path := folder / FILE).exists():
        return None
    try:
        return validated(Sweep, read_document(path))
    except InputError as error:
        raise error.at(path) from None


def write_sweep(folder: Path, sweep: Sweep) -> None:
    safe = {"flags": redact_command(sweep.flags), "address": sweep.address and redact_text(sweep.address)}
    write_lines([json.dumps(sweep.model_dump() | safe, indent=2), "\n"], folder / FILE)
