"""The driver's side of tools and environments: routes each message, and decides whose fault a failure is."""

from __future__ import annotations

import copy
import logging
import time
import zlib
from dataclasses import replace

from c3.data.question import EPISODE_SEED, Question
from c3.environments.adapters.adapter import Exchange
from c3.environments.adapters.catalog import Catalog, tool_name
from c3.environments.adapters.trl_class import factory_name
from c3.environments.base import Action, Ending, Start, Step, ToolCall, ToolResult, ToolSchema
from c3.environments.hosting.links import Hosts
from c3.environments.hosting.requests import Act, CallFunction, CallMethod, Failure, Finish, Reset, RunPython
from c3.environments.instance import Instance
from c3.environments.plan import PYTHON, Plan
from c3.environments.python_tool import PYTHON_SCHEMA
from c3.environments.results import error_result
from c3.errors import ProviderError

logger = logging.getLogger(__name__)
FAILED = "environment_failed"
_MOST_WARNINGS = 5


class HostedEnvironments:
    def __init__(self, plan: Plan, catalog: Catalog, hosts: Hosts) -> None:
        self.plan, self.hosts, self._catalog = plan, hosts, catalog
        self.gives_rewards = catalog.gives_rewards
        self.takes_every_message = bool(plan.gym or plan.agent_file)
        self._warned: set[str] = set()

    def tools(self, question: Question, role: str) -> tuple[ToolSchema, ...]:
        schemas = {PYTHON: PYTHON_SCHEMA, **self._catalog.functions}
        return (*(schemas[reference] for reference in self.functions(role).values()), *self.methods(question).values())

    def open(self, question: Question, seed: int) -> HostedEpisode:
        own_seed = question.row.get(EPISODE_SEED)
        return HostedEpisode(self, question, (own_seed if isinstance(own_seed, int) else seed) % 2**32)

    def close(self) -> None:
        self.hosts.close()

    def functions(self, role: str) -> dict[str, str]:
        return {tool_name(reference): reference for reference in self.plan.tools_of_role.get(role, ())}

    def methods(self, question: Question) -> dict[str, ToolSchema]:
        return dict(self._catalog.methods.get(factory_name(self.plan, question), {}))

    def warn(self, failure: Failure) -> None:
        """A bug in an environment would otherwise show only as a low reward."""
        if failure.message not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(failure.message)
            cause = failure.traceback or failure.message
            logger.warning("The environment failed, so its episode ends with environment.failure_reward: %s", cause)


class HostedEpisode:
    def __init__(self, source: HostedEnvironments, question: Question, seed: int) -> None:
        self._source, self._question, self._seed = source, question, seed
        self._settings = source.plan.settings
        self._instance = Instance(source.hosts, self._settings) if source.plan.is_stateful else None
        self._exchanges: tuple[Exchange, ...] = ()
        self._calls = 0
        self._has_failed = self._is_over = False

    async def reset(self, prompt: str) -> Start:
        return await self._instance.reset(Reset(self._question, self._seed, prompt)) if self._instance else Start()

    async def step(self, action: Action) -> Step:
        if action.calls:
            step = Step(tuple([await self._timed_call(action.role, call) for call in action.calls]))
        elif self._instance and self._source.takes_every_message:
            reply = await self._instance.ask(Act(action))
            step = self._fail(reply) if isinstance(reply, Failure) else reply
        else:
            step = Step()
        if self._source.plan.reward_funcs:
            self._exchanges += ((replace(action, context=""), step.results),)
        self._is_over = step.done
        return replace(step, done=True, truncated=True) if self._has_failed else step

    async def fork(self) -> HostedEpisode:
        twin = copy.copy(self)
        twin._instance = self._instance and await self._instance.fork()
        return twin

    async def finish(self) -> Ending:
        if not self._instance:
            return Ending()
        if not self._has_failed:
            ending = await self._instance.ask(Finish(self._exchanges)) if self._source.gives_rewards else Ending()
            if not isinstance(ending, Failure):
                # Running out the clock must not pay better than losing.
                is_unfinished = self._source.takes_every_message and not self._is_over
                reward = ending.reward + (self._settings.failure_reward if is_unfinished else 0.0)
                return replace(ending, reward=reward, logs={**ending.logs, FAILED: 0.0})
            self._fail(ending)
        return Ending(self._settings.failure_reward, logs={FAILED: 1.0})

    async def close(self) -> None:
        if self._instance:
            self._instance.close()

    def _fail(self, failure: Failure) -> Step:
        """The model may have caused it, so it must not become an `error`, which would escape a low reward."""
        self._source.warn(failure)
        self._has_failed = True
        if self._instance:
            self._instance.close()
        return Step()

    async def _timed_call(self, role: str, call: ToolCall) -> ToolResult:
        start = time.monotonic()
        self._calls += 1
        reply = await self._call(role, call)
        if isinstance(reply, Failure):
            status = reply.kind if reply.kind in ("timeout", "raised") else "crashed"
            reply = error_result(call.name, reply.message, self._settings.max_result_chars, status)
        return replace(reply, seconds=time.monotonic() - start)

    async def _call(self, role: str, call: ToolCall) -> ToolResult | Failure:
        functions, methods = self._source.functions(role), self._source.methods(self._question)
        if call.problem:
            return self._bad_call(call, call.problem)
        if self._instance and call.name in methods:
            reply = Failure("gone", "") if self._has_failed else await self._instance.ask(CallMethod(call))
            if isinstance(reply, Failure) and reply.kind == "gone":
                if not self._has_failed:
                    self._fail(reply)
                return Failure("crashed", "the environment was lost")  # The reason may quote its hidden state.
            return reply
        if call.name not in functions:
            known = ", ".join([*functions, *methods]) or "none"
            return self._bad_call(call, f"there is no tool '{call.name}'. The tools are: {known}")
        hosts = self._source.hosts
        if functions[call.name] == PYTHON:
            code = call.arguments.get("code")
            if not isinstance(code, str) or len(call.arguments) > 1:
                return self._bad_call(call, "python takes one argument, code, which is text")
            channel = hosts.channel(None if self._settings.sandbox.is_local else hosts.links[0])
            reply = await channel.ask(RunPython(code), self._settings.tool_timeout)
        else:
            request = CallFunction(functions[call.name], call, zlib.crc32(f"{self._seed} {self._calls}".encode()))
            reply = await hosts.channel().ask(request, self._settings.tool_timeout)
        if isinstance(reply, Failure) and reply.kind == "input":
            raise ProviderError(f"the tools no longer load: {reply.message}")
        return reply

    def _bad_call(self, call: ToolCall, problem: str) -> ToolResult:
        return error_result(call.name, problem, self._settings.max_result_chars, "bad_call")
