"""Watches one worker from outside, and decides whose fault an overrun is."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import struct
import time
from collections.abc import Iterable
from functools import partial
from typing import Literal, Protocol

import psutil

from c3.processes.fair_executor import IsAbandoned
from c3.processes.fork_server import CLOSE_GRACE_SECONDS, ForkServer, Serve, kill_group
from c3.rewards.worker import Limits, Sharing, preload_verifiers, serve_jobs, verdict_from_json
from c3.verifiers.base import Verdict

_TICK_MS = 20
_MB = 1 << 20
_MAX_REPLY_BYTES = 64 * _MB
_CALLS_BETWEEN_LEAK_CHECKS = 64
# Most calls end sooner by themselves than a new worker could load its verifier.
_SECONDS_BEFORE_ABANDONING = 0.5
_ABANDON_GRACE_SECONDS = 1.0
_RETIRE_GRACE_SECONDS = 5.0
# Importing a user's verifier and reading a reference. An overrun here is never the answer's fault.
_SETUP_LIMITS = Limits(seconds=120, memory_mb=1 << 20, delegates=True)
ABANDONED = Verdict.error("the call was abandoned")


Loss = Literal["while judging", "failed to start", "killed before judging"]


class WorkerLostError(Exception):
    """The worker died, or sent something that is no reply."""

    def __init__(self, reason: str, loss: Loss) -> None:
        super().__init__(reason)
        self.loss = loss


class _OverrunError(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


class _AbandonedError(Exception):
    """Nobody waits for the verdict."""


class Meter(Protocol):
    def check(self) -> None:
        """Called while a worker is silent. It raises to end the wait."""


class _Meter:
    """Measures a call in CPU time, so that a busy machine slows it without failing it."""

    def __init__(self, process: psutil.Process, limits: Limits, is_abandoned: IsAbandoned = lambda: False) -> None:
        self._process, self._limits, self._is_abandoned = process, limits, is_abandoned
        self._start = time.monotonic()
        self._first: tuple[float, int] | None = None
        self._last_cpu = self._last_time = self._waited = 0.0

    def check(self) -> None:
        with self._process.oneshot():
            cpu, memory = sum(self._process.cpu_times()[:2]), self._process.memory_info().rss
            status = self._process.status()
        if status == psutil.STATUS_ZOMBIE:  # A child of the worker may keep the connection open.
            raise EOFError
        now = time.monotonic()
        if now - self._start > _SECONDS_BEFORE_ABANDONING and self._is_abandoned():
            raise _AbandonedError
        if self._first is None:
            self._first = cpu, memory
        elif cpu == self._last_cpu and status != psutil.STATUS_RUNNING:
            self._waited += min(now - self._last_time, 1.0)  # A suspended job is not a hung one.
        self._last_cpu, self._last_time = cpu, now

        seconds, memory_mb, delegates = self._limits
        if self._waited > 2 * seconds:
            raise _OverrunError(Verdict.error(f"the verifier hung: it waited for {2 * seconds:g} s without a reply"))
        if cpu - self._first[0] > seconds:
            overrun = Verdict(0.0, "timeout", f"judging took over {seconds:g} s of CPU time")
        elif memory - self._first[1] > memory_mb * _MB:
            overrun = Verdict(0.0, "malformed", f"judging took over {memory_mb} MB of memory")
        else:
            return
        raise _OverrunError(Verdict.error(overrun.detail) if delegates else overrun)


def cause_of_loss(error: Exception, code: int | None) -> str:
    if isinstance(error, ValueError | TypeError):
        return "the worker sent a broken reply"
    return f"the worker died ({f'signal {-code}' if code and code < 0 else f'exit code {code}'})"


class Worker:
    """One worker process, used by one thread at a time."""

    def __init__(self, fork_server: ForkServer, preload: Iterable[str], serve: Serve = serve_jobs) -> None:
        self._fork_server = fork_server
        try:
            self.pid, self._connection = fork_server.fork(serve, partial(preload_verifiers, tuple(preload)))
            self._process = psutil.Process(self.pid)
        except (OSError, EOFError, psutil.Error) as error:
            raise WorkerLostError(f"no worker could be started: {error!r}", "failed to start") from error
        self.is_alive = True
        self._descriptor = self._connection.fileno()
        os.set_blocking(self._descriptor, False)
        self._poller = select.poll()
        self._poller.register(self._descriptor, select.POLLIN)
        self._received = bytearray()
        self._calls = 0
        self._settled_memory: int | None = None

    def run(self, job: bytes, is_abandoned: IsAbandoned = lambda: False) -> Verdict | Sharing:
        """Have a pickled job judged. After an overrun, an abandoned call or a `WorkerLostError`, the worker is dead."""
        limits = None
        try:
            setup = _Meter(self._process, _SETUP_LIMITS)
            self._send(job, setup)
            reply = self._receive(setup)
            if isinstance(reply, dict) and "calls_at_once" in reply:
                return Sharing(**reply)
            if isinstance(reply, list):
                limits = Limits(*reply)
                reply = self._receive(_Meter(self._process, limits, is_abandoned))
            verdict = verdict_from_json(reply)
        except _OverrunError as overrun:
            self._kill()
            return overrun.verdict
        except _AbandonedError:
            # SIGTERM lets the verifier end its programs and give back the machines that it rented.
            with contextlib.suppress(psutil.Error):
                self._process.terminate()
            self._retire(CLOSE_GRACE_SECONDS if limits and limits.delegates else _ABANDON_GRACE_SECONDS)
            return ABANDONED
        except (EOFError, OSError, psutil.Error, ValueError, TypeError) as error:
            code = self._kill()
            early: Loss = "killed before judging" if code == -signal.SIGKILL else "failed to start"
            raise WorkerLostError(cause_of_loss(error, code), "while judging" if limits else early) from error
        self._calls += 1
        if limits and self._calls % _CALLS_BETWEEN_LEAK_CHECKS == 0:
            self._retire_if_leaking(limits.memory_mb)
        return verdict

    def _retire_if_leaking(self, memory_mb: int) -> None:
        with contextlib.suppress(psutil.Error):
            memory = self._process.memory_info().rss
            self._settled_memory = self._settled_memory or memory
            if memory - self._settled_memory > memory_mb * _MB:
                self._retire(_RETIRE_GRACE_SECONDS)

    def _retire(self, grace: float) -> None:
        self._connection.close()  # It closes its verifiers and exits.
        end = time.monotonic() + grace
        with contextlib.suppress(psutil.Error):
            while self._process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < end:
                time.sleep(_TICK_MS / 1000)
        self._kill()

    def _kill(self) -> int | None:
        self.is_alive = False
        self._connection.close()
        # The id is ours while the worker exists; once it has been reaped, it may be anybody's.
        if self._process.is_running():
            kill_group(self.pid)
        return self._fork_server.reap(self.pid)

    # The framing is that of `multiprocessing.connection`, whose own calls would block on half a message.
    def _send(self, message: bytes, meter: Meter) -> None:
        unsent = memoryview(struct.pack("!i", len(message)) + message)
        while unsent:
            try:
                unsent = unsent[os.write(self._descriptor, unsent) :]
            except BlockingIOError:
                time.sleep(0.001)
                meter.check()

    def _receive(self, meter: Meter) -> object:
        while True:
            if len(self._received) >= 4:
                end = 4 + int.from_bytes(self._received[:4], "big")
                if end > _MAX_REPLY_BYTES:
                    raise ValueError("the reply is too long")
                if len(self._received) >= end:
                    message, self._received = self._received[4:end], self._received[end:]
                    return json.loads(message)
            if not self._poller.poll(_TICK_MS):
                meter.check()
            elif chunk := os.read(self._descriptor, 1 << 16):
                self._received += chunk
            else:
                raise EOFError
