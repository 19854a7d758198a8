"""The shape of `run.json`. docs/runs.md and docs/continuing.md say what each part means."""

from __future__ import annotations

from typing import Any, NotRequired, TypedDict


class Document(TypedDict):
    path: str
    text: str


class ModelRecord(TypedDict):
    name: str
    revision: str | None


class EndpointRecord(TypedDict):
    url: str
    model: str


class CodeRecord(TypedDict):
    project: dict[str, object]
    task_repository: dict[str, object] | None
    files: dict[str, str]
    """The SHA-256 of each of the user's files, by its path."""


class ParentRecord(TypedDict):
    run: str
    step: int
    created: float
    with_optimizer: bool
    base_models: dict[str, str]
    """For each of the new run's policies, the model that the parent began with."""
    lora: dict[str, object]


class Change(TypedDict):
    was: object
    now: object


class ContinuationRecord(TypedDict):
    time: float
    step: int
    steps_before: int
    steps: int
    changed: dict[str, Change]
    notes: list[str]
    command_before: list[str]


class RunRecord(TypedDict):
    version: int
    created: float
    command: list[str]
    working_directory: str
    config: dict[str, object]
    seeds: dict[str, int]
    task: Document
    roles: Document | None
    data: list[dict[str, object]]
    models: dict[str, ModelRecord]
    endpoints: NotRequired[dict[str, EndpointRecord]]
    parent: NotRequired[ParentRecord]
    continuations: NotRequired[list[ContinuationRecord]]
    code: CodeRecord
    upstream: dict[str, str]
    packages: dict[str, str]
    hardware: dict[str, Any]
