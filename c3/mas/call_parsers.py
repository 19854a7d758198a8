"""Reads tool calls out of a model's answer. What a model writes never raises: it gives a call with a `problem`."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from pydantic import JsonValue

from c3.environments.base import ToolCall, ToolSchema

Tools = Sequence[ToolSchema]
_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
_JSON = json.JSONDecoder(strict=False)  # Models write raw newlines in the strings that hold code.
_NAME = re.compile(r"\s*+([\w.-]{0,128})")
_DEEPEST = 64


def function_of(tool: ToolSchema) -> Mapping[str, JsonValue]:
    return _mapping(tool.get("function", dict(tool)))


def parameters_of(tools: Tools, name: str) -> dict[str, Mapping[str, JsonValue]]:
    function = next((each for each in map(function_of, tools) if each.get("name") == name), {})
    properties = _mapping(_mapping(function.get("parameters")).get("properties"))
    return {key: _mapping(schema) for key, schema in properties.items()}


def call_with_json(name: str, arguments: object) -> ToolCall:
    """`arguments` is an object, or JSON text that starts with one."""
    return _checked(name, lambda: _leading_json(arguments.strip() or "{}") if isinstance(arguments, str) else arguments)


def hermes(text: str, tools: Tools) -> Iterator[ToolCall]:
    position = 0
    while (start := text.find("<tool_call>", position)) >= 0:
        position = start + len("<tool_call>")
        calls, position = _json_calls(text, position)
        yield from calls


def llama(text: str, tools: Tools) -> Iterator[ToolCall]:
    """A call has no tag, so an answer that is some other JSON must not be taken for one."""
    _, tag, tagged = text.partition("<|python_tag|>")
    if tag or (re.match(r'\s*\{\s*"(?:name|type)"', text) and re.search(r'"(?:parameters|arguments)"\s*:', text)):
        yield _json_calls(tagged if tag else text, 0)[0][0]


def mistral(text: str, tools: Tools) -> Iterator[ToolCall]:
    for block in text.split("[TOOL_CALLS]")[1:]:
        name, tag, arguments = block.partition("[ARGS]")
        yield from [call_with_json(_name(name), arguments)] if tag else _json_calls(block, 0)[0]


def harmony(text: str, tools: Tools) -> Iterator[ToolCall]:
    for message in text.split("<|start|>assistant"):
        header, _, arguments = message.partition("<|message|>")
        if recipient := re.search(r"\bto=(?:functions\.)?([\w.-]{1,128})", header if "<|channel|>" in header else ""):
            yield call_with_json(recipient[1], arguments)
            return


def deepseek(text: str, tools: Tools) -> Iterator[ToolCall]:
    for block in text.split("<\uff5ctool\u2581call\u2581begin\uff5c>")[1:]:
        name, _, arguments = block.partition("<\uff5ctool\u2581sep\uff5c>")
        if name == "function" and not arguments.startswith("{"):  # Before V3.1, the name followed the separator.
            name, _, arguments = arguments.partition("```json")
        yield call_with_json(_name(name), arguments)


def qwen_xml(text: str, tools: Tools) -> Iterator[ToolCall]:
    # Qwen3-Coder often leaves out the opening <tool_call>.
    if "<tool_call>" in text and "<function=" not in text:
        yield ToolCall("", problem="the call names no function, as in <function=NAME>")
    for block, is_closed in _blocks(text, "<function=", "</function>"):
        pairs = [(body.partition(">"), closed) for body, closed in _blocks(block, "<parameter=", "</parameter>")]
        values = {key.strip(): value.removeprefix("\n").removesuffix("\n") for (key, _, value), _ in pairs}
        yield _call_with_texts(_name(block), values, tools, is_closed and all(closed for _, closed in pairs))


def glm(text: str, tools: Tools) -> Iterator[ToolCall]:
    for block, is_closed in _blocks(text, "<tool_call>", "</tool_call>"):
        pairs = list(_blocks(block, "<arg_key>", "</arg_value>"))
        values = {body.partition("</arg_key>")[0].strip(): body.partition("<arg_value>")[2] for body, _ in pairs}
        is_whole = is_closed and all(closed and "<arg_value>" in body for body, closed in pairs)
        yield _call_with_texts(_name(block), values, tools, is_whole)


def gemma(text: str, tools: Tools) -> Iterator[ToolCall]:
    for block, _ in _blocks(text, "<|tool_call>", "<tool_call|>"):
        name, brace, arguments = block.removeprefix("call:").partition("{")
        # It is JSON with bare keys, whose strings lie unescaped between two of one token.
        pieces = (brace + arguments).split('<|"|>')
        pieces[1::2] = map(json.dumps, pieces[1::2])
        pieces[::2] = (re.sub(r"([{,]\s*+)([\w.-]++)\s*:", r'\1"\2":', piece) for piece in pieces[::2])
        yield call_with_json(_name(name), "".join(pieces))


def python_calls(opening: str, closing: str) -> Callable[[str, Tools], Iterator[ToolCall]]:
    """Calls in Python's syntax between two tags. JSON serves too, since many models know only that."""

    def parse(text: str, tools: Tools) -> Iterator[ToolCall]:
        for block, _ in _blocks(text, opening, closing):
            yield from _json_calls(block, 0)[0] if re.match(r"[\s\[]*+\{", block) else _python_block(block, tools)

    return parse


