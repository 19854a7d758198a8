"""What a pytest file needs besides the answer and its own imports. Without it, every answer would fail."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

from c3.verifiers.code.names import FUNCTIONS

_OWN_FIXTURES = frozenset(
    "self cls request pytestconfig monkeypatch capsys capsysbinary capteesys capfd capfdbinary caplog recwarn subtests "
    "tmp_path tmp_path_factory tmpdir tmpdir_factory".split()
)
_PYTESTS_DECORATOR = re.compile(r"(?:pytest\.)?(?:mark\.|fixture\b)|staticmethod$")
_SKIP = re.compile(r"(?:(?:pytest\.)?mark|unittest)\.skip\b")
_BY_NAME = re.compile(r"\b(?:patch|monkeypatch\.setattr)\('(\w+)\.\w|^(?:\w+ = )?pytest\.importorskip\('(\w+)", re.M)


def missing_fixture(tree: ast.Module, tests: Sequence[ast.AST]) -> str | None:
    """A test's parameter that neither pytest nor the file can supply, as for a plugin's fixture."""
    wanted = [name for test in tests for name in _parameters(test, False) if name not in _OWN_FIXTURES]
    known: set[str] = set()
    for node in ast.walk(tree) if wanted else ():
        if isinstance(node, FUNCTIONS):
            known.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            known.add(node.id)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):  # as in `parametrize`
            known.update(name.strip() for name in node.value.split(","))
    return next((name for name in wanted if name not in known), None)


def is_skipped(test: ast.AST) -> bool:
    return any(_SKIP.match(decorator) for decorator in _decorators(test))


def modules_by_name(runnable: str) -> list[str]:
    """The modules that the file has `patch` or `importorskip` import."""
    return list(dict.fromkeys(patched or required for patched, required in _BY_NAME.findall(runnable)))


def _parameters(node: ast.AST, is_wrapped: bool) -> list[str]:
    is_wrapped = is_wrapped or not all(map(_PYTESTS_DECORATOR.match, _decorators(node)))
    if isinstance(node, ast.ClassDef):
        return [name for inner in node.body for name in _parameters(inner, is_wrapped)]
    if not isinstance(node, FUNCTIONS) or not node.name.startswith("test"):
        return []
    names = [one.arg for one in node.args.args[: len(node.args.args) - len(node.args.defaults)]]
    # Another decorator, such as `patch`, may pass any of them.
    return [name for name in names if not is_wrapped or (name == "mocker" and len(names) > len(_decorators(node)))]


def _decorators(node: ast.AST) -> list[str]:
    return [ast.unparse(decorator) for decorator in getattr(node, "decorator_list", ())]
