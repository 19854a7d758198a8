"""A coding row's reference program, and programs that solve nothing."""

from __future__ import annotations

import ast
import builtins
import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from c3.errors import InputError
from c3.verifiers.base import Row
from c3.verifiers.code.calls import is_wrapped
from c3.verifiers.code.cells import decoded
from c3.verifiers.code.codeforces import CodeforcesProblem
from c3.verifiers.code.extract import extract_code
from c3.verifiers.code.functions import FunctionProblem
from c3.verifiers.code.ioi import IoiProblem
from c3.verifiers.code.problem import RowLimits
from c3.verifiers.code.published import PublishedProblem
from c3.verifiers.code.published_tests import Tests
from c3.verifiers.code.pytest_files import PytestProblem
from c3.verifiers.code.statements import parsed
from c3.verifiers.code.stdio import StdioProblem
from c3.verifiers.code.verifier import problem_kind, read_problem

_SOLUTION_COLUMNS = (
    *("canonical_solution", "code", "gold_standard_solution", "solution", "reference_solution"),
    *("completion", "solutions"),
)
_LONGEST_SAMPLE = 10_000
_WORD = re.compile(r"\w+|\S")


@dataclass(frozen=True)
class CodingRow:
    language: str
    idle: str
    """It prints nothing, or its functions return None."""
    sample: str | None
    """It gives one test's output, whatever its input."""
    shows_sample: bool
    """Whether the question shows that test, so that a policy can copy it."""
    reference: str | None
    response: str | None
    """The reference, where the row has it in fences already."""


def read_coding_row(row: Row, question: str) -> CodingRow | None:
    """None if the row only looks like ours: a user's reward may keep its tests in another way."""
    try:
        worthless = _worthless_programs(row, question)
    except InputError:
        return None
    code = next(filter(None, (_reference(row, name) for name in _SOLUTION_COLUMNS)), None)
    if code and "```" in code and not parsed(code):
        return CodingRow(*worthless, None, code)
    if code and code.lstrip("\r\n")[:1].isspace() and isinstance(row.get("prompt"), str) and parsed(row["prompt"]):
        code = row["prompt"] + code  # HumanEval's solution goes on from its prompt.
    return CodingRow(*worthless, code, None)


def _reference(row: Row, column: str) -> str | None:
    """Of a list, the first that is Python 3: APPS and TACO have solutions in Python 2."""
    cell = row.get(column)
    if column == "solutions" and isinstance(cell, str):
        with contextlib.suppress(InputError):
            cell = decoded(cell, column)
    texts = [text for text in (cell if isinstance(cell, list) else [cell]) if isinstance(text, str) and text.strip()]
    return next((text for text in texts if parsed(extract_code(text, "python") or "?")), next(iter(texts), None))


def _worthless_programs(row: Row, question: str) -> tuple[str, str, str | None, bool]:
    if IoiProblem.matches(row):
        return "cpp", "int main() {}", None, False
    problem = read_problem(row, RowLimits()) if _is_ours(row) else None
    if isinstance(problem, StdioProblem | CodeforcesProblem):
        return _constant_programs(problem.language, [(case.input, case.output) for case in problem.cases], question)
    if isinstance(problem, PublishedProblem) and problem.tests.function:
        return "python", *_constant_calls(problem.tests, question)
    if isinstance(problem, PublishedProblem):
        cases = [(str(given), str(expected)) for given, expected in problem.tests.exchanges]
        return _constant_programs(problem.language, cases, question)
    if isinstance(problem, PytestProblem):
        return "python", *_constant_functions([problem.source.text], problem.expected_names()[0], question)
    listed = row.get("test_list")
    sources = [source for source in (*(listed if isinstance(listed, list) else ()), row.get("test")) if source]
    return "python", *_constant_functions(sources, row.get("entry_point"), question)


def _is_ours(row: Row) -> bool:
    """Plain assertions need no reading, and a user's reward may allow some that we would refuse."""
    return problem_kind(row) not in (None, FunctionProblem)


def _constant_programs(language: str, cases: Sequence[tuple[str, str]], question: str) -> tuple[str, str, str, bool]:
    shown = next((case for case in cases if _shows(question, *case)), None)
    output = (shown or cases[0])[1]
    if language == "python":
        return "python", "pass", f"print({output!r})", bool(shown)
    escaped = "".join(f"\\{byte:03o}" for byte in output.encode(errors="replace"))
    return "cpp", "int main() {}", f'#include <cstdio>\nint main() {{ puts("{escaped}"); }}', bool(shown)


def _constant_calls(tests: Tests, question: str) -> tuple[str, str | None, bool]:
    given, expected = tests.exchanges[0]
    result = expected[0] if is_wrapped(tests) and isinstance(expected, list) else expected
    header = _header(str(tests.function))
    try:
        return header + "None", header + repr(result), _shows(question, repr(given)[1:-1], repr(result))
    except ValueError:  # an integer with too many digits to print
        return header + "None", None, False


def _header(entry_point: str) -> str:
    """A function, or a method such as `Solution().add`, up to the value that it returns."""
    *owners, name = re.findall(r"\w+", entry_point)
    start = f"class {owners[0]}:\n  " if owners else ""
    return f"{start}def {name}(*args, **kwargs):\n    return "


def _constant_functions(sources: Sequence[object], name: str | None, question: str) -> tuple[str, str | None, bool]:
    """The tested function, once returning None and once what its first assertion expects."""
    statements = [node for source in sources for node in parsed(str(source)) or ()]
    first = next((node.test for top in statements for node in ast.walk(top) if isinstance(node, ast.Assert)), None)
    tested, expected = first, None
    if isinstance(first, ast.Compare) and isinstance(first.ops[0], (ast.Eq, ast.Is)):
        tested, expected = first.left, ast.unparse(first.comparators[0])
    calls = (node.func for node in (ast.walk(tested) if tested else ()) if isinstance(node, ast.Call))
    called = sorted((one.id for one in calls if isinstance(one, ast.Name)), key=lambda name: name in vars(builtins))
    header = _header(name or next(iter(called), "solution"))
    return header + "None", expected and header + expected, bool(sources) and _shows(question, str(sources[0]))


def _shows(question: str, *texts: str) -> bool:
    """Whether each text stands in the question as whole words, however they are spaced."""
    if sum(map(len, texts)) > _LONGEST_SAMPLE:
        return False
    words = f" {' '.join(_WORD.findall(question))} "
    return all(f" {' '.join(_WORD.findall(text))} " in words for text in texts)
