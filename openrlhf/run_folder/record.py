"""The shape of `run.json`. docs/runs.md says what each part means."""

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
    code: CodeRecord
    upstream: dict[str, str]
    packages: dict[str, str]
    hardware: dict[str, Any]
