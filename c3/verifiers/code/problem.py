"""What all kinds of coding rows have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from c3.errors import InputError
from c3.sandbox.base import Limits, Result, Sandbox
from c3.verifiers.base import Row
from c3.verifiers.code.posing import Posed

LANGUAGE_NAMES = {
    "python": ("python", "py", "python3", "py3"),
    "cpp": ("cpp", "c++", "cc", "cxx", "c++17", "cpp17"),
}
DEFAULT_MEMORY_MB = 1024


def _language(name: object) -> object:
    return next((key for key, names in LANGUAGE_NAMES.items() if str(name).strip().lower() in names), name)


Language = Annotated[Literal["python", "cpp"], BeforeValidator(_language)]
Seconds = Annotated[float, Field(gt=0, le=3600)]
Megabytes = Annotated[float, Field(ge=16, le=2**20)]
ScoringMode = Literal["partial", "pass_fail", "weighted_sum"]
Model = TypeVar("Model", bound=BaseModel)


class RowLimits(BaseModel):
    time_limit: Seconds | None = None
    memory_limit: Megabytes | None = None
    tolerance: Annotated[float, Field(ge=0, lt=1)] | None = None


@dataclass(frozen=True)
class Outcome:
    """The result of one test."""

    status: str
    score: float = 0.0
    detail: str = ""

    @classmethod
    def scored(cls, score: float, detail: str = "") -> Outcome:
        score = min(1.0, max(0.0, float(score)))
        return cls({1.0: "passed", 0.0: "wrong_answer"}.get(score, "partial"), score, detail.strip()[:200])

    @classmethod
    def failed(cls, result: Result) -> Outcome:
        """The outcome of a program that did not end well."""
        if result.ending != "exited":
            return cls(result.ending)
        reason = last_line(result.stderr) or f"exit code {result.exit_code}"
        out_of_memory = reason.startswith("MemoryError") or "std::bad_alloc" in reason
        return cls("memory_limit" if out_of_memory else "runtime_error", detail=reason)


Tester = Callable[[Sequence[int]], list[Outcome]]
"""Runs one answer on the tests with these indices, or on the first few of them."""


class Problem(ABC):
    """A row, read and checked. The constructor raises `InputError`."""

    language: str
    limits: Limits
    scored_by_worst_test: ClassVar[bool] = False
    scoring_mode: ClassVar[ScoringMode] = "partial"
    """For a task that sets none."""

    @classmethod
    @abstractmethod
    def matches(cls, row: Row) -> bool: ...

    @abstractmethod
    def __init__(self, row: Row, defaults: RowLimits) -> None: ...

    @abstractmethod
    def count_tests(self) -> int: ...

    @abstractmethod
    def prepare(self, sandbox: Sandbox, code: str) -> Tester:
        """Get an answer ready to be tested. Raises `CompileError`."""

    def most_tests(self) -> int:
        """A bound on `count_tests` that reads no file."""
        return self.count_tests()

    def expected_names(self) -> Sequence[str]:
        """What an answer has to define."""
        return ()

    def pose(self, question: str, may_ask: bool) -> Posed:
        """The question with what an answer needs to know. Unless `may_ask`, its body says nothing of the form."""
        return Posed(question)


def read_model(model: type[Model], row: Row) -> Model:
    """The row's fields, typed. Nulls and empty cells count as absent, as tables of mixed rows are full of them."""
    fields: dict[str, object] = {name: row[name] for name in model.model_fields if row.get(name) not in (None, "")}
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(first["msg"], field=".".join(map(str, first["loc"]))) from None


def limits_of(row: RowLimits, defaults: RowLimits, seconds: float) -> Limits:
    """The row's own limits, else the verifier's, else what is usual for the kind of row."""
    memory = row.memory_limit or defaults.memory_limit or DEFAULT_MEMORY_MB
    return Limits.of(row.time_limit or defaults.time_limit or seconds, memory)


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()[:200]


def to_bytes(text: str) -> bytes:
    """Test data as a program on Linux expects it."""
    return text.replace("\r\n", "\n").encode(errors="replace")
