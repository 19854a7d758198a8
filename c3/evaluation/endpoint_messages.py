"""Tool calls and their results in the messages of OpenAI's chat API."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence

from c3.environments.base import ToolCall, ToolResult
from c3.mas.call_formats import HERMES, results_as_text
from c3.mas.call_parsers import call_with_json
from c3.mas.chat_template import THINKING_FIELDS, ChatMessage, call_id
from c3.mas.encoding import usable, with_data_marked
from c3.mas.sampler import Prompt, Sample
from c3.verifiers.base import Message
from c3.verifiers.thinking import split_thinking, with_thinking_opened

# The server's tokenizer is unknown, so this is the markup of the common families.
_MARKUP = re.compile(
    r"<(?=[|\uff5c]|\w{1,40}\|>|/?(?:think|tool_call|tool_response|s|bos|eos|(?:start|end)_of_turn)>)"
    r"|\[(?=/?(?:INST|THINK|SYSTEM_PROMPT|TOOL_CALLS|TOOL_RESULTS|AVAILABLE_TOOLS)\])"
)


def joined(messages: Sequence[Message], is_thinking_opened: bool) -> str:
    """What stands in for the templated text, which only the server has."""
    text = "\n\n".join(message["content"] for message in messages)
    return with_thinking_opened(text) if is_thinking_opened else text


def opened(messages: Sequence[Message], data: Sequence[str]) -> tuple[ChatMessage, ...]:
    return tuple(with_data_marked(messages, data, _as_data))


def sent(prompt: Prompt) -> list[ChatMessage]:
    return list(prompt.history if isinstance(prompt.history, tuple) else prompt.messages)


def native_calls(message: ChatMessage) -> tuple[ToolCall, ...]:
    functions = [_fields(call.get("function")) for call in _tool_calls(message)]
    return tuple(call_with_json(str(each.get("name") or ""), each.get("arguments") or {}) for each in functions)


def with_calls(text: str, calls: Sequence[ToolCall]) -> str:
    """The text with its calls written out, so that a saved message can be read and replayed."""
    bodies = ({"name": call.name, "arguments": None if call.problem else call.arguments} for call in calls)
    written = (f"<tool_call>\n{json.dumps(body, ensure_ascii=False)}\n</tool_call>" for body in bodies)
    # A server may report calls for a message whose thinking was never closed.
    closed = f"{text}\n</think>\n" if split_thinking(text).cut_off else text
    return "\n".join(filter(None, [closed, *written]))


def calls(prompt: Prompt, sample: Sample) -> tuple[ToolCall, ...]:
    """A server leaves a call that it cannot read in the text, and the model should hear of it."""
    if not prompt.tools:
        return ()
    return native_calls(sample.message) if sample.message else HERMES.calls(sample.text, prompt.text, prompt.tools)


def extended(
    prompt: Prompt, sample: Sample, results: Sequence[ToolResult], user: str | None
) -> tuple[ChatMessage, ...]:
    earlier, made = sent(prompt), calls(prompt, sample)
    answer = usable(split_thinking(sample.text, prompt.text).answer)
    if not results or len(made) != len(results):
        reply = "\n\n".join(filter(None, [results_as_text(results), user]))
        return (*earlier, {"role": "assistant", "content": answer}, {"role": "user", "content": _as_data(reply)})
    # Some servers demand their own ids, signatures and thinking back with the calls.
    original = sample.message or {"content": answer.partition("<tool_call>")[0].rstrip()}
    tool_calls, replies = [], []
    for index, (call, result) in enumerate(zip(made, results, strict=True)):
        given = _tool_calls(original)[index] if sample.message else {}
        identifier = given.get("id") or call_id(len(earlier), index)
        function = {"name": call.name or "unknown", "arguments": json.dumps(call.arguments, ensure_ascii=False)}
        tool_calls.append({**given, "id": identifier, "type": "function", "function": function})
        replies.append({"role": "tool", "tool_call_id": identifier, "content": _as_data(result.content)})
    thinking = {name: original[name] for name in THINKING_FIELDS if original.get(name)}
    message = {"role": "assistant", "content": original["content"], **thinking, "tool_calls": tool_calls}
    return (*earlier, message, *replies, *([{"role": "user", "content": _as_data(user)}] if user else []))


def _as_data(text: str) -> str:
    """With a zero-width space inside its markup."""
    return _MARKUP.sub("\\g<0>\u200b", usable(text))


def _tool_calls(message: ChatMessage) -> list[Mapping[str, object]]:
    listed = message.get("tool_calls")
    return [_fields(call) for call in listed] if isinstance(listed, list) else []


def _fields(value: object) -> Mapping[str, object]:
    return value if isinstance(value, dict) else {}
