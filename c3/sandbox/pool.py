"""Gives each of the router's scripts a sandbox of its own, which can be closed under it when its client has gone."""

from __future__ import annotations

import contextlib
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from c3.processes.fair_executor import IsAbandoned
from c3.sandbox.base import Sandbox
from c3.sandbox.local import LocalSandbox
from c3.sandbox.providers import SandboxSettings, open_sandbox

if TYPE_CHECKING:
    from c3.sandbox.runner.supervisor import Supervisor

_POLL_SECONDS = 0.25


class SandboxPool:
    """Thread-safe. Sandboxes on rented machines share those machines, and the bound on their number."""

    def __init__(self, settings: SandboxSettings) -> None:
        self._settings = settings
        self._all: list[Sandbox] = []
        self._idle: list[Sandbox] = []

    @contextlib.contextmanager
    def borrow(self, is_abandoned: IsAbandoned = lambda: False) -> Iterator[Sandbox]:
        try:
            sandbox = self._idle.pop()
        except IndexError:
            sandbox = self._open()
        returned = threading.Event()

        def watch() -> None:
            was_closed = False
            while not returned.wait(_POLL_SECONDS):
                if is_abandoned():
                    sandbox.close()  # Again and again, as the script may have been about to start.
                    was_closed = True
            if was_closed:
                sandbox.close()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield sandbox
        finally:
            returned.set()
            watcher.join()
            self._idle.append(sandbox)

    def close(self) -> None:
        with ThreadPoolExecutor(len(self._all) or 1) as threads:
            list(threads.map(lambda sandbox: sandbox.close(), self._all))

    def _open(self) -> Sandbox:
        settings = self._settings
        if settings.provider == "piston" and self._all:
            return self._all[0]  # It shares out the endpoints, and Piston has no way to stop a job.
        if settings.provider == "local":
            sandbox: Sandbox = _StoppableLocalSandbox(1, settings.isolation == "required", settings.packages)
        else:
            sandbox = open_sandbox(settings)
        self._all.append(sandbox)
        return sandbox


class _StoppableLocalSandbox(LocalSandbox):
    """`close` also ends the run that another thread is waiting for. There is one run at a time."""

    _in_use: Supervisor | None = None

    def close(self) -> None:
        for cell in list(self._in_use._cells if self._in_use else ()):
            with contextlib.suppress(OSError):
                cell.channel.shutdown(socket.SHUT_RDWR)  # The cell kills its program and exits.
        super().close()

    def _take(self) -> Supervisor:
        self._in_use = super()._take()
        return self._in_use
