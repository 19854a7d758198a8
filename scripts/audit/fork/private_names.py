"""Finds where our source leans on another project's private names, or replaces its attributes.

It reads source alone, so the result is the same whatever is installed. It does not know an object's type: a private
attribute is somebody else's unless the file that uses it, or a module of ours that this file imports, defines it.
"""

from __future__ import annotations

import ast
import re
import sys
import tomllib
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fork import ForkError
from fork.modules import Function, Module, is_self, members_of
from fork.upstream import Files

HINTS = "patches/private_names.toml"
UPSTREAM = "openrlhf"
UNATTRIBUTED = "unattributed"
_PACKAGES = ("c3", "openrlhf")
_PRIVATE = re.compile(r"_[^_]|__ray_")
_NAMED_TUPLE_METHODS = {"_asdict", "_field_defaults", "_fields", "_make", "_replace"}
_BY_STRING = {"getattr": "read", "hasattr": "read", "setattr": "set", "delattr": "set"}


class Use(NamedTuple):
    library: str
    name: str
    how: str
    """One of imported, read, set, overridden and replaced."""


class Hints(NamedTuple):
    owners: dict[str, str]
    internal: set[str]


def read_hints(root: Path) -> Hints:
    path = root / HINTS
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8")) if path.is_file() else {}
    except tomllib.TOMLDecodeError as error:
        raise ForkError(f"{HINTS}: {error}") from None
    tables = {library: table for library, table in document.items() if isinstance(table, dict)}
    owners = {name: library for library, table in tables.items() for names in table.values() for name in names}
    return Hints(owners, {name for table in tables.values() for name in table.get("internal", ())})


