"""The kinds of data that cross by value: how each is taken apart and put together again.

Only the base class's own methods read an instance, so what a subclass overrides has no say in its content.
"""

from __future__ import annotations

import collections
import gc
import itertools
import sys
from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple


class Kind(NamedTuple):
    head: Callable[[Any], Sequence[object]] = lambda value: ()
    """The parts that never change."""
    make: Callable[..., object] | None = None
    """Builds from the head, where the class's constructor does not. A subclass then arrives as its base."""
    state: Callable[[Any], list[object]] | None = None
    """The parts that can change."""
    fill: Callable[[Any, list[Any]], object] = lambda value, parts: None
    hashes: bool = False
    """Whether `fill` hashes the parts, which must be complete by then."""


def _pairs(parts: list[object]) -> zip[tuple[object, object]]:
    return zip(parts[::2], parts[1::2], strict=True)


def _dict_state(value: Any) -> list[Any]:
    return [*itertools.chain.from_iterable(dict.items(value))]


def _fill_dict(value: Any, parts: list[Any]) -> None:
    dict.clear(value)
    dict.update(value, _pairs(parts))


def _ordered_state(value: Any) -> list[object]:
    # Its iterator hashes each key, which for a proxy sends a message. The collector lists them in order and does not.
    pairs = {id(key): (key, item) for key, item in dict.items(value)}
    return [part for key in gc.get_referents(value) for part in pairs.pop(id(key), ())]


def _fill_ordered(value: Any, parts: list[Any]) -> None:
    collections.OrderedDict.clear(value)
    for key, item in _pairs(parts):
        collections.OrderedDict.__setitem__(value, key, item)


def _fill_default(value: Any, parts: list[Any]) -> None:
    vars(collections.defaultdict)["default_factory"].__set__(value, parts[0])
    _fill_dict(value, parts[1:])


def _fill_set(value: Any, parts: list[object]) -> None:
    """A set's order depends on how it was built, so the usual ways are tried until one gives the same order."""
    ways: tuple[Callable[[list[Any]], Any], ...] = (iter, frozenset, reversed, dict.fromkeys, iter)
    for way in ways:
        set.clear(value)
        set.update(value, way(parts))
        if all(one is other for one, other in zip(set.__iter__(value), parts, strict=False)):
            return


def _fill_deque(value: Any, parts: list[Any]) -> None:
    collections.deque.__init__(value, parts[1:], parts[0])


def _text(raw: Any) -> str:
    return str(memoryview(raw), "latin-1")


def _fill_array(value: Any, parts: list[Any]) -> None:
    value[:] = type(value)(value.typecode, parts[0].encode("latin-1"))


def _numpy_head(value: Any) -> Sequence[Any]:
    if value.dtype.names:
        raise TypeError("a structured array has no plain form")
    return value.dtype.str, *value.shape


def _numpy_state(value: Any) -> list[Any]:
    return list(value.flat) if value.dtype.hasobject else [_text(value.tobytes())]


def _fill_numpy(value: Any, parts: list[Any]) -> None:
    if value.dtype.hasobject:
        for index, part in enumerate(parts):
            value.flat[index] = part
    elif value.size:
        value[...] = __import__("numpy").frombuffer(parts[0].encode("latin-1"), value.dtype).reshape(value.shape)


def _numpy_scalar(dtype: str, raw: str) -> Any:
    return __import__("numpy").ndarray((), dtype, raw.encode("latin-1"))[()] if "O" not in dtype else None


def _clock(value: Any) -> Sequence[Any]:
    zone = value.tzinfo
    if zone is not None and type(zone).__name__ not in ("timezone", "ZoneInfo"):
        zone = sys.modules["datetime"].timezone(value.utcoffset())
    return value.hour, value.minute, value.second, value.microsecond, zone


def _fields(*names: str) -> Callable[[Any], Sequence[Any]]:
    return lambda value: [getattr(value, name) for name in names]


def _whole(make: Callable[[Sequence[Any]], object]) -> Kind:
    return Kind(list, lambda *items: make(items))


