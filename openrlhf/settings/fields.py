"""How a setting is declared: its default, description, range and other names."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar, cast

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

T = TypeVar("T")


class Section(BaseModel, frozen=True):
    """The settings that share a dotted prefix."""

    model_config = ConfigDict(extra="forbid", protected_namespaces=())


@dataclass(frozen=True)
class Range:
    words: str = ""
    ge: int | None = None
    gt: int | None = None
    le: int | None = None


UNBOUNDED = Range()
COUNT = Range("at least 1", ge=1)
NOT_NEGATIVE = Range("0 or more", ge=0)
POSITIVE = Range("above 0", gt=0)
SHARE = Range("from 0 to 1", ge=0, le=1)

NO_TASK = "it works only without --task"


@dataclass(frozen=True)
class Usage:
    """How a user gives a setting."""

    within: Range
    alias: str | None
    """A second flag, such as the C3 paper's."""
    old: str
    """Its names in OpenRLHF 0.9, separated by spaces. `{model}` stands for the first part of its dotted name."""
    negation: str | None
    """A flag in the same section that turns this switch off."""
    metavar: str | None
    refused: str | None
    """What to do instead, if a task does not take it."""
    in_files: bool


def setting(
    default: T,
    description: str,
    within: Range = UNBOUNDED,
    *,
    alias: str | None = None,
    old: str = "",
    negation: str | None = None,
    metavar: str | None = None,
    refused: str | None = None,
    in_files: bool = True,
    secret: bool = False,
) -> T:
    """A field of a section. The default is that of a run with a task; None often means that it is derived."""
    finite = False if within.words and isinstance(default, float) else None
    field = Field(
        description=description,
        default=cast(object, default),
        ge=within.ge,
        gt=within.gt,
        le=within.le,
        allow_inf_nan=finite,
        repr=not secret,
    )
    info = cast(FieldInfo, field)
    info.metadata.append(Usage(within, alias, old, negation, metavar, refused, in_files))
    return cast(T, info)
