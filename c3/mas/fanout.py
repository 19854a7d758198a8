"""Fan-outs: how many alternatives are sampled at each decision."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from c3.errors import InputError

Fanout = tuple[int, ...]
AUTO = "auto"


def parse_fanout(value: str | int | Sequence[int | str]) -> Fanout:
    """Read `2,4`, `[2, 4]`, `2 4` or `2x4`."""
    text = str(value) if isinstance(value, str | int) else ",".join(map(str, value))
    parts = re.split(r"\s*[,;x]\s*|\s+", text.strip("[]() ,"))
    if not all(part.isdecimal() and int(part) > 0 for part in parts):
        raise InputError(f"{value!r} is not one positive integer a role, such as 2,4", field="c3_fanout")
    return tuple(map(int, parts))


def independent(episodes: int, roles: int) -> Fanout:
    """Episodes that share nothing but the question."""
    return (episodes,) + (1,) * (roles - 1)


def resolve_fanout(
    value: str | int | Sequence[int | str] | None, *, roles: int, budget: int, replay: bool, decisions: int = 0
) -> Fanout:
    """The fan-out for `budget` episodes a question. `replay` is true for C3 without its no-replay ablation.

    Without replay `value` is unused, so that one task file serves every algorithm. Multi-turn episodes have up to
    `decisions` points to branch at, of which a fan-out may name only the first. For `auto` it gives the largest tree.
    """
    if not replay or value == AUTO or (value is None and roles == 1):
        return independent(budget, roles)
    if value is None:
        if (roles, budget) == (2, 8):
            return (2, 4)
        message = f"C3 needs a fan-out: {roles} positive integers whose product is n_samples_per_prompt ({budget})"
        raise InputError(message, field="c3_fanout")
    fanout = parse_fanout(value)
    if len(fanout) > decisions > 0:
        raise InputError(f"it has {len(fanout)} numbers, but an episode has {decisions} decisions", field="c3_fanout")
    if len(fanout) != roles and not decisions:
        raise InputError(f"it needs one number for each of {roles} roles, but has {len(fanout)}", field="c3_fanout")
    if math.prod(fanout) != budget:
        message = f"its product is {math.prod(fanout)}, but n_samples_per_prompt is {budget}; they must be equal"
        raise InputError(message, field="c3_fanout")
    return fanout
