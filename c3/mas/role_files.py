"""Reads a role file."""

from __future__ import annotations

import re
from collections import deque
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints, ValidationError, field_validator

from c3.data.names import PROMPT_COLUMNS
from c3.data.paths import resolve_code, resolve_model
from c3.errors import InputError, nearest
from c3.mas.chat import load_chat
from c3.mas.roles import Agent, Role
from c3.mas.template import parse_template
from c3.tasks.documents import read_document
from c3.tasks.keys import Count

_ROLE_NAME = re.compile(r"\w[\w -]{0,63}")  # it names a folder and a metric
_Exact = Annotated[str, StringConstraints(strip_whitespace=False, min_length=1)]
_AS_WRITTEN = {
    *("with_answer", "mask_truncated", "share_thinking"),
    *("max_turns", "max_new_tokens", "temperature", "top_p", "top_k"),
}


def load_roles(path: str | Path) -> tuple[Role, ...]:
    """The roles of a file, in speaking order."""
    document = read_document(path)
    if not isinstance(document, list) or not document:
        raise InputError("a role file is a list of one or more roles, each with 'role' and 'prompt'", file=path)
    entries: dict[str, _Entry] = {}
    for row, raw in enumerate(document, 1):
        try:
            entry = _read_entry(raw)
        except InputError as error:
            raise error.at(path, row) from None
        if entry.role.casefold() in map(str.casefold, entries):
            raise InputError(f"two roles are named '{entry.role}'", file=path, row=row, field="role")
        entries[entry.role] = entry

    rows = {name: row for row, name in enumerate(entries, 1)}
    spelled = {name.casefold(): name for name in entries}
    for name, entry in entries.items():
        for field, others in (("depends_on", entry.depends_on), ("listens_to", entry.listens_to or [])):
            others[:] = [spelled.get(other.casefold(), other) for other in others]
            for unknown in (other for other in others if other not in entries):
                message = f"there is no role '{unknown}'. {nearest(unknown, entries)}"
                raise InputError(message, file=path, row=rows[name], field=field)

    roles: dict[str, Role] = {}
    for name in _speaking_order(entries, path):
        entry = entries[name]
        seen = {ancestor for parent in entry.depends_on for ancestor in (parent, *roles[parent].ancestors)}
        ancestors = tuple(other for other in roles if other in seen)
        try:
            roles[name] = _role(entry, ancestors, Path(path).absolute().parent)
        except InputError as error:
            raise error.at(path, rows[name]) from None
    return tuple(roles.values())


class _Entry(BaseModel, str_strip_whitespace=True):
    role: str
    prompt: str = Field(min_length=1)
    with_answer: bool = False
    depends_on: list[str] = []
    chat_template: str | None = None
    chat_template_kwargs: dict[str, object] | None = None
    stop: list[_Exact] | None = None
    mask_truncated: bool | None = None
    share_thinking: bool | None = None
    listens_to: list[str] | None = None
    private: list[str] = []
    stop_when: list[_Exact] = []
    tools: list[str] | None = None
    max_turns: Count | None = None
    max_new_tokens: Count | None = None
    temperature: float | None = Field(None, ge=0, allow_inf_nan=False)
    top_p: float | None = Field(None, gt=0, le=1)
    top_k: int | None = None
    frozen: bool | None = None
    model: str | None = Field(None, min_length=1)
    endpoint: str | None = Field(None, min_length=1)
    api_key_env: str | None = Field(None, min_length=1)

    @field_validator("stop", "stop_when", mode="before")
    @classmethod
    def _one_or_more(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("role")
    @classmethod
    def _is_plain(cls, name: str) -> str:
        if not _ROLE_NAME.fullmatch(name):
            raise ValueError("a role's name is 1 to 64 letters, digits, spaces, '_' or '-'")
        if name in ("question", "context"):
            raise ValueError(f"'{name}' is a placeholder, so it cannot name a role")
        return name

    @field_validator("depends_on", "listens_to", "private", "tools", mode="before")
    @classmethod
    def _as_list(cls, value: object) -> object:
        return [name for name in value.split(",") if name.strip()] if isinstance(value, str) else value


def _role(entry: _Entry, ancestors: tuple[str, ...], folder: Path) -> Role:
    placeholders = ["question", "context", *ancestors, *(f"{other}_output" for other in ancestors)]
    for column in entry.private:
        if column in placeholders or column in PROMPT_COLUMNS:
            raise InputError(f"'{column}' names the prompt or a teammate, which others see too", field="private")
    return Role(
        name=entry.role,
        prompt=parse_template(entry.prompt, [*placeholders, *entry.private]),
        ancestors=ancestors,
        listens_to=None if entry.listens_to is None else tuple(entry.listens_to),
        private=tuple(entry.private),
        stop_when=tuple(entry.stop_when),
        agent=_agent(entry, folder),
        chat=load_chat(entry.chat_template, entry.chat_template_kwargs, folder),
        stop=None if entry.stop is None else tuple(entry.stop),
        tools=None if entry.tools is None else tuple(resolve_code(tool, folder, "tools") for tool in entry.tools),
        **entry.model_dump(include=_AS_WRITTEN),
    )


def _agent(entry: _Entry, folder: Path) -> Agent | None:
    if entry.endpoint:
        if not entry.model or entry.frozen is False:
            raise InputError("a served role needs its 'model', and is never trained", field="endpoint")
        if entry.chat_template:
            raise InputError("an endpoint applies its own template", field="chat_template")
        return Agent(entry.model, entry.endpoint, entry.api_key_env)
    if entry.api_key_env:
        raise InputError("it has no effect without 'endpoint'", field="api_key_env")
    if entry.frozen:
        return Agent(entry.model and resolve_model(entry.model, folder))
    if entry.model:
        message = "add 'frozen': true or an 'endpoint'; the models of trained roles are in c3.models_by_role"
        raise InputError(message, field="model")
    if entry.temperature == 0:
        raise InputError("a trained role must sample, so it must be above 0", field="temperature")
    return None


def _read_entry(raw: object) -> _Entry:
    if not isinstance(raw, dict):
        raise InputError("a role is a mapping with 'role' and 'prompt'")
    spellings = {field.replace("_", ""): field for field in _Entry.model_fields} | {"name": "role"}
    values: dict[str, object] = {}
    for key, value in raw.items():
        field = spellings.get(re.sub(r"[\s_-]", "", str(key)).lower())
        if field is None:
            raise InputError(f"unknown key. {nearest(str(key), _Entry.model_fields)}", field=str(key))
        if value is not None and values.setdefault(field, value) != value:
            raise InputError(f"it gives '{field}' a second, different value", field=str(key))
    try:
        return _Entry.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(first["msg"].removeprefix("Value error, "), field=str(first["loc"][0])) from None


def _speaking_order(entries: dict[str, _Entry], path: str | Path) -> list[str]:
    """Kahn's algorithm, first in first out, with ties in file order."""
    waiting = {name: set(entry.depends_on) for name, entry in entries.items()}
    ready: deque[str] = deque()
    order: list[str] = []
    while waiting or ready:
        for name in [name for name, needs in waiting.items() if needs.issubset(order)]:
            ready.append(name)
            del waiting[name]
        if not ready:
            raise InputError(f"a cycle keeps {', '.join(waiting)} from speaking", file=path, field="depends_on")
        order.append(ready.popleft())
    return order
