"""Classes whose instances stand for objects of the other side, with the same names, bases and operators."""

from __future__ import annotations

import abc
import functools
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import awaiting, guards, kinds

if TYPE_CHECKING:
    from .exchange import Bridge

HEAP_TYPE = 1 << 9
_PROTOCOLS = (
    "call len iter next reversed getitem setitem delitem missing bool int float complex index str repr format bytes "
    "hash neg pos abs invert round trunc floor ceil enter exit aiter anext aenter aexit await get set delete set_name"
)
SPECIAL = frozenset({*(f"__{name}__" for name in _PROTOCOLS.split()), *guards.GUARDS})
# The fields of a named tuple may take these names.
_TUPLE_METHODS = frozenset({"count", "index"})
# `inspect` knows these by their class. None of them is data, so nothing takes a proxy for a value.
_OPAQUE = {
    cls.__name__: cls
    for cls in (types.FunctionType, types.MethodType, types.GeneratorType, types.AsyncGeneratorType, types.CodeType)
    + (property, map, filter, zip, enumerate, reversed)
}


class ProxyClass(abc.ABCMeta):
    _bridge_: Bridge

    def __new__(mcs, name: str, bases: tuple[type, ...], namespace: dict[str, object]) -> ProxyClass:
        """A test derives a class from one of the answer's, so the answer's side derives one too."""
        cls = super().__new__(mcs, name, bases, namespace)
        members = {key: item for key, item in namespace.items() if key != "__classcell__"}
        cls._bridge_.mirror.replace(cls._bridge_.ask("derive", name, bases, members), cls)
        return cls

    def __call__(cls, /, *arguments: object, **keywords: object) -> object:
        return cls._bridge_.ask("call", cls, *arguments, **keywords)

    def __getattr__(cls, name: str) -> object:
        if name.startswith(("__array", "_abc_", "__abstract")) or not cls._bridge_.mirror.entry(cls):
            raise AttributeError(name)
        return cls._bridge_.ask("getattr", cls, name)

    def __setattr__(cls, name: str, value: object) -> None:
        if cls._bridge_.mirror.entry(cls):
            cls._bridge_.ask("setattr", cls, name, value)
        else:
            super().__setattr__(name, value)

    # An enumeration is a collection.
    def __iter__(cls) -> object:
        return cls._bridge_.ask("iter", cls)

    def __len__(cls) -> object:
        return cls._bridge_.ask("len", cls)

    def __getitem__(cls, key: object) -> object:
        return cls._bridge_.ask("getitem", cls, key)

    def __bool__(cls) -> bool:
        return True


def is_proxy_class(cls: object) -> bool:
    return type(cls) is ProxyClass


def lookup(cls: type, name: str) -> Any:
    """An attribute as instances find it, without the metaclass's."""
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)


def outline(cls: type, bases: list[type] | None) -> list[Any]:
    """The arguments of `make_class`, after a flag. Without `bases`, only operators are listed."""
    kind = kinds.kind_of(cls)
    plain: type = kinds.base_of(kind) if kind and not kinds.KINDS[kind].make else object
    names = [name for name in SPECIAL if lookup(cls, name) is not lookup(plain, name)]
    if bases is not None:
        # A coroutine function is left to `getattr`, whose result `inspect` can tell from a plain one.
        functions = [name for name, item in vars(cls).items() if type(item) is types.FunctionType]
        names += [name for name in functions if name[:2] != "__" and not vars(cls)[name].__code__.co_flags & 0x2A0]
        names.append("__init__")
    absent = [name for name in names if lookup(cls, name) is None]
    absent += [name for name in _TUPLE_METHODS if plain is tuple and name in getattr(cls, "_fields", ())]
    members = " ".join(name for name in names if name not in absent)
    parents = [base for base in (*(bases or ()), plain) if base is not cls and base is not object]
    return [False, str(cls.__module__), cls.__name__, members, " ".join(absent), *parents]


