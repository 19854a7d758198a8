"""Environments whose behaviour a test spells out. They run in the test's own process."""

import copy

from c3.environments.base import Ending, Start, Step, ToolResult

SCHEMA = {"type": "function", "function": {"name": "count", "parameters": {}}}


class Counting:
    """Each call's result is how many calls this episode has made."""

    def __init__(self, source, question, seed):
        self.source, self.question, self.seed, self.calls = source, question, seed, 0

    async def reset(self, prompt):
        return Start()

    async def step(self, action):
        return Step(tuple([await self.call(call) for call in action.calls]))

    async def call(self, call):
        self.calls += 1
        return ToolResult(call.name, str(self.calls))

    async def fork(self):
        self.source.opened.append(twin := copy.copy(self))
        self.source.forks += 1
        return twin

    async def finish(self):
        return Ending()

    async def close(self):
        self.closed = True


class ScriptedEnvironments:
    def __init__(self, kind=Counting, *, gives_rewards=False, takes_every_message=False, with_tools=None):
        self.kind, self.gives_rewards, self.takes_every_message = kind, gives_rewards, takes_every_message
        self.with_tools, self.opened, self.forks = with_tools, [], 0

    def tools(self, question, role):
        has_tools = not self.takes_every_message and (self.with_tools is None or role in self.with_tools)
        return (SCHEMA,) if has_tools else ()

    def open(self, question, seed):
        self.opened.append(environment := self.kind(self, question, seed))
        return environment
