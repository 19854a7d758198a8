"""The copies of task and role files that a run keeps: the user's own text, less its secrets."""

from __future__ import annotations

import gzip
import io
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import yaml

from openrlhf.run_folder.redaction import REDACTED, is_secret_name, redact_text
from openrlhf.run_folder.text import text_stream


def redacted_copy(path: Path, secrets: Iterable[str]) -> str:
    """The text of a YAML or JSON file, comments included, with each secret replaced where it stands."""
    text = _read_text(path)
    hidden = {
        (node.start_mark.index, node.end_mark.index): node.value
        for name, node in _scalars(text)
        if is_secret_name(re.sub(r"\[\d+\]$", "", name)) and _is_set(node)
    }
    for start, end in sorted(hidden, reverse=True):
        trailing_space = text[start:end][len(text[start:end].rstrip()) :]
        text = f'{text[:start]}"{REDACTED}"{trailing_space}{text[end:]}'
    return redact_text(text, [*secrets, *hidden.values()])


def flat_values(text: str) -> dict[str, str]:
    """A document's values by dotted key, so that comments, quoting and key order make no difference."""
    return {name: node.value for name, node in _scalars(text)}


def _read_text(path: Path) -> str:
    raw = path.read_bytes()
    raw = gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw
    text = text_stream(io.BufferedReader(io.BytesIO(raw))).read()
    try:
        yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.YAMLError:
        # JSON has a few forms that YAML lacks, such as indenting with tabs.
        return json.dumps(json.loads(text), indent=2) + "\n"
    return text


def _scalars(text: str) -> Iterator[tuple[str, yaml.ScalarNode]]:
    return _walk("", yaml.compose(text, Loader=yaml.SafeLoader))


def _walk(name: str, node: yaml.Node | None) -> Iterator[tuple[str, yaml.ScalarNode]]:
    if isinstance(node, yaml.MappingNode):
        for key, child in node.value:
            yield from _walk(f"{name}.{key.value}" if name else str(key.value), child)
    elif isinstance(node, yaml.SequenceNode):
        for index, child in enumerate(node.value):
            yield from _walk(f"{name}[{index}]", child)
    elif isinstance(node, yaml.ScalarNode):
        yield name, node


def _is_set(node: yaml.ScalarNode) -> bool:
    return bool(node.value) and not node.tag.endswith((":null", ":bool"))
