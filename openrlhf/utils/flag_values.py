"""The two shapes of the trainer's settings: nested namespaces, and a flat mapping of dotted flags."""

from __future__ import annotations

import functools
from argparse import Namespace
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from openrlhf.utils.config import hierarchize
from openrlhf.utils.run_metadata import redact_config


def nested(flags: Mapping[str, Any]) -> SimpleNamespace:
    # Upstream would turn a value that is a mapping into a section too.
    args: SimpleNamespace = hierarchize(Namespace(**dict.fromkeys(flags)))
    assign(args, flags)
    return args


def flat(settings: Mapping[str, Any] | SimpleNamespace, prefix: str = "") -> dict[str, Any]:
    flags: dict[str, Any] = {}
    for key, value in (settings if isinstance(settings, Mapping) else vars(settings)).items():
        if isinstance(value, SimpleNamespace):
            flags |= flat(value, f"{prefix}{key}.")
        else:
            flags[f"{prefix}{key}"] = value
    return flags


def assign(args: SimpleNamespace, flags: Mapping[str, Any]) -> None:
    for name, value in flags.items():
        *sections, leaf = name.split(".")
        setattr(functools.reduce(getattr, sections, args), leaf, value)


def public_config(args: SimpleNamespace) -> dict[str, Any]:
    """The settings as they may be printed, stored or uploaded."""
    return redact_config(flat(args))
