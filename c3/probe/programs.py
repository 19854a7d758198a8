"""A coding row's reference program, and programs that solve nothing."""

from __future__ import annotations

import ast
import builtins
import re
from dataclasses import dataclass

from c3.errors import InputError
from c3.verifiers.base import Row
from c3.verifiers.code.codeforces import CodeforcesProblem
from c3.verifiers.code.ioi import IoiProblem
from c3.verifiers.code.problem import RowLimits
from c3.verifiers.code.statements import parsed
from c3.verifiers.code.stdio import StdioProblem

_SOLUTION_COLUMNS = ("canonical_solution", "code", "gold_standard_solution", "solution", "reference_solution")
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
    column = next((name for name in _SOLUTION_COLUMNS if isinstance(row.get(name), str) and row[name].strip()), None)
    code = row[column] if column else None
    if code and "```" in code and not parsed(code):
        return CodingRow(*worthless, None, code)
    if code and code.lstrip("\r\n")[:1].isspace() and isinstance(row.get("prompt"), str) and parsed(row["prompt"]):
        code = row["prompt"] + code  # HumanEval's solution goes on from its prompt.
    return CodingRow(*worthless, code, None)


def _worthless_programs(row: Row, question: str) -> tuple[str, str, str | None, bool]:
    if IoiProblem.matches(row):
        return "cpp", "int main() {}", None, False
    for kind in (StdioProblem, CodeforcesProblem):
        if kind.matches(row):
            problem = kind(row, RowLimits())
            shown = next((case for case in problem.cases if _shows(question, case.input, case.output)), None)
            output = (shown or problem.cases[0]).output
            if problem.language == "python":
                return "python", "pass", f"print({output!r})", bool(shown)
            escaped = "".join(f"\\{byte:03o}" for byte in output.encode(errors="replace"))
            return "cpp", "int main() {}", f'#include <cstdio>\nint main() {{ puts("{escaped}"); }}', bool(shown)
    return "python", *_constant_functions(row, question)


def _constant_functions(row: Row, question: str) -> tuple[str, str | None, bool]:
    """The tested function, once returning None and once what its first assertion expects."""
    listed = row.get("test_list")
    sources = [source for source in (*(listed if isinstance(listed, list) else ()), row.get("test")) if source]
    statements = [node for source in sources for node in parsed(str(source)) or ()]
    first = next((node.test for top in statements for node in ast.walk(top) if isinstance(node, ast.Assert)), None)
    tested, expected = first, None
    if isinstance(first, ast.Compare) and isinstance(first.ops[0], (ast.Eq, ast.Is)):
        tested, expected = first.left, ast.unparse(first.comparators[0])
    calls = (node.func for node in (ast.walk(tested) if tested else ()) if isinstance(node, ast.Call))
    called = sorted((one.id for one in calls if isinstance(one, ast.Name)), key=lambda name: name in vars(builtins))
    name = row.get("entry_point") or next(iter(called), "solution")
    header = f"def {name}(*args, **kwargs):\n    return "
    return header + "None", expected and header + expected, bool(sources) and _shows(question, str(sources[0]))


def _shows(question: str, *texts: str) -> bool:
    """Whether each text stands in the question as whole words, however they are spaced."""
    words = f" {' '.join(_WORD.findall(question))} "
    return all(f" {' '.join(_WORD.findall(text))} " in words for text in texts)
