"""Rows of LeetCodeDataset: a preamble in `prompt`, a `check` function in `test`, and an expression to pass to it."""

from __future__ import annotations

import ast
import builtins
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import Field

from c3.errors import InputError
from c3.sandbox.base import Sandbox
from c3.sandbox.runner.bridge import Order
from c3.verifiers.base import Row
from c3.verifiers.code.bridged import BridgedProblem
from c3.verifiers.code.names import Globals, certain_imports
from c3.verifiers.code.posing import Posed, asking, with_code
from c3.verifiers.code.problem import RowLimits, Tester, read_model
from c3.verifiers.code.statements import defines, free_names, parsed
from c3.verifiers.code.usual_imports import prelude, usual_imports

_IMPORT = re.compile(r"^(?:import \w|from [\w.]+ import )", re.MULTILINE)
# The preamble's `from math import *` would take the modulus from `pow`.
_OWN_POW = "from builtins import pow"


class _Row(RowLimits):
    test: str
    entry_point: str = Field(pattern=r"^[^\W\d]\w*(?:\(\)|\.[^\W\d]\w*)*$")
    starter_code: str = ""


class _Preamble(NamedTuple):
    text: str = ""
    names: frozenset[str] = frozenset()
    classes: Sequence[str] = ()
    modules: Sequence[str] = ()


class LeetCodeProblem(BridgedProblem):
    scoring_mode = "pass_fail"

    @classmethod
    def matches(cls, row: Row) -> bool:
        entry_point, prompt = row.get("entry_point"), row.get("prompt")
        if not (isinstance(entry_point, str) and entry_point and row.get("test")):
            return False
        if not entry_point.isidentifier():
            return True
        has_both = bool(row.get("query")) and isinstance(prompt, str)
        return has_both and bool(_IMPORT.search(str(prompt))) and not defines(str(prompt), [entry_point])

    def __init__(self, row: Row, defaults: RowLimits) -> None:
        fields = self._fields = read_model(_Row, row)
        self._set_limits(fields, defaults)
        self._name = re.split(r"\W", fields.entry_point)[0]
        self._preamble = _read_preamble(prompt if isinstance(prompt := row.get("prompt"), str) else "")
        needed = _needed(fields.test) - self._preamble.names - {self._name}
        if unknown := needed - usual_imports().keys():
            raise InputError(
                f"the tests use `{min(unknown)}`, which the code in `prompt` does not define", field="test"
            )
        self._imports = "\n".join(usual_imports()[name] for name in sorted(needed))

    def count_tests(self) -> int:
        return 1

    def expected_names(self) -> Sequence[str]:
        return [self._name]

    def pose(self, question: str, may_ask: bool) -> Posed:
        body = with_code(question, "Use this starter code:", self._fields.starter_code)
        if not all(name in body for name in re.findall(r"\w+", self._fields.entry_point)):
            body += f"\n\nThe tests call `{self._fields.entry_point}`, and check what it returns."
        return asking(question, body)

    def prepare(self, sandbox: Sandbox, code: str) -> Tester:
        preamble = self._preamble
        given = [("run", source) for source in (prelude(code), preamble.text, _OWN_POW)]
        order = Order(
            before=[self._imports, preamble.text],
            names=[self._name],
            required=[self._name],
            after=[self._fields.test, f"check({self._fields.entry_point})"],
            seconds=0,
            modules=preamble.modules,
            given=[*given, *(("share", name) for name in preamble.classes if name != self._name)],
            evaluates=bool(re.search(r"\b(?:eval|exec|compile)\(", self._fields.test)),
        )
        return self._tester(sandbox, code, order.names, lambda _, seconds: order._replace(seconds=seconds))


@functools.lru_cache(maxsize=32)  # A set has a few preambles in all.
def _read_preamble(text: str) -> _Preamble:
    """Empty where `prompt` holds the question."""
    statements = parsed(text) or []
    try:
        names = Globals(statements).bound
    except SyntaxError:
        return _Preamble()
    modules = [module for node in statements for module in certain_imports(node)]
    if not names and not modules:
        return _Preamble()
    classes = [node.name for node in statements if isinstance(node, ast.ClassDef)]
    return _Preamble(text, frozenset(names), classes, modules)


@functools.lru_cache(maxsize=32)
def _needed(test: str) -> frozenset[str]:
    try:
        names = free_names(test, is_trusted=True)
    except SyntaxError as error:
        raise InputError(f"not valid Python: {error.msg}", field="test") from None
    if not defines(test, ["check"]):
        raise InputError("it does not define `check`, which `entry_point` is passed to", field="test")
    if not re.search(r"\b(?:assert\w*|raise)\b", test):
        raise InputError("this test checks nothing, so any answer would pass", field="test")
    return frozenset(name for name in names if name not in vars(builtins))
