"""Rows of open-r1's IOI data set: one subtask a row, in the task format of CMS."""

from __future__ import annotations

import dataclasses
import functools
import json
import shlex
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from c3.errors import InputError, ProviderError
from c3.install import require
from c3.sandbox.base import Limits, Program, Result, Run, Sandbox
from c3.verifiers.base import Row
from c3.verifiers.code.checker import CHECKER_LIMITS, Checker, printed_score
from c3.verifiers.code.cpp import CompileError, compile_cpp, compile_trusted, with_standard_library
from c3.verifiers.code.problem import (
    Outcome,
    Problem,
    RowLimits,
    Seconds,
    Tester,
    last_line,
    limits_of,
    read_model,
    to_bytes,
)
from c3.verifiers.code.stdio import DEFAULT_SECONDS, MaybeJson, on_case

_FLAGS = ("-std=gnu++17", "-DEVAL", "-Igraders")
_CONFIG, _CHECKER, _MANAGER = "graders/grader_config.json", "checker/checker.cpp", "graders/manager.cpp"
_GRADERS = ("graders/grader.cpp", "graders/stub.cpp")
_COMMUNICATION = "task_type_parameters_Communication_"
_Pair = tuple[str, str]


class _Row(BaseModel):
    id: str = Field(pattern=r"^\w[\w-]*$")
    score: float | None = None
    score_precision: int = Field(2, ge=0)
    test_names: Annotated[list[str], MaybeJson] = Field(min_length=1)
    test_cases: Annotated[list[_Pair] | dict[str, _Pair] | None, MaybeJson] = None
    year: int | None = None
    time_limit: Seconds | None = None
    memory_limit: float | None = Field(None, ge=16, le=2**40)
    grader_files: Annotated[list[tuple[str, str | None]], MaybeJson]


class _Config(BaseModel):
    task_type: Literal["Batch", "Communication"] = "Batch"
    time_limit: Seconds | None = None
    memory_limit: float | None = Field(None, ge=16, le=2**40)
    num_processes: int = Field(1, ge=1, le=15)
    user_io: Literal["std_io", "fifo_io"] = "std_io"
    manager_args: list[str | int] | str = ""


