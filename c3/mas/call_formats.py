"""The ways in which models write tool calls, and the text format for a model that has none."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from pydantic import JsonValue

from c3.environments.base import ToolCall, ToolResult, ToolSchema
from c3.mas import call_parsers as parsers
from c3.verifiers.base import Message
from c3.verifiers.thinking import split_thinking

_MOST_CALLS = 128


@dataclass(frozen=True)
class CallFormat:
    name: str
    parse: Callable[[str, Sequence[ToolSchema]], Iterator[ToolCall]]
    opening: str
    """What a template writes first for a message's calls."""
    closing: str
    """What it writes last, before the end of the turn."""

    def calls(self, text: str, prompt: str, tools: Sequence[ToolSchema]) -> tuple[ToolCall, ...]:
        # A call of gpt-oss is a message of its own, on any channel, and no final answer follows it.
        answer = text if self is HARMONY else split_thinking(text, prompt).answer
        calls = tuple(islice(self.parse(answer, tools), _MOST_CALLS + 1))
        if len(calls) > _MOST_CALLS:
            return (ToolCall(calls[0].name, problem=f"a message may hold at most {_MOST_CALLS} calls"),)
        return calls


def _python(name: str, opening: str, closing: str) -> CallFormat:
    return CallFormat(name, parsers.python_calls(opening, closing), opening, closing)


TEXT = _python("text", "<call>", "</call>")
HERMES = CallFormat("hermes", parsers.hermes, "<tool_call>", "</tool_call>")
HARMONY = CallFormat("harmony", parsers.harmony, " to=functions.", "}")
NATIVE_FORMATS = (
    HERMES,
    CallFormat("qwen_xml", parsers.qwen_xml, "<tool_call>", "</tool_call>"),
    CallFormat("glm", parsers.glm, "<tool_call>", "</tool_call>"),
    HARMONY,
    CallFormat("mistral", parsers.mistral, "[TOOL_CALLS]", "}"),
    CallFormat("mistral_list", parsers.mistral, "[TOOL_CALLS]", "}]"),
    CallFormat(
        "deepseek",
        parsers.deepseek,
        "<\uff5ctool\u2581calls\u2581begin\uff5c>",
        "<\uff5ctool\u2581calls\u2581end\uff5c>",
    ),
    CallFormat("gemma", parsers.gemma, "<|tool_call>", "<tool_call|>"),
    _python("lfm", "<|tool_call_start|>", "<|tool_call_end|>"),
    _python("olmo", "<function_calls>", "</function_calls>"),
    CallFormat("llama", parsers.llama, '{"name"', "}}"),
)


def with_tools_described(messages: Sequence[Message], tools: Sequence[ToolSchema]) -> list[Message]:
    """For the text format. The description comes first, so that a worked example in the system message follows it."""
    lines = ["You can call these tools:", *(_described(tool) for tool in tools)]
    lines.append('To call one, write <call>name(argument="value")</call> and stop. You will then get its result.')
    system = [message["content"] for message in messages[:1] if message["role"] == "system"]
    return [{"role": "system", "content": "\n\n".join(["\n".join(lines), *system])}, *messages[len(system) :]]


def results_as_text(results: Sequence[ToolResult]) -> str:
    return "\n".join(f"<result>{result.content}</result>" for result in results)


def _described(tool: ToolSchema) -> str:
    function = parsers.function_of(tool)
    schemas = parsers.parameters_of([tool], str(function.get("name")))
    parameters = function.get("parameters")
    required = parameters.get("required") if isinstance(parameters, dict) else None
    optional = [key for key in schemas if not isinstance(required, list) or key not in required]
    signature = ", ".join(f"{key}: {_type(schema)}{' = ...' * (key in optional)}" for key, schema in schemas.items())
    notes = [f"  {key}: {schema['description']}" for key, schema in schemas.items() if schema.get("description")]
    return "\n".join([f"{function.get('name')}({signature}): {function.get('description', '')}".rstrip(": "), *notes])


def _type(schema: Mapping[str, JsonValue]) -> str:
    """A plain type by its name, and any other by its schema."""
    shape = {key: value for key, value in schema.items() if key not in ("description", "title")}
    kind = shape.get("type", "any")
    return kind if isinstance(kind, str) and shape.keys() <= {"type"} else json.dumps(shape, ensure_ascii=False)
