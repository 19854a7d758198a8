"""Reads Python without running it: what its statements define, use, read and print."""

from __future__ import annotations

import ast
import builtins
import re
import symtable
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

_Parsed = TypeVar("_Parsed")
_LONGEST_PARSED = 100_000
_MOST_FIELD_WORK = 10**8  # Python 3.11 goes over an f-string again for each of its fields.
_BUILT_INS = frozenset(vars(builtins))
_NAMED = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
READS = re.compile(r"\b(?:input\s*\(|stdin\b|fileinput\b|open\(\s*(?:0|.input\.txt)|os\.read\()")
_WRITES = re.compile(r"\b(?:print|stdout|write|writelines)\b")


def parse_python(source: str) -> ast.Module:
    """Like `ast.parse`, but silent, and any failure is a `SyntaxError`."""
    return _quietly(lambda: ast.parse(source))


def parse_expression(source: str) -> ast.Expression:
    return _quietly(lambda: ast.parse(source, mode="eval"))


def parsed(source: str) -> list[ast.stmt] | None:
    """None if it is no Python, or too long to be worth a parse."""
    if _is_too_long(source):
        return None
    try:
        return parse_python(source).body
    except SyntaxError:
        return None


def free_names(source: str, is_trusted: bool = False) -> set[str]:
    """The global names that it uses and never binds, built-ins among them. Raises `SyntaxError`."""
    if not is_trusted and _is_too_long(source):
        raise SyntaxError("it is too long")
    top = _quietly(lambda: symtable.symtable(source, "code.py", "exec"))
    bound = {one.get_name() for one in top.get_symbols() if one.is_assigned() or one.is_imported()}
    used, tables = set(), [top]
    while tables:
        table = tables.pop()
        tables += table.get_children()
        for symbol in table.get_symbols():
            if symbol.is_global() and symbol.is_referenced():
                used.add(symbol.get_name())
            if symbol.is_declared_global() and symbol.is_assigned():
                bound.add(symbol.get_name())
    return used - bound


def _is_too_long(source: str) -> bool:
    return len(source) > _LONGEST_PARSED or len(source) * source.count("{") > _MOST_FIELD_WORK


def _quietly(parse: Callable[[], _Parsed]) -> _Parsed:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return parse()
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error)) from None


def is_python(text: str) -> bool:
    """Whether it is a program, or the indented body of a function that the prompt began."""
    body = parsed(text)
    if body is None and (wrapped := parsed(f"def f():\n{text}")) and isinstance(wrapped[0], ast.FunctionDef):
        body = wrapped[0].body
    # A word, a number or "Answer: 4" parses too.
    return any(
        not isinstance(node, (ast.Expr, ast.AnnAssign))
        or isinstance(node.value, (ast.Call, ast.ListComp))
        or (isinstance(node, ast.AnnAssign) and node.value is not None)
        for node in body or ()
    )


def defines(code: str, names: Iterable[str]) -> bool:
    patterns = (rf"^(?:(?:async +)?def|class) +{re.escape(name)}\b|^{re.escape(name)} *=" for name in names)
    return any(re.search(pattern, code, re.MULTILINE) for pattern in patterns)


class Statement:
    """A statement at the top level, or several that share a line."""

    def __init__(self, text: str, nodes: Sequence[ast.stmt]) -> None:
        self.text = text
        self.name = nodes[0].name if isinstance(nodes[0], _NAMED) else None
        self.is_definition = all(isinstance(node, (*_NAMED, *_IMPORTS)) for node in nodes)
        self.is_assertion = False
        self.uses: set[str] = set()
        bound: set[str] = set()
        for node in (inner for outer in nodes for inner in ast.walk(outer)):
            if isinstance(node, ast.Name):
                (self.uses if isinstance(node.ctx, ast.Load) else bound).add(node.id)
            elif isinstance(node, _NAMED):
                bound.add(node.name)
            elif isinstance(node, ast.alias):
                bound.add((node.asname or node.name).partition(".")[0])
            elif isinstance(node, ast.arg):
                bound.add(node.arg)
            self.is_assertion |= isinstance(node, ast.Assert) and not self.name
        self.binds = {self.name} if self.name else bound
        self.uses -= bound if self.name else set()
        code = re.sub(r"(?:^|\s)# .*", "", text)
        self.reads, self.writes = bool(READS.search(code)), bool(_WRITES.search(code))
        self.is_stub = isinstance(nodes[0], _NAMED) and all(map(_does_nothing, nodes[0].body))

    @property
    def is_quiet(self) -> bool:
        """Whether running it reads, prints and tests nothing."""
        return self.is_definition or not (self.reads or self.writes or self.is_assertion)


def _does_nothing(node: ast.stmt) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def split_statements(code: str) -> list[Statement]:
    """Empty if the code does not parse."""
    groups: list[list[ast.stmt]] = []
    for node in parsed(code) or ():
        if groups and groups[-1][-1].end_lineno == node.lineno:
            groups[-1].append(node)
        else:
            groups.append([node])
    lines = code.split("\n")
    starts = [min(node.lineno for node in (first, *getattr(first, "decorator_list", ()))) for first, *_ in groups]
    return [
        Statement("\n".join(lines[start - 1 : group[-1].end_lineno]) + "\n", group)
        for start, group in zip(starts, groups, strict=True)
    ]


def bound_names(program: Iterable[Statement]) -> set[str]:
    return {name for statement in program for name in statement.binds}


def missing_names(program: Sequence[Statement]) -> set[str]:
    """The names that it uses and nowhere defines."""
    return {name for statement in program for name in statement.uses} - bound_names(program) - _BUILT_INS
