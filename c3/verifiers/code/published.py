"""Rows of inputs and outputs as APPS, TACO, DeepCoder, LiveCodeBench and verl publish them: programs and functions."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from decimal import Decimal

from c3.errors import InputError
from c3.sandbox.base import Program, Result, Sandbox
from c3.verifiers.base import Row
from c3.verifiers.code.calls import Calls
from c3.verifiers.code.posing import CODE_REQUEST, Posed, asking, with_code
from c3.verifiers.code.problem import (
    LANGUAGE_NAMES,
    Outcome,
    Problem,
    RowLimits,
    Tester,
    limits_of,
    read_model,
    to_bytes,
)
from c3.verifiers.code.published_tests import calls_function, read_tests, tests_column
from c3.verifiers.code.stdio import build, on_case, same_lines
from c3.verifiers.code.tolerance import Decimals
from c3.verifiers.code.usual_imports import prelude

APPS_SECONDS, LIVE_SECONDS = 4, 6
_APPS_TOLERANCE = 1e-6
_WITH_UNIT = re.compile(r"second|\bsecs?\b|byte|\b[kmg]i?b\b", re.IGNORECASE)
# No leading zeros, since 011 is not the bit string 11.
_NUMBER = re.compile(rb"-?(?:0|[1-9]\d{0,4000})(?:\.\d{0,4000})?(?:[eE][-+]\d{1,3})?")
_HAS_DECIMAL = re.compile(rb"\d(?:\.\d|[eE]-)")
_BLANK_LINES = re.compile(rb"\n\s*\n")
# The authors judge what a program printed before it called `exit`, whatever its exit code.
_START = """\
try:
    exec(compile(open("main.py", "rb").read(), "main.py", "exec"))
except SystemExit:
    pass
"""


class PublishedProblem(Problem):
    scoring_mode = "pass_fail"

    @classmethod
    def matches(cls, row: Row) -> bool:
        return tests_column(row) is not None

    def __init__(self, row: Row, defaults: RowLimits) -> None:
        self._column = "verification_info" if calls_function(row) else tests_column(row) or "input_output"
        self.tests = tests = read_tests(row, self._column)
        self._starter = starter if isinstance(starter := row.get("starter_code"), str) else ""
        self.language = "cpp" if str(row.get("language")).lower() in LANGUAGE_NAMES["cpp"] else "python"
        if tests.function and self.language != "python":
            raise InputError("tests with `fn_name` call a function in Python", field="language")
        # TACO's "1.0 seconds" describes the contest, which was in C++. Its own judge does not apply it.
        stated = {name: row.get(name) for name in RowLimits.model_fields if not _WITH_UNIT.search(str(row.get(name)))}
        fields = read_model(RowLimits, stated)
        self.limits = limits_of(fields, defaults, LIVE_SECONDS if tests.is_live else APPS_SECONDS)
        is_loose = defaults.tolerance is None and not (tests.is_live or tests.function)
        self._decimals = Decimals(row, fields.tolerance, _APPS_TOLERANCE if is_loose else defaults.tolerance, ())

    def count_tests(self) -> int:
        return len(self.tests.exchanges)

    def expected_names(self) -> Sequence[str]:
        return ("Solution", self.tests.function) if self.tests.function else ()

    def pose(self, question: str, may_ask: bool) -> Posed:
        body, function = with_code(question, "Use this starter code:", self._starter), self.tests.function
        if function and not re.search(rf"\b{function}\s*\(|`{function}`", body):
            body += f"\n\nThe tests call your function `{function}`, and check what it returns."
        if self._column == "ground_truth":  # verl's prompts are complete.
            return Posed(body)
        language = "Python" if self.language == "python" else "C++"
        program = f"Read from standard input and write to standard output. {CODE_REQUEST.replace('Python', language)}"
        return asking(question, body, CODE_REQUEST if function else program)

    def prepare(self, sandbox: Sandbox, code: str) -> Tester:
        exchanges = self.tests.exchanges
        if self.tests.function:
            calls = Calls(sandbox, code, self.tests, self._decimals)
            return lambda indices: calls.run([exchanges[index] for index in indices], self.limits)
        program = build(sandbox, self.language, code)
        if self.language == "python":
            files = {**program.files, "start.py": (prelude(code) + _START).encode()}
            program = dataclasses.replace(program, argv=("python", "start.py"), files=files)
        return lambda indices: self._run(sandbox, program, indices)

    def _run(self, sandbox: Sandbox, program: Program, indices: Sequence[int]) -> list[Outcome]:
        cases = [[to_bytes(str(text)) for text in self.tests.exchanges[index]] for index in indices]
        results = sandbox.run([[on_case(program, self.limits, *case)] for case in cases])
        return [self._compare(result, expected) for (result,), (_, expected) in zip(results, cases, strict=True)]

    def _compare(self, result: Result, expected: bytes) -> Outcome:
        if not result.ok:
            return Outcome.failed(result)
        actual = result.output
        if actual == expected or same_lines(actual, expected):
            return Outcome.scored(1)
        if not self.tests.is_live:
            actual, expected = _BLANK_LINES.sub(b"\n", actual), _BLANK_LINES.sub(b"\n", expected)
        given, right = actual.strip().split(b"\n"), expected.strip().split(b"\n")
        if len(given) == len(right) and all(map(_same_line, given, right)):
            return Outcome.scored(1)
        return Outcome.scored(bool(_HAS_DECIMAL.search(expected)) and self._decimals.same_lines(actual, expected))


class NamedFunctionProblem(PublishedProblem):
    """open-r1's `verification_info`, where its tests have `fn_name`."""

    @classmethod
    def matches(cls, row: Row) -> bool:
        return calls_function(row)


def _same_line(actual: bytes, expected: bytes) -> bool:
    """The same text, or exactly the same numbers."""
    if actual.strip() == expected.strip():
        return True
    given, right = actual.split(), expected.split()
    return len(given) == len(right) and all(
        _NUMBER.fullmatch(one) and _NUMBER.fullmatch(other) and Decimal(one.decode()) == Decimal(other.decode())
        for one, other in zip(given, right, strict=True)
    )
