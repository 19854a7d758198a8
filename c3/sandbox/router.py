"""`c3 router`: one pool of sandboxes for many jobs, behind open-r1's `/execute_batch`."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Annotated, Literal

from fastapi import Request, Response
from prometheus_client import Counter
from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat

from c3.errors import C3Error, InputError
from c3.processes.fair_executor import FairExecutor, IsAbandoned
from c3.sandbox.base import Run, Sandbox
from c3.sandbox.remote import MOST_RUNS_A_JOB
from c3.sandbox.router_client import JOB_LANGUAGE
from c3.sandbox.runner import wire
from c3.sandbox.scripts import run_script
from c3.services.service import Limits, Service

MAX_SECONDS = 600
MAX_MEMORY_MB = 8192
_FileName = Annotated[str, Field(pattern=r"^\w[\w.+-]*(/\w[\w.+-]*)*$", max_length=200)]


class _Batch(BaseModel):
    scripts: list[str]
    languages: list[str]
    timeout: PositiveFloat
    request_timeout: PositiveFloat


class _ProgramLimits(BaseModel):
    cpu_seconds: float = Field(gt=0, le=MAX_SECONDS)
    wall_seconds: float = Field(gt=0, le=4 * MAX_SECONDS)
    memory_mb: float = Field(gt=0, le=MAX_MEMORY_MB)
    output_mb: float = Field(gt=0, le=1024)
    budget_seconds: float | None = Field(None, ge=0)


class _Program(BaseModel):
    argv: list[str] = Field(min_length=1)
    files: dict[_FileName, NonNegativeInt]
    stdin: NonNegativeInt
    limits: _ProgramLimits
    output_file: Annotated[str, Field(pattern=r"^\w[\w.+-]*$", max_length=200)] | None
    fifos: list[_FileName] = Field(max_length=32)


class _Job(BaseModel):
    version: Literal[1, 2]
    runs: list[Annotated[list[_Program], Field(min_length=1, max_length=16)]] = Field(max_length=MOST_RUNS_A_JOB)
    blobs: list[str]


def build_router(
    sandbox: Sandbox,
    max_num_sandboxes: int,
    limits: Limits,
    token: str | None,
    borrow: Callable[[IsAbandoned], AbstractContextManager[Sandbox]] | None = None,
) -> Service:
    """Without `borrow`, all scripts share `sandbox`, and one that is abandoned while it runs goes on to its end."""
    service = Service("c3 router", limits, token, provider=sandbox.name, max_num_sandboxes=max_num_sandboxes)
    executor = FairExecutor(max_num_sandboxes, "script")
    scripts_run = Counter("c3_scripts", "Scripts, by whether they could be run", ["outcome"], registry=service.metrics)

    def execute(task: tuple[str, str, float], is_abandoned: IsAbandoned) -> dict[str, object]:
        try:
            with borrow(is_abandoned) if borrow else nullcontext(sandbox) as borrowed:
                item = _execute(borrowed, *task)
        except C3Error as error:
            item = {"execution": None, "text": None, "exception_str": str(error)}
        scripts_run.labels("abandoned" if is_abandoned() else "failed" if item["exception_str"] else "ran").inc()
        return item

    def describe(items: list[dict[str, object]]) -> object:
        # The signal that stops us may have reached a sandbox too. A refusal is tried again; a failed script is not.
        if service.is_stopping and any(item["exception_str"] for item in items):
            raise service.stopping_refusal()
        return items

    @service.app.post("/execute_batch")
    async def execute_batch(request: Request) -> Response:
        batch = await service.read(request, _Batch)
        if len(batch.languages) != len(batch.scripts):
            raise service.refusal(422, "languages: there must be one for each script")
        tasks = [(*pair, batch.timeout) for pair in zip(batch.scripts, batch.languages, strict=True)]
        return service.answer(request, len(tasks), partial(executor.submit, execute, tasks, list), describe)

    return service


def _execute(sandbox: Sandbox, script: str, language: str, seconds: float) -> dict[str, object]:
    if language != JOB_LANGUAGE:
        return run_script(sandbox, script, language.lower(), min(seconds, MAX_SECONDS))
    text = json.dumps(wire.pack_results(sandbox.run(_read_job(script))))
    return {"execution": None, "text": text, "exception_str": None}


def _read_job(script: str) -> list[Run]:
    try:
        return wire.unpack_runs(_Job.model_validate_json(script).model_dump())
    except (ValueError, IndexError) as error:
        raise InputError(f"the job is refused: {' '.join(str(error).split())[:300]}") from None
