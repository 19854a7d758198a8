"""Calls an answer's function with lists of arguments, and writes each result as a line of JSON.

This runs beside the answer, which may forge any line. That gains it nothing, since it is never told what is expected.
"""

from __future__ import annotations

import json
import marshal
import os
import sys
from collections.abc import Callable
from types import ModuleType

_NOT_DATA = "?"


def main() -> None:
    prelude, source, name, calls = marshal.loads(sys.stdin.buffer.read())
    results = open(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    scope = vars(sys.modules.setdefault("solution", ModuleType("solution")))
    exec(prelude, scope)
    imported = scope.get(name)
    exec(compile(source, "solution.py", "exec", dont_inherit=True), scope)
    for call in calls:
        result = _function(scope, name, imported)(*marshal.loads(call))
        try:
            line = json.dumps(result, default=_plain, separators=(",", ":"))
        except (TypeError, ValueError):
            line = _NOT_DATA
        results.write(line + "\n")
        results.flush()


def _function(scope: dict[str, object], name: str, imported: object) -> Callable[..., object]:
    """A method of a new `Solution`, or else a function that is not the prelude's."""
    cls = scope.get("Solution")
    function = getattr(cls(), name) if isinstance(cls, type) and hasattr(cls, name) else scope.get(name)
    if function is imported or not callable(function):
        raise NameError(f"the program does not define {name!r}")
    return function


def _plain(value: object) -> object:
    """What NumPy's values, fractions and decimals are equal to."""
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "as_integer_ratio"):
        numerator, denominator = value.as_integer_ratio()
        return numerator if denominator == 1 else numerator / denominator
    raise TypeError("not data")