def make_class(bridge: Bridge, module: str, name: str, members: str, absent: str, *bases: Any) -> type:
    usable = [base for base in dict.fromkeys(bases) if _can_derive(bridge, base)]
    holds_data = any(kinds.kind_of(base) or issubclass(base, BaseException) for base in usable)
    namespace: dict[str, object] = {"_bridge_": bridge, "__module__": module, "__setattr__": _forward("setattr")}
    namespace.update(__delattr__=_forward("delattr"), __copy__=_forward("copy"), __dir__=_forward("dir"))
    namespace.update(__deepcopy__=lambda self, memo: bridge.ask("deepcopy", self), __reduce_ex__=_reduce)
    namespace["__getattr__" if holds_data else "__getattribute__"] = _remote_attribute if holds_data else _attribute
    namespace.update(dict.fromkeys(SPECIAL.intersection(absent.split())))

    def method(member: str) -> Callable[..., object]:
        def forward(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
            return bridge.ask("method", cls, member, self, *arguments, **keywords)

        forward.__name__ = forward.__qualname__ = member
        return forward

    for member in members.split():
        if member in SPECIAL or member == "__init__" or not member.startswith(("__", "_bridge_")):
            namespace[member] = method(member)
    if bridge.trusted:
        guards.protect(bridge, name, holds_data, namespace)
    for field in _TUPLE_METHODS.intersection(absent.split() if tuple in usable else ()):
        namespace[field] = property(functools.partial(_remote_attribute, name=field))
    if "__await__" in namespace:
        namespace["__await__"] = lambda self: awaiting.wait_for(bridge, lambda: self).__await__()
    if "__next__" in namespace and module == "builtins":
        namespace["__next__"] = lambda self: bridge.read_ahead.next(self)
    if (module, name) == ("builtins", "function"):
        namespace["__get__"] = lambda self, owner, _=None: self if owner is None else types.MethodType(self, owner)
    try:
        cls = abc.ABCMeta.__new__(ProxyClass, name, tuple(usable), namespace)
    except TypeError:  # bases that only a metaclass of the other side reconciles
        cls = abc.ABCMeta.__new__(ProxyClass, name, tuple(usable[-1:]), namespace)
    type.__setattr__(cls, "__abstractmethods__", frozenset())
    for base in bases:
        if type(base) is abc.ABCMeta and base.__module__ == "collections.abc":
            base.register(cls)  # type: ignore[arg-type]
    return cls


def make_instance(cls: Any) -> object:
    if (cls.__module__, cls.__name__) != ("builtins", "coroutine"):
        return object.__new__(cls)
    # `asyncio.run` wants a real coroutine, which then stands for the other side's.
    coroutine: object = awaiting.wait_for(cls._bridge_, lambda: coroutine)
    return coroutine


def _can_derive(bridge: Bridge, base: object) -> bool:
    if not isinstance(base, type) or base is object:
        return False
    if is_proxy_class(base) or base in bridge.objects.shared or issubclass(base, BaseException):
        return type(base) in (type, abc.ABCMeta, ProxyClass)
    return f"{base.__module__}.{base.__name__}" in kinds.KINDS and bool(base.__flags__ & 1 << 10)


def _forward(operation: str) -> Callable[..., object]:
    return lambda self, *arguments: type(self)._bridge_.ask(operation, self, *arguments)


def _attribute(self: object, name: str) -> Any:
    cls = type(self)
    if name == "__class__":
        return _OPAQUE.get(cls.__name__, cls) if cls.__module__ == "builtins" else cls
    if callable(found := lookup(cls, name)) and hasattr(type(found), "__get__"):
        return found.__get__(self, cls)
    return _remote_attribute(self, name)


def _remote_attribute(self: Any, name: str) -> object:
    bridge = type(self)._bridge_
    if name.startswith("__array") or (bridge.trusted and guards.hides(bridge, type(self).__name__, name)):
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
    return bridge.ask("getattr", self, name)


def _reduce(self: Any, protocol: int) -> tuple[object, ...]:
    return unpickle, (type(self)._bridge_.ask("pickle", self),)


def unpickle(content: bytes) -> object:
    """Load, on the other side, an object that was pickled there."""
    return sys.modules[f"{__package__}.bridge"].end.ask("unpickle", content)
