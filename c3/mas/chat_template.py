"""A chat template, and what rendering a made-up conversation shows of how it treats tools and thinking."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from jinja2 import TemplateError, TemplateSyntaxError

from c3.environments.base import ToolCall, ToolSchema
from c3.errors import InputError
from c3.mas.call_formats import NATIVE_FORMATS, TEXT, CallFormat
from c3.mas.chat import Chat

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

ChatMessage = Mapping[str, object]
THINKING_FIELDS = ("reasoning_content", "reasoning", "thinking")
_QUESTION = {"role": "user", "content": "?"}
_PROBE: ToolSchema = {
    "type": "function",
    "function": {
        "name": "probe",
        "description": "probed tool",
        "parameters": {"type": "object", "properties": {"x": {"type": "string", "description": "x"}}, "required": []},
    },
}


class ChatTemplate:
    def __init__(self, tokenizer: PreTrainedTokenizerBase, chat: Chat) -> None:
        self._tokenizer, self._chat = tokenizer, chat
        self.exists = bool(chat.template or tokenizer.chat_template)

    def render(self, messages: Sequence[ChatMessage], tools: Sequence[ToolSchema] = (), *, prompt: bool = True) -> str:
        if not self.exists:
            return "\n\n".join(str(message["content"]) for message in messages)
        chat = self._chat
        options = {**chat.kwargs, "chat_template": chat.template, "tokenize": False, "add_generation_prompt": prompt}
        if tools:
            options["tools"] = [dict(tool) for tool in tools]
        try:
            return str(self._tokenizer.apply_chat_template(list(messages), **options))
        except TemplateSyntaxError as error:
            raise InputError(f"line {error.lineno} of the chat template: {error}", file=chat.file) from error
        except TemplateError as error:
            if [message["role"] for message in messages[:2]] != ["system", "user"]:
                raise InputError(f"the model's chat template refuses a prompt: {error}", file=chat.file) from error
        # Some templates, such as Gemma's, have no system role.
        system, user, *rest = messages
        joined = {"role": "user", "content": f"{system['content']}\n\n{user['content']}"}
        return self.render([joined, *rest], tools, prompt=prompt)

    @cached_property
    def format(self) -> CallFormat:
        """The native format that reads back the call that the template writes, or else the text format."""
        if "probed tool" not in self._probe([_QUESTION], [_PROBE]):
            return TEXT
        text = self._probe_call()
        for each in NATIVE_FORMATS if "probed result" in text else ():
            span = calls_span(text, each, "probed value", "probed value")
            if span and list(each.parse(text[slice(*span)], [_PROBE])) == [ToolCall("probe", {"x": "probed value"})]:
                return each
        print("warning: the chat template's tool calls cannot be read, so the text format is used", file=sys.stderr)
        return TEXT

    @cached_property
    def has_thinking_field(self) -> bool:
        """Otherwise it takes a message's thinking as part of its content."""
        thinking = dict.fromkeys(THINKING_FIELDS, "probed thought")
        answered = self._probe([_QUESTION, {"role": "assistant", "content": "!", **thinking}], prompt=False)
        return "probed thought" in answered + self._probe_call(**thinking)

    def calling(self, names: Sequence[str], values: Sequence[str], turn: int) -> list[dict[str, object]]:
        """Stand-ins for a message's `tool_calls`."""
        calls = enumerate(zip(names, values, strict=True))
        return [_call(name, value, call_id(turn, i), self._takes_arguments_as_text) for i, (name, value) in calls]

    @cached_property
    def _takes_arguments_as_text(self) -> bool:
        call = _call("probe", "x", call_id(0, 0), as_text=False)
        return not self._probe([_QUESTION, {"role": "assistant", "content": "", "tool_calls": [call]}], [_PROBE])

    def _probe_call(self, **fields: str) -> str:
        call = {"role": "assistant", "content": "", "tool_calls": self.calling(["probe"], ["probed value"], 0)}
        result = {"role": "tool", "name": "probe", "tool_call_id": call_id(0, 0), "content": "probed result"}
        return self._probe([_QUESTION, {**call, **fields}, result], [_PROBE])

    def _probe(self, messages: Sequence[ChatMessage], tools: Sequence[ToolSchema] = (), *, prompt: bool = True) -> str:
        try:
            return self.render(messages, tools, prompt=prompt)
        except (InputError, TypeError):  # Jinja raises TypeError when a template adds an object to text.
            return ""


def call_id(turn: int, index: int) -> str:
    """Mistral's templates demand nine letters or digits."""
    return f"c{turn % 10**5:05}{index % 10**3:03}"


def calls_span(text: str, call_format: CallFormat, first_value: str, last_value: str) -> tuple[int, int] | None:
    """Where a template wrote the calls whose first and last arguments are these."""
    first, last = text.find(first_value), text.find(last_value)
    start, end = text.rfind(call_format.opening, 0, max(first, 0)), text.find(call_format.closing, max(last, 0))
    return (start, end + len(call_format.closing)) if min(first, last, start, end) >= 0 else None


def _call(name: str, value: str, identifier: str, as_text: bool) -> dict[str, object]:
    arguments = f'{{"x": "{value}"}}' if as_text else {"x": value}
    return {"type": "function", "id": identifier, "function": {"name": name, "arguments": arguments}}
