"""The JSON Schema of the settings in a task file or a preset, made from the model."""

from __future__ import annotations

import math

from openrlhf.settings.catalog import ENTRIES, Entry


def settings_schema() -> dict[str, object]:
    """For editors. It knows dotted names and their aliases; nested ones and plugins' flags pass unchecked."""
    properties = {
        name: _schema(entry)
        for entry in ENTRIES.values()
        for name in (entry.name, entry.usage.alias)
        if name and entry.usage.in_files
    }
    return {"type": "object", "properties": dict(sorted(properties.items()))}


def _schema(entry: Entry) -> dict[str, object]:
    usage, default = entry.usage, list(entry.default) if isinstance(entry.default, tuple) else entry.default
    facts = {
        "description": f"a task does not take this setting: {usage.refused}" if usage.refused else entry.description,
        "default": None if default == math.inf else default,
        "minimum": usage.within.ge,
        "exclusiveMinimum": usage.within.gt,
        "maximum": usage.within.le,
    }
    return _values(entry) | {key: fact for key, fact in facts.items() if fact is not None}


def _values(entry: Entry) -> dict[str, object]:
    if entry.value_type is bool:
        return {"type": "boolean"}
    if entry.choices:
        return {"enum": [*entry.choices, *([None] if entry.default is None else [])]}
    is_list = entry.usage.metavar == "LIST"
    # Any value may be text: some YAML readers take 1e-6 for it, and a mapping may be given as JSON.
    accepted = {
        "object": entry.value_type is dict,
        "number": entry.value_type in (int, float) or is_list,
        "string": True,
        "array": entry.count is not None or is_list,
        "null": entry.default is None,
    }
    return {"type": [kind for kind, is_accepted in accepted.items() if is_accepted]}
