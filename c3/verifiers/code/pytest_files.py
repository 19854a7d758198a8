"""Rows whose tests are a pytest file that takes the answer for `solution.py`, as in KodCode."""

from __future__ import annotations

import builtins
import functools
import re
import sys
from collections.abc import Sequence

from c3.data.names import PROMPT_COLUMNS
from c3.data.published import UnjudgeableRowError
from c3.errors import InputError
from c3.sandbox.base import Sandbox
from c3.sandbox.runner.bridge import Order
from c3.verifiers.base import Row
from c3.verifiers.code.bridged import BridgedProblem
from c3.verifiers.code.cells import decoded
from c3.verifiers.code.functions import SOLUTION_COLUMNS, read_source, text_of
from c3.verifiers.code.posing import Posed, asking, with_code
from c3.verifiers.code.problem import RowLimits, Tester, read_model
from c3.verifiers.code.pytest_needs import is_skipped, missing_fixture, modules_by_name
from c3.verifiers.code.pytest_source import MODULE, PytestSource
from c3.verifiers.code.statements import defines
from c3.verifiers.code.suite import Suite

_SIGNS = re.compile(r"def test|\b(?:import|from) (?:solution|pytest)\b")
# Tests may count on the answer's imports for these, but they are not what it is asked for.
_NO_ANSWERS = "pytest np numpy isclose deque defaultdict deepcopy List Dict Tuple Optional Union Any __file__".split()
_DECLARED = re.compile(r"\b(?:def|class) +(\w+)")
_PATCH = re.compile(r"\b(?:patch|patch\.object|monkeypatch\.setattr)\((?:'(\w+\.[\w.]+)'|([\w.]+), '(\w+)')")
_USES_FILES = re.compile(r"\b(?:open|tmp_?path\w*|tmpdir\w*|tempfile|pathlib|shutil|os)\b")
_SETS = re.compile(r"\b(?:environ|setenv|chdir)\b")
_LISTENS = re.compile(r"\b(?:caplog|recwarn|warns|deprecated_call|catch_warnings|assert(?:No)?Logs|assertWarns\w*)\b")


class PytestProblem(BridgedProblem):
    scoring_mode = "pass_fail"

    @classmethod
    def matches(cls, row: Row) -> bool:
        text = row.get(_column(row))
        if not isinstance(text, str) or row.get("test_list") not in (None, ""):
            return False
        is_kodcode = bool(row.get("test_info")) or (_column(row) == "test_code" and "assert" in text)
        if not is_kodcode and (not _SIGNS.search(text) or (row.get("entry_point") and defines(text, ["check"]))):
            return False
        try:
            return is_kodcode or _column(row) == "test_code" or not _read(text).is_script()
        except SyntaxError:
            return True

    def __init__(self, row: Row, defaults: RowLimits) -> None:
        self._set_limits(read_model(RowLimits, row), defaults)
        self._field = field = _column(row)
        try:
            source = self.source = _read(row[field])
        except SyntaxError as error:
            raise InputError(f"not valid Python: {error.msg}", field=field) from None
        if not source.tests and not source.asserts_at_top:
            raise InputError(
                "the file has no tests; pytest runs the functions whose names begin with `test`", field=field
            )
        if fixture := missing_fixture(source.tree, source.tests):
            message = f"a test needs the fixture `{fixture}`, which is neither pytest's own nor in the file"
            raise UnjudgeableRowError(message, field=field)
        if source.tests and all(map(is_skipped, source.tests)):
            raise UnjudgeableRowError("every test is marked to be skipped", field=field)
        self._question, solution = text_of(row, PROMPT_COLUMNS), text_of(row, SOLUTION_COLUMNS)
        self._solution = solution
        self._declarations = _declarations(row.get("test_info"))
        built_in = sorted(name for name in source.free if name in vars(builtins))
        functions = _DECLARED.findall("\n".join(self._declarations))
        declared = [*functions, str(row.get("entry_point"))]
        declared += [name for name in built_in if f"def {name}(" in solution and defines(solution, [name])]
        self._entry_point = next((name for name in declared if name in source.free), None)
        modules = [name for name in source.free if name in sys.stdlib_module_names and f"{name}." in source.text]
        free = source.free.difference(built_in, modules, _NO_ANSWERS)
        self._names = list(dict.fromkeys(filter(None, [self._entry_point, *source.imported, *sorted(free)])))
        is_own = bool(functions) and source.defined.issuperset(functions)
        if is_own or not (self._entry_point or free or source.uses_import):
            raise InputError("the tests use nothing that an answer could define", field=field)

    def count_tests(self) -> int:
        return 1

    def expected_names(self) -> Sequence[str]:
        return self._names

    def pose(self, question: str, may_ask: bool) -> Posed:
        body = with_code(question, "Your code should have these declarations:", "\n".join(self._declarations))
        asked = self.source.imported or ([] if self._declarations else self._names)
        if unnamed := [f"`{name}`" for name in asked if not re.search(rf"\b{name}\b", body)]:
            body += f"\n\nYour code must define {', '.join(unnamed)}."
        return asking(question, body)

    def prepare(self, sandbox: Sandbox, code: str) -> Tester:
        order = _order(self.source, self._field, self._entry_point, self._question)
        # What `patch("solution.requests.get")` reaches through, a right answer has to import.
        borrowed = [name for name in self.source.imported if re.search(rf"^import {name}$", self._solution, re.M)]
        order = order._replace(modules=[*order.modules, *borrowed])
        names = list(dict.fromkeys([*order.names, *order.imported]))
        return self._tester(sandbox, code, names, lambda _, seconds: order._replace(seconds=seconds))


def _column(row: Row) -> str:
    return "test" if row.get("test") else "test_code"


_read = functools.lru_cache(maxsize=32)(PytestSource)  # The responses to one problem arrive together.


@functools.lru_cache(maxsize=32)
def _order(source: PytestSource, field: str, entry_point: str | None, question: str) -> Order:
    # Some files count on the answer to import pytest.
    before = ["import pytest"] if "pytest" in source.free else []
    setup, test = read_source("".join(before), field).tree.body, read_source(source.runnable, field)
    order = Suite(setup, read_source("", field), [test], entry_point, question, "", source.imported).order(0, 0)
    calls = source.plain_calls()
    modules = [module for module in (*order.modules, *modules_by_name(source.runnable)) if module != MODULE]
    return order._replace(
        after=[*order.after, calls or ""],
        modules=modules if calls is not None else ["pytest", *modules],
        given=(),
        lent=(),
        imported=source.imported,
        has_module=True,
        runs_pytest=calls is None,
        patched=[path for path in dict.fromkeys(_patched(source.runnable)) if not path.startswith(f"{MODULE}.")],
        shares_files=bool(_USES_FILES.search(source.runnable)),
        shares_setting=bool(_SETS.search(source.runnable)),
        hears_notices=bool(_LISTENS.search(source.runnable)),
    )


def _patched(text: str) -> list[str]:
    return [path or f"{owner}.{name}" for path, owner, name in _PATCH.findall(text)]


def _declarations(cell: object) -> list[str]:
    entries = decoded(cell, "test_info") or []
    entries = [entries] if isinstance(entries, dict) else entries
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        raise InputError("expected a list of objects with `function_declaration`", field="test_info")
    return list(dict.fromkeys(str(text).strip() for entry in entries if (text := entry.get("function_declaration"))))
