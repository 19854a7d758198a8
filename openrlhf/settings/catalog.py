"""Each setting of the model under its dotted name, with what flags, help and the schema are made from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

from pydantic import ValidationError

from openrlhf.settings.fields import Section, Usage
from openrlhf.settings.model import Settings


@dataclass(frozen=True)
class Entry:
    name: str
    section: type[Section]
    heading: str
    annotation: object
    default: object
    description: str
    usage: Usage

    @property
    def old_names(self) -> list[str]:
        return self.usage.old.format(model=self.name.partition(".")[0]).split()

    @property
    def _kinds(self) -> list[object]:
        is_union = get_origin(self.annotation) in (Union, UnionType)
        return [kind for kind in (get_args(self.annotation) if is_union else [self.annotation]) if kind is not NoneType]

    @property
    def choices(self) -> tuple[str, ...] | None:
        return get_args(self._kinds[-1]) if get_origin(self._kinds[-1]) is Literal else None

    @property
    def value_type(self) -> type:
        """Of the value, or of each item of a list."""
        kind = self._kinds[-1]
        item = get_args(kind)[0] if get_origin(kind) is tuple else str if self.choices else get_origin(kind) or kind
        assert isinstance(item, type), self.name
        return item

    @property
    def count(self) -> int | str | None:
        """How many values it takes, as argparse's `nargs`."""
        if get_origin(self._kinds[-1]) is not tuple:
            return None
        items = get_args(self._kinds[-1])
        return len(items) if ... not in items else "*" if len(self._kinds) > 1 else "+"

    def is_in_range(self, value: object) -> bool:
        if not self.usage.within.words:
            return True
        try:
            self.section.model_validate({self.name.rpartition(".")[2]: value})
        except ValidationError:
            return False
        return True


def _entries(section: type[Section], prefix: str, heading: str) -> Iterator[Entry]:
    for key, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from _entries(type(field.default), f"{prefix}{key}.", field.title or heading)
        else:
            (usage,) = (each for each in field.metadata if isinstance(each, Usage))
            yield Entry(prefix + key, section, heading, field.annotation, field.default, field.description or "", usage)


ENTRIES = {entry.name: entry for entry in _entries(Settings, "", "the run")}
