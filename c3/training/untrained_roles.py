"""The models and the endpoints that speak for a team's frozen and served roles, and what is checked of them."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from c3.errors import InputError, SetupError
from c3.evaluation.models import locate_models
from c3.mas.roles import Role
from c3.mas.sampler import Sampler, Sampling, Turn
from c3.mas.team import Team
from openrlhf.run_folder.record import EndpointRecord
from openrlhf.settings import Settings
from openrlhf.workers.vllm_arguments import MAX_TEMPERATURE

if TYPE_CHECKING:
    from c3.evaluation.endpoint import EndpointSampler

_CONCURRENCY = 64
_GREETING_TOKENS = 16


def frozen_roles(team: Team, args: Settings, file: Path | None) -> dict[str, tuple[str, list[Role]]]:
    """Each frozen model and the roles that share it, under the name of the first of them."""
    roles: dict[str, list[Role]] = {}
    for role in team.roles:
        if role.agent and role.agent.kind == "frozen":
            if not (model := role.agent.model or args.actor.model_name_or_path):
                message = f"name a model for the frozen role '{role.name}', here or in the task"
                raise InputError(message, file=file, field="model")
            roles.setdefault(locate_models(model, [role.name])[role.name], []).append(role)
    return {f"{own[0].name}.frozen": (model, own) for model, own in roles.items()}


def served_roles(team: Team) -> list[Role]:
    return [role for role in team.roles if role.agent and role.agent.kind == "served"]


def served_sampler(role: Role, file: Path | None) -> EndpointSampler:
    """It contacts nothing yet."""
    from c3.evaluation.endpoint import EndpointSampler
    from c3.evaluation.endpoint_url import chat_url

    agent = role.agent
    assert agent and agent.endpoint and agent.model
    if agent.api_key_env and agent.api_key_env not in os.environ:
        message = f"role '{role.name}' takes its key from {agent.api_key_env}, which is not set"
        raise InputError(message, file=file, field="api_key_env")
    try:
        url = chat_url(agent.endpoint)
    except InputError as error:
        message = error.message.replace("--endpoint", f"the endpoint of role '{role.name}'")
        raise InputError(message, file=file, field="endpoint") from None
    key = os.environ[agent.api_key_env] if agent.api_key_env else None
    return EndpointSampler(url, {role.name: agent.model}, api_key=key, concurrency=_CONCURRENCY, tolerant=True)


def endpoint_records(team: Team) -> dict[str, EndpointRecord]:
    from c3.evaluation.endpoint_url import chat_url, public_url

    return {
        role.name: {"url": public_url(chat_url(agent.endpoint)), "model": agent.model}
        for role in team.roles
        if (agent := role.agent) and agent.endpoint and agent.model
    }


def greet(role: Role, sampler: Sampler, sampling: Sampling, file: Path | None) -> None:
    """Ask for one short reply. A list of models would not do: servers omit aliases, and some have no such route."""
    prompt = sampler.prompt([{"role": "user", "content": "Reply with OK."}], role.chat)
    sampler.submit(
        [Turn(0, role.name, prompt, 1, replace(role.sampling(sampling), max_new_tokens=_GREETING_TOKENS), 0)]
    )
    try:
        refusal = sampler.collect()[0].refusal
        problem = refusal.detail if refusal and refusal.kind == "unavailable" else None
    except SetupError as error:
        problem = str(error).partition("\nTo leave that field")[0]  # That advice is for `c3 eval --endpoint`.
    if problem:
        assert role.agent
        message = f"role '{role.name}' gets no reply from the model '{role.agent.model}': {problem}"
        raise InputError(message, file=file, field="endpoint")


def check_temperatures(team: Team, args: Settings, file: Path | None) -> None:
    """Of the roles that the run's own engines sample."""
    for role in team.roles if args.rollout.engine == "vllm" else ():
        if role not in served_roles(team) and (role.temperature or 0) > MAX_TEMPERATURE:
            message = f"role '{role.name}' samples at {role.temperature:g}, but vLLM takes at most {MAX_TEMPERATURE}"
            raise InputError(message, file=file, field="temperature")