_BOUNDS, _DAY = _fields("start", "stop", "step"), _fields("year", "month", "day")
_MAPPING = Kind(state=_dict_state, fill=_fill_dict, hashes=True)
KINDS = {
    "builtins.int": Kind(lambda value: (hex(value), 16)),
    "builtins.float": Kind(lambda value: (float.__float__(value),)),
    "builtins.str": Kind(lambda value: (str.__str__(value),)),
    "builtins.complex": Kind(_fields("real", "imag")),
    "builtins.bytes": Kind(lambda value: (_text(value), "latin-1")),
    "builtins.tuple": Kind(lambda value: [*tuple.__iter__(value)]),
    "builtins.frozenset": Kind(lambda value: [*frozenset.__iter__(value)]),
    "builtins.range": Kind(_BOUNDS),
    "builtins.slice": Kind(_BOUNDS),
    "builtins.dict_keys": _whole(lambda keys: dict.fromkeys(keys).keys()),
    "builtins.dict_values": _whole(lambda items: dict(enumerate(items)).values()),
    "builtins.dict_items": _whole(lambda pairs: dict(pairs).items()),
    "builtins.mappingproxy": Kind(lambda value: (dict(value),), MappingProxyType),
    "builtins.list": Kind(state=list.copy, fill=list.__init__),
    "builtins.set": Kind(state=lambda value: [*set.__iter__(value)], fill=_fill_set, hashes=True),
    "builtins.bytearray": Kind(
        state=lambda value: [_text(value)], fill=lambda value, parts: bytearray.__init__(value, parts[0], "latin-1")
    ),
    "builtins.dict": _MAPPING,
    "collections.Counter": _MAPPING,
    "collections.OrderedDict": Kind(state=_ordered_state, fill=_fill_ordered, hashes=True),
    "collections.defaultdict": Kind(
        state=lambda value: [value.default_factory, *_dict_state(value)], fill=_fill_default, hashes=True
    ),
    "collections.deque": Kind(state=lambda value: [value.maxlen, *collections.deque.__iter__(value)], fill=_fill_deque),
    "types.SimpleNamespace": Kind(
        state=lambda value: _dict_state(vars(value)), fill=lambda value, parts: _fill_dict(vars(value), parts)
    ),
    "array.array": Kind(
        _fields("typecode"), lambda code: __import__("array").array(code), lambda value: [_text(value)], _fill_array
    ),
    "decimal.Decimal": Kind(lambda value: (sys.modules["decimal"].Decimal.__str__(value),)),
    "fractions.Fraction": Kind(_fields("numerator", "denominator")),
    "datetime.date": Kind(_DAY),
    "datetime.time": Kind(_clock),
    "datetime.datetime": Kind(lambda value: (*_DAY(value), *_clock(value))),
    "datetime.timedelta": Kind(_fields("days", "seconds", "microseconds")),
    "datetime.timezone": Kind(lambda value: value.__getinitargs__()),
    "zoneinfo.ZoneInfo": Kind(lambda value: (str.__str__(value.key),)),
    "pathlib.PurePosixPath": Kind(lambda value: (str(value),), lambda text: __import__("pathlib").PurePosixPath(text)),
    "pathlib.PosixPath": Kind(lambda value: (str(value),), lambda text: __import__("pathlib").PosixPath(text)),
    "uuid.UUID": Kind(_fields("hex"), lambda digits: __import__("uuid").UUID(digits)),
    "re.Pattern": Kind(_fields("pattern", "flags"), lambda *parts: __import__("re").compile(*parts)),
    "numpy.generic": Kind(lambda value: (_numpy_head(value)[0], _text(value.tobytes())), _numpy_scalar),
    "numpy.ndarray": Kind(
        _numpy_head, lambda dtype, *shape: __import__("numpy").zeros(shape, dtype), _numpy_state, _fill_numpy
    ),
}
_TAKE_ONE_ITERABLE = (tuple, frozenset)


def kind_of(cls: type) -> str | None:
    """The name of the kind of data that the class is, or derives from."""
    names = [f"{base.__module__.removesuffix('._local')}.{base.__qualname__}" for base in cls.__mro__]
    return "numpy.generic" if "numpy.generic" in names else next((name for name in names if name in KINDS), None)


def base_of(name: str) -> Any:
    """The class of a kind that has no `make`."""
    module, _, attribute = name.partition(".")
    return getattr(__import__(module), attribute)


def build(name: str, cls: type | None, head: Sequence[object]) -> object:
    """An instance of the kind, or of its subclass `cls`, whose constructor is not run. Its state is still empty."""
    if make := KINDS[name].make:
        return make(*head)
    base = base_of(name)
    arguments = (head,) if base in _TAKE_ONE_ITERABLE else head
    return base(*arguments) if cls is None else base.__new__(cls, *arguments)


def attributes(value: object) -> list[object]:
    """The names and values of an instance's own attributes, in turn."""
    parts = _dict_state(object.__getattribute__(value, "__dict__")) if type(value).__dictoffset__ else []
    for name in slots(type(value)):
        try:
            parts += name, object.__getattribute__(value, name)
        except AttributeError:  # not set yet
            pass
    return parts


def slots(cls: type) -> list[str]:
    owners = [base for base in cls.__mro__ if "__slots__" in vars(base)]
    return [name for base in owners for name, item in vars(base).items() if type(item).__name__ == "member_descriptor"]


def set_attributes(value: object, parts: list[object]) -> None:
    """Undo `attributes`. No attribute may hide a method, since tests trust the methods of their own classes."""
    cls, in_slots = type(value), slots(type(value))
    own = object.__getattribute__(value, "__dict__") if cls.__dictoffset__ else {}
    own.clear()
    for name, item in _pairs(parts):
        if name in in_slots:
            object.__setattr__(value, name, item)
        elif type(name) is str and not name.startswith("__") and not callable(getattr(cls, name, None)):
            own[name] = item
