"""One episode of a user's environment, whichever library it was written for."""

from __future__ import annotations

from c3.environments.adapters.calling import UserFunction
from c3.environments.base import Action, Ending, Start, Step, ToolResult

Exchange = tuple[Action, tuple[ToolResult, ...]]


class Adapter:
    """It holds all of the episode's state, so that pickling it copies the episode."""

    def reset(self, prompt: str, seed: int) -> Start:
        raise NotImplementedError

    def tools(self) -> dict[str, UserFunction]:
        return {}

    def step(self, action: Action) -> Step:
        """Answers a message that calls no tool."""
        return Step()

    def finish(self, exchanges: tuple[Exchange, ...]) -> Ending:
        return Ending()

    def close(self) -> None:
        pass
