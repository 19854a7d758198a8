"""Reads a pytest file without running it: its tests, and what it takes from the module `solution`."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from c3.verifiers.code.names import DEFINITIONS, FUNCTIONS, IMPORTS
from c3.verifiers.code.statements import free_names, parse_python

MODULE = "solution"
_RUNS_ITSELF = re.compile(r"if .*__name__.*__main__|if .*__main__.*__name__|(?:\S+\()?(?:pytest|unittest)\.main\(")
# With none of these, running a file's tests is calling its functions in turn.
_NEEDS_PYTEST = re.compile(
    r"\bpytest\b(?!\.(?:raises|approx|fail)\b|$)|\bpytestmark\b|\bpytest_|\bunittest\b|\byield\b|__test__"
    r"|\b(?:set_?up|tear_?down)|^test\w* *=",
    re.MULTILINE | re.IGNORECASE,
)


class PytestSource:
    """Raises `SyntaxError`."""

    def __init__(self, text: str) -> None:
        self.text, self.tree = text, parse_python(text)
        self.free = free_names(text, is_trusted=True)
        self.tests = [node for node in _at_top(self.tree.body) if _is_test(node)]
        self.asserts_at_top = any(isinstance(node, ast.Assert) for node in _at_top(self.tree.body))
        imports = [node for node in _statements(self.tree.body) if isinstance(node, IMPORTS)]
        taken = [one for node in imports if getattr(node, "module", None) == MODULE for one in node.names]
        modules = [one for node in imports if isinstance(node, ast.Import) for one in node.names if one.name == MODULE]
        self.imports_solution = bool(taken or modules)
        owners = "|".join({MODULE, *(one.asname or MODULE for one in modules)})
        members = re.findall(rf"""\b(?:{owners})(?:\.|, *["'])(\w+)""", text) if MODULE in text else []
        members = members if modules else re.findall(rf"""["']{MODULE}\.(\w+)""", text)
        named = [one for one in taken if one.name != "*"]
        self.imported = list(dict.fromkeys([*(one.name for one in named), *members]))
        self.defined = {node.name for node in self.tree.body if isinstance(node, DEFINITIONS)}
        bound = {one.asname or one.name for one in named} - self.defined
        self.uses_import = bool(modules and members) or any(len(re.findall(rf"\b{n}\b", text)) > 1 for n in bound)

    def is_script(self) -> bool:
        """Whether it runs all of its tests itself, as the scripts of other sets do."""
        if self.imports_solution or "pytest" in self.text:
            return False
        names = [getattr(node, "name", "") for node in self.tests]
        return bool(re.search(r"\bunittest\.(?:main|TextTestRunner)\(|\bglobals\(\)", self.text)) or all(
            len(re.findall(rf"^[^#\n]*?\b{name}\b", self.text, re.MULTILINE)) > 1 for name in names
        )

    @cached_property
    def runnable(self) -> str:
        """The file as pytest would import it. It runs as `__main__`, so what starts a runner has to go."""
        candidates = (ast.If, ast.Expr)
        kept = [n for n in self.tree.body if not (isinstance(n, candidates) and _RUNS_ITSELF.match(ast.unparse(n)))]
        text = ast.unparse(ast.Module(kept, []))
        without = re.sub(r"^import pytest$", "", text, flags=re.MULTILINE)
        return text if "pytest" in without else without

    def plain_calls(self) -> str | None:
        """Code that runs the tests without pytest's slow runner, or None if they need it."""
        plain = [node for node in self.tests if isinstance(node, ast.FunctionDef) and node in self.tree.body]
        has_extras = any(node.decorator_list or ast.unparse(node.args) for node in plain)
        if self.tests and (len(plain) < len(self.tests) or has_extras or _NEEDS_PYTEST.search(self.runnable)):
            return None
        return "\n".join(f"{name}()" for name in dict.fromkeys(node.name for node in plain))


def _is_test(node: ast.AST) -> bool:
    if isinstance(node, FUNCTIONS):
        is_fixture = any("fixture" in ast.unparse(decorator).partition("(")[0] for decorator in node.decorator_list)
        return node.name.startswith("test") and not is_fixture
    if not isinstance(node, ast.ClassDef):
        return False
    is_case = any(ast.unparse(base).endswith("TestCase") for base in node.bases)
    inherits = bool(node.bases) and not is_case
    return (is_case or node.name.startswith("Test")) and (inherits or any(map(_is_test, node.body)))


def _at_top(body: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """The statements that importing the file runs."""
    for node in body:
        if isinstance(node, ast.If) and "__main__" in ast.unparse(node.test):
            continue
        yield node
        if not isinstance(node, DEFINITIONS):
            yield from _at_top(_inner(node))


def _statements(body: Sequence[ast.AST]) -> Iterator[ast.AST]:
    for node in body:
        yield node
        if hasattr(node, "body"):
            yield from _statements(_inner(node))


def _inner(node: ast.AST) -> list[ast.AST]:
    return [inner for part in ("body", "handlers", "orelse", "finalbody") for inner in getattr(node, part, ())]
