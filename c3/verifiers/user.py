"""Users' own verifiers: `function(row, response)`, and OpenRLHF's `reward_func(queries, prompts, labels)`."""

from __future__ import annotations

import functools
import inspect
import json
import math
import numbers
from collections.abc import Callable, Mapping

from c3.errors import InputError, ProviderError
from c3.user_code import UserCallable, load_callable
from c3.verifiers.base import FILTER_SCORE, Row, Verdict, Verifier, VerifierSpec, response_parts

ENTRY_POINT_GROUP = "c3.verifiers"
LABEL_COLUMNS = ("label", "answer", "golden", "target", "ground_truth")
MOST_CALLS_AT_ONCE = 4096
_ASYNC_CALLS = 256


def entry_point_names() -> list[str]:
    from importlib.metadata import entry_points

    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def load_user_object(name: str) -> UserCallable | None:
    """Import what `name` points to, or return None if it is neither an import path nor an entry point."""
    if name.endswith(".py"):
        name += ":reward_func"
    elif ":" not in name:
        from importlib.metadata import entry_points

        entry = next(iter(entry_points(group=ENTRY_POINT_GROUP, name=name)), None)
        if entry is None:
            return None
        name = f"{entry.module}:{entry.attr or ''}"
    return load_callable(name, "verifier")


def wrap_function(spec: VerifierSpec, function: Callable[..., object]) -> Verifier:
    first_parameter = next(iter(inspect.signature(function).parameters), "")
    is_upstream = first_parameter == "queries" or spec.name.endswith((".py", ":reward_func"))
    return (RewardFuncVerifier if is_upstream else FunctionVerifier)(spec.name, function, dict(spec.options))


class FunctionVerifier(Verifier):
    """Calls `function(row, response, **options)`, which returns a number, a bool or a `Verdict`.

    A function that also requires `thinking`, `answer` or `cut_off` gets those parts of the response as keywords.
    """

    arguments: tuple[str, ...] = ("row", "response")

    def __init__(self, name: str, function: Callable[..., object], options: dict[str, object]) -> None:
        self._timeout = _positive(options.pop("timeout", 10), "timeout")
        self.memory_mb = int(_positive(options.pop("memory_mb", self.memory_mb), "memory_mb"))
        signature = inspect.signature(function)
        if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
            self.calls_at_once = _concurrency(signature, options)
        further = list(signature.parameters.values())[len(self.arguments) :]
        required = {parameter.name for parameter in further if parameter.default is parameter.empty}
        self._wanted_parts = required & {"thinking", "answer", "cut_off"} - options.keys()
        try:
            signature.bind(*self.arguments, **options, **dict.fromkeys(self._wanted_parts))
        except TypeError as error:
            call = ", ".join([*self.arguments, *(f"{option}=..." for option in options)])
            raise InputError(f"{name} cannot be called with ({call}): {error}", field="verifier") from None
        self._function = functools.partial(function, **options)

    def check(self, row: Row) -> None:
        """Only the function knows what it needs of a row."""

    def deadline(self, row: Row) -> float:
        return self._timeout

    def verify(self, row: Row, response: str) -> Verdict:
        return self.verify_with_prompt(row, response, "")

    def verify_with_prompt(self, row: Row, response: str, prompt: str) -> Verdict:
        result = self._call(row, response, prompt)
        if inspect.iscoroutine(result):
            import asyncio

            result = asyncio.run(result)
        return self._read(result)

    async def verify_async(self, row: Row, response: str, prompt: str) -> Verdict:
        result = self._call(row, response, prompt)
        return self._read(await result if inspect.iscoroutine(result) else result)

    def _call(self, row: Row, response: str, prompt: str) -> object:
        parts = response_parts(row, response, prompt) if self._wanted_parts else None
        wanted = {name: getattr(parts, name) for name in self._wanted_parts}
        return self._function(*self._positional(row, response, prompt), **wanted)

    def _positional(self, row: Row, response: str, prompt: str) -> tuple[object, ...]:
        return row, response

    def _read(self, result: object) -> Verdict:
        return result if isinstance(result, Verdict) else _verdict(result)


class RewardFuncVerifier(FunctionVerifier):
    """Calls a `reward_func` as OpenRLHF does: with one query, the prompt followed by the response."""

    arguments = ("queries", "prompts", "labels")

    def __init__(self, name: str, function: Callable[..., object], options: dict[str, object]) -> None:
        self._label_key = options.pop("label_key", None)
        super().__init__(name, function, options)

    def check(self, row: Row) -> None:
        if self._label_key is not None and self._label_key not in row:
            raise InputError("the row lacks the column that `label_key` names", field=str(self._label_key))

    def _positional(self, row: Row, response: str, prompt: str) -> tuple[object, ...]:
        label = row[str(self._label_key)] if self._label_key is not None else upstream_label(row)
        return [prompt + response], [prompt], [label]

    def _read(self, result: object) -> Verdict:
        return upstream_verdict(result)


def upstream_label(row: Row) -> object:
    """What OpenRLHF would call this row's label: its label column, or else the whole row as JSON."""
    column = next((column for column in LABEL_COLUMNS if row.get(column) is not None), None)
    return row[column] if column else json.dumps(dict(row), default=str)


def upstream_verdict(result: object) -> Verdict:
    """Read one query's `{rewards, scores, extra_logs}`. `scores`, from 0 to 1, says whether it is correct."""
    if not isinstance(result, Mapping):
        return _verdict(result)
    reward = _number(result.get("rewards"))
    score = reward if result.get("scores") is None else _number(result["scores"])
    logs = {str(key): _scalar(value) for key, value in dict(result.get("extra_logs") or {}).items()}
    logs = {key: value for key, value in logs.items() if isinstance(value, int | float) and math.isfinite(value)}
    info = ({"extra_logs": logs} if logs else {}) | ({} if score == reward else {FILTER_SCORE: score})
    return Verdict(reward, "correct" if score >= 1 else "incorrect", info=info)


def _verdict(result: object) -> Verdict:
    reward = _number(result)
    return Verdict(reward, "correct" if reward >= 1 else "incorrect")


def _scalar(value: object) -> object:
    """Unwrap a tensor, an array or a list that holds one value."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    while isinstance(value, list | tuple) and len(value) == 1:
        value = _scalar(value[0])
    return value


def _number(value: object) -> float:
    scalar = _scalar(value)
    if not isinstance(scalar, numbers.Real) or not math.isfinite(scalar):
        raise ProviderError(f"the reward must be one finite number, not {value!r:.200}")
    return float(scalar)


def _concurrency(signature: inspect.Signature, options: dict[str, object]) -> int:
    """Takes that option out, unless the function names it as one of its own."""
    if "concurrency" in signature.parameters:
        return _ASYNC_CALLS
    value = options.pop("concurrency", _ASYNC_CALLS)
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= MOST_CALLS_AT_ONCE:
        message = f"expected a whole number from 1 to {MOST_CALLS_AT_ONCE}, not {value!r}"
        raise InputError(message, field="verifier.concurrency")
    return value


def _positive(value: object, option: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise InputError(f"expected a positive number, not {value!r}", field=f"verifier.{option}")
    return value
