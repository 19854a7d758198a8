"""Reads and copies settings by their dotted names."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

from openrlhf.settings.fields import Section
from openrlhf.settings.model import Settings

T = TypeVar("T")
S = TypeVar("S", bound=Section)


def flat(section: Section, prefix: str = "") -> dict[str, object]:
    values: dict[str, object] = {}
    for key, value in vars(section).items():
        values |= flat(value, f"{prefix}{key}.") if isinstance(value, Section) else {prefix + key: value}
    return values


def from_flags(values: Mapping[str, object]) -> Settings:
    """From flags that have been read and checked. Those that the model does not know are plugins'."""
    return _copied(Settings(), values)


def updated(args: Settings, values: Mapping[str, object]) -> Settings:
    """A copy with values that we have derived. Ranges are for users' values, and do not apply."""
    unknown = values.keys() - flat(args).keys()
    assert not unknown, f"there are no such settings: {sorted(unknown)}"
    return _copied(args, values)


def settled(value: T | None) -> T:
    """A setting that is derived, read where that has happened."""
    assert value is not None, "a setting was read before it was derived"
    return value


def _copied(section: S, values: Mapping[str, object]) -> S:
    own: dict[str, object] = {}
    inner: dict[str, dict[str, object]] = {}
    for name, value in values.items():
        key, _, rest = name.partition(".")
        if rest:
            inner.setdefault(key, {})[rest] = value
        else:
            own[key] = tuple(value) if isinstance(value, list) and key in type(section).model_fields else value
    for key, changes in inner.items():
        own[key] = _copied(vars(section).get(key) or Section(), changes)
    return section.model_copy(update=own)
