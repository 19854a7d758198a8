"""Finds the prompt in a row: plain text or chat messages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from c3.data.names import PROMPT_COLUMNS
from c3.data.published import is_for_a_trainer
from c3.errors import InputError
from c3.verifiers.base import Message, Row

_ROLES = {
    **{role: role for role in ("system", "user", "assistant", "tool")},
    **{"developer": "system", "human": "user", "gpt": "assistant"},
}


def prompt_columns(row: Row, order: Sequence[str] = PROMPT_COLUMNS) -> list[str]:
    """The row's columns that hold a prompt. The first is the one that is used."""
    names = [name for name in order if name in row and not (isinstance(row[name], str) and not row[name].strip())]
    if "query" in names and order[0] != "prompt" and _is_leetcode(row):
        return [name for name in names if name != "prompt"]  # LeetCodeDataset's `prompt` is a preamble of code.
    if len(names) > 1 and order[0] == PROMPT_COLUMNS[0] != names[0] and is_for_a_trainer(row):
        # A trainer reads the chat, which has its instructions. The other columns are left over from the source.
        return [name for name in names if isinstance(row[name], list)][:1] or names
    return names


def _is_leetcode(row: Row) -> bool:
    return "entry_point" in row and ("starter_code" in row or not str(row["entry_point"]).isidentifier())


def read_messages(row: Row, column: str) -> list[Message]:
    """The chat that `column` poses. A final assistant turn is a reference answer, so the model never sees it."""
    value = row[column]
    if isinstance(value, str):
        messages = [{"role": "user", "content": value.strip()}]
    elif isinstance(value, list):
        messages = [_message(item, f"{column}[{index}]") for index, item in enumerate(value)]
    else:
        raise InputError("a prompt must be text, or a list of messages with 'role' and 'content'", field=column)
    while messages and messages[-1]["role"] == "assistant":
        messages.pop()
    if not any(message["role"] == "user" and message["content"].strip() for message in messages):
        raise InputError("the chat has no user message with text in it", field=column)
    try:
        for message in messages:
            message["content"].encode()
    except UnicodeEncodeError:
        raise InputError("it holds half of a surrogate pair, which no tokenizer reads", field=column) from None
    return messages


def question_text(row: Row) -> str | None:
    """The row's prompt as plain text, or None if it has none."""
    columns = prompt_columns(row)
    return "\n\n".join(message["content"] for message in read_messages(row, columns[0])) if columns else None


def role_and_content(turn: Mapping[str, object]) -> tuple[str | None, object]:
    """A chat's turn in OpenAI's or ShareGPT's form, unchecked, for readers that must not refuse a row."""
    return _ROLES.get(str(turn.get("role", turn.get("from")))), turn.get("content", turn.get("value"))


def _message(item: object, field: str) -> Message:
    if not isinstance(item, dict):
        raise InputError("a message must be an object with 'role' and 'content'", field=field)
    fields = {key.casefold(): value for key, value in item.items() if value is not None}
    role = _ROLES.get(str(fields.get("role", fields.get("from"))).strip().casefold())
    if role is None:
        raise InputError("a message's 'role' must be system, user, assistant or tool", field=field)
    content = fields.get("content", fields.get("value"))
    if isinstance(content, list) and all(isinstance(part, dict) and part.get("type") == "text" for part in content):
        content = "".join(str(part.get("text", "")) for part in content)
    if not isinstance(content, str):
        raise InputError("a message's 'content' must be text; images and tool calls are not supported", field=field)
    return {"role": role, "content": content}
