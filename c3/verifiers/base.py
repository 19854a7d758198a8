"""What every verifier takes and gives."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

Row = Mapping[str, Any]
Message = dict[str, str]
Status = Literal["correct", "incorrect", "malformed", "timeout", "error"]
FILTER_SCORE = "filter_score"
"""The key in a verdict's `info` of what dynamic filtering reads, where that is not the reward."""


@dataclass(frozen=True)
class Verdict:
    """The judgement of one response. Only `error`, a fault of ours, has no reward."""

    reward: float | None
    status: Status
    detail: str = ""
    info: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if (self.reward is None) != (self.status == "error"):
            raise ValueError(f"a verdict of status {self.status!r} cannot have the reward {self.reward!r}")

    @property
    def score(self) -> float | None:
        """What dynamic filtering reads."""
        return None if self.reward is None else self.info.get(FILTER_SCORE, self.reward)

    @classmethod
    def error(cls, detail: str) -> Verdict:
        return cls(None, "error", detail)

    def to_json(self) -> dict[str, Any]:
        return {"reward": self.reward, "status": self.status, "detail": self.detail, "info": self.info}


@dataclass(frozen=True)
class VerifierSpec:
    """A verifier by name or import path, its options, and its weight among a row's rewards."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    weight: float = 1.0
    label: str | None = None
    """The name under which this reward is logged; `name` if unset."""

    @property
    def key(self) -> str:
        """Equal for specs that build the same verifier."""
        return f"{self.name} {json.dumps(self.options, sort_keys=True, default=str)}" if self.options else self.name


class Verifier(ABC):
    """Judges responses to one kind of row. Options are the constructor's keyword arguments."""

    delegates: ClassVar[bool] = False
    """True if answers run elsewhere, under limits of their own. A worker that overruns is then our fault."""
    client_options: ClassVar[frozenset[str]] = frozenset()
    """The options that a request to `c3 serve` may set. All others belong to the server."""
    memory_mb: int = 1024
    """How far one call may grow its worker. Child processes are not counted."""

    @classmethod
    def matches(cls, row: Row) -> bool:
        """Whether the row's fields look like this verifier's, for files that name none."""
        return False

    @abstractmethod
    def check(self, row: Row) -> None:
        """Raise `InputError`, naming the field, if the row cannot be judged."""

    @abstractmethod
    def verify(self, row: Row, response: str) -> Verdict:
        """Judge one response to a checked row."""

    def verify_with_prompt(self, row: Row, response: str, prompt: str) -> Verdict:
        """What workers call. Override it to see the text that the model saw."""
        return self.verify(row, response)

    def prompt(self, row: Row, question: str | None) -> list[Message] | None:
        """The messages that pose this row, or None to pose the question as it stands."""
        return None

    def deadline(self, row: Row) -> float:
        """CPU seconds after which the worker is killed. It may also wait for twice as long, but that is an `error`."""
        return 10.0

    @classmethod  # noqa: B027
    def preload(cls) -> None:
        """Import and load what is slow, off the answer's clock. Start no thread or process: a fork may follow."""

    def prepare(self, row: Row) -> None:  # noqa: B027
        """Do the work that depends on the row alone, off the answer's clock. Workers call it before `verify`."""

    def preflight(self) -> None:  # noqa: B027
        """Raise `SetupError` if this machine cannot judge at all."""

    def close(self) -> None:  # noqa: B027
        """Release whatever judging started."""
