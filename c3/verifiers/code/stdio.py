"""Whole programs that read an input and write an output: open-r1's `verification_info` rows."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field

from c3.sandbox.base import Limits, Program, Result, Sandbox, python_program
from c3.verifiers.base import Row
from c3.verifiers.code.cpp import compile_cpp
from c3.verifiers.code.problem import Language, Outcome, Problem, RowLimits, Tester, limits_of, read_model, to_bytes
from c3.verifiers.code.tolerance import Decimals

DEFAULT_SECONDS = 5
# Tables keep nested columns as JSON text.
MaybeJson = BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)


class Case(BaseModel):
    input: str
    output: str
    type: Literal["stdin_stdout"] | None = None


class _VerificationInfo(BaseModel):
    language: Language | None = None
    test_cases: list[Case] = Field(min_length=1)


class _Row(RowLimits):
    verification_info: Annotated[_VerificationInfo, MaybeJson]


class StdioProblem(Problem):
    @classmethod
    def matches(cls, row: Row) -> bool:
        return row.get("verification_info") not in (None, "")

    def __init__(self, row: Row, defaults: RowLimits) -> None:
        fields = read_model(_Row, row)
        self.language = fields.verification_info.language or "python"
        self.limits = limits_of(fields, defaults, DEFAULT_SECONDS)
        self.cases = fields.verification_info.test_cases
        self._decimals = Decimals(row, fields.tolerance, defaults.tolerance, (case.output for case in self.cases))

    def count_tests(self) -> int:
        return len(self.cases)

    def prepare(self, sandbox: Sandbox, code: str) -> Tester:
        program = build(sandbox, self.language, code)

        def test(indices: Sequence[int]) -> list[Outcome]:
            cases = [(to_bytes(self.cases[index].input), to_bytes(self.cases[index].output)) for index in indices]
            results = sandbox.run([[on_case(program, self.limits, *case)] for case in cases])
            return [self._compare(result, expected) for (result,), (_, expected) in zip(results, cases, strict=True)]

        return test

    def _compare(self, result: Result, expected: bytes) -> Outcome:
        if not result.ok:
            return Outcome.failed(result)
        return Outcome.scored(same_lines(result.output, expected) or self._decimals.same_lines(result.output, expected))


def build(sandbox: Sandbox, language: str, code: str) -> Program:
    if language == "python":
        return python_program(code)
    binary = compile_cpp(sandbox, (("main.cpp", to_bytes(code)),), ("-std=c++17", "-DONLINE_JUDGE", "main.cpp"))
    return Program(("./program",), {"program": binary})


def on_case(program: Program, limits: Limits, given: bytes, expected: bytes) -> Program:
    """The program with a test's input, and room for well more than the right output."""
    room = 16 * (1 + len(expected) // 2**22)
    return dataclasses.replace(program, stdin=given, limits=dataclasses.replace(limits, output_mb=room))


def same_lines(actual: bytes, expected: bytes) -> bool:
    """Equal but for white space around each line and blank lines at either end."""
    return [line.strip() for line in actual.strip().split(b"\n")] == [
        line.strip() for line in expected.strip().split(b"\n")
    ]
