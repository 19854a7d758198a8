"""The parts of Piston's JSON that we read."""

from typing import NotRequired, TypedDict


class Runtime(TypedDict):
    language: str
    aliases: NotRequired[list[str]]


class Stage(TypedDict):
    stdout: str
    stderr: str
    code: int | None
    signal: NotRequired[str | None]
    status: NotRequired[str | None]
    message: NotRequired[str | None]


class Execution(TypedDict):
    run: Stage
    compile: NotRequired[Stage]
