"""Turns Ctrl-C and a scheduler's signals into a request to save and exit."""

from __future__ import annotations

import signal
from types import FrameType

STOP_STATUSES = {signal.SIGINT: 130, signal.SIGTERM: 75, signal.SIGUSR1: 75}
"""75 is EX_TEMPFAIL: run the same command again."""


class StopSignals:
    """Until `defer`, nothing is there to save and a signal exits at once. So does a second Ctrl-C."""

    def __init__(self) -> None:
        self.exit_status: int | None = None
        self._deferred = False
        self.install()

    def install(self) -> None:
        for number in STOP_STATUSES:
            signal.signal(number, self._handle)

    def defer(self) -> None:
        self._deferred = True

    def _handle(self, number: int, _frame: FrameType | None) -> None:
        is_repeat = number == signal.SIGINT and self.exit_status == STOP_STATUSES[signal.SIGINT]
        self.exit_status = STOP_STATUSES[signal.Signals(number)]
        if is_repeat or not self._deferred:
            raise SystemExit(self.exit_status)
