"""What each side of the bridge may ask the other to do."""

from __future__ import annotations

import operator
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import awaiting, guards, proxies
from .objects import STAYS, Shape

if TYPE_CHECKING:
    from .exchange import Bridge

# The public attributes of these modules' objects lead to no frame, file system or interpreter.
_OPEN_MODULES = (
    "__main__",
    "_io",
    "io",
    "re",
    "queue",
    "random",
    "collections",
    "_thread",
    "threading",
    "unittest.mock",
    "_pytest.capture",
)
_HARMLESS = frozenset(
    "__name__ __qualname__ __module__ __doc__ __code__ __defaults__ __kwdefaults__ __annotations__ co_argcount "
    "co_flags co_varnames co_kwonlyargcount co_posonlyargcount send throw close".split()
)


def _method(cls: Any, name: str, target: object, /, *arguments: object, **keywords: object) -> object:
    found = proxies.lookup(cls.cls if type(cls) is Shape else cls, name)
    bound = found.__get__(target, type(target)) if hasattr(type(found), "__get__") else found
    return bound(*arguments, **keywords)


def _getattr(target: object, name: str) -> object:
    return getattr(target.cls if type(target) is Shape else target, name)


def _derive(name: str, bases: tuple[type, ...], members: dict[str, object]) -> type:
    return types.new_class(
        name, bases, exec_body=lambda namespace: [*map(namespace.__setitem__, *zip(*members.items(), strict=True))]
    )


def table(trusted: bool) -> dict[str, Callable[..., object]]:
    """The operations that a side serves."""
    tasks = awaiting.Tasks()
    both: dict[str, Callable[..., object]] = {
        "call": lambda function, /, *arguments, **keywords: function(*arguments, **keywords),
        "method": _method,
        "take": awaiting.take,
        "start": tasks.start,
        "poll": tasks.poll,
        "copy": lambda value: __import__("copy").copy(value),
        "deepcopy": lambda value: __import__("copy").deepcopy(value),
        **{function.__name__: function for function in (setattr, delattr, iter, len, operator.getitem)},
    }
    if trusted:
        return {**both, "getattr": _public_attribute}
    return {
        **both,
        "getattr": _getattr,
        "dir": dir,
        "derive": _derive,
        "reading": guards.reading,
        "accepts": guards.accepts_anything,
        "pickle": lambda value: __import__("pickle").dumps(value),
        "unpickle": lambda content: __import__("pickle").loads(content),
    }


def _public_attribute(target: object, name: str) -> object:
    if name == "__dict__":
        return {key: item for key, item in vars(target).items() if not key.startswith("_")}
    return getattr(target, name)


def permitted(bridge: Bridge, operation: str, operands: list[object]) -> bool:
    """Whether the answer may ask this of the tests. It may use what it was given, but not look behind it."""
    if operation == "poll":
        return True
    target = operands[2 if operation == "method" else 0]
    entry = bridge.mirror.entry(target)
    if entry is None or type(target) is Shape or not (entry.kind is STAYS or (entry.kind.state and entry.pinned)):
        return False
    is_open = (target if isinstance(target, type) else type(target)).__module__ in _OPEN_MODULES
    if operation not in ("method", "getattr", "setattr", "delattr"):
        return True
    name = operands[1]
    if type(name) is not str:
        return False
    if operation == "method":
        cls = operands[0].cls if type(operands[0]) is Shape else operands[0]
        return cls in type(target).__mro__ and (name in proxies.SPECIAL or (is_open and not name.startswith("_")))
    if operation == "getattr" and (name in _HARMLESS or name == "__dict__"):
        return name != "__dict__" or is_open or type(target) is types.FunctionType
    if operation != "getattr" and (isinstance(target, type) or callable(proxies.lookup(type(target), name))):
        return False  # it would replace a method of the tests
    return is_open and not name.startswith("_")
