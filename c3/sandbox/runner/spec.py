"""What to run, and what came of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

Ending = Literal["exited", "time_limit", "memory_limit", "output_limit", "process_limit", "skipped"]

# How many times its wall limit a program may spend waiting for a free core, before we blame the machine.
PATIENCE = 8
# Each run starts afresh and imports its modules again, which a budget is not charged for.
START_SECONDS = 0.25


class RunnerError(Exception):
    """The runner failed, through no fault of the program."""


@dataclass(frozen=True)
class Limits:
    """Caps on a program together with its descendants. Waiting for a free core does not count as wall time."""

    cpu_seconds: float = 5.0
    wall_seconds: float = 12.0
    memory_mb: float = 1024
    output_mb: float = 64
    """The size of standard output, and of any one file."""
    budget_seconds: float | None = None
    """The CPU time for all programs of this run and the call's later ones. After a timeout those are skipped."""

    @classmethod
    def of(cls, cpu_seconds: float, memory_mb: float) -> Limits:
        """Limits with a wall limit well behind the CPU limit."""
        return cls(cpu_seconds, 2 * cpu_seconds + 2, memory_mb)

    def after(self, runs: Sequence[Sequence[Result]]) -> Limits:
        """These limits, with what the runs have left of the budget."""
        if self.budget_seconds is None:
            return self
        left = self.budget_seconds - sum(map(_cost, runs))
        return replace(self, cpu_seconds=max(0, min(self.cpu_seconds, left)), budget_seconds=max(0, left))


@dataclass(frozen=True)
class Program:
    """A command, run in a fresh scratch folder that holds `files`. `python FILE` is a fork of a warm interpreter."""

    argv: Sequence[str]
    files: Mapping[str, bytes] = field(default_factory=dict)
    stdin: bytes = b""
    limits: Limits = Limits()
    output_file: str | None = None
    """A file in the scratch folder to return in place of standard output."""
    fifos: Sequence[str] = ()
    """Named pipes in the scratch folder. Programs of one run that name the same pipe share it."""


@dataclass(frozen=True)
class Result:
    ending: Ending
    exit_code: int
    """Negative for a signal."""
    output: bytes
    stderr: str
    """The last few thousand characters."""
    cpu_seconds: float
    memory_mb: float

    @property
    def ok(self) -> bool:
        return self.ending == "exited" and self.exit_code == 0


Run = Sequence[Program]
"""Programs that run at the same time, each isolated from the others but for their pipes."""


def in_turn(runs: Sequence[Run], do_some: Callable[[Sequence[Run]], list[list[Result]]]) -> list[list[Result]]:
    """Have the runs done within their budgets. `do_some` does the first few, or none to break off."""
    results: list[list[Result]] = []
    while runs:
        if any(program.limits.budget_seconds == 0 for program in runs[0]):
            return results + [[Result("skipped", 0, b"", "", 0, 0)] * len(run) for run in runs]
        if not (done := do_some(runs)):
            break
        results += done
        runs = runs[len(done) :]
        if any(map(_cost, done)):
            runs = [[replace(program, limits=program.limits.after(done)) for program in run] for run in runs]
    return results


def _cost(run: Sequence[Result]) -> float:
    if any(result.ending in ("time_limit", "skipped") for result in run):
        return float("inf")
    return max(0, sum(result.cpu_seconds for result in run) - START_SECONDS)


def longest_seconds(run: Run) -> float:
    """The time after which a run has ended, however loaded the machine is."""
    return PATIENCE * max(program.limits.wall_seconds for program in run)
