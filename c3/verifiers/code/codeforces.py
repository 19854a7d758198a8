"""Rows of open-r1's Codeforces data set."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from c3.errors import InputError
from c3.install import require
from c3.sandbox.base import Program, Sandbox
from c3.verifiers.base import Row
from c3.verifiers.code.checker import Checker
from c3.verifiers.code.cpp import with_standard_library
from c3.verifiers.code.problem import Language, Outcome, Problem, RowLimits, Tester, limits_of, read_model, to_bytes
from c3.verifiers.code.stdio import DEFAULT_SECONDS, Case, MaybeJson, build, on_case
from c3.verifiers.code.tolerance import Decimals

_MOST_FURTHER_TESTS = 1000
_ACCEPTED = (1, 100)
_OLD_PYTHON = """\
import collections, collections.abc, fractions, math, sys
fractions.gcd = math.gcd
vars(collections).update({name: getattr(collections.abc, name) for name in collections.abc.__all__})
getattr(sys, "set_int_max_str_digits", int)(0)
"""


class _Row(RowLimits):
    id: str | None = None
    language: Language
    official_tests: Annotated[list[Case], MaybeJson] = []
    generated_checker: str | None = None
    input_mode: Literal["stdio", "file"] = "stdio"


class CodeforcesProblem(Problem):
    @classmethod
    def matches(cls, row: Row) -> bool:
        return row.get("official_tests") not in (None, "")

    def __init__(self, row: Row, defaults: RowLimits) -> None:
        self.fields = read_model(_Row, row)
        self.language = self.fields.language
        self.limits = limits_of(self.fields, defaults, DEFAULT_SECONDS)
        outputs = (case.output for case in self.fields.official_tests)
        self._decimals = Decimals(row, self.fields.tolerance, defaults.tolerance, outputs)
        self._folder = os.environ.get("CF_TESTS_FOLDER")
        if row.get("interaction_format"):
            raise InputError("interactive Codeforces problems cannot be judged", field="interaction_format")
        if row.get("fn_name"):
            raise InputError("Codeforces rows run whole programs, and call no function", field="fn_name")
        if self._folder and not os.path.isdir(self._folder):
            raise InputError(f"CF_TESTS_FOLDER names '{self._folder}', which is not a folder")
        if not self.fields.official_tests and not self.cases:
            raise InputError("the row has no tests", field="official_tests")

    @functools.cached_property
    def cases(self) -> list[Case]:
        further = _further_tests(self._folder, self.fields.id) if self._folder and self.fields.id else []
        return [*self.fields.official_tests, *further]

    def count_tests(self) -> int:
        return len(self.cases)

    def most_tests(self) -> int:
        return len(self.fields.official_tests) + (_MOST_FURTHER_TESTS if self._folder else 0)

    def patch(self, code: str) -> str:
        """The answer with what older judges gave for free."""
        if self.language == "cpp":
            return with_standard_library(code)
        return f"{_OLD_PYTHON}exec(compile({code!r}, 'main.py', 'exec'))\n"

    def prepare(self, sandbox: Sandbox, code: str) -> Tester:
        program = build(sandbox, self.language, code)

        def test(indices: Sequence[int]) -> list[Outcome]:
            cases = [(to_bytes(self.cases[index].input), to_bytes(self.cases[index].output)) for index in indices]
            results = [result for (result,) in sandbox.run([[self._on_case(program, *case)] for case in cases])]
            outputs = [(*case, result.output) for case, result in zip(cases, results, strict=True) if result.ok]
            accepted = iter(self._accepts(sandbox, outputs))
            return [Outcome.scored(next(accepted)) if result.ok else Outcome.failed(result) for result in results]

        return test

    def same_output(self, actual: bytes, expected: bytes) -> bool:
        """The comparison for a row without a checker."""
        given, right = _tokens(actual), _tokens(expected)
        return given == right or self._decimals.same_tokens(given, right)

    def _on_case(self, program: Program, given: bytes, expected: bytes) -> Program:
        program = on_case(program, self.limits, given, expected)
        if self.fields.input_mode == "stdio":
            return program
        files = {**program.files, "input.txt": given}
        return dataclasses.replace(program, stdin=b"", files=files, output_file="output.txt")

    def _accepts(self, sandbox: Sandbox, outputs: Sequence[tuple[bytes, bytes, bytes]]) -> list[bool]:
        if self.fields.generated_checker is None:
            return [self.same_output(actual, expected) for _, expected, actual in outputs]
        checker = Checker(sandbox, ("python", "checker.py"), {"checker.py": to_bytes(self.fields.generated_checker)})
        cases = [(given, _filled_lines(expected), _filled_lines(actual)) for given, expected, actual in outputs]
        return [score in _ACCEPTED for score, _ in checker.score(cases)]


def _tokens(text: bytes) -> list[bytes]:
    return [token.lower() if token.lower() in (b"yes", b"no") else token for token in text.split()]


def _filled_lines(text: bytes) -> bytes:
    return b"".join(line + b"\n" for line in text.splitlines() if line.strip())


@functools.lru_cache(maxsize=4)
def _further_tests(folder: str, problem_id: str) -> list[Case]:
    contest = problem_id.partition("/")[0]
    path = Path(folder, f"test_cases_{contest.zfill(4)}.parquet")
    if not path.is_file():
        return []
    require(f"{path}: reading Parquet", "data", "pyarrow")
    import pyarrow.parquet

    table = pyarrow.parquet.read_table(path, columns=["input", "output"], filters=[("problem_id", "=", problem_id)])
    return [Case(**case) for case in table.to_pylist()]
