"""`eval`, `exec` and `compile` for tests, which may hand them a string that the answer wrote.

Such a string can calculate. It cannot reach the interpreter, change the tests' names or read what the tests expect.
"""

from __future__ import annotations

import builtins
import sys
from collections.abc import Sequence
from types import CodeType, ModuleType
from typing import Any

_BUILTINS = (
    "abs all any ascii bin bool bytearray bytes chr complex dict divmod enumerate filter float frozenset hex int "
    "isinstance iter len list map max min next oct ord pow print range repr reversed round set slice sorted str sum "
    "tuple zip Exception ArithmeticError IndexError KeyError TypeError ValueError ZeroDivisionError"
).split()
_MODULES = ("math", "cmath", "itertools")
_CLASSES = "Fraction Decimal Counter OrderedDict defaultdict deque date datetime time timedelta".split()
_DATA = (int, float, complex, str, bytes, list, tuple, dict, set)
_REFUSED_SYNTAX = ("ClassDef", "Match", "AsyncFunctionDef")
_UNPICKLED = ("collections", "datetime", "decimal", "fractions", "copyreg", "__main__", "runner.proxies")
_eval, _exec, _compile = eval, exec, compile


class Evaluator:
    """`literals` are the tests' own strings, which run as they are. Any other sees only the `visible` names."""

    def __init__(self, scope: dict[str, object], literals: Sequence[str], visible: Sequence[str]) -> None:
        self._scope, self._literals, self._visible = scope, set(literals), {*visible, *_CLASSES, *_MODULES}
        self._sources: dict[CodeType, tuple[object, str]] = {}
        self._modules = {name: __import__(name) for name in _MODULES}
        public = {name for owner in (*_DATA, *self._modules.values()) for name in dir(owner) if name[0] != "_"}
        self._attributes = {*public, *_CLASSES} - {"format", "format_map"}  # a format can name any attribute

    def install(self) -> None:
        vars(builtins).update(eval=self._runner(_eval, "eval"), exec=self._runner(_exec, "exec"), compile=self._compile)

    def _compile(self, source: Any, filename: Any, mode: str, *others: object, **keywords: Any) -> object:
        code = _compile(
            source,
            filename,
            mode,
            *others,
            **{"dont_inherit": True} if len(others) < 2 and "dont_inherit" not in keywords else {},
            **keywords,
        )
        if type(code) is CodeType:
            self._sources[code] = source, mode
        return code

    def _runner(self, real: Any, mode: str) -> object:
        def run(source: object, globals: object = None, locals: object = None) -> object:
            caller = sys._getframe(1)
            spaces = (
                (caller.f_globals, caller.f_locals if locals is None else locals)
                if globals is None
                else (globals, locals)
            )
            text, how = self._sources.get(source, (None, mode)) if type(source) is CodeType else (source, mode)
            if caller.f_globals is not self._scope or text is None or (type(text) is str and text in self._literals):
                return real(source, *spaces)
            return self._confined(text, how, [space for space in spaces if space is not None], caller.f_locals)

        return run

    def _confined(self, source: Any, mode: str, spaces: list[Any], callers_own: Any) -> Any:
        names: dict[str, Any] = {}
        for space in spaces:
            is_private = space is callers_own or self._scope.keys() <= space.keys()
            names.update({name: item for name, item in space.items() if not is_private or name in self._visible})
        names["__builtins__"] = {name: vars(builtins)[name] for name in _BUILTINS} | {"__import__": self._import}
        before = set(names)
        value = _eval(_compile(self._parse(source, mode), "<string>", mode, dont_inherit=True), names)
        target = spaces[-1]
        for name, item in names.items():
            is_taken = target is self._scope and (name in target or name in vars(builtins) or name in before)
            if name != "__builtins__" and not is_taken and (name not in before or name in target):
                target[name] = item
        return value

    def _parse(self, source: Any, mode: str) -> Any:
        import ast

        if isinstance(source, str):
            source = str.lstrip(source, " \t") if mode == "eval" else str.__str__(source)
        tree = source if isinstance(source, ast.AST) else ast.parse(source, "<string>", mode)
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute):
                allowed = node.attr in self._attributes and isinstance(node.ctx, ast.Load)
            elif isinstance(node, ast.ImportFrom):
                allowed = all(alias.name in self._attributes or alias.name == "*" for alias in node.names)
            else:
                allowed = type(node).__name__ not in _REFUSED_SYNTAX
            if not allowed:
                raise ValueError(f"a string from the answer may only calculate, not {ast.unparse(node)[:60]!r}")
        return tree

    def _import(self, name: str, *_: object) -> ModuleType:
        if name not in self._modules:
            raise ImportError(f"a string from the answer may not import {name!r}")
        return self._modules[name]


def confine_pickles() -> None:
    """A pickle from the answer may hold data, and name no function to run."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "pickle.find_class":
            module, name = arguments
            found = vars(__import__(module, fromlist=["_"])).get(name) if module in (*_UNPICKLED, "builtins") else None
            is_class = isinstance(found, type) and (module != "builtins" or name in (*_BUILTINS, "object"))
            if (
                not (is_class and found.__module__ == module)
                and name not in ("unpickle", "_reconstructor")
                or found is None
            ):
                raise ValueError(f"a pickle may not name {module}.{name}")

    sys.addaudithook(audit)
