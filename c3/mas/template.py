"""Role prompts with placeholders. Teammates' text is filled in once and never read as a template."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from c3.errors import InputError, nearest

_CHAT_MARKUP = re.compile(r"<\|im_(?:start|end)\|>")
_SYSTEM_HEADER = re.compile(r"\A\s*system[ \t]*(?::|\r?\n)", re.IGNORECASE)
_BRACED = re.compile(r"\{([^{}]*)\}")
_LOOKS_LIKE_A_NAME = re.compile(r"[^\W\d][\w-]*")
_ENDS_IN_LATEX_COMMAND = re.compile(r"\\[A-Za-z]+(?:\{[^{}]*\})*\Z")


@dataclass(frozen=True)
class Placeholder:
    name: str


@dataclass(frozen=True)
class Template:
    parts: tuple[str | Placeholder, ...]

    def __contains__(self, name: str) -> bool:
        return Placeholder(name) in self.parts

    def fill(self, values: Mapping[str, str]) -> str:
        return "".join(part if isinstance(part, str) else values[part.name] for part in self.parts).strip()


def parse_template(prompt: str, names: Collection[str]) -> Template:
    """`{name}` is a placeholder, a pair `{{...}}` gives `{...}`, and all other braces are text."""
    text = _SYSTEM_HEADER.sub("", _CHAT_MARKUP.sub("", prompt))
    parts: list[str | Placeholder] = []
    opened: list[int | None] = []  # for each open brace, the part that holds it if it is doubled
    position = 0
    while position < len(text):
        braced = _BRACED.match(text, position)
        if braced and _is_placeholder(braced[1].strip(), names, before=text[:position]):
            parts.append(Placeholder(braced[1].strip()))
            position = braced.end()
            continue
        piece = "{{" if text.startswith("{{", position) else text[position]
        if piece in ("{", "{{"):
            opened.append(len(parts) if piece == "{{" else None)
        elif piece == "}" and opened and (doubled := opened.pop()) is not None:
            if text.startswith("}}", position):
                parts[doubled] = "{"
                position += 1
            else:
                opened.append(None)
        parts.append(piece)
        position += len(piece)
    return Template(_merged(parts))


def _is_placeholder(name: str, names: Collection[str], before: str) -> bool:
    if name in names:
        return True
    if not _LOOKS_LIKE_A_NAME.fullmatch(name) or _ENDS_IN_LATEX_COMMAND.search(before):
        return False
    raise InputError(
        f"unknown placeholder {{{name}}}. {nearest(name, names)} A role can name only the question, the context, "
        f"its ancestors in depends_on and its private columns. For literal braces, write {{{{{name}}}}}.",
        field="prompt",
    )


def _merged(parts: list[str | Placeholder]) -> tuple[str | Placeholder, ...]:
    merged: list[str | Placeholder] = []
    for part in parts:
        if isinstance(part, str) and merged and isinstance(merged[-1], str):
            merged[-1] += part
        else:
            merged.append(part)
    return tuple(merged)
