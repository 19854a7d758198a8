"""Imports the functions and classes that users name: verifiers, tools and environments."""

from __future__ import annotations

import functools
import hashlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from c3.errors import InputError, nearest

UserCallable = Callable[..., object]


def split_file_name(name: str) -> tuple[str, str] | None:
    """The file and the function of `file.py:function` or `file.py`; None for other names."""
    if name.endswith(".py"):
        return name, ""
    file, _, function = name.rpartition(":")
    return (file, function) if file.endswith(".py") else None


def load_callable(reference: str, field: str) -> UserCallable:
    """What `file.py:name` or `module:name` points to. A file runs once a process, however many names it gives."""
    location, _, attribute = reference.rpartition(":")
    try:
        module = _import_file(os.path.abspath(location)) if location.endswith(".py") else _import_module(location)
    except InputError as error:
        raise InputError(error.message, field=field) from error.__cause__
    target: object = module
    for part in attribute.split("."):
        target = getattr(target, part, None)
    if not callable(target):
        defined = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise InputError(f"{reference}: no function '{attribute}'. {nearest(attribute, defined)}".strip(), field=field)
    return target


def _import_module(name: str) -> ModuleType:
    if os.getcwd() not in sys.path:  # `python -m` looks there, but the `c3` command does not.
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {name}: {type(error).__name__}: {error}") from error


@functools.cache
def _import_file(path: str) -> ModuleType:
    if not os.path.isfile(path):
        raise InputError(f"no such file: {path}")
    name = f"c3_user_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(Path(path).parent))  # The file may import its neighbours.
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:  # A script that exits would end our command, with its own status.
        raise InputError(f"cannot import {path}: {type(error).__name__}: {error}") from error
    return module
