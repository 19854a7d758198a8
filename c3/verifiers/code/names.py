"""Works out which names of a row's tests are the answer's to define, and which of the set-up's the answer may use."""

from __future__ import annotations

import ast
import builtins
import dis
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType

from c3.verifiers.code.statements import defines

IMPORTS = (ast.Import, ast.ImportFrom)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
_BUILT_INS = frozenset(vars(builtins))
_CONVERSIONS = "abs all any bool dict float frozenset int isinstance len list range round set sorted str tuple".split()
# Published tests count on the solution's imports. Taken from an answer, these could be anything.
_USUAL_IMPORTS = {
    "np": "import numpy as np",
    "numpy": "import numpy",
    **{
        name: f"from {module} import {name}"
        for module, names in {
            "math": "isclose inf nan pi",
            "collections": "Counter OrderedDict defaultdict deque",
            "copy": "deepcopy",
            "decimal": "Decimal",
            "fractions": "Fraction",
        }.items()
        for name in names.split()
    },
}


class Globals:
    """The global names of some statements, by the compiler's own rules of scope. Raises `SyntaxError`."""

    def __init__(self, statements: Sequence[ast.stmt]) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            code = compile(ast.Module(list(statements), []), "test.py", "exec", dont_inherit=True, optimize=0)
        self.bound: set[str] = set()
        needed, needed_later = self._read(code, self.bound)
        self.needed = list(dict.fromkeys([*needed, *(name for name in needed_later if name not in self.bound)]))
        """What has to be defined elsewhere."""

    def _read(self, code: CodeType, own: set[str]) -> tuple[list[str], list[str]]:
        """The names that the code loads before it binds them, and those that the code nested in it loads."""
        needed, later = [], []
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_NAME", "LOAD_GLOBAL") and step.argval not in own:
                needed.append(step.argval)
            elif step.opname in ("STORE_NAME", "STORE_GLOBAL"):
                (own if step.opname == "STORE_NAME" else self.bound).add(step.argval)
        for nested in code.co_consts:
            if isinstance(nested, CodeType):
                later += [name for names in self._read(nested, set()) for name in names]
        return needed, later


def sort_names(
    needed: Iterable[str], nodes: Sequence[ast.AST], entry_point: str | None, question: str
) -> tuple[list[str], list[str]]:
    """The imports that the tests leave out, and the names to take from the answer.

    An answer could pass by defining `sorted` or `math`, so the tests keep their own built-ins and modules.
    """
    free = [name for name in dict.fromkeys(needed) if name not in _BUILT_INS and not name.startswith("__")]
    owners = {node.value.id for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)}
    imports = {name: f"import {name}" for name in free if name in owners and name in sys.stdlib_module_names}
    usual = {name: _USUAL_IMPORTS[name] for name in free if name in _USUAL_IMPORTS and not _asks_for(question, name)}
    if set(free) - {*imports, *usual} or entry_point:
        imports |= usual
    else:  # one of them may be what is asked for
        imports |= {name: source for name, source in usual.items() if name in ("np", "numpy", "isclose")}
    imports.pop(entry_point or "", None)
    return list(imports.values()), [name for name in free if name not in imports]


def built_in_under_test(tests: Sequence[ast.Module], question: str, solution: str) -> str | None:
    """The function, where it has the name of a built-in, as in `assert sum(10, 15) == 6`."""
    calls = [[name for node in ast.walk(test) if (name := called_name(node)) in _BUILT_INS] for test in tests]
    compared = [node for test in tests for node in ast.walk(test) if isinstance(node, ast.Compare)]
    on_both_sides = {name for node in compared for name in names_in(node.left) & names_in(*node.comparators)}

    def likelihood(name: str) -> tuple[bool, ...]:
        stated = defines(solution, [name]), _asks_for(question, name), name not in on_both_sides
        return *stated, all(name in names for names in calls), name not in _CONVERSIONS

    # Of equals, the innermost call: the others work on its result.
    return max((name for names in calls for name in reversed(names) if name), key=likelihood, default=None)