def _python_block(block: str, tools: Tools) -> list[ToolCall]:
    try:
        statements = ast.parse(block.strip()).body
    except _UNREADABLE:
        statements = []
    values = [each.value if isinstance(each, ast.Expr) else each for each in statements]
    nodes = [node for value in values for node in (value.elts if isinstance(value, ast.List) else [value])]
    calls = [node for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)]
    if not calls or len(calls) < len(nodes):
        return [ToolCall(_name(block), problem='a call must have the form name(argument="value")')]
    return [_python_call(call, tools) for call in calls]


def _python_call(call: ast.Call, tools: Tools) -> ToolCall:
    name = ast.unparse(call.func)
    keys = list(parameters_of(tools, name))
    is_known = any(function_of(tool).get("name") == name for tool in tools)
    nodes = {**dict(zip(keys, call.args, strict=False)), **{each.arg or "": each.value for each in call.keywords}}
    if is_known and len(nodes) < len(call.args) + len(call.keywords):
        return ToolCall(name, problem="the call has too many arguments, or gives one twice")
    try:
        arguments = {key: ast.literal_eval(_JsonNames().visit(node)) for key, node in nodes.items()}
    except _UNREADABLE:
        return ToolCall(name, problem='each argument must be a plain value, such as "text" in quotes or a number')
    return call_with_json(name, arguments)


class _JsonNames(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(json.loads(node.id)) if node.id in ("true", "false", "null") else node


def _json_calls(text: str, start: int) -> tuple[list[ToolCall], int]:
    """One object of a name and arguments, or a list of them, and where it ends. Its strings may hold any tag."""
    rest = text[start:].lstrip()
    try:
        value, length = _JSON.raw_decode(rest)
    except _UNREADABLE as error:
        named = re.match(r'[\s\[]*+\{\s*"name"\s*:\s*"([\w.-]{1,128})"', rest)
        return [ToolCall(named[1] if named else "", problem=f"the call is not valid JSON: {error}")], start
    calls = []
    for call in map(_mapping, value if isinstance(value, list) and value else [value]):
        name, arguments = call.get("name"), call.get("arguments", call.get("parameters", {}))
        calls.append(call_with_json(name if isinstance(name, str) else "", arguments))
    return calls, len(text) - len(rest) + length


def _call_with_texts(name: str, values: Mapping[str, str], tools: Tools, is_whole: bool) -> ToolCall:
    """These formats write the number 7 and the text "7" alike, so the schema decides."""
    if not is_whole:
        return ToolCall(name, problem="a tag of the call is not closed")
    schemas = parameters_of(tools, name)
    return call_with_json(name, {key: _typed(value, schemas.get(key, {})) for key, value in values.items()})


def _typed(text: str, schema: Mapping[str, JsonValue]) -> object:
    options = schema.get("anyOf")
    kinds = [_mapping(each).get("type") for each in options] if isinstance(options, list) else schema.get("type")
    if kinds == "string" or (isinstance(kinds, list) and "string" in kinds):
        return text
    for read in (_JSON.decode, ast.literal_eval):
        try:
            return read(text.strip())
        except _UNREADABLE:
            continue
    return text


def _checked(name: str, read: Callable[[], object]) -> ToolCall:
    if not name or _name(name) != name:
        return ToolCall(_name(name), problem="the call does not name a tool")
    try:
        # What passes can be stored and sent on: it has no NaN, lone surrogate or Python-only value.
        arguments = json.loads(json.dumps(read(), allow_nan=False, ensure_ascii=False).encode())
    except _UNREADABLE as error:
        return ToolCall(name, problem=f"the arguments are not valid JSON: {error}")
    if not isinstance(arguments, dict):
        return ToolCall(name, problem="the arguments must be a JSON object")
    level: list[object] = [arguments]
    for _ in range(_DEEPEST):
        nested = [each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)]
        if not (level := [value for values in nested for value in values]):
            return ToolCall(name, arguments)
    return ToolCall(name, problem="the arguments are nested too deeply")


def _blocks(text: str, opening: str, closing: str) -> Iterator[tuple[str, bool]]:
    """What lies between each pair of tags, and whether the second one came."""
    position = 0
    while (start := text.find(opening, position)) >= 0:
        start += len(opening)
        end = text.find(closing, start)
        position = end if end >= 0 else len(text)
        yield text[start:position], end >= 0


def _leading_json(text: str) -> object:
    return _JSON.raw_decode(text)[0]


def _name(text: str) -> str:
    found = _NAME.match(text)
    return found[1] if found else ""


def _mapping(value: object) -> Mapping[str, JsonValue]:
    return value if isinstance(value, dict) else {}
