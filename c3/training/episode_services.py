"""Opens what a task's episodes use beside the policy: tools, an environment, and frozen or served roles."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from c3.data.question import Question
from c3.environments.base import Environments
from c3.environments.loading import environment_files, open_environments
from c3.errors import InputError, ProviderError, SetupError, nearest
from c3.mas.roles import Role
from c3.mas.rollout import Services
from c3.mas.sampler import Sampler, Sampling, TokenSampler
from c3.mas.team import Team, load_team
from c3.tasks.episode_keys import EpisodeKeys
from c3.tasks.task import Task
from c3.training.untrained_roles import frozen_roles, greet, served_roles, served_sampler
from openrlhf.engine.protocol import Engine
from openrlhf.settings import Settings
from openrlhf.trainer.frozen import FrozenEngine


def task_team(task: Task, args: Settings, *, alone: bool = False) -> Team:
    """The team under the run's settings."""
    team = load_team(task, alone=alone, has_agent_file=bool(args.train.agent_func_path)).under(args)
    if not team.trained:
        raise InputError("every role is frozen or served, so none is left to train", file=task.roles_path)
    if args.train.agent_func_path and len(team.roles) > 1:
        message = "an agent file writes one agent's whole prompt, so it cannot serve a team"
        raise InputError(message, file=task.path, field="train.agent_func_path")
    return team


class EpisodeServices:
    """Nothing starts until it is first needed."""

    def __init__(self, task: Task, args: Settings, team: Team, *, on_ray: bool = False) -> None:
        self._task, self._args, self._team, self._on_ray = task, args, team, on_ray
        self._tools = {role.name: role.tools or () for role in team.roles}
        self._stack = ExitStack()
        self._frozen_engines: list[Engine] = []

    @property
    def files(self) -> list[Path]:
        return environment_files(self._task, self._tools, self._args.train.agent_func_path)

    def identity(self) -> dict[str, object]:
        """What a saved evaluation depends on."""
        if self.environments is None:
            return {}
        keys = self._task.environment.model_dump(mode="json", include=set(EpisodeKeys.model_fields))
        return keys | {"files": sorted(hashlib.sha256(file.read_bytes()).hexdigest() for file in self.files)}

    @cached_property
    def environments(self) -> Environments | None:
        agent_file = self._args.train.agent_func_path
        opened = open_environments(self._task, self._tools, agent_file=agent_file, on_ray=self._on_ray)
        if opened is not None:
            self._stack.callback(opened.close)
            if opened.takes_every_message and any(r.retries for r in self._team.roles if r.name in self._team.judged):
                message = "retry has no effect, as the environment replies to every message"
                raise InputError(message, file=self._task.path, field="environment.tools")
        return opened

    def check(self, questions: Iterable[Question]) -> None:
        """What needs no process or model."""
        for role in served_roles(self._team):
            served_sampler(role, self._task.roles_path).close()
        needs_rows = [role for role in self._team.roles if role.private or role.retries]
        for question in questions if needs_rows else ():
            for role in needs_rows:
                self._check_row(role, question)

    def check_environment(self, question: Question, *, forks: bool) -> None:
        """Refuse at the start an environment that cannot be reset, or with `forks` be neither copied nor replayed."""

        async def start(environments: Environments) -> None:
            first = environments.open(question, 0)
            try:
                await first.reset(question.text)
                if forks:
                    await (await first.fork()).close()
            finally:
                await first.close()

        try:
            if self.environments is not None:
                asyncio.run(start(self.environments))
        except ProviderError as error:
            raise SetupError(f"the environment failed on question {question.id}: {error}") from error

    def check_endpoints(self) -> None:
        """Refuse one that cannot be reached, or that does not serve its role's model."""
        rollout = self._args.rollout
        sampling = Sampling(None, rollout.temperature, rollout.top_p, rollout.top_k)
        for role in served_roles(self._team):
            with closing(served_sampler(role, self._task.roles_path)) as sampler:
                greet(role, sampler, sampling, self._task.roles_path)

    def open(self, *, repeatable: bool, frozen: Mapping[str, FrozenEngine] | None = None) -> Services:
        """A trainer gives its engines of the `frozen` models. Without one, they load in this process."""
        samplers: dict[str, Sampler] = {
            role.name: self._stack.enter_context(closing(served_sampler(role, self._task.roles_path)))
            for role in served_roles(self._team)
        }
        if frozen is None:
            self.check_endpoints()
        for name, (model, roles) in frozen_roles(self._team, self._args, self._task.roles_path).items():
            names = [role.name for role in roles]
            if frozen is None:
                sampler = self._load(model, roles)
            else:
                own = frozen[name]
                sampler = TokenSampler(own.tokenizer, dict.fromkeys(names, own.engine), own.max_len)
            self._frozen_engines.append(sampler.engines[names[0]])
            samplers |= dict.fromkeys(names, sampler)
        return Services(self.environments, samplers, repeatable)

    def drop_prefixes(self) -> None:
        """No weight sync empties a frozen model's cache, and a resumed run starts without it."""
        for engine in self._frozen_engines:
            engine.drop_prefixes()

    def close(self) -> None:
        self._stack.close()

    def _load(self, model: str, roles: list[Role]) -> TokenSampler:
        from c3.evaluation.standalone import LocalModel

        args, own = self._args, Team(tuple(replace(role, agent=None) for role in roles))
        local = LocalModel(model, own, args.data.max_len, args.ds.param_dtype, args.trust_remote_code)
        return local.sampler(self._stack)

    def _check_row(self, role: Role, question: Question) -> None:
        if role.retries and not question.verifiers:
            message = f"retry shows a verifier's feedback, but question {question.id} has no verifier"
            raise InputError(message, file=self._task.path, field="environment.tools")
        for column in (column for column in role.private if question.row.get(column) is None):
            hint = "" if column in question.row else nearest(column, question.row)
            message = f"role '{role.name}' is shown '{column}', but question {question.id} has none. {hint}"
            raise InputError(message.strip(), file=self._task.roles_path, field="private")
