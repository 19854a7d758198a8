"""Turns what users' code returns into bounded text and plain numbers."""

from __future__ import annotations

import math
import numbers
import reprlib
from collections.abc import Mapping

from c3.environments.base import CallStatus, ToolResult

_MARK = "\n[... {} characters are left out ...]\n"


def shortened(text: str, limit: int) -> str:
    """At most `limit` characters that any tokenizer reads. The middle goes, as both ends tend to matter."""
    if len(text) > limit:
        kept = max(0, limit - len(_MARK.format(len(text))))
        text = (text[: kept - kept // 2] + _MARK.format(len(text) - kept) + text[len(text) - kept // 2 :])[:limit]
    return text.encode(errors="replace").decode()


def tool_result(name: str, text: str, limit: int, status: CallStatus = "ok") -> ToolResult:
    return ToolResult(name, shortened(text, limit), status, cut=len(text) > limit)


def error_result(name: str, problem: str, limit: int, status: CallStatus) -> ToolResult:
    return tool_result(name, f"Error: {problem}", limit, status)


def reward_of(value: object, source: str) -> float:
    number = _number(value)
    if number is None:
        raise TypeError(f"{source} must be one finite number, not {reprlib.repr(value)}")
    return number


def numeric_logs(values: object) -> dict[str, float]:
    found = {str(key): _number(value) for key, value in values.items()} if isinstance(values, Mapping) else {}
    return {key: number for key, number in found.items() if number is not None}


def _number(value: object) -> float | None:
    """Tensors, arrays and lists of one value count as that value."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple) and len(value) == 1:
        return _number(value[0])
    return float(value) if isinstance(value, numbers.Real) and math.isfinite(value) else None
