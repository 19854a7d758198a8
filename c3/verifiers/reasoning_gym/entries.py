"""A row of reasoning-gym's: `question`, `answer`, and `metadata` that names its generator."""

from __future__ import annotations

import json
from typing import NamedTuple

from c3.errors import InputError
from c3.verifiers.base import Row
from c3.verifiers.reasoning_gym.guards import restates
from c3.verifiers.row_fields import nested, scalar_text

GENERATOR_OPTIONS = "generator_options"
_EXAMPLES = ("example_correct_answer", "example_answer", "possible_answer")


class Entry(NamedTuple):
    name: str
    gold: str | None
    """None where a generator has many right answers, and only checks them."""
    metadata: dict[str, object]
    options: dict[str, object]

    @property
    def reference(self) -> str | None:
        """A right answer, if the row holds one."""
        example = next((self.metadata[name] for name in _EXAMPLES if self.metadata.get(name)), None)
        text = self.gold or (example if isinstance(example, str | None) else json.dumps(example))
        return None if text is None or restates(self.name, text, self.metadata) else text


def generator_name(row: Row) -> str | None:
    metadata = row.get("metadata")
    if isinstance(metadata, str) and "source_dataset" in metadata:
        metadata = nested(metadata)
    # Other data sets have a `source_dataset` too, but no index beside it.
    if not isinstance(metadata, dict) or not ("source_index" in metadata or "source_idx" in metadata):
        return None
    name = metadata.get("source_dataset")
    return name if isinstance(name, str) else None


def read_entry(row: Row) -> Entry:
    metadata, options = nested(row.get("metadata")), nested(row.get(GENERATOR_OPTIONS) or {})
    if not isinstance(metadata, dict) or not isinstance(name := metadata.get("source_dataset"), str):
        raise InputError(
            "it should be reasoning-gym's, with the generator's name in `source_dataset`", field="metadata"
        )
    if not isinstance(options, dict):
        raise InputError(f"expected the generator's options, not {options!r:.80}", field=GENERATOR_OPTIONS)
    given = {option: value for option, value in options.items() if value is not None}
    return Entry(name, scalar_text(row.get("answer")) or None, metadata, given)
