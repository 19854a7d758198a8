"""Watches a run's updates: reports those that were skipped, and ends a run that cannot recover."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from openrlhf.utils.errors import RunError

_MOST_IN_A_ROW = 3
_MARK = "nonfinite/"
_LOSS_SCALE = "_scaled_gradient"


class DivergedError(RunError):
    """The models must not be saved."""


class DivergenceWatch:
    """Reads the `nonfinite/` counts that learners and workers add to a step's metrics."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._in_a_row, self._latest = 0, ""

    @property
    def is_healthy(self) -> bool:
        """Whether the latest step skipped no update."""
        return not self._in_a_row

    def observe(self, step: int, metrics: Mapping[str, float]) -> None:
        faults = [key for key in metrics if _MARK in key]
        if broken := [fault for fault in faults if fault.endswith("_weight")]:
            raise DivergedError(
                f"the update of step {step} left {_describe(broken[0])}s not finite, or too large to compute with. "
                "The learning rate is probably too high."
            )
        if any(fault.endswith(_LOSS_SCALE) for fault in faults):
            self._warn(f"step {step}: an update was skipped while fp16 lowers its loss scale, which is usual at first")
        causes = [_describe(fault) for fault in faults if not fault.endswith(_LOSS_SCALE)]
        self._in_a_row = self._in_a_row + 1 if causes else 0
        if causes:
            self._latest = f"step {step}: {' and '.join(causes)} {'were' if causes[1:] else 'was'} not finite"
            self._warn(f"{self._latest}, so the update was skipped")
        if self._in_a_row >= _MOST_IN_A_ROW:
            raise DivergedError(f"{self._latest}, and that makes {self._in_a_row} skipped updates in a row.")

    def check_last_step(self) -> None:
        if self._in_a_row:
            raise DivergedError(f"{self._latest}, and that was the run's last step.")


def _describe(key: str) -> str:
    """`role/solver/nonfinite/actor_loss` gives "solver's actor loss"."""
    owner, _, kind = key.partition(_MARK)
    role = owner.removeprefix("role/").rstrip("/")
    return " ".join([f"{role}'s" if role else "the", *kind.split("_")])
