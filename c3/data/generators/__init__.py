"""The built-in synthetic data sets. The same name, split, seed and options always give the same rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import BaseModel

from c3.data.generators.arithmetic import ArithmeticOptions, arithmetic_rows
from c3.data.generators.instructions import InstructionOptions, instruction_rows
from c3.data.generators.lockers import LockerOptions, locker_rows
from c3.errors import InputError, nearest
from c3.tasks.validation import validated
from c3.verifiers import modebench_tasks

DEFAULT_COUNT = 512


@dataclass(frozen=True)
class Generator:
    description: str
    verifier: str
    options: type[BaseModel]
    rows: Callable[[int, int, str, Any], Iterable[dict[str, object]]]
    """Takes the count, the seed, the split and the options."""


class _NoOptions(BaseModel, extra="forbid"):
    pass


def _modebench_rows(domain: str, count: int, seed: int, split: str, options: _NoOptions) -> list[dict[str, object]]:
    return modebench_tasks.generate(domain, count, seed, split)


GENERATORS = {
    "instructions": Generator(
        "Everyday requests with one easy instruction", "ifeval", InstructionOptions, instruction_rows
    ),
    "arithmetic": Generator("One-step word problems", "math", ArithmeticOptions, arithmetic_rows),
    "lockers": Generator("Numbers that only a tool can look up", "math", LockerOptions, locker_rows),
    **{
        domain: Generator("Problems with several solutions", "modebench", _NoOptions, partial(_modebench_rows, domain))
        for domain in modebench_tasks.GENERATORS
    },
}


def generate_rows(
    name: str, *, count: int | None, seed: int, split: str, options: Mapping[str, object]
) -> Iterable[dict[str, object]]:
    """Whatever the seeds, the splits `train` and `test` share no prompt."""
    if name not in GENERATORS:
        raise InputError(
            f"'{name}' is not one of {', '.join(GENERATORS)}. {nearest(name, GENERATORS)}", field="generate"
        )
    if split not in ("train", "test"):
        raise InputError(f"a generated set has the splits train and test, not '{split}'", field="split")
    generator = GENERATORS[name]
    return generator.rows(count or DEFAULT_COUNT, seed, split, validated(generator.options, options, "options"))
