"""Runs and results as JSON, for a runner on another machine."""

from __future__ import annotations

import base64
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from .spec import Limits, Program, Result, Run

VERSION = 2
"""Raised when clients come to need more of the runner, so that a router with an older one refuses their jobs."""


class Job(TypedDict):
    version: int
    runs: list[list[dict[str, object]]]
    blobs: list[str]


def pack_runs(runs: Sequence[Run]) -> Job:
    """Contents are sent once, however many runs use them."""
    blobs: dict[bytes, int] = {}

    def pack(program: Program) -> dict[str, object]:
        return {
            **vars(program),
            "files": {name: blobs.setdefault(content, len(blobs)) for name, content in program.files.items()},
            "stdin": blobs.setdefault(program.stdin, len(blobs)),
            "limits": dataclasses.asdict(program.limits),
        }

    packed = [[pack(program) for program in run] for run in runs]
    return {"version": VERSION, "runs": packed, "blobs": [base64.b64encode(blob).decode() for blob in blobs]}


def unpack_runs(job: Mapping[str, Any]) -> list[Run]:
    blobs = [base64.b64decode(blob) for blob in job["blobs"]]

    def unpack(fields: dict[str, Any]) -> Program:
        files = {name: blobs[index] for name, index in fields["files"].items()}
        stdin, limits = blobs[fields["stdin"]], Limits(**fields["limits"])
        return Program(**{**fields, "files": files, "stdin": stdin, "limits": limits})

    return [[unpack(fields) for fields in run] for run in job["runs"]]


def pack_results(results: Sequence[Sequence[Result]]) -> dict[str, object]:
    packed = [[{**vars(one), "output": base64.b64encode(one.output).decode()} for one in run] for run in results]
    return {"version": VERSION, "results": packed}


def unpack_results(reply: dict[str, Any]) -> list[list[Result]]:
    return [[Result(**{**one, "output": base64.b64decode(one["output"])}) for one in run] for run in reply["results"]]
