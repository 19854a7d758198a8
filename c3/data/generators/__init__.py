"""The built-in synthetic data sets. The same name, split, seed and options always give the same rows."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import BaseModel

from c3.data.generators.arithmetic import ArithmeticOptions, arithmetic_rows
from c3.data.generators.instructions import InstructionOptions, instruction_rows
from c3.data.generators.lockers import LockerOptions, locker_rows
from c3.data.generators.parcels import parcel_rows
from c3.data.generators.reasoning_gym import GymOptions, gym_rows
from c3.data.generators.team_games import relay_rows, scout_rows
from c3.errors import InputError, nearest
from c3.tasks.validation import validated
from c3.verifiers import modebench_tasks
from c3.verifiers.reasoning_gym import library

DEFAULT_COUNT = 512
_GYM_PREFIX = re.compile(r"reasoning[-_]gym(?:[/:.]|\Z)")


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


class _Generators(dict[str, Generator]):
    """Lists our own, and also looks up reasoning-gym's, as `reasoning_gym/NAME`."""

    def __missing__(self, name: str) -> Generator:
        own = _GYM_PREFIX.sub("", name, count=1)
        if own == name and not (library.is_installed() and name in library.datasets()):
            message = f"'{name}' is not one of {', '.join(self)}, or reasoning_gym/NAME. {nearest(name, self)}"
            raise InputError(message, field="generate")
        if not own:
            raise InputError(f"write reasoning_gym/NAME, with one of {', '.join(library.datasets())}", field="generate")
        library.dataset_named(own, "generate")
        return Generator(f"reasoning-gym's {own}", "reasoning_gym", GymOptions, partial(gym_rows, own))


_OWN = {
    "instructions": Generator(
        "Everyday requests with one easy instruction", "ifeval", InstructionOptions, instruction_rows
    ),
    "arithmetic": Generator("One-step word problems", "math", ArithmeticOptions, arithmetic_rows),
    "lockers": Generator("Numbers that only a tool can look up", "math", LockerOptions, locker_rows),
    "scout": Generator("A clue that only one role of a team is shown", "match", _NoOptions, scout_rows),
    "relay": Generator("A label that a chain of three roles passes on", "match", _NoOptions, relay_rows),
    "parcels": Generator("Deliveries that take three tool calls", "match", _NoOptions, parcel_rows),
    **{
        domain: Generator("Problems with several solutions", "modebench", _NoOptions, partial(_modebench_rows, domain))
        for domain in modebench_tasks.GENERATORS
    },
}
GENERATORS = _Generators(_OWN)


def generate_rows(
    name: str, *, count: int | None, seed: int, split: str, options: Mapping[str, object]
) -> Iterable[dict[str, object]]:
    """Whatever the seeds, the splits `train` and `test` share no prompt."""
    generator = GENERATORS[name]
    if split not in ("train", "test"):
        raise InputError(f"a generated set has the splits train and test, not '{split}'", field="split")
    return generator.rows(count or DEFAULT_COUNT, seed, split, validated(generator.options, options, "options"))
