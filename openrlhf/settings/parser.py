"""The trainer's flags, made from the model. Plugins add theirs to the same parser."""

from __future__ import annotations

import argparse
import json
from typing import NoReturn

from openrlhf.settings.catalog import ENTRIES
from openrlhf.utils.errors import UsageError

_WITHOUT_TASK = "only without a task"
_METAVARS: dict[type, str] = {int: "N", float: "X", str: "TEXT", dict: "JSON"}


def json_mapping(text: str) -> dict[str, object]:
    """The type of a flag that takes a mapping: JSON on a command line, and a plain mapping in a file."""
    if not isinstance(mapping := json.loads(text), dict):
        raise ValueError(text)
    return mapping


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="python -m openrlhf.cli.train_ppo_ray", usage="%(prog)s --task FILE [FLAG ...]")
    headings = dict.fromkeys([*(entry.heading for entry in ENTRIES.values()), _WITHOUT_TASK])
    groups = {heading: parser.add_argument_group(heading) for heading in headings}
    for entry in ENTRIES.values():
        usage, description = entry.usage, entry.description.replace("%", "%%")
        add = groups[_WITHOUT_TASK if usage.refused else entry.heading].add_argument
        flags = [f"--{name}" for name in (entry.name, usage.alias) if name]
        if entry.value_type is bool:
            add(*flags, action="store_true", default=entry.default, help=description)
        else:
            add(
                *flags,
                type=json_mapping if entry.value_type is dict else entry.value_type,
                nargs=entry.count,
                choices=entry.choices,
                default=entry.default,
                metavar=usage.metavar or (None if entry.choices else _METAVARS[entry.value_type]),
                help=description,
            )
        if usage.negation:
            negation = f"--{entry.name.rpartition('.')[0]}.{usage.negation}"
            add(negation, dest=entry.name, action="store_false", help=f"turn {entry.name} off")
    return parser
