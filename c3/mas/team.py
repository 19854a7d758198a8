"""Role files: who speaks, in what order, who sees whom, and whose answer is judged."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, Field, StringConstraints, ValidationError, field_validator

from c3.data.documents import read_document
from c3.errors import InputError, nearest
from c3.mas.chat import Chat, load_chat
from c3.mas.cleaning import clean_math
from c3.mas.template import Template, parse_template
from openrlhf.settings import Settings

if TYPE_CHECKING:
    from c3.integration.marl_specs import Task

_ROLE_NAME = re.compile(r"\w[\w -]{0,63}")  # it names a folder and a metric


@dataclass(frozen=True)
class Role:
    name: str
    prompt: Template | None = None
    """None for the lone agent, which sees a question's messages as they are."""
    with_answer: bool = False
    ancestors: tuple[str, ...] = ()
    """The roles whose outputs it sees, in speaking order."""
    chat: Chat | None = None
    stop: tuple[str, ...] | None = None
    mask_truncated: bool | None = None
    share_thinking: bool | None = None
    """These four are None where the role leaves them to the task."""


@dataclass(frozen=True)
class Team:
    roles: tuple[Role, ...] = (Role("policy"),)
    """In speaking order."""
    reward_mode: str | None = None
    """`strict`, `vote_binary` or `avg_per_answer`. None judges the last answer."""
    cleans_math: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(role.name for role in self.roles)

    @property
    def judged(self) -> tuple[str, ...]:
        """The roles whose messages go to the verifier."""
        answering = tuple(role.name for role in self.roles if role.with_answer) or self.names[-1:]
        if self.reward_mode is None:
            return answering[-1:]
        return answering[:1] if self.reward_mode == "strict" else answering

    def clean(self, text: str) -> str:
        """A message as teammates and the verifier read it."""
        return clean_math(text, self.names) if self.cleans_math else text

    def under(self, args: Settings) -> Team:
        """With the task's settings for whatever its roles leave open."""
        try:
            chat = load_chat(args.data.chat_template, args.data.chat_template_kwargs, Path(args.task).parent)
        except InputError as error:
            raise error.at(args.task) from None
        roles = (
            replace(
                role,
                chat=role.chat.over(chat) if role.chat else chat,
                stop=tuple((args.rollout.stop or ()) if role.stop is None else role.stop) or None,
                mask_truncated=args.algo.mask_truncated if role.mask_truncated is None else role.mask_truncated,
                share_thinking=(args.c3.share_thinking if role.share_thinking is None else role.share_thinking) or None,
            )
            for role in self.roles
        )
        return replace(self, roles=tuple(roles))


def load_team(task: Task) -> Team:
    """The task's team. Without a role file it is one role, `policy`."""
    environment = task.environment
    is_math = environment.env_name == "MathEnv"
    has_mode = is_math or "reward_mode" in environment.model_fields_set
    roles = Team().roles if task.roles_path is None else load_roles(task.roles_path)
    return Team(roles, environment.reward_mode if has_mode else None, cleans_math=is_math)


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
        entry.depends_on = [spelled.get(other.casefold(), other) for other in entry.depends_on]
        for unknown in (other for other in entry.depends_on if other not in entries):
            message = f"there is no role '{unknown}'. {nearest(unknown, entries)}"
            raise InputError(message, file=path, row=rows[name], field="depends_on")

    roles: dict[str, Role] = {}
    for name in _speaking_order(entries, path):
        entry = entries[name]
        seen = {ancestor for parent in entry.depends_on for ancestor in (parent, *roles[parent].ancestors)}
        ancestors = tuple(other for other in roles if other in seen)
        placeholders = ["question", "context", *ancestors, *(f"{other}_output" for other in ancestors)]
        try:
            prompt = parse_template(entry.prompt, placeholders)
            chat = load_chat(entry.chat_template, entry.chat_template_kwargs, Path(path).absolute().parent)
            stop = None if entry.stop is None else tuple(entry.stop)
            roles[name] = Role(
                name, prompt, entry.with_answer, ancestors, chat, stop, entry.mask_truncated, entry.share_thinking
            )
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
    stop: list[Annotated[str, StringConstraints(strip_whitespace=False, min_length=1)]] | None = None
    mask_truncated: bool | None = None
    share_thinking: bool | None = None

    @field_validator("stop", mode="before")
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

    @field_validator("depends_on", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return [name for name in value.split(",") if name.strip()] if isinstance(value, str) else value


def _read_entry(raw: Any) -> _Entry:
    if not isinstance(raw, dict):
        raise InputError("a role is a mapping with 'role' and 'prompt'")
    spellings = {field.replace("_", ""): field for field in _Entry.model_fields} | {"name": "role"}
    values: dict[str, Any] = {}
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
