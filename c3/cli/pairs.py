"""Reads repeated KEY=VALUE flags."""

from __future__ import annotations

import re

from c3.errors import InputError


def parse_pairs(pairs: list[str] | None, flag: str) -> dict[str, str]:
    parsed: dict[str, str] = {}
    for pair in pairs or ():
        key, _, value = (part.strip() for part in pair.partition("="))
        if not key or not value:
            raise InputError(f"{flag} takes KEY=VALUE, not '{pair}'")
        if parsed.setdefault(key, value) != value:
            raise InputError(f"{flag} gives '{key}' twice")
    return parsed


def with_flags(error: InputError) -> InputError:
    """For a command that has no task file, where the fix is a flag and not a key."""
    return InputError(flags_for_keys(error.message), file=error.file, row=error.row, field=error.field)


def flags_for_keys(message: str) -> str:
    message = re.sub(r"`columns: \{(\w+): (\w+)\}`", r"--column \1=\2", message)
    message = re.sub(r"`data_sources: \{(.+?): (\w+)\}`", r"--source \1=\2", message)
    message = re.sub(r"`answer_as: (\w+)`", r"--verifier choice --option answer_as=\1", message)
    return message.replace("`verifier` in the task", "--verifier")
