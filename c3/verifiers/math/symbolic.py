"""Compares expressions through math-verify, with exact numbers in place of its rounding."""

from __future__ import annotations

import functools
import logging
import re
from fractions import Fraction
from types import ModuleType
from typing import TYPE_CHECKING

from c3.verifiers.math.notation import NUMERAL, TRIGONOMETRY
from c3.verifiers.math.numerals import is_rounding, read_number

if TYPE_CHECKING:
    from sympy import Expr

_INEXACT = re.compile(rf"\d*\.\d*\\overline\{{\d+\}}|{NUMERAL}[eE]-\d{{1,3}}(?!\d)|\d*\.\d+")
_PROSE = re.compile(r"(?<![\\a-zA-Z{])(?!and\b)[a-zA-Z]{4,}")
_DIGITS = 300  # math-verify takes a smaller difference for zero.


def equal(gold: str, answer: str) -> bool:
    # The parser would read "1 2" as a sum, and a word as a product of its letters.
    if re.search(r"\d\s+\.?\d", re.sub(r"[\^_]\d", "", answer)) or set(_PROSE.findall(answer)) - set(
        _PROSE.findall(gold)
    ):
        return False
    expected, given = parse(gold), parse(answer)
    if not (expected and given):
        return False
    if samples := _sample(expected[0], given[0]):
        first, second = samples
        if abs(first - second) > (abs(first) + abs(second)) / 10**20:
            return _is_rounded(gold, second) or _is_rounded(answer, first)
    return bool(
        _library().verify(
            expected, given, numeric_precision=_DIGITS, allow_set_relation_comp=True, timeout_seconds=None
        )
    )


def real_value(text: str) -> Fraction | None:
    """The value of a constant expression, to 40 figures."""
    parsed = parse(text)
    samples = _sample(parsed[0], parsed[0]) if parsed and not getattr(parsed[0], "free_symbols", True) else None
    if samples and (samples[0] == 0 or (samples[0].is_Float and 1e-300 < abs(samples[0]) < 1e300)):
        return Fraction(str(samples[0]))
    return None


@functools.lru_cache(maxsize=64)  # The responses to one problem arrive together.
def parse(text: str) -> list[object]:
    library = _library()
    from latex2sympy2_extended import NormalizationConfig

    # Its rule for units would drop the t of 2t, and any text at all.
    rules = NormalizationConfig(units=False, malformed_operators=True, nits=True, boxed="all")
    if TRIGONOMETRY.search(text):  # The parser drops the sign of degrees.
        text = re.sub(rf"({NUMERAL}) ?°", r"(\\frac{\1\\pi}{180})", text)
    # Its own timeouts use signals and wall time. The pool's deadline needs neither.
    parsed: list[object] = library.parse(
        "\\boxed{" + _INEXACT.sub(_as_fraction, text).replace("°", "^\\circ").replace("%", "\\%") + "}",
        [library.LatexExtractionConfig(boxed_match_priority=0, normalization_config=rules)],
        fallback_mode="no_fallback",
        extraction_mode="first_match",
        parsing_timeout=None,
    )
    return parsed


def _as_fraction(match: re.Match[str]) -> str:
    number = read_number(match[0])
    return match[0] if number is None else f"\\frac{{{number.numerator}}}{{{number.denominator}}}"


def _sample(gold: object, answer: object) -> tuple[Expr, Expr] | None:
    """The values of two expressions at one point. Most wrong answers differ there, and need no algebra."""
    import sympy

    if not (isinstance(gold, sympy.Expr) and isinstance(answer, sympy.Expr)):
        return None
    try:
        if gold.free_symbols != answer.free_symbols:
            return None
        point = {name: sympy.Rational(17 + 6 * at, 13) for at, name in enumerate(sorted(gold.free_symbols, key=str))}
        first, second = (side.doit().subs(point).evalf(40, strict=True) for side in (gold, answer))
        parts = [part for side in (first, second) for part in side.as_real_imag()]
    except Exception:  # noqa: BLE001 - SymPy raises anything on nonsense, which is then left to math-verify
        return None
    return (first, second) if all(part.is_Float or part == 0 for part in parts) else None


def _is_rounded(decimal: str, value: Expr) -> bool:
    figures = re.sub(r"e.*|\D", "", str(value)).strip("0")
    if not (value.is_Float and 1e-100 < abs(value) < 1e15) or len(figures) < 30:
        return False
    # The last term marks the value as one that no decimal holds.
    return is_rounding(decimal, Fraction(str(value)) + Fraction(1, 3**300))


@functools.cache
def _library() -> ModuleType:
    import math_verify

    logging.getLogger("math_verify").setLevel(logging.ERROR)
    return math_verify
