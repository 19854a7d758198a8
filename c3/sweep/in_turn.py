"""Trains a sweep's runs on this machine, one after another."""

from __future__ import annotations

import functools
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from types import FrameType

from c3.sandbox.runner import linux
from c3.sweep.plan import TRAINER, Cell
from openrlhf.run_folder.files import is_held
from openrlhf.terminal.stop_signals import STOP_STATUSES

# The trainer then saves and exits when the sweep is killed, and holds no GPU unseen.
_STOP_WITH_THE_SWEEP = functools.partial(linux.prctl, linux.PR_SET_PDEATHSIG, signal.SIGTERM)


class InTurn:
    def __init__(self) -> None:
        self._trainer: subprocess.Popen[bytes] | None = None
        self._exit_status: int | None = None
        for number in STOP_STATUSES:
            signal.signal(number, self._pass_on)

    def check(self, arguments: Sequence[str], grid: Sequence[Cell]) -> str:
        """The output of the checking program."""
        for cell in grid:
            _wait_until_free(cell)
        return subprocess.run(
            [sys.executable, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            preexec_fn=_STOP_WITH_THE_SWEEP,
        ).stdout

    def train(self, waiting: Sequence[Cell]) -> Iterator[tuple[Cell, str | None]]:
        """Each run as it ends, with the reason if it did not finish."""
        for number, cell in enumerate(waiting, start=1):
            print(f"\nRun {number} of {len(waiting)}: {cell.name}", flush=True)
            status = self._train(cell)
            while status == 2 and is_held(cell.folder):
                status = self._train(cell)
            yield cell, None if status == 0 else _ending(status)

    def _train(self, cell: Cell) -> int:
        _wait_until_free(cell)
        # In a session of its own it hears a Ctrl-C once, from us. It would take a second as an order not to save.
        self._trainer = subprocess.Popen(
            [sys.executable, *TRAINER, *cell.argv], start_new_session=True, preexec_fn=_STOP_WITH_THE_SWEEP
        )
        status, self._trainer = self._trainer.wait(), None
        if self._exit_status is not None:
            self._leave()
        return status

    def _pass_on(self, number: int, _frame: FrameType | None) -> None:
        self._exit_status = STOP_STATUSES[signal.Signals(number)]
        if self._trainer is None:
            self._leave()
        else:
            self._trainer.send_signal(number)

    def _leave(self) -> None:
        print("The sweep is stopped. The same command continues it.", file=sys.stderr)
        raise SystemExit(self._exit_status)


def _wait_until_free(cell: Cell) -> None:
    """The trainer of a sweep that was killed may still be saving, and it still has the GPUs."""
    if is_held(cell.folder):
        print(f"Waiting for the trainer that is still in {cell.name}", flush=True)
    while is_held(cell.folder):
        time.sleep(0.5)


def _ending(status: int) -> str:
    if status < 0:
        return f"its trainer was ended by signal {-status} ({signal.strsignal(-status)})"
    return "its trainer was stopped" if status in STOP_STATUSES.values() else f"its trainer exited with {status}"
