"""Functions that are tested by assertions: MBPP, MBPP+ and HumanEval.

Each test is two programs in separate sandboxes. One holds the answer. The other runs the assertion, and calls the
answer's functions through a pipe. Its exit code is the result.
"""

from __future__ import annotations

import ast
import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import Field

from c3.data.names import PROMPT_COLUMNS
from c3.errors import InputError, ProviderError
from c3.sandbox.base import Limits, Program, Result, Run, Sandbox, python_program
from c3.sandbox.runner.exchange import FIFOS, OUR_FAULT, PASSED
from c3.verifiers.base import Row
from c3.verifiers.code.names import DEFINITIONS, IMPORTS, Globals
from c3.verifiers.code.problem import (
    DEFAULT_MEMORY_MB,
    Outcome,
    Problem,
    RowLimits,
    Tester,
    last_line,
    limits_of,
    read_model,
)
from c3.verifiers.code.statements import defines, parse_python
from c3.verifiers.code.stdio import MaybeJson
from c3.verifiers.code.suite import Source, Suite

DEFAULT_SECONDS = 15
_Sources = Annotated[list[str], MaybeJson, Field(default_factory=list)]
_SOLUTION_COLUMNS = ("code", "solution", "canonical_solution")
# Starting and watching the two programs takes CPU time too, which has to fit into the limit.
_SHARE_FOR_PROGRAMS = 0.9


class _Row(RowLimits):
    test_list: _Sources
    challenge_test_list: _Sources
    test_imports: _Sources
    test_setup_code: str = ""
    test: str = ""
    entry_point: str | None = Field(None, pattern=r"^[^\W\d]\w*$")


class FunctionProblem(Problem):
    language = "python"

    @classmethod
    def matches(cls, row: Row) -> bool:
        script = row.get("test")
        has_script = isinstance(script, str) and ("assert" in script or bool(script and row.get("entry_point")))
        return has_script or row.get("test_list") not in (None, "")

    def __init__(self, row: Row, defaults: RowLimits) -> None:
        fields = self._fields = read_model(_Row, row)
        limits = limits_of(fields, defaults, DEFAULT_SECONDS)
        seconds = _SHARE_FOR_PROGRAMS * limits.cpu_seconds
        self.limits = dataclasses.replace(limits, cpu_seconds=seconds, budget_seconds=seconds)
        sources = {name: getattr(fields, name) for name in ("test_list", "challenge_test_list")}
        sources["test"] = [_with_check(fields.test, fields.entry_point)] if fields.test.strip() else []
        self._tests = [_read_test(source, name) for name, group in sources.items() for source in group]
        if not self._tests:
            raise InputError("the row has no tests", field="test_list")
        setup = [_read(source, "test_imports") for source in fields.test_imports]
        setup.append(_read(fields.test_setup_code, "test_setup_code"))
        statements = [node for source in setup for node in source.tree.body]
        stub = _read(_stub(row.get("prompt"), fields.entry_point), "prompt")
        question, solution = _text(row, PROMPT_COLUMNS), _text(row, _SOLUTION_COLUMNS)
        self._stub, self._suite = (
            stub.text,
            Suite(statements, stub, self._tests, fields.entry_point, question, solution),
        )
        if not self._suite.names:
            raise InputError("the tests use nothing that an answer could define", field="test_list")

    def count_tests(self) -> int:
        return len(self._tests)

    def expected_names(self) -> Sequence[str]:
        return self._suite.required or self._suite.names

    def pose(self, question: str | None) -> str | None:
        if question is None:
            return None
        if self._stub and question.strip() == self._stub.strip():
            request = "Complete this function. Answer with all of it in a Python code block."
            return f"{request}\n\n```python\n{self._stub.strip()}\n```"
        examples = self._fields.test_list
        if not examples or any(example.strip() in question for example in examples):
            return None
        return f"{question}\nAnswer in a Python code block. Your code should pass this test:\n{examples[0].strip()}"

    def prepare(self, sandbox: Sandbox, code: str) -> Tester:
        continues_stub = code.lstrip("\n")[:1].isspace()
        order = {"source": self._stub + code if continues_stub else code, "names": self._suite.names}

        def test(indices: Sequence[int]) -> list[Outcome]:
            answer = _side("serve", order, self.limits)
            pairs = sandbox.run([self._run(answer, index) for index in indices])
            self.limits = self.limits.after(pairs)
            return [_outcome(*pair) for pair in pairs]

        return test

    def _run(self, answer: Program, index: int) -> Run:
        # The tests' side holds a copy of all that the answer returns, and waits for as long as the answer does.
        wall_seconds, memory_mb = self.limits.wall_seconds + 1, max(self.limits.memory_mb, DEFAULT_MEMORY_MB)
        limits = dataclasses.replace(self.limits, wall_seconds=wall_seconds, memory_mb=memory_mb)
        return [answer, _side("use", self._suite.order(index, limits.cpu_seconds)._asdict(), limits)]


def _side(function: str, order: Mapping[str, object], limits: Limits) -> Program:
    program = python_program(f'__import__("runner.bridge").bridge.{function}()', json.dumps(order).encode(), limits)
    return dataclasses.replace(program, fifos=FIFOS)


def _outcome(answer: Result, test: Result) -> Outcome:
    reason = last_line(test.stderr)
    if test.exit_code == OUR_FAULT:
        raise ProviderError(reason)
    for result in (answer, test):
        if result.ending != "exited":
            return Outcome.failed(result)
    if test.exit_code == PASSED:
        return Outcome.scored(1)
    if reason.startswith("AssertionError"):
        return Outcome.scored(0, reason)
    return Outcome.failed(test if answer.ok else answer)


def _text(row: Row, columns: Sequence[str]) -> str:
    return "\n".join(value for value in map(row.get, columns) if isinstance(value, str))


@functools.lru_cache(maxsize=32)  # The responses to one problem arrive together.
def _read(source: str, field: str) -> Source:
    try:
        tree = parse_python(source)
        return Source(source, tree, Globals(tree.body))
    except SyntaxError as error:
        raise InputError(f"not valid Python: {error.msg}", field=field) from None


def _read_test(source: str, field: str) -> Source:
    test = _read(source, field)
    if not any(map(_can_fail, test.tree.body)):
        hint = "name the function to check in `entry_point`" if field == "test" else "write it as `assert ...`"
        raise InputError(f"this test checks nothing, so any answer would pass; {hint}", field=field)
    return test


def _can_fail(statement: ast.stmt) -> bool:
    """Definitions, constants and bare comparisons pass whatever the answer does."""
    if isinstance(statement, (*DEFINITIONS, *IMPORTS)):
        return False
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Compare):
        return False
    return any(isinstance(node, (ast.Assert, ast.Raise, ast.Call)) for node in ast.walk(statement))


def _with_check(script: str, entry_point: str | None) -> str:
    """HumanEval's scripts define `check` and leave it to us to call it."""
    if not defines(script, ["check"]):
        return script
    if entry_point is not None:
        return f"{script}\ncheck({entry_point})\n"
    if not any(isinstance(node, ast.Name) and node.id == "check" for node in ast.walk(_read(script, "test").tree)):
        raise InputError("the script never calls `check`; name the function to pass to it", field="entry_point")
    return script


def _stub(prompt: object, entry_point: str | None) -> str:
    """The prompt, if it is code that begins the function. Its imports and helpers serve the answer and the tests."""
    if not (entry_point and isinstance(prompt, str) and defines(prompt, [entry_point])):
        return ""
    try:
        parse_python(prompt)
    except SyntaxError:
        return ""
    return prompt if prompt.endswith("\n") else f"{prompt}\n"
