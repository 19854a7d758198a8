"""A Python function as a tool: its schema, and one call of it."""

from __future__ import annotations

import inspect
import sys
import typing
from unittest import mock

from c3.environments.adapters.calling import UserFunction, call
from c3.environments.base import ToolCall, ToolResult, ToolSchema
from c3.environments.results import error_result, tool_result
from c3.errors import ProviderError

_UNDESCRIBED = "(undescribed)"


def run_tool(function: UserFunction, request: ToolCall, limit: int) -> ToolResult:
    try:
        inspect.signature(function).bind(**request.arguments)
    except TypeError as error:
        takes = ", ".join(inspect.signature(function).parameters) or "none"
        return error_result(request.name, f"{error}. The arguments of {request.name} are: {takes}", limit, "bad_call")
    try:
        text = str(call(function, **request.arguments))
    except ProviderError:
        raise
    except BaseException as error:  # noqa: BLE001 - even an exit or a cancellation is the model's to read
        return error_result(request.name, f"{type(error).__name__}: {error}", limit, "raised")
    return tool_result(request.name, text, limit)


def tool_schema(function: UserFunction, name: str) -> ToolSchema:
    """What transformers makes of the function. Where that would refuse it, a type or a description is left out."""
    from transformers.utils import chat_template_utils as templates

    description, described, returns = templates.parse_google_format_docstring(inspect.getdoc(function) or "")
    signature = inspect.signature(function, eval_str=True)
    parameters = [p for p in signature.parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if positional := [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY]:
        raise TypeError(f"a tool is called with keywords, but '{positional[0]}' is positional only")
    parameters = [p.replace(annotation=typing.Any) if p.annotation is p.empty else p for p in parameters]

    def completed() -> None: ...

    lines = "".join(f"    {p.name}: {described.get(p.name) or _UNDESCRIBED}\n" for p in parameters)
    completed.__name__ = name
    completed.__doc__ = f"{description or name}\n\nArgs:\n{lines}" + (f"\nReturns:\n    {returns}" if returns else "")
    completed.__annotations__ = {p.name: p.annotation for p in parameters}
    if signature.return_annotation is not signature.empty:
        completed.__annotations__["return"] = signature.return_annotation
    vars(completed)["__signature__"] = inspect.Signature(parameters)
    # It would spend seconds on importing torch, to recognise a tensor among the hints.
    with mock.patch.object(templates, "is_torch_available", lambda: "torch" in sys.modules):
        schema = templates.get_json_schema(completed)
    for entry in schema["function"]["parameters"]["properties"].values():
        if entry["description"] == _UNDESCRIBED:
            entry["description"] = ""  # Some templates fail without the key.
    return typing.cast(ToolSchema, schema)