def find_uses(root: Path, upstream: Files) -> dict[Use, set[str]]:
    """Each use, with the files of ours that make it."""
    paths = sorted(path for package in _PACKAGES for path in (root / package).rglob("*.py"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Upstream has invalid escapes.
        theirs = [Module(f"{UPSTREAM}/{path}", text) for path, text in upstream.items() if path.endswith(".py")]
    ours = [Module(path.relative_to(root).as_posix(), path.read_text(encoding="utf-8")) for path in paths]
    finder = _Finder(ours, theirs, read_hints(root))
    found: dict[Use, set[str]] = defaultdict(set)
    for module in ours:
        for use in finder.uses(module):
            found[use].add(module.path)
    return dict(found)


class _Finder:
    def __init__(self, ours: list[Module], theirs: list[Module], hints: Hints) -> None:
        self._hints = hints
        self._ours = {module.name: module for module in ours}
        self._theirs = {module.name for module in theirs}
        self._their_members = {name for module in theirs for name in module.members}
        self._our_classes = {node.name: (module, node) for module in ours for node in module.classes}
        self._their_classes = {node.name: (module, node) for module in theirs for node in module.classes}
        self._mentioned = {node.attr for module in ours for node in module.nodes if isinstance(node, ast.Attribute)}

    def uses(self, module: Module) -> set[Use]:
        neighbours = [self._ours.get(name) or self._ours.get(name.rpartition(".")[0]) for _, name in module.imported]
        own = module.members.union(_NAMED_TUPLE_METHODS, *(other.members for other in neighbours if other))
        found = {use for _, name in module.imported for use in self._by_full_name(name, "imported")}
        for definition in module.classes:
            found.update(self._inherited(module, definition))
        for owner, name, how in _attributes(module):
            if dotted := owner if isinstance(owner, str) else module.dotted(owner):
                found.update(self._by_full_name(f"{dotted}.{name}", "replaced" if how == "set" else how))
            elif name in self._hints.internal or (name not in own and (how == "replaced" or _PRIVATE.match(name))):
                default = UPSTREAM if name in self._their_members and _PRIVATE.match(name) else UNATTRIBUTED
                found.add(Use(self._hints.owners.get(name, default), name, how))
        # Of an imported module, it is the names that we take from it that matter.
        owners = {use.name[: dot.start()] for use in found for dot in re.finditer(r"\.", use.name)}
        return {use for use in found if not (use.how == "imported" and use.name in owners)}

    def _by_full_name(self, dotted: str, how: str) -> Iterator[Use]:
        parts = dotted.split(".")
        if internal := self._hints.internal.intersection(parts):
            yield from (Use(self._hints.owners[name], name, how) for name in internal)
        elif (how == "replaced" or any(map(_PRIVATE.match, parts))) and (library := self._library_of(dotted)):
            yield Use(library, dotted, how)

    def _library_of(self, dotted: str) -> str | None:
        """None for our own names and Python's."""
        package = dotted.partition(".")[0]
        if package not in _PACKAGES:
            return None if package in sys.stdlib_module_names else package
        while dotted and dotted not in self._ours:
            if dotted in self._theirs and dotted != UPSTREAM:
                return UPSTREAM
            dotted = dotted.rpartition(".")[0]
        return None

    def _inherited(self, module: Module, definition: ast.ClassDef) -> Iterator[Use]:
        """Private members that a class shares with a foreign ancestor, which the rule for attributes takes for ours."""
        methods = {node.name: node for node in definition.body if isinstance(node, Function)}
        private = set(filter(_PRIVATE.match, members_of(definition)))
        for library, members in self._foreign_ancestors(module, definition, set()):
            for name in private:
                if members is None:
                    # Without the library's source, an override shows by calling `super`, or by our never calling it.
                    is_uncalled = name in methods and name not in self._mentioned and not methods[name].decorator_list
                    is_shared = (
                        is_uncalled or name in _from_super(definition) or self._hints.owners.get(name) == library
                    )
                else:
                    is_shared = name in members
                if is_shared:
                    yield Use(library, name, "overridden" if name in methods else "set")

    def _foreign_ancestors(
        self, module: Module, definition: ast.ClassDef, seen: set[ast.ClassDef]
    ) -> Iterator[tuple[str, set[str] | None]]:
        """The library of each, and its members where we have its source."""
        for base in definition.bases:
            base = base.value if isinstance(base, ast.Subscript) else base
            dotted = (module.dotted(base) or f"{module.name}.{ast.unparse(base)}").removesuffix(".__ray_actor_class__")
            library = self._library_of(dotted)
            if library not in (None, UPSTREAM):
                yield str(library), None
                continue
            known = (self._their_classes if library else self._our_classes).get(dotted.rpartition(".")[2])
            if known and dotted.startswith(_PACKAGES) and known[1] not in seen:
                if library:
                    yield library, members_of(known[1])
                yield from self._foreign_ancestors(*known, seen | {known[1]})


def _attributes(module: Module) -> Iterator[tuple[ast.expr | str, str, str]]:
    """The object, the name and the kind of each use of an attribute, by a dot or by a string."""
    replaced = {
        target
        for node in module.nodes
        if isinstance(node, ast.Assign) and _is_function(node.value, module)
        for target in node.targets
        if isinstance(target, ast.Attribute) and not is_self(target.value)
    }
    inner = {node.value for node in module.nodes if isinstance(node, ast.Attribute)}
    for node in module.nodes:
        if isinstance(node, ast.Attribute) and not (node in inner and module.dotted(node)):
            how = "read" if isinstance(node.ctx, ast.Load) else "replaced" if node in replaced else "set"
            yield node.value, node.attr, how
        elif isinstance(node, ast.Call):
            yield from _named_by_string(node, module)


def _named_by_string(call: ast.Call, module: Module) -> Iterator[tuple[ast.expr | str, str, str]]:
    function = module.dotted(call.func) or _called(call)
    first, second = (*map(_text, call.args), "", "")[:2]
    if second and function in _BY_STRING:
        yield call.args[0], second, _BY_STRING[function]
    elif second and function == "unittest.mock.patch.object":
        yield call.args[0], second, "replaced"
    elif "." in first and function in ("unittest.mock.patch", "importlib.import_module"):
        owner, _, name = first.rpartition(".")
        yield owner, name, "replaced" if function.endswith("patch") else "imported"


def _from_super(definition: ast.ClassDef) -> set[str]:
    attributes = (node for node in ast.walk(definition) if isinstance(node, ast.Attribute))
    return {node.attr for node in attributes if isinstance(node.value, ast.Call) and _called(node.value) == "super"}


def _is_function(value: ast.expr, module: Module) -> bool:
    if isinstance(value, ast.Call):
        return module.dotted(value.func) in ("functools.partial", "types.MethodType")
    return isinstance(value, ast.Lambda) or (isinstance(value, ast.Name) and value.id in module.functions)


def _called(call: ast.Call) -> str:
    return call.func.id if isinstance(call.func, ast.Name) else ""


def _text(node: ast.expr) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
