"""OlympiadBench's `error`: how far a numerical answer may lie from the gold one."""

from __future__ import annotations

from fractions import Fraction

from c3.errors import InputError
from c3.verifiers.base import Row
from c3.verifiers.math import symbolic
from c3.verifiers.math.values import Value, read_tidy


def tolerances(row: Row) -> list[Fraction]:
    """One for all of the row's answers, or one for each. Other sets may mean anything by a column `error`."""
    stated = row.get("error") if "final_answer" in row else None
    if stated is None:
        return []
    try:
        bounds = [Fraction(str(float(part or 0))) for part in map(str.strip, str(stated).split(","))]
    except ValueError:
        bounds = [Fraction(-1)]
    if min(bounds) < 0:
        if not (isinstance(row["final_answer"], list) or "is_multiple_answer" in row or "answer_type" in row):
            return []
        raise InputError(
            f"expected a tolerance such as 1e-2, or one for each answer, not {stated!r:.80}", field="error"
        )
    return bounds if any(bounds) else []


def is_within(gold: Value, answer: Value, bounds: list[Fraction]) -> bool:
    """Whether each of the gold numbers has an answer of its own within its bound."""
    expected, given = ([read_tidy(member) for member in value.members] for value in (gold, answer))
    if len(expected) != len(given) or any(a.unit and b.unit and a.unit != b.unit for a in expected for b in given):
        return False
    bounds = bounds if len(bounds) == len(expected) else [bounds[0]] * len(expected)
    wanted, numbers = list(map(_number, expected)), [n for n in map(_number, given) if n is not None]
    if None in wanted or len(numbers) < len(given):
        return False
    ranges = sorted(
        (number + bound, number - bound) for number, bound in zip(wanted, bounds, strict=True) if number is not None
    )
    for high, low in ranges:
        if (match := min((number for number in numbers if low <= number <= high), default=None)) is None:
            return False
        numbers.remove(match)
    return True


def _number(value: Value) -> Fraction | None:
    return symbolic.real_value(value.body) if value.number is None else value.number
