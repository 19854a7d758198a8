"""Functions that are tested by assertions: MBPP, MBPP+ and HumanEval."""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from c3.data.names import PROMPT_COLUMNS
from c3.errors import InputError
from c3.sandbox.base import Sandbox
from c3.verifiers.base import Row
from c3.verifiers.code.bridged import BridgedProblem
from c3.verifiers.code.names import DEFINITIONS, IMPORTS, Globals, names_in
from c3.verifiers.code.posing import Posed, says_how_to_answer
from c3.verifiers.code.problem import (
    RowLimits,
    Tester,
    read_model,
)
from c3.verifiers.code.statements import defines, parse_python
from c3.verifiers.code.stdio import MaybeJson
from c3.verifiers.code.suite import Source, Suite

_Sources = Annotated[list[str], MaybeJson, Field(default_factory=list)]
SOLUTION_COLUMNS = ("code", "solution", "canonical_solution")


class _Row(RowLimits):
    test_list: _Sources
    challenge_test_list: _Sources
    test_imports: _Sources
    test_setup_code: str = ""
    test: str = ""
    entry_point: str | None = Field(None, pattern=r"^[^\W\d]\w*$")


class FunctionProblem(BridgedProblem):
    @classmethod
    def matches(cls, row: Row) -> bool:
        script = row.get("test")
        has_script = isinstance(script, str) and ("assert" in script or bool(script and row.get("entry_point")))
        return has_script or row.get("test_list") not in (None, "")

    def __init__(self, row: Row, defaults: RowLimits) -> None:
        fields = self._fields = read_model(_Row, row)
        self._set_limits(fields, defaults)
        sources = {name: getattr(fields, name) for name in ("test_list", "challenge_test_list")}
        sources["test"] = [_with_check(fields.test, fields.entry_point)] if fields.test.strip() else []
        self._tests = [_read_test(source, name) for name, group in sources.items() for source in group]
        if not self._tests:
            raise InputError("the row has no tests", field="test_list")
        setup = [read_source(source, "test_imports") for source in fields.test_imports]
        setup.append(read_source(fields.test_setup_code, "test_setup_code"))
        statements = [node for source in setup for node in source.tree.body]
        stub = read_source(_stub(row.get("prompt"), fields.entry_point), "prompt")
        question, solution = text_of(row, PROMPT_COLUMNS), text_of(row, SOLUTION_COLUMNS)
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

    def pose(self, question: str, may_ask: bool) -> Posed:
        if self._stub and question.strip() == self._stub.strip():
            request = " Answer with all of it in a Python code block." if may_ask else ""
            return Posed(f"Complete this function.{request}\n\n```python\n{self._stub.strip()}\n```")
        examples = self._fields.test_list
        if not examples or any(example.strip() in question for example in examples):
            return Posed(question)
        request = "Answer in a Python code block. " if may_ask and not says_how_to_answer(question) else ""
        return Posed(f"{question}\n{request}Your code should pass this test:\n{examples[0].strip()}")

    def prepare(self, sandbox: Sandbox, code: str) -> Tester:
        continues_stub = code.lstrip("\n")[:1].isspace()
        source = self._stub + code if continues_stub else code
        return self._tester(sandbox, source, self._suite.names, self._suite.order)


def text_of(row: Row, columns: Sequence[str]) -> str:
    return "\n".join(value for value in map(row.get, columns) if isinstance(value, str))


@functools.lru_cache(maxsize=32)  # The responses to one problem arrive together.
def read_source(source: str, field: str) -> Source:
    try:
        tree = parse_python(source)
        return Source(source, tree, Globals(tree.body))
    except SyntaxError as error:
        raise InputError(f"not valid Python: {error.msg}", field=field) from None


def _read_test(source: str, field: str) -> Source:
    test = read_source(source, field)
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
    if "check" not in names_in(read_source(script, "test").tree):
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
