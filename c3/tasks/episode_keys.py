"""The keys under `environment` that name tools and environments, and set their limits."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import JsonValue, field_validator, model_validator

from c3.sandbox.providers import SandboxSettings
from c3.tasks.keys import Count, Number, Positive, Section, Text


class ToolSandbox(Section, SandboxSettings):
    """Where the tool `python` runs. The keys are those of the code verifier's sandbox."""

    memory_mb: Count = 1024
    """The memory of one program."""

    @property
    def is_local(self) -> bool:
        return self.provider == "local" and not self.router_url


class EpisodeKeys(Section):
    tools: list[Text] = []
    """`python`, `retry`, or your own functions as `file.py:name`. A role file may give a role others."""
    max_turns: Count = 8
    """The most messages that a role writes before a teammate speaks or the episode ends."""
    max_episode_tokens: Count | None = None
    """The most tokens that are sampled in one episode, over all turns and roles."""
    tool_timeout: Positive = 30.0
    """Seconds for one call of a tool, or one step of an environment."""
    max_result_chars: Count = 10_000
    """A longer result or observation loses its middle."""
    tool_concurrency: Count = 128
    """The most calls and steps that run at once on each node."""
    sandbox: ToolSandbox = ToolSandbox()
    environment_factory: Text | dict[str, Text] | None = None
    """A TRL environment as `file.py:Class`, or a mapping of them from which a row's `environment` column picks."""
    reward_funcs: list[Text] = []
    """TRL reward functions as `file.py:name`. They get the episode's `completions` and `environments`."""
    reward_weights: list[Number] = []
    """One for each of `reward_funcs`; 1 by default."""
    gym: Text | None = None
    """A Gym-style text environment: an id of GEM, or `file.py:Class`."""
    gym_options: dict[str, JsonValue] = {}
    """Keyword arguments for its constructor."""
    fork: Literal["auto", "copy", "replay"] = "auto"
    """How an environment is forked where an episode branches. `auto` copies it if it can, and else replays."""
    failure_reward: Number = 0.0
    """Takes the place of an environment's final reward if it raises, hangs or dies, or if a limit ends its game."""

    @field_validator("tools", "reward_funcs", mode="before")
    @classmethod
    def _one_as_list(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("environment_factory", mode="before")
    @classmethod
    def _one_or_named(cls, value: object) -> object:
        names = list(value.values()) if isinstance(value, dict) else [value]
        if not (names and all(isinstance(name, str) and name for name in names)):
            raise ValueError(f"it should be file.py:Class, or a mapping from names to those, not {value!r}")
        return value

    @model_validator(mode="after")
    def _one_environment(self) -> Self:
        if self.gym and (self.environment_factory or self.reward_funcs):
            raise ValueError("'gym' cannot stand beside 'environment_factory' or 'reward_funcs'; remove one of them")
        if self.gym_options and not self.gym:
            raise ValueError("'gym_options' has no effect without 'gym'")
        if self.reward_weights and len(self.reward_weights) != len(self.reward_funcs):
            raise ValueError("'reward_weights' needs one number for each of 'reward_funcs'")
        return self

    @property
    def poses_prompts(self) -> bool:
        """Its reset gives the first observation, so rows need no prompt."""
        return bool(self.gym or self.environment_factory)
