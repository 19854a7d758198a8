"""TRL's `environment_factory`, and its reward functions that read `environments` and `completions`."""

from __future__ import annotations

import inspect
from collections.abc import Iterator

from c3.data.question import Question
from c3.environments.adapters.adapter import Adapter, Exchange
from c3.environments.adapters.calling import UserFunction, accepted, call, load, method
from c3.environments.base import Ending, Start
from c3.environments.plan import Plan
from c3.environments.results import numeric_logs, reward_of
from c3.errors import InputError

FACTORY_FIELD = "environment.environment_factory"
REWARDS_FIELD = "environment.reward_funcs"


def factory_name(plan: Plan, question: Question) -> str | None:
    if not plan.factories or None in plan.factories:
        return None
    name = question.row.get("environment")
    if not isinstance(name, str) or name not in plan.factories:
        names = ", ".join(map(str, plan.factories))
        raise InputError(f"the row {question.id} must name one of {names}, not {name!r}", field="environment")
    return name


def public_methods(instance: object) -> dict[str, UserFunction]:
    names = [name for name, _ in inspect.getmembers(type(instance), inspect.isfunction)]
    return {name: method(instance, name) for name in names if name[0] != "_" and name not in ("reset", "get_reward")}


class TrlAdapter(Adapter):
    def __init__(self, plan: Plan, question: Question) -> None:
        name = factory_name(plan, question)
        self._instance = load(plan.factories[name], FACTORY_FIELD)() if plan.factories else None
        self._messages = [dict(message) for message in question.messages]
        self._row = {key: value for key, value in question.row.items() if name is None or key != "environment"}
        weights = plan.settings.reward_weights or [1.0] * len(plan.reward_funcs)
        self._rewards = list(zip(plan.reward_funcs, weights, strict=True))

    def reset(self, prompt: str, seed: int) -> Start:
        if self._instance is None:
            return Start()
        reset = method(self._instance, "reset")
        observation = call(reset, **accepted(reset, {**self._row, "prompt": self._messages}))
        if not isinstance(observation, str | None):
            raise TypeError(f"reset must return text or None, not {type(observation).__name__}")
        last = self._messages[-1]
        self._messages = [*self._messages[:-1], {**last, "content": last["content"] + (observation or "")}]
        return Start(observation or "")

    def tools(self) -> dict[str, UserFunction]:
        return public_methods(self._instance)

    def finish(self, exchanges: tuple[Exchange, ...]) -> Ending:
        total, logs = 0.0, dict[str, object]()
        if hasattr(self._instance, "get_reward"):
            total = reward_of(call(method(self._instance, "get_reward")), "the value of get_reward")
        keywords: dict[str, object] = {key: [value] for key, value in self._row.items() if key != "prompt"}
        keywords |= {"prompts": [self._messages], "completions": [list(_completion(exchanges))]}
        keywords |= {"trainer_state": None, "log_metric": logs.__setitem__, "log_extra": lambda *_, **__: None}
        if self._instance is not None:
            keywords["environments"] = [self._instance]
        for reference, weight in self._rewards:
            function, name = load(reference, REWARDS_FIELD), reference.rpartition(":")[2]
            value = call(function, **accepted(function, keywords))
            if not (isinstance(value, list) and len(value) == 1 and value[0] is None):  # None: it does not apply.
                logs[name] = reward = reward_of(value, f"the value of {name}")
                total += weight * reward
        return Ending(total, logs=numeric_logs(logs))


def _completion(exchanges: tuple[Exchange, ...]) -> Iterator[dict[str, object]]:
    for action, results in exchanges:
        calls = [
            {"type": "function", "function": {"name": request.name, "arguments": dict(request.arguments)}}
            for request in action.calls
            if request.problem is None
        ]
        yield {"role": "assistant", "content": action.answer, **({"tool_calls": calls} if calls else {})}
        for result in results:
            yield {"role": "tool", "name": result.name, "content": result.content}
