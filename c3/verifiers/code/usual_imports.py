"""The imports that published judges put before an answer. Only the names that it lacks are imported, which is quick."""

from __future__ import annotations

import builtins
import functools
import importlib
import re

from c3.verifiers.code.statements import free_names

# Of two modules that have a name, the later one gives it, as in LiveCodeBench.
_STARRED = (
    "string re datetime collections heapq bisect copy math random statistics itertools functools operator io sys json "
    "typing"
).split()
_MODULES = (*_STARRED, "time", "fractions", "numpy", "sortedcontainers")
_SORTED = ("SortedList", "SortedDict", "SortedSet")
_SETTINGS = """\
__import__("sys").setrecursionlimit(600_000)
getattr(__import__("sys"), "set_int_max_str_digits", int)(0)
"""
_OLD_GCD = '__import__("fractions").gcd = __import__("math").gcd\n'


@functools.cache
def usual_imports() -> dict[str, str]:
    """The statement that binds each name. Built-ins keep their meaning, so `pow` takes a modulus."""
    table: dict[str, str] = {}
    for module in map(importlib.import_module, _STARRED):
        names = getattr(module, "__all__", None) or [name for name in vars(module) if name[0] != "_"]
        table |= {name: f"from {module.__name__} import {name}" for name in names if name not in vars(builtins)}
    # Aliases in `typing` that answers call, and the classes that they stand for.
    table |= {name: f"from collections import {name}" for name in ("Counter", "OrderedDict", "ChainMap")}
    table |= {name: f"from sortedcontainers import {name}" for name in _SORTED}
    return table | {name: f"import {name}" for name in _MODULES} | {"np": "import numpy as np"}


def prelude(code: str) -> str:
    """What to run before this code. It cannot fail: a name that a sandbox lacks stays undefined."""
    try:
        names = free_names(code)
    except SyntaxError:
        names = set(re.findall(r"\w+", code))
    table = usual_imports()
    imports = "".join(f"try: {table[name]}\nexcept ImportError: pass\n" for name in sorted(names & table.keys()))
    return _SETTINGS + imports + (_OLD_GCD if "fractions" in code and "gcd" in code else "")
