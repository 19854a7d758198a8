"""What the driver may ask of a worker, and what the worker then does."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, replace
from typing import Generic, Literal, TypeVar

from c3.data.question import Question
from c3.environments.adapters import catalog, state
from c3.environments.adapters.adapter import Adapter, Exchange
from c3.environments.adapters.calling import load
from c3.environments.adapters.functions import run_tool
from c3.environments.base import Action, Ending, Start, Step, ToolCall, ToolResult
from c3.environments.plan import Plan
from c3.environments.results import shortened

Reply = TypeVar("Reply", covariant=True)
_LONGEST_START = 1 << 20


@dataclass(frozen=True)
class Failure:
    kind: Literal["raised", "timeout", "crashed", "gone", "unreachable", "service", "input"]
    """`gone`: the episode's process had ended before the request. `unreachable`: so has its host, or its node.
    `service` and `input` carry a `ProviderError` and an `InputError`."""
    message: str
    field: str | None = None
    traceback: str = dataclasses.field(default="", compare=False)


@dataclass
class WorkerState:
    plan: Plan
    adapter: Adapter = dataclasses.field(default_factory=Adapter)


class Request(Generic[Reply]):
    process: Literal["pooled", "new", "own"] = "own"
    """It runs in any idle worker, in a new one that the episode then owns, or in that one."""

    def run(self, worker: WorkerState) -> Reply:
        raise NotImplementedError


class Describe(Request[catalog.Catalog]):
    process = "new"

    def run(self, worker: WorkerState) -> catalog.Catalog:
        return catalog.describe(worker.plan)


@dataclass
class CallFunction(Request[ToolResult]):
    process = "pooled"
    reference: str
    call: ToolCall
    seed: int

    def run(self, worker: WorkerState) -> ToolResult:
        state.seed_generators(self.seed)
        return run_tool(load(self.reference, catalog.TOOLS_FIELD), self.call, worker.plan.settings.max_result_chars)


@dataclass
class RunPython(Request[ToolResult]):
    """The host gives this one to the sandbox. Without code, it checks that the sandbox works."""

    code: str | None


@dataclass
class Reset(Request[Start]):
    process = "new"
    question: Question
    seed: int
    prompt: str

    def run(self, worker: WorkerState) -> Start:
        state.seed_generators(self.seed)
        worker.adapter = catalog.new_adapter(worker.plan, self.question)
        start = worker.adapter.reset(self.prompt, self.seed)
        return replace(start, observation=shortened(start.observation, _LONGEST_START))


@dataclass
class CallMethod(Request[ToolResult]):
    call: ToolCall

    def run(self, worker: WorkerState) -> ToolResult:
        return run_tool(worker.adapter.tools()[self.call.name], self.call, worker.plan.settings.max_result_chars)


@dataclass
class Act(Request[Step]):
    action: Action

    def run(self, worker: WorkerState) -> Step:
        step, limit = worker.adapter.step(self.action), worker.plan.settings.max_result_chars
        return replace(step, observation=step.observation and shortened(step.observation, limit))


@dataclass
class Finish(Request[Ending]):
    exchanges: tuple[Exchange, ...]

    def run(self, worker: WorkerState) -> Ending:
        return worker.adapter.finish(self.exchanges)


class Snapshot(Request[bytes]):
    def run(self, worker: WorkerState) -> bytes:
        return state.snapshot(worker.adapter, may_share_files=worker.plan.settings.fork == "copy")


@dataclass
class Restore(Request[None]):
    process = "new"
    snapshot: bytes

    def run(self, worker: WorkerState) -> None:
        worker.adapter = state.restore(self.snapshot)


class Close(Request[None]):
    def run(self, worker: WorkerState) -> None:
        worker.adapter.close()
