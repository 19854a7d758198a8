"""What an episode asks of an environment. Tools, TRL classes, OpenRLHF agents and Gym games are adapters to it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

from pydantic import JsonValue

from c3.data.question import Question

ToolSchema = Mapping[str, JsonValue]
"""`{"type": "function", "function": {"name", "description", "parameters"}}`, as chat templates take it."""
CallStatus = Literal["ok", "bad_call", "raised", "timeout", "crashed"]


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Mapping[str, JsonValue] = field(default_factory=dict)
    problem: str | None = None
    """Why the call could not be read. It is then not run, and the model is told this."""


@dataclass(frozen=True)
class ToolResult:
    name: str
    content: str
    status: CallStatus = "ok"
    cut: bool = False
    """The content was shortened to the limit on a result's size."""
    seconds: float = 0.0


@dataclass(frozen=True)
class Action:
    """One message of a role."""

    role: str
    answer: str
    """Without its thinking."""
    text: str
    """As sampled, with its thinking, special tokens and end token."""
    calls: tuple[ToolCall, ...] = ()
    context: str = ""
    """The templated text that the role saw."""
    sampling: Mapping[str, JsonValue] = field(default_factory=dict)
    """`temperature`, `top_p`, `top_k` and `max_tokens`."""


@dataclass(frozen=True)
class Start:
    observation: str = ""
    joins: Literal["append", "replace", "raw"] = "append"
    """It is added to the question's last message, takes that message's place, or is the whole templated prompt."""


@dataclass(frozen=True)
class Step:
    """With results or an observation, and not `done`, the same role speaks again. Otherwise its turn is over."""

    results: tuple[ToolResult, ...] = ()
    """One for each of the action's calls, in order."""
    observation: str | None = None
    raw: bool = False
    """The observation holds its own chat markup, and follows the sampled tokens as it is."""
    reward: float = 0.0
    done: bool = False
    """The episode is over, for every role."""
    truncated: bool = False
    """It is over because of the environment's own limit."""


@dataclass(frozen=True)
class Ending:
    reward: float = 0.0
    """Added to the rewards of the steps."""
    score: float | None = None
    """What dynamic filtering reads, where that is not the reward."""
    logs: Mapping[str, float] = field(default_factory=dict)


class Environment(Protocol):
    """One episode's state. A fault of ours or of a service raises `ProviderError`, and the episode is an `error`."""

    async def reset(self, prompt: str) -> Start:
        """`prompt` is the question under the chat template."""

    async def step(self, action: Action) -> Step: ...

    async def fork(self) -> Environment:
        """A copy in the same state. Raises `InputError`, with the reason, if there can be none."""

    async def finish(self) -> Ending:
        """Called once, when the episode has ended for any cause but an error."""

    async def close(self) -> None:
        """Never raises. It may be called twice."""


class Environments(Protocol):
    """A run's source of environments. It outlives each event loop, and any thread may use it."""

    gives_rewards: bool
    takes_every_message: bool
    """Whether a message that calls no tool gets a reply. If not, it is still a step, for the record."""

    def tools(self, question: Question, role: str) -> tuple[ToolSchema, ...]: ...

    def open(self, question: Question, seed: int) -> Environment:
        """Nothing runs before `reset`. The same question, seed and actions give the same episode."""

    def close(self) -> None: ...
