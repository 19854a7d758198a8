"""The border with upstream's code, which takes its settings as nested namespaces and changes them as it goes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from types import SimpleNamespace

from openrlhf.run_folder.redaction import redact_config
from openrlhf.settings import Settings, flat


def upstream_namespace(args: Settings, overrides: Mapping[str, object] | None = None) -> SimpleNamespace:
    """A copy of its own for upstream, with lists as its parser makes them."""
    root = SimpleNamespace()
    for name, value in {**flat(args), **(overrides or {})}.items():
        *sections, leaf = name.split(".")
        node = root
        for section in sections:
            node = vars(node).setdefault(section, SimpleNamespace())
        setattr(node, leaf, list(value) if isinstance(value, tuple) else value)
    return root


def public_config(namespace: SimpleNamespace) -> dict[str, object]:
    """Upstream's settings by their dotted names, as they may be printed or uploaded."""
    return redact_config(dict(_leaves(namespace, "")))


def _leaves(namespace: SimpleNamespace, prefix: str) -> Iterator[tuple[str, object]]:
    for key, value in vars(namespace).items():
        yield from _leaves(value, f"{prefix}{key}.") if isinstance(value, SimpleNamespace) else [(prefix + key, value)]
