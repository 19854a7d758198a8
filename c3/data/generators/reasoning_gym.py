"""Rows from reasoning-gym's generators."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator

from pydantic import BaseModel

from c3.errors import InputError, SetupError
from c3.verifiers.reasoning_gym import library, program
from c3.verifiers.reasoning_gym.entries import GENERATOR_OPTIONS

_ONE_TEST_ROW_IN = 4
_MOST_MISSES = 200


class GymOptions(BaseModel, extra="allow"):
    """Each generator has its own."""


def gym_rows(name: str, count: int, seed: int, split: str, options: GymOptions) -> Iterator[dict[str, object]]:
    given = options.model_dump()
    library.check_options(name, given, "options")
    return _generated(name, count, seed, split, given)


def _generated(name: str, count: int, seed: int, split: str, options: dict[str, object]) -> Iterator[dict[str, object]]:
    """In a process of its own, since the order of a set of strings decides what some generators write."""
    job = json.dumps({"name": name, "options": options, "seed": f"{split}/{seed}"}, default=str)
    command, environment = [sys.executable, "-P", program.__file__, job], {**os.environ, "PYTHONHASHSEED": "0"}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, env=environment
        ) as child,
    ):
        try:
            for number, row in enumerate(_of_split(name, split, child.stdout or ()), 1):
                yield {**row, GENERATOR_OPTIONS: options} if options else row
                if number == count:
                    return
        finally:
            child.kill()
        log.seek(0)
        reason = log.read().decode(errors="replace").strip().rpartition("\n")[2]
    raise SetupError(f"reasoning-gym's generator {name} stopped: {reason}")


def _of_split(name: str, split: str, lines: Iterable[bytes]) -> Iterator[dict[str, object]]:
    """A question's text decides its split, whichever seed and options gave it."""
    misses, failure = 0, f"every question belongs to the other split than {split}"
    for entry in map(json.loads, lines):
        if "refused" in entry:
            raise InputError(f"{name} refuses them: {entry['refused']}", field="options")
        if "failed" in entry:
            failure = entry["failed"]
        elif entry["answer"] is None or str(entry["answer"]).strip():  # An empty answer cannot be told from none.
            is_test = zlib.crc32(entry["question"].strip().encode()) % 1009 % _ONE_TEST_ROW_IN == 0
            if is_test == (split == "test"):
                misses = 0
                yield {field: value for field, value in entry.items() if value is not None}
        if (misses := misses + 1) > _MOST_MISSES:
            raise InputError(f"{name} gave no row in {_MOST_MISSES} tries: {failure}", field="options")
