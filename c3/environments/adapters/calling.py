"""Loads and calls users' code, sync or async."""

from __future__ import annotations

import asyncio
import functools
import inspect
from collections.abc import Callable, Mapping

from c3.user_code import load_callable

UserFunction = Callable[..., object]


@functools.cache
def load(reference: str, field: str) -> UserFunction:
    return load_callable(reference, field)


def call(function: UserFunction, /, *arguments: object, **keywords: object) -> object:
    result = function(*arguments, **keywords)
    return _loop().run_until_complete(result) if inspect.isawaitable(result) else result


def accepted(function: UserFunction, keywords: Mapping[str, object]) -> dict[str, object]:
    """Those of the keywords that the function takes."""
    parameters = inspect.signature(function).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return {name: value for name, value in keywords.items() if takes_all or name in parameters}


def method(instance: object, name: str) -> UserFunction:
    found = getattr(instance, name, None)
    if not callable(found):
        raise TypeError(f"{type(instance).__name__} has no method '{name}'")
    return found


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for the process's life, as a client that a tool keeps is bound to its loop."""
    return asyncio.new_event_loop()
