"""Calls an answer's function in a sandbox, and compares the results out here, where the expected ones stay."""

from __future__ import annotations

import dataclasses
import json
import marshal
import math
from collections.abc import Sequence
from decimal import Decimal

from c3.sandbox.base import Limits, Result, Sandbox, python_program
from c3.verifiers.code.problem import Outcome
from c3.verifiers.code.published_tests import Exchange, Tests
from c3.verifiers.code.tolerance import Decimals
from c3.verifiers.code.usual_imports import prelude

_BATCH_BYTES = 8 * 2**20
_MARSHAL_VERSION = 2  # Every provider's Python reads it, and it keeps equal lists apart.
_LONGEST_INTEGER = 4000


def is_wrapped(tests: Tests) -> bool:
    """Whether each output is a list of one, as in most of APPS. Otherwise a list's first element is no answer."""
    return not tests.is_live and all(isinstance(one, list) and len(one) == 1 for _, one in tests.exchanges)


class Calls:
    """One answer's calls. Several share a process and one test's limits, so a failure counts only in a first call."""

    def __init__(self, sandbox: Sandbox, code: str, tests: Tests, decimals: Decimals) -> None:
        self._sandbox, self._decimals, self._is_wrapped = sandbox, decimals, is_wrapped(tests)
        self._order = prelude(code), code, tests.function

    def run(self, exchanges: Sequence[Exchange], limits: Limits) -> list[Outcome]:
        """The outcomes of the first few, and of one at least."""
        calls, size, room = [], 0, 0
        for given, expected in exchanges:
            calls.append(_marshalled(given))
            size += len(calls[-1])
            room += len(_marshalled(expected))
            if size + room > _BATCH_BYTES:
                break
        limits = dataclasses.replace(limits, output_mb=16 + 8 * room // 2**20)
        order = _marshalled((*self._order, calls))
        result = self._sandbox.run_one(python_program('__import__("runner.calls").calls.main()', order, limits))
        lines = result.output.split(b"\n", len(calls))[:-1]
        if lines and (result.ok or len(lines) < len(calls)):
            return [self._outcome(line, expected) for line, (_, expected) in zip(lines, exchanges, strict=False)]
        if len(calls) > 1 and (lines or result.ending == "output_limit"):  # Any of them may be to blame.
            return self.run(exchanges[:1], limits)
        return [_failure(result)]

    def _outcome(self, line: bytes, expected: object) -> Outcome:
        try:
            actual = json.loads(line, parse_int=_integer, object_pairs_hook=_mapping)
            unwrapped = expected if self._is_wrapped and isinstance(expected, list) else []
            return Outcome.scored(any(self._same(actual, right) for right in (*unwrapped, expected)))
        except (ValueError, RecursionError):
            return Outcome.scored(0, "the result is not plain data")

    def _same(self, actual: object, expected: object) -> bool:
        if actual == expected:
            return True
        if isinstance(actual, list) and isinstance(expected, list | tuple):
            return len(actual) == len(expected) and all(map(self._same, actual, expected))
        if isinstance(actual, dict) and isinstance(expected, dict):
            keyed = {str(key): item for key, item in expected.items()}
            return actual.keys() == keyed.keys() and all(self._same(actual[key], keyed[key]) for key in keyed)
        if isinstance(expected, float) and isinstance(actual, int | float) and not isinstance(actual, bool):
            is_nan = math.isnan(expected) and actual != actual
            return is_nan or self._decimals.same_number(actual, expected)
        return False


def _marshalled(data: object) -> bytes:
    return marshal.dumps(data, _MARSHAL_VERSION)  # type: ignore[arg-type]


def _failure(result: Result) -> Outcome:
    return Outcome("runtime_error", detail="the program called exit") if result.ok else Outcome.failed(result)


def _integer(digits: str) -> int | Decimal:
    """`int` takes quadratic time over what an answer may write."""
    return int(digits) if len(digits) <= _LONGEST_INTEGER else Decimal(digits)


def _mapping(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError("a key is there as a number and as text")
    return mapping
