"""A role: what it is shown, what it may call, how it samples, and which model speaks for it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from c3.mas.chat import Chat
from c3.mas.sampling import Sampling
from c3.mas.template import Template

RETRY = "retry"


@dataclass(frozen=True)
class Agent:
    """A model that speaks for a role and gets no update."""

    model: str | None
    """None is the task's model as it was before training."""
    endpoint: str | None = None
    api_key_env: str | None = None

    @property
    def kind(self) -> Literal["frozen", "served"]:
        return "served" if self.endpoint else "frozen"


@dataclass(frozen=True)
class Role:
    name: str
    prompt: Template | None = None
    """None for the lone agent, which sees a question's messages as they are."""
    with_answer: bool = False
    ancestors: tuple[str, ...] = ()
    """The roles whose outputs it sees in the first round, in speaking order."""
    listens_to: tuple[str, ...] | None = None
    """The roles whose messages it gets in later rounds. None is all."""
    private: tuple[str, ...] = ()
    """The columns of a row that it alone is shown."""
    stop_when: tuple[str, ...] = ()
    """The episode ends when its answer holds one of these."""
    agent: Agent | None = None
    """None if it is trained."""
    # Each of the rest is None where the role leaves it to the task.
    chat: Chat | None = None
    stop: tuple[str, ...] | None = None
    mask_truncated: bool | None = None
    share_thinking: bool | None = None
    tools: tuple[str, ...] | None = None
    max_turns: int | None = None
    max_new_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None

    @property
    def retries(self) -> bool:
        return RETRY in (self.tools or ())

    def hears(self, name: str) -> bool:
        return name != self.name and (self.listens_to is None or name in self.listens_to)

    def sampling(self, base: Sampling) -> Sampling:
        """A greedy evaluation stays greedy for the roles that it measures, and only for those."""
        keeps_greedy = base.temperature == 0 and self.agent is None
        return replace(
            base,
            max_new_tokens=self.max_new_tokens or base.max_new_tokens,
            temperature=base.temperature if self.temperature is None or keeps_greedy else self.temperature,
            top_p=self.top_p or base.top_p,
            top_k=base.top_k if self.top_k is None else self.top_k,
            log_probs=base.log_probs and self.agent is None,
            stop=self.stop or base.stop,
        )
