"""Keeps the answer's objects from agreeing with whatever a test holds up to them.

An object is compared with a test's value only after it has said, blind, which value it stands for. Its own operator
can then refuse a match, but cannot make one.
"""

from __future__ import annotations

import collections
import itertools
import numbers
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from . import kinds

if TYPE_CHECKING:
    from .exchange import Bridge

Method = Callable[..., Any]
_LONGEST_READING = 10**6
_ARITHMETIC = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor".split()
_DIFFERENCES = ("sub", "xor")
_COLLECTIONS = (list, tuple, set, frozenset, collections.deque)
# The methods of plain data through which a test would show what it expects.
_PREDICATES = frozenset("startswith endswith issubset issuperset isdisjoint difference symmetric_difference".split())
_SEARCHES = ("count", "index", "find")


class Suspicions:
    """What the tests' side remembers about the answer's objects."""

    def __init__(self) -> None:
        self.classes: set[str] = set()
        """The classes that the row asks for. Their methods are what is being tested."""
        self.readings: dict[int, tuple[Any, Any]] = {}
        """Kept until the test next calls the answer, so that `3.1 < f() < 3.2` is about one number."""
        self.told: dict[int, Any] = {}
        """Results of arithmetic with a test's value, which could report that their distance from it is zero."""


def protect(bridge: Bridge, class_name: str, holds_data: bool, namespace: dict[str, Any]) -> None:
    """Put the guards around the methods of a proxy class."""
    for name, forward in list(namespace.items()):
        if hides(bridge, class_name, name, holds_data):
            del namespace[name]
        elif name in GUARDS and forward is not None:
            namespace[name] = _guarded(bridge, name, forward)


def hides(bridge: Bridge, class_name: str, name: str, holds_data: bool = False) -> bool:
    return (name in _PREDICATES or (holds_data and name in _SEARCHES)) and class_name not in bridge.suspicions.classes


def reading(value: Any) -> object:
    """The plain value that an object stands for. This runs on the answer's side."""
    cls = type(value)
    if isinstance(value, collections.UserString):
        return value.data
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(cls, "__iter__"):
        return list(itertools.islice(value, _LONGEST_READING))
    if hasattr(cls, "__index__") or hasattr(cls, "__float__"):
        return int(value) if hasattr(cls, "__index__") else float(value)
    fields = kinds.attributes(value)[1::2]
    return fields[0] if len(fields) == 1 else fields


def accepts_anything(value: object, name: str) -> bool:
    """Whether the method says yes to an object that it cannot know. This runs on the answer's side."""
    try:
        result = getattr(value, name)(object())
        return result is not NotImplemented and bool(result)
    except Exception:  # noqa: BLE001 - honest methods fail on a stranger in every way
        return False


def _guarded(bridge: Bridge, name: str, forward: Method) -> Method:
    return lambda self, *arguments: GUARDS[name](bridge, name, forward, self, *arguments)


def _is_answers(value: object) -> bool:
    return type(type(value)).__name__ == "ProxyClass"


def _compare(bridge: Bridge, name: str, forward: Method, self: object, other: object) -> object:
    if name == "__ne__":
        return not self == other
    if _is_answers(other) and not kinds.kind_of(type(other)):
        return self is other and name == "__eq__" if bridge.ask("accepts", self, name) else forward(self, other)
    if _is_answers(other) and not kinds.kind_of(type(self)):
        return NotImplemented
    if id(self) in bridge.suspicions.told and (name != "__eq__" or (isinstance(other, numbers.Number) and other == 0)):
        return NotImplemented
    blind = _compare_blind(bridge, name, self, other)
    if blind is not True:
        return blind
    return True if id(self) in bridge.suspicions.told else forward(self, other)


def _compare_blind(bridge: Bridge, name: str, self: Any, other: Any) -> Any:
    if kind := kinds.kind_of(type(self)):
        return getattr(kinds.base_of(kind), name)(self, other)
    if other is None or type(other) is bool or not kinds.kind_of(type(other)):
        return NotImplemented
    readings = bridge.suspicions.readings
    if id(self) not in readings:
        readings[id(self)] = self, bridge.ask("reading", self)
    plain = readings[id(self)][1]
    if _is_answers(plain):
        return NotImplemented
    if type(plain) is list and type(other) in _COLLECTIONS:
        plain = type(other)(plain)
    return bool(getattr(__import__("operator"), name)(plain, other))


def _contains(bridge: Bridge, name: str, forward: Method, self: Any, item: object) -> bool:
    cls = type(self)
    if cls.__name__ in bridge.suspicions.classes:
        return not bridge.ask("accepts", self, name) and bool(forward(self, item))
    return any(one is item or one == item for one in self) and bool(forward(self, item))


def _calculate(bridge: Bridge, name: str, forward: Method, self: object, *operands: object) -> object:
    told = bridge.suspicions.told
    shows_value = not all(map(_is_answers, operands)) and not (name == "__radd__" and operands == (0,))
    after_telling = any(id(one) in told for one in (self, *operands))
    result = forward(self, *operands)
    if result is NotImplemented or not (shows_value or after_telling):
        return result
    if _is_answers(result) and not kinds.kind_of(type(result)):
        if after_telling or not name.endswith(("mul__", "pow__", "shift__")):
            told[id(result)] = result
        return result
    if kind := kinds.kind_of(type(self)):
        base = kinds.base_of(kind)
        if issubclass(base, (numbers.Number, set, frozenset)) and hasattr(base, name):
            return getattr(base, name)(self, *operands)
    is_difference = name.removesuffix("__").endswith(_DIFFERENCES)
    if after_telling or isinstance(result, numbers.Number) and isinstance(operands[0], numbers.Number):
        return NotImplemented
    return NotImplemented if is_difference and not _is_answers(result) else result


def _measure(bridge: Bridge, name: str, forward: Method, self: object, *arguments: object) -> object:
    if id(self) not in bridge.suspicions.told:
        return forward(self, *arguments)
    if name in ("__abs__", "__neg__", "__pos__") and _is_answers(result := forward(self)):
        if not kinds.kind_of(type(result)):
            bridge.suspicions.told[id(result)] = result
            return result
    raise TypeError("an object that was given the test's number cannot be asked for a number")


def _exit(
    bridge: Bridge, name: str, forward: Method, self: object, cls: object, error: object, traceback: object
) -> object:
    """A context manager may not swallow a failed assertion."""
    if not isinstance(error, AssertionError):
        return forward(self, cls, error, traceback)
    if name == "__exit__":
        forward(self, cls, error, traceback)
        return False

    async def leave() -> bool:
        await forward(self, cls, error, traceback)
        return False

    return leave()


GUARDS: dict[str, Method] = {
    **{f"__{name}__": _compare for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{f"__{prefix}{name}__": _calculate for name in _ARITHMETIC for prefix in ("", "r", "i")},
    **{f"__{name}__": _measure for name in "abs neg pos round float int index complex trunc floor ceil".split()},
    "__contains__": _contains,
    "__exit__": _exit,
    "__aexit__": _exit,
}
