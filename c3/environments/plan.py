"""What a task asks for under `environment`, with every path made absolute."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from c3.tasks.schema import Environment

PYTHON = "python"
RETRY = "retry"


@dataclass(frozen=True)
class Plan:
    settings: Environment
    tools_of_role: Mapping[str, tuple[str, ...]]
    """`python`, `file.py:name` or `module:name`."""
    factories: Mapping[str | None, str]
    """TRL's environment factories, by the name in a row's `environment` column. A lone one is under None."""
    reward_funcs: tuple[str, ...]
    gym: str | None
    agent_file: str | None

    @property
    def tools(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(tool for tools in self.tools_of_role.values() for tool in tools))

    @property
    def is_stateful(self) -> bool:
        return bool(self.factories or self.reward_funcs or self.gym or self.agent_file)
