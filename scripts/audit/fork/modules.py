"""What Python source defines and imports, read without running it."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator
from pathlib import PurePosixPath

from fork import ForkError

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Module:
    def __init__(self, path: str, text: str) -> None:
        self.path = path
        parts = PurePosixPath(path).with_suffix("").parts
        self.name = ".".join(parts).removesuffix(".__init__")
        try:
            self.nodes = list(ast.walk(ast.parse(text)))
        except SyntaxError as error:
            raise ForkError(f"{path}, line {error.lineno}: {error.msg}") from None
        statements = [node for node in self.nodes if isinstance(node, ast.Import | ast.ImportFrom)]
        self.imported = [pair for node in statements for pair in _imports(node, parts)]
        """Each local name with the dotted name that it stands for, wherever in the file it is imported."""
        self._aliases = dict(self.imported)
        self.classes = [node for node in self.nodes if isinstance(node, ast.ClassDef)]
        self.functions = {node.name for node in self.nodes if isinstance(node, Function)}
        self.members = {name for node in self.classes for name in members_of(node)}

    @functools.cached_property
    def _shadowing(self) -> set[ast.Name]:
        """The uses of local variables that are named like an import."""
        if not any(_bound(node) in self._aliases for node in self.nodes):
            return set()
        found = set()
        for function in (node for node in self.nodes if isinstance(node, Function)):
            inner = list(ast.walk(function))
            bound = set(map(_bound, inner))
            found |= {node for node in inner if isinstance(node, ast.Name) and node.id in bound}
        return found

    def dotted(self, node: ast.expr) -> str | None:
        """The full name of `a.b.c`, if `a` is imported."""
        if isinstance(node, ast.Attribute):
            return (owner := self.dotted(node.value)) and f"{owner}.{node.attr}"
        if isinstance(node, ast.Name) and node.id in self._aliases and node not in self._shadowing:
            return self._aliases[node.id]
        return None


def is_self(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id in ("self", "cls")


@functools.cache
def members_of(definition: ast.ClassDef) -> set[str]:
    """Its methods and class attributes, and whatever its methods set on `self`."""
    names = {node.name for node in definition.body if isinstance(node, Function)}
    for statement in definition.body:
        for node in ast.walk(statement):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and is_self(node.value):
                names.add(node.attr)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and not isinstance(statement, Function):
                names.add(node.id)
    return names


def _bound(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else None
    return node.arg if isinstance(node, ast.arg) else None


def _imports(node: ast.AST, parts: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            yield alias.asname or alias.name, alias.name
            if not alias.asname:  # `import a.b` binds `a`.
                yield (alias.name.partition(".")[0],) * 2
    elif isinstance(node, ast.ImportFrom):
        package = [*(parts[: -node.level] if node.level else ()), *filter(None, [node.module])]
        yield from ((alias.asname or alias.name, ".".join([*package, alias.name])) for alias in node.names)