def kept_by_tests(tests: Sequence[ast.Module], answers: Sequence[str]) -> set[str]:
    """The names that may hold or work out what the tests expect: all but those that only make the answer's input."""
    outside, builders = set(), set()
    pending: list[ast.AST] = list(tests)
    while pending:
        node = pending.pop()
        if called_name(node) in answers:
            builders |= {called_name(inner) for inner in ast.walk(node)}
        elif isinstance(node, ast.Name):
            outside.add(node.id)
        else:
            pending += ast.iter_child_nodes(node)
    return outside - builders


def consulted_classes(trees: Sequence[ast.AST], answers: Sequence[str]) -> set[str]:
    """The classes whose members the tests use but never give to the answer, such as one with a reference solution."""
    nodes = [node for tree in trees for node in ast.walk(tree)]
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    if not classes:
        return set()
    given = names_in(*(node for node in nodes if called_name(node) in (*answers, "candidate")))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)]
    assignments = [node for node in nodes if isinstance(node, ast.Assign)]
    consulted = set()
    for cls in classes:
        inside, members = set(ast.walk(cls)), _own_members(cls)
        holders = names_in(*(node.targets[0] for node in assignments if called_name(node.value) == cls.name))
        holders = (holders - {"self"}) | {cls.name}
        used = [node.value for node in attributes if node not in inside and node.attr in members]
        owners = {called_name(owner) or getattr(owner, "id", "") for owner in used}
        is_enumeration = any(ast.unparse(base).endswith(("Enum", "Flag")) for base in cls.bases)
        if holders & owners and not holders & given and not is_enumeration:
            consulted.add(cls.name)
    return consulted


def keeps_state(cls: ast.stmt) -> bool:
    """Whether a class has variables of its own that change, which two copies of it would not share."""
    if not isinstance(cls, ast.ClassDef):
        return False
    nodes = list(ast.walk(cls))
    stores = [node.value for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)]
    variables = [node for node in cls.body if isinstance(node, ast.Assign) and "__slots__" not in names_in(node)]
    has_container = any(ast.unparse(node.value) in ("[]", "{}", "set()") for node in variables)
    sets_global = any(isinstance(node, ast.Global) for node in nodes)
    return has_container or sets_global or bool({cls.name, "cls", "type"} & names_in(*stores))


def mentions(question: str, name: str) -> bool:
    """Whether the question speaks of the name as code, and not as a word."""
    word = re.escape(name)
    is_word = name.isalpha() and name.islower()
    return bool(re.search(rf"`{word}`|\b{word}\(" if is_word else rf"\b{word}\b", question))


def certain_imports(node: ast.AST) -> Iterator[str]:
    """The modules that the code imports, except where it allows for their absence."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module:
        yield node.module
    elif not isinstance(node, (ast.Try, ast.If, ast.expr)):
        for child in ast.iter_child_nodes(node):
            yield from certain_imports(child)


def names_in(*trees: ast.AST) -> set[str]:
    return {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}


def called_name(node: ast.AST) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def _own_members(cls: ast.ClassDef) -> set[str]:
    """Its methods, its variables and what it calculates, as against a field that only holds what it was given."""
    members = {node.name for node in cls.body if isinstance(node, DEFINITIONS)}
    for statement in cls.body:
        if isinstance(statement, (ast.Assign, ast.AnnAssign)) and statement.value:
            is_empty = isinstance(statement.value, ast.Constant) and not statement.value.value
            members |= set() if is_empty else names_in(statement)
    for node in ast.walk(cls):
        if isinstance(node, ast.Assign):
            parts = list(ast.walk(node.value))
            if any(isinstance(part, (ast.BinOp, ast.Call)) or getattr(part, "value", None) for part in parts):
                members |= {target.attr for target in node.targets if isinstance(target, ast.Attribute)}
    return members


def _asks_for(question: str, name: str) -> bool:
    before = r"(?i:write|implement|define|def|class|function|called|named)"
    return bool(re.search(rf"\b{before} +`?{name}\b|\b{name}`? (?:class|function)\b", question))
