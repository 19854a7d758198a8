"""Decides how each object crosses: as data, by name, or as a proxy for an object that stays where it is."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from collections.abc import Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType, TracebackType
from typing import TYPE_CHECKING, Any

from . import kinds, proxies
from .kinds import KINDS, Kind

if TYPE_CHECKING:
    from .exchange import Bridge

STAYS = Kind()
"""The kind of an object of ours for which the other side has a proxy."""
_FIXED = Kind()
_PROGRAMS = ("__main__", "solution")
_CONSTANTS = {"builtins": ("Ellipsis", "NotImplemented"), "dataclasses": ("MISSING", "_FIELD", "_FIELD_CLASSVAR")}
_PLAIN_CLASSES = {*KINDS, "builtins.bool", "builtins.object", "builtins.NoneType", "enum.Enum"} - {"numpy.ndarray"}
# These end a test without failing it.
_SKIPPING = ("unittest", "_pytest", "doctest")


class Shape:
    """Stands for a library's class when only an instance of it crosses."""

    def __init__(self, cls: type) -> None:
        self.cls = cls


class Objects:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self.shared: dict[type, str] = {}
        """The classes that both sides have defined. Their instances cross as data."""
        self.shared_by_name: dict[str, type] = {}
        self.shape = functools.cache(Shape)
        self._kind_of = functools.cache(kinds.kind_of)

    def share(self, scope: dict[str, object], name: str) -> None:
        if isinstance(cls := scope[name], type):
            self.shared[cls], self.shared_by_name[name] = name, cls

    def share_repeated(self, scope: dict[str, object]) -> None:
        """An answer may repeat a class of the tests, and add to it."""
        for name, ours in list(self.shared_by_name.items()):
            if isinstance(theirs := scope.get(name), type) and theirs is not ours:
                self.shared[theirs] = name
                if {key for key in vars(ours) if key[:2] != "__"} <= set(dir(theirs)):
                    self.shared_by_name[name] = theirs

    def describe(self, value: Any) -> tuple[str, Kind, Sequence[Any], bool]:
        cls = type(value)
        if issubclass(cls, type):
            return self._describe_class(value)
        if cls is Shape:
            return "class", STAYS, proxies.outline(value.cls, None), True
        # Whatever cannot be taken apart can still stay behind a proxy.
        with contextlib.suppress(Exception):
            if described := self._describe_data(value, cls):
                return described
        return "proxy", STAYS, [self._class_of(cls)], True

    def revive(self, tag: str, head: list[Any]) -> tuple[Any, Kind, bool]:
        if tag in KINDS:
            cls = head[0]
            if cls is not None and cls not in self.shared and not proxies.is_proxy_class(cls):
                raise TypeError("not a class of the other side")
            kind = _with_attributes(tag) if cls in self.shared else KINDS[tag]
            return kinds.build(tag, cls, head[1:]), kind, False
        if tag == "instance" and head[0] in self.shared:
            return object.__new__(head[0]), _with_attributes(None), False
        if tag == "member" and head[0] in self.shared and hasattr(head[0], "__members__"):
            return head[0](head[1]), _FIXED, True
        if tag == "shared":
            return self.shared_by_name[head[0]], _FIXED, True
        if tag == "constant" and head[1] in _CONSTANTS[head[0]]:
            return getattr(importlib.import_module(head[0]), head[1]), _FIXED, True
        if tag == "import" and not self._bridge.trusted:
            return _find(importlib.import_module(head[0]), head[1]), _FIXED, True
        if tag == "class":
            return self._library_class(*head[:3]) or proxies.make_class(self._bridge, *head[1:]), _FIXED, True
        if tag == "exception":
            return self._exception(head[0], head[1], head[2], head[3]), _FIXED, False
        if tag == "traceback":
            return None, _FIXED, False
        if tag == "proxy" and proxies.is_proxy_class(head[0]):
            return proxies.make_instance(head[0]), _FIXED, False
        raise ValueError("no such kind of object")

    def _describe_data(self, value: Any, cls: type) -> tuple[str, Kind, Sequence[Any], bool] | None:
        name, is_shared = self._kind_of(cls), cls in self.shared
        if is_shared and hasattr(cls, "__members__"):
            return "member", _FIXED, [cls, value.value], True
        if name is not None:
            kind = KINDS[name]
            if kind.make or cls is kinds.base_of(name):
                return name, kind, [None, *kind.head(value)], False
            head = [self._class_of(cls), *kind.head(value)]
            return name, _with_attributes(name) if is_shared else kind, head, not is_shared
        if issubclass(cls, BaseException):
            extra = tuple(kinds.attributes(value)) if is_shared or _is_library_class(cls) else ()
            arguments = value.__reduce__()[1] if cls.__module__ == "builtins" else value.args
            return (
                "exception",
                STAYS,
                [cls, tuple(arguments), extra, value.__cause__ is not value and value.__cause__],
                True,
            )
        if is_shared:
            return "instance", _with_attributes(None), [cls], False
        return self._describe_by_name(value, cls)

    def _describe_by_name(self, value: Any, cls: type) -> tuple[str, Kind, Sequence[object], bool] | None:
        if cls is TracebackType:
            return "traceback", _FIXED, [], False
        for module, names in _CONSTANTS.items():
            for name in names:
                if getattr(sys.modules.get(module), name, None) is value:
                    return "constant", _FIXED, [module, name], True
        # The answer gets its own copy of a library's function: ours would run beside the tests.
        if self._bridge.trusted and cls is ModuleType and value.__name__ not in _PROGRAMS:
            return "import", _FIXED, [value.__name__, ""], True
        if self._bridge.trusted and cls in (FunctionType, BuiltinFunctionType) and _is_importable(value):
            return "import", _FIXED, [value.__module__, value.__qualname__], True
        return None

    def _describe_class(self, cls: type) -> tuple[str, Kind, Sequence[object], bool]:
        if cls in self.shared:
            return "shared", _FIXED, [self.shared[cls]], True
        bases = [base for base in cls.__bases__ if base is not object]
        if _is_library_class(cls):
            return "class", _FIXED, [True, *proxies.outline(cls, bases)[1:]], True
        return "class", STAYS, proxies.outline(cls, bases), True

    def _class_of(self, cls: type) -> object:
        return self.shape(cls) if _is_library_class(cls) else cls

    def _library_class(self, in_library: bool, module: str, name: str) -> object:
        """Our own class of that name. The answer may name only those that are harmless in the tests' hands."""
        if not in_library:
            return None
        if name == "NoneType":
            return type(None)
        if not self._bridge.trusted:
            with contextlib.suppress(ImportError, AttributeError):
                return _find(importlib.import_module(module), name)
            return None
        found = vars(sys.modules[module]).get(name) if module in sys.modules else None
        if not isinstance(found, type) or found.__module__.startswith((*_SKIPPING, *_PROGRAMS)):
            return None
        is_plain = f"{module}.{name}" in _PLAIN_CLASSES or module in ("collections.abc", "abc")
        return found if is_plain or issubclass(found, BaseException) else None

    def _exception(self, cls: Any, arguments: Any, extra: Any, cause: object) -> BaseException:
        if not issubclass(cls, BaseException):
            raise TypeError("not an exception")
        base = next(base for base in cls.__mro__ if base.__module__ == "builtins")
        error: BaseException = base.__new__(cls, *arguments)
        with contextlib.suppress(TypeError):  # a subclass may have passed other arguments
            base.__init__(error, *arguments)
        kinds.set_attributes(error, list(extra))
        if cause:
            vars(BaseException)["__cause__"].__set__(error, cause)
        return error


@functools.cache
def _with_attributes(name: str | None) -> Kind:
    """The kind of an instance of a shared class, which has attributes besides what its base holds."""
    base = KINDS[name] if name else _FIXED

    def state(value: object) -> list[object]:
        own = kinds.attributes(value)
        return [*own, None, *base.state(value)] if base.state else own

    def fill(value: object, parts: list[object]) -> None:
        end = next(index for index in range(0, len(parts), 2) if parts[index] is None) if base.state else len(parts)
        kinds.set_attributes(value, parts[:end])
        base.fill(value, parts[end + 1 :])

    return base._replace(state=state, fill=fill)


def _find(module: ModuleType, name: str) -> object:
    return functools.reduce(getattr, filter(None, name.split(".")), module)


def _is_importable(value: Any) -> bool:
    module = sys.modules.get(value.__module__)
    return value.__module__ not in _PROGRAMS and getattr(module, value.__qualname__, None) is value


def _is_library_class(cls: type) -> bool:
    return not cls.__flags__ & proxies.HEAP_TYPE or (_is_importable(cls) and not proxies.is_proxy_class(cls))
