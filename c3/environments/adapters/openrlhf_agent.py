"""An OpenRLHF agent file. We drive its agent instance, in place of its executor's loop."""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace

from c3.data.question import Question
from c3.environments.adapters.adapter import Adapter, Exchange
from c3.environments.adapters.calling import UserFunction, call, load, method
from c3.environments.base import Action, Ending, Start, Step
from c3.environments.results import numeric_logs, reward_of
from c3.verifiers.user import upstream_label

AGENT_FIELD = "train.agent_func_path"


def load_executor(file: str) -> UserFunction:
    return load(f"{file}:AgentExecutor", AGENT_FIELD)


def new_agent(file: str) -> object:
    from openrlhf.utils.agent import MultiTurnAgentExecutor

    executor = load_executor(file)()
    if getattr(type(executor), "execute", None) is not MultiTurnAgentExecutor.execute:
        raise TypeError(
            "under a task, AgentExecutor must extend MultiTurnAgentExecutor and keep its `execute`, as the task "
            "does the sampling. An executor with a loop of its own runs without --task"
        )
    return method(executor, "agent_instance_cls")()


class AgentAdapter(Adapter):
    def __init__(self, file: str, question: Question) -> None:
        self._agent = new_agent(file)
        self._label = upstream_label(question.row)
        self._text = ""
        self._ending = Ending()

    def reset(self, prompt: str, seed: int) -> Start:
        reply = call(method(self._agent, "reset"), {"observation": prompt, "label": self._label})
        self._text = str(_with_keys(reply, "reset", "observation")["observation"])
        return Start() if self._text == prompt else Start(self._text, "raw")

    def step(self, action: Action) -> Step:
        seen = action.context or self._text
        states = {"observation_text": seen, "action_text": action.text, "label": self._label}
        states["sampling_params"] = SimpleNamespace(**action.sampling)
        reply = _with_keys(call(method(self._agent, "step"), states), "step", "rewards", "environment_feedback", "done")
        if reply.get("environment_images"):
            raise TypeError("step returned environment_images, but a task's episodes hold only text")
        feedback, score = str(reply["environment_feedback"]), reply.get("scores")
        self._text = seen + action.text + feedback
        self._ending = Ending(
            score=None if score is None else reward_of(score, "'scores'"), logs=numeric_logs(reply.get("extra_logs"))
        )
        reward = reward_of(reply["rewards"], "'rewards'")
        return Step(observation=feedback, raw=True, reward=reward, done=bool(reply["done"]))

    def finish(self, exchanges: tuple[Exchange, ...]) -> Ending:
        return self._ending


def _with_keys(reply: object, name: str, *keys: str) -> Mapping[str, object]:
    if not isinstance(reply, Mapping) or any(key not in reply for key in keys):
        raise TypeError(f"{name} must return a dict with the keys {', '.join(keys)}")
    return reply
