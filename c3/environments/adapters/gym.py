"""A Gym-style text environment: one of GEM's by its id, or a user's class."""

from __future__ import annotations

import copy
import functools
import importlib
import inspect
import re
from collections.abc import Mapping

from c3.data.question import Question
from c3.environments.adapters.adapter import Adapter
from c3.environments.adapters.calling import UserFunction, accepted, call, load, method
from c3.environments.base import Action, Start, Step
from c3.environments.results import reward_of
from c3.errors import InputError, nearest

GYM_FIELD = "environment.gym"
# GEM's ids, such as `math:GSM8K` and `rg:sudoku`, look like `module:Class`.
_GEM_ID = re.compile(r"(game|math|code|qa|logic|rg|eval):.+|[^:]+|.*:.*-.*")


@functools.cache
def load_maker(name: str) -> UserFunction:
    if ".py:" in name or not _GEM_ID.fullmatch(name):
        return load(name, GYM_FIELD)
    try:
        registration = importlib.import_module("gem.envs.registration")
    except ImportError as error:
        message = f"'{name}' is taken for an id of GEM, which does not import ({error}). See docs/environments.md"
        raise InputError(message, field=GYM_FIELD) from error
    if name not in registration.ENV_REGISTRY:
        raise InputError(f"GEM has no '{name}'. {nearest(name, registration.ENV_REGISTRY)}", field=GYM_FIELD)
    return functools.partial(registration.make, name)


def new_game(name: str, options: Mapping[str, object]) -> object:
    return load_maker(name)(**copy.deepcopy(dict(options)))


class GymAdapter(Adapter):
    def __init__(self, name: str, options: Mapping[str, object], question: Question) -> None:
        self._game = new_game(name, options)
        self._row = dict(question.row)
        self._separator = "\n\n" if question.messages[-1]["content"] else ""

    def reset(self, prompt: str, seed: int) -> Start:
        reset = method(self._game, "reset")
        # A wrapper with **kwargs would hand `options` on to a game that has no such parameter.
        options = {"options": self._row} if "options" in inspect.signature(reset).parameters else {}
        reply = call(reset, **accepted(reset, {"seed": seed}), **options)
        observation, info = reply if isinstance(reply, tuple) else (reply, None)
        return Start(self._separator + _text(observation, info))

    def step(self, action: Action) -> Step:
        reply = call(method(self._game, "step"), action.answer)
        if not isinstance(reply, tuple) or len(reply) not in (4, 5):
            raise TypeError("step must return (observation, reward, terminated, truncated, info)")
        observation, reward, terminated, *rest, info = reply
        truncated = any(rest) and not terminated  # GEM sets both when a game simply ends.
        done = bool(terminated) or truncated
        text = _text(observation or "", None) if done else _text(observation, info)
        return Step(observation=text, reward=reward_of(reward, "the reward"), done=done, truncated=truncated)

    def close(self) -> None:
        if hasattr(self._game, "close"):
            call(method(self._game, "close"))


def _text(observation: object, info: object) -> str:
    if not isinstance(observation, str):
        raise TypeError(f"an observation must be text, not {type(observation).__name__}")
    suffix = info.get("suffix") if isinstance(info, Mapping) else None
    return f"{observation.rstrip()}\n{suffix}" if suffix else observation