class IoiProblem(Problem):
    language = "cpp"
    scored_by_worst_test = True

    @classmethod
    def matches(cls, row: Row) -> bool:
        return row.get("grader_files") not in (None, "")

    def __init__(self, row: Row, defaults: RowLimits) -> None:
        fields = self.fields = read_model(_Row, row)
        self.files = {path: content for path, content in fields.grader_files if content}
        for path in map(PurePosixPath, self.files):
            if path.is_absolute() or ".." in path.parts or not path.parts:
                raise InputError(f"'{path}' is not a path inside the task's folder", field="grader_files")
        self._config = config = _read_config(self.files.get(_CONFIG, "{}"))
        if config.task_type == "Communication" and _MANAGER not in self.files:
            raise InputError(f"a communication task needs {_MANAGER}", field="grader_files")
        self._check_tests()
        memory = fields.memory_limit or config.memory_limit
        if memory and memory > 2**20:  # bytes, as published; no program runs in less, so less means megabytes
            memory /= 2**20
        own = RowLimits.model_construct(time_limit=fields.time_limit or config.time_limit, memory_limit=memory)
        self.limits = limits_of(own, defaults, DEFAULT_SECONDS)

    @functools.cached_property
    def cases(self) -> list[_Pair]:
        cases = self.fields.test_cases or _published_tests(self.fields.year, self.fields.id)
        if isinstance(cases, list):
            return cases
        if missing := [name for name in self.fields.test_names if name not in cases]:
            raise ProviderError(f"open-r1/ioi-test-cases has no test '{missing[0]}' for '{self.fields.id}'")
        return [cases[name] for name in self.fields.test_names]

    def count_tests(self) -> int:
        return len(self.fields.test_names)

    def submission(self, code: str) -> tuple[str, str]:
        """The path and the text of the answer's file."""
        header = f"{self.fields.id}.h"
        if f"graders/{header}" in self.files and f'"{header}"' not in code:
            code = f'#include "{header}"\n{code}'
        return f"graders/{self.fields.id.lower()}.cpp", with_standard_library(code)

    def prepare(self, sandbox: Sandbox, code: str) -> Tester:
        program = Program(("./program",), {"program": self._compile(sandbox, code)})
        test = self._test_batch if self._config.task_type == "Batch" else self._test_communication
        return lambda indices: test(sandbox, program, [_encode(self.cases[index]) for index in indices])

    def _check_tests(self) -> None:
        names, cases = self.fields.test_names, self.fields.test_cases
        if not cases and self.fields.year is None:
            raise InputError(
                "the row needs its tests, or the `year` under which they are published", field="test_cases"
            )
        if cases and (set(names) - set(cases) if isinstance(cases, dict) else len(cases) != len(names)):
            raise InputError("there must be one test for each of `test_names`", field="test_cases")

    def _compile(self, sandbox: Sandbox, code: str) -> bytes:
        # The manager and the checker are left out, since an answer could include them.
        public = {
            path: to_bytes(text)
            for path, text in self.files.items()
            if path in _GRADERS or (path.startswith("graders/") and path.endswith((".h", ".hpp")))
        }
        graders = [path for path in _GRADERS if path in public]
        path, text = self.submission(code)
        try:
            return compile_cpp(sandbox, (*public.items(), (path, to_bytes(text))), (*_FLAGS, *graders, path))
        except CompileError:
            for grader in graders:  # raises if the row is to blame
                if f'{PurePosixPath(path).name}"' not in self.files[grader]:  # it may include the answer
                    compile_trusted(sandbox, tuple(public.items()), (*_FLAGS, "-c", grader))
            raise

    def _compile_own(self, sandbox: Sandbox, path: str) -> dict[str, bytes]:
        files = tuple((name, to_bytes(text)) for name, text in self.files.items())
        return {"program": compile_trusted(sandbox, files, (*_FLAGS, path))}

    def _test_batch(self, sandbox: Sandbox, program: Program, cases: Sequence[tuple[bytes, bytes]]) -> list[Outcome]:
        results = [result for (result,) in sandbox.run([[on_case(program, self.limits, *case)] for case in cases])]
        outputs = [(*case, result.output) for case, result in zip(cases, results, strict=True) if result.ok]
        if _CHECKER in self.files:
            scores = iter(Checker(sandbox, ("./program",), self._compile_own(sandbox, _CHECKER)).score(outputs))
        else:
            scores = iter([(float(_words(actual) == _words(expected)), "") for _, expected, actual in outputs])
        return [Outcome.scored(*next(scores)) if result.ok else Outcome.failed(result) for result in results]

    def _test_communication(
        self, sandbox: Sandbox, program: Program, cases: Sequence[tuple[bytes, bytes]]
    ) -> list[Outcome]:
        manager = Program(("./program",), self._compile_own(sandbox, _MANAGER))
        runs = [self._conversation(manager, program, given) for given, _ in cases]
        return [_managed_outcome(*results) for results in sandbox.run(runs)]

    def _conversation(self, manager: Program, program: Program, given: bytes) -> Run:
        """The manager, and each of the answer's processes with a pipe from it and a pipe to it."""
        count, extra = self._config.num_processes, self._config.manager_args
        # Each side also waits while the others work.
        limits = dataclasses.replace(self.limits, wall_seconds=(count + 1) * self.limits.wall_seconds)
        users, pipes = [], []
        for index in range(count):
            incoming, outgoing = f"to_user_{index}", f"from_user_{index}"
            number = [str(index)] if count > 1 else []
            argv = ["./program", incoming, outgoing, *number]
            if self._config.user_io == "std_io":
                argv = ["sh", "-c", f'exec ./program "$@" <{incoming} >{outgoing}', "sh", *number]
            users.append(dataclasses.replace(program, argv=argv, limits=limits, fifos=(incoming, outgoing)))
            pipes += [outgoing, incoming]
        argv = [*manager.argv, *pipes, *(shlex.split(extra) if isinstance(extra, str) else map(str, extra))]
        cpu_seconds = CHECKER_LIMITS.cpu_seconds + count * limits.cpu_seconds
        room = Limits(cpu_seconds, limits.wall_seconds + 5, CHECKER_LIMITS.memory_mb)
        return [dataclasses.replace(manager, argv=argv, stdin=given, limits=room, fifos=pipes), *users]


def _managed_outcome(manager: Result, *users: Result) -> Outcome:
    score = printed_score(manager)
    failed = [user for user in users if not user.ok]
    # A manager that rejects an answer hangs up on it, so the crash that follows is not the cause.
    if failed and not (score == 0 and failed[0].ending == "exited"):
        return Outcome.failed(failed[0])
    if score is not None:
        return Outcome.scored(score, last_line(manager.stderr))
    # What the answer sends decides whether a manager gets as far as its score, so this is never an error.
    return Outcome.scored(0, f"the manager gave up: {last_line(manager.stderr) or 'the conversation broke off'}")


def _read_config(text: str) -> _Config:
    try:
        settings = json.loads(text)
        return read_model(_Config, {name.removeprefix(_COMMUNICATION): settings[name] for name in dict(settings)})
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{_CONFIG}: {error}", field="grader_files") from None


def _encode(case: _Pair) -> tuple[bytes, bytes]:
    return to_bytes(case[0]), to_bytes(case[1])


def _words(text: bytes) -> list[list[bytes]]:
    return [line.split() for line in text.rstrip().split(b"\n")]


@functools.lru_cache(maxsize=2)
def _published_tests(year: int, problem_id: str) -> dict[str, _Pair]:
    require("downloading the tests of IOI problems", "data", "datasets")
    import datasets

    try:
        table = datasets.load_dataset("open-r1/ioi-test-cases", name=str(year), split="train")
    except (OSError, ValueError) as error:
        raise ProviderError(f"could not load the tests of IOI {year}: {error}") from error
    rows = table.select([index for index, name in enumerate(table["problem_id"]) if name == problem_id])
    return {row["test_name"]: (row["test_input"], row["test_output"] or "") for row in rows}
