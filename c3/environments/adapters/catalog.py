"""Imports what a plan names, checks it, and picks the adapter for an episode."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from c3.data.question import Question
from c3.environments.adapters.adapter import Adapter
from c3.environments.adapters.calling import load, method
from c3.environments.adapters.functions import tool_schema
from c3.environments.adapters.gym import GYM_FIELD, GymAdapter, load_maker, new_game
from c3.environments.adapters.openrlhf_agent import AGENT_FIELD, AgentAdapter, load_executor, new_agent
from c3.environments.adapters.trl_class import FACTORY_FIELD, REWARDS_FIELD, TrlAdapter, public_methods
from c3.environments.base import ToolSchema
from c3.environments.plan import PYTHON, Plan
from c3.errors import InputError

TOOLS_FIELD = "environment.tools"


@dataclass(frozen=True)
class Catalog:
    functions: Mapping[str, ToolSchema]
    """By reference."""
    methods: Mapping[str | None, Mapping[str, ToolSchema]]
    """By the factory's name, then the tool's."""
    gives_rewards: bool


def tool_name(reference: str) -> str:
    return reference.rpartition(":")[2].rpartition(".")[2]


def import_all(plan: Plan) -> None:
    named = {TOOLS_FIELD: plan.tools, FACTORY_FIELD: plan.factories.values(), REWARDS_FIELD: plan.reward_funcs}
    for field, references in named.items():
        for reference in references:
            if reference != PYTHON:
                load(reference, field)
    if plan.gym:
        load_maker(plan.gym)
    if plan.agent_file:
        load_executor(plan.agent_file)


def new_adapter(plan: Plan, question: Question) -> Adapter:
    if plan.gym:
        return GymAdapter(plan.gym, plan.settings.gym_options, question)
    return AgentAdapter(plan.agent_file, question) if plan.agent_file else TrlAdapter(plan, question)


def describe(plan: Plan) -> Catalog:
    """Builds one instance of each environment. Raises `InputError` for what could not be used."""
    functions, methods, rewarding = {}, {}, []
    for reference in plan.tools:
        if reference != PYTHON:
            with _blaming(reference, TOOLS_FIELD):
                functions[reference] = tool_schema(load(reference, TOOLS_FIELD), tool_name(reference))
    for name, reference in plan.factories.items():
        with _blaming(reference, FACTORY_FIELD):
            instance = load(reference, FACTORY_FIELD)()
            method(instance, "reset")
            methods[name] = {key: tool_schema(tool, key) for key, tool in public_methods(instance).items()}
            rewarding.append(hasattr(instance, "get_reward"))
    for reference in plan.reward_funcs:
        wanted = inspect.signature(load(reference, REWARDS_FIELD)).parameters.get("completion_ids")
        if wanted and wanted.default is wanted.empty:
            raise InputError(f"{reference} needs completion_ids, which it would not get", field=REWARDS_FIELD)
    if plan.gym:
        with _blaming(plan.gym, GYM_FIELD):
            game = new_game(plan.gym, plan.settings.gym_options)
            for required in ("reset", "step"):
                method(game, required)
    if plan.agent_file:
        with _blaming(plan.agent_file, AGENT_FIELD):
            new_agent(plan.agent_file)
    return Catalog(functions, methods, bool(any(rewarding) or plan.reward_funcs or plan.gym or plan.agent_file))


@contextmanager
def _blaming(reference: str, field: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot use {reference}: {type(error).__name__}: {error}", field=field) from error
