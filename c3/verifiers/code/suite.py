"""Divides a row's set-up and tests between the tests' program and the answer's. `runner.bridge` follows the orders."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from typing import NamedTuple

from c3.sandbox.runner.bridge import Order
from c3.verifiers.code.names import (
    DEFINITIONS,
    IMPORTS,
    Globals,
    built_in_under_test,
    certain_imports,
    consulted_classes,
    keeps_state,
    kept_by_tests,
    mentions,
    names_in,
    sort_names,
)

_CLASS_MAKERS = {"namedtuple", "NamedTuple", "Enum", "IntEnum", "make_dataclass", "TypeVar"}
_SEEDED = {"random": "random", "numpy": "numpy.random"}
_EVALUATORS = {"eval", "exec", "compile"}


class Source(NamedTuple):
    text: str
    tree: ast.Module
    names: Globals


class _Statement:
    def __init__(self, node: ast.stmt, futures: Sequence[ast.stmt] = ()) -> None:
        self.node, self.text = node, "\n".join(map(ast.unparse, (*futures, node)))
        names = Globals([*futures, node])
        self.needed, self.bound = set(names.needed), Globals([node]).bound if futures else names.bound
        maker = node.value.func if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call) else None
        makes_class = maker is not None and ast.unparse(maker).rpartition(".")[2] in _CLASS_MAKERS
        self.is_class = makes_class or isinstance(node, ast.ClassDef)
        self.is_copied = self.is_class and not keeps_state(node)


class Suite:
    """`stub` is a prompt that begins the function. `solution` is the row's own, if it has one.

    `taken` are the answer's names that the tests import themselves.
    """

    def __init__(
        self,
        setup: Sequence[ast.stmt],
        stub: Source,
        tests: Sequence[Source],
        entry_point: str | None,
        question: str,
        solution: str,
        taken: Sequence[str] = (),
    ) -> None:
        self._stub, self._tests, self._question = stub, tests, question
        futures = [node for node in setup if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
        setup = [node for node in setup if node not in futures]
        statements = [_Statement(node, futures) for node in setup]
        trees = [test.tree for test in tests]
        nodes = [node for tree in (*setup, *trees) for node in ast.walk(tree)]
        provided = stub.names.bound.union(*(statement.bound for statement in statements))
        needed = [*(name for test in tests for name in test.names.needed), *Globals([*futures, *setup]).needed]
        known = entry_point or next(iter(taken), None)
        self._imports, names = sort_names([n for n in needed if n not in provided], nodes, known, question)
        if not names and known is None:
            entry_point = built_in_under_test(trees, question, solution)
        self.required = [entry_point] if entry_point else []
        self.names = list(dict.fromkeys([*self.required, *names]))
        self._before, self._after = _split(statements, self.names)
        self._private = {
            name for name in consulted_classes([*setup, *trees], self.names) if not mentions(question, name)
        }
        self._given = self._share_setup(statements)
        self._modules = [module for tree in (*setup, *trees) for module in certain_imports(tree)]
        spoken = {_word(node) for node in (*nodes, *ast.walk(stub.tree))}
        imported = {*self._modules, *(source.split()[1] for source in self._imports)}
        self._seeded = [seeds for module, seeds in _SEEDED.items() if "seed" in spoken and {module, seeds} & imported]
        self._evaluates = bool(spoken & _EVALUATORS)
        self._unpickles = bool({"pickle", "_pickle"} & imported)

    def order(self, index: int, seconds: float) -> Order:
        """The order of the tests' side for one test."""
        test = self._tests[index]
        literals, visible = self._for_evaluation(test.tree) if self._evaluates else ([], [])
        return Order(
            before=[*self._imports, self._stub.text, *(statement.text for statement in self._before)],
            names=self.names,
            required=self.required,
            after=[*(statement.text for statement in self._after), test.text],
            modules=list(dict.fromkeys(self._modules)),
            given=self._given,
            seconds=seconds,
            lent=self._classes_to_lend(test.tree),
            seeded=self._seeded,
            evaluates=self._evaluates,
            unpickles=self._unpickles,
            literals=literals,
            visible=visible,
        )

    def _share_setup(self, statements: Sequence[_Statement]) -> list[tuple[str, str]]:
        """The answer gets the set-up's imports and classes, and all else of it that cannot tell what is expected."""
        kept = kept_by_tests([test.tree for test in self._tests], self.names)
        kept |= kept_by_tests([ast.Module([statement.node for statement in self._after], [])], self.names)
        classes = {name for statement in self._before if statement.is_class for name in statement.bound}
        classes -= self._private
        kept |= self._private
        kept = _with_what_they_need(kept - classes, statements) - _with_what_they_need(classes, statements)
        steps = [("run", self._stub.text)] if self._stub.text else []
        in_stub = [node.name for node in self._stub.tree.body if isinstance(node, ast.ClassDef)]
        steps += [("share", name) for name in in_stub if name not in self.required]
        for statement in self._before:
            names = sorted(statement.bound.difference(self.required))
            if isinstance(statement.node, IMPORTS):
                steps.append(("run", statement.text))
            elif statement.is_copied and names and classes.issuperset(names):
                steps += [("run", statement.text), *(("share", name) for name in names)]
            else:
                steps += [("give", name) for name in names if name not in kept or mentions(self._question, name)]
        return steps

    def _classes_to_lend(self, test: ast.Module) -> list[str]:
        """Those that neither call the answer nor tell what is expected."""
        classes = [node for node in test.body if isinstance(node, ast.ClassDef) and node.name not in self._private]
        return [node.name for node in classes if names_in(node).isdisjoint(self.names)]

    def _for_evaluation(self, test: ast.Module) -> tuple[list[str], list[str]]:
        """The test's own strings, and the names that a string of the answer's may use, such as the `x` of a formula."""
        trees = [test, *(statement.node for statement in (*self._before, *self._after))]
        nodes = [node for tree in trees for node in ast.walk(tree)]
        literals = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
        compared = [side for node in nodes if isinstance(node, ast.Compare) for side in (node.left, *node.comparators)]
        expected = {side.id for side in compared if isinstance(side, ast.Name)}
        words = set(re.findall(r"\w+", " ".join([self._question, *literals])))
        given = [name for step, name in self._given if step != "run"]
        return literals, sorted({*self.names, *given, *(names_in(*trees) & words - expected)})


def _word(node: ast.AST) -> str | None:
    return node.name if isinstance(node, ast.alias) else getattr(node, "id", None) or getattr(node, "attr", None)


def _split(statements: Sequence[_Statement], answers: Sequence[str]) -> tuple[list[_Statement], list[_Statement]]:
    """The set-up that can run before there is an answer, and that which has to wait for it."""
    waiting: list[_Statement] = []
    while True:
        late_names = set(answers).union(*(statement.bound for statement in waiting))
        late: list[_Statement] = []
        for statement in statements:
            keeps_its_place = not (statement.is_class or isinstance(statement.node, (*IMPORTS, *DEFINITIONS)))
            follows = keeps_its_place and any(not isinstance(other.node, DEFINITIONS) for other in late)
            if follows or statement.needed & late_names:
                late.append(statement)
        if late == waiting:
            return [statement for statement in statements if statement not in late], late
        waiting = late


def _with_what_they_need(names: set[str], statements: Sequence[_Statement]) -> set[str]:
    more = names.union(*(statement.needed for statement in statements if statement.bound & names))
    return names if more == names else _with_what_they_need(more, statements)
