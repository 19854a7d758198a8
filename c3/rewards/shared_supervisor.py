"""Watches a shared worker from outside, and keeps a clock for each of its calls."""

from __future__ import annotations

import contextlib
import itertools
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import psutil

from c3.processes.fair_executor import IsAbandoned
from c3.processes.fork_server import ForkServer
from c3.rewards.shared_worker import NUMBER_BYTES, holder_page, serve_calls
from c3.rewards.supervisor import ABANDONED, Worker, cause_of_loss
from c3.rewards.worker import Limits, verdict_from_json
from c3.verifiers.base import Verdict

_TICK_SECONDS = 0.05
_POLL_SECONDS = 0.25
_CANCEL_SECONDS = 2.0
_MB = 1 << 20
# Importing a user's module, or fetching and loading a model.
_SETUP_SECONDS, _SINGLE_SETUP_SECONDS = 120, 3600


class CallLostError(Exception):
    """The worker died or was killed. `is_suspect` is None if no call was to blame that we know of."""

    def __init__(self, reason: str, is_suspect: bool | None) -> None:
        super().__init__(reason)
        self.is_suspect = is_suspect


class _OverrunError(Exception):
    def __init__(self, reason: str, number: int) -> None:
        super().__init__(reason)
        self.number = number


@dataclass
class _Call:
    seconds: float
    on_start: Callable[[], None] | None
    cpu: float = 0.0
    cpu_beside: float = 0.0
    """What the worker spent outside any call's steps, as in threads, while this call waited."""
    waited: float = 0.0
    """Without the time in which the event loop had work to do."""
    cancelled_at: float | None = None
    outcome: Verdict | CallLostError | None = None
    ended: threading.Event = field(default_factory=threading.Event)

    def start(self) -> None:
        on_start, self.on_start = self.on_start, None
        if on_start:
            on_start()

    def end(self, outcome: Verdict | CallLostError) -> None:
        self.outcome = self.outcome or outcome
        self.start()
        self.ended.set()


class SharedWorker(Worker):
    """Thread-safe. It never blames an answer: an overrun kills the worker, and names a suspect."""

    def __init__(self, fork_server: ForkServer, scratch: str, single_process: bool) -> None:
        with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as page:
            page.write(bytes(NUMBER_BYTES))
        self._holder = holder_page(page.name)
        super().__init__(fork_server, (), partial(serve_calls, page.name, scratch))
        self._is_single = single_process
        self._open: dict[int, _Call] = {}
        self._numbers = itertools.count(1)
        self._lock, self._sending = threading.Lock(), threading.Lock()
        self._most_memory: float | None = None
        self._last_time, self._last_cpu = time.monotonic(), 0.0
        threading.Thread(target=self._watch, name="shared-worker", daemon=True).start()

    def call(self, job: bytes, is_abandoned: IsAbandoned, on_start: Callable[[], None]) -> Verdict:
        """Have a pickled job judged. `on_start` is called once, when the worker has taken it up or is lost."""
        call = _Call(_SINGLE_SETUP_SECONDS if self._is_single else _SETUP_SECONDS, on_start)
        with self._lock:
            number = next(self._numbers)
            if self.is_alive:
                self._open[number] = call
            else:
                call.end(CallLostError("the worker died", is_suspect=False))
        self._post(number, job)
        while not call.ended.wait(_POLL_SECONDS) and not is_abandoned():
            pass
        if number in self._open:
            call.cancelled_at = call.waited
            self._post(number, b"")
        if isinstance(call.outcome, CallLostError):
            raise call.outcome
        return call.outcome or ABANDONED

    def check(self) -> None:
        now = time.monotonic()
        if now - self._last_time < _TICK_SECONDS:
            return
        passed, self._last_time = min(now - self._last_time, 1.0), now  # A suspended job is not a hung one.
        with self._lock:
            calls = dict(self._open)
        if not calls:
            return
        holder = self._holder[0]
        with self._process.oneshot():
            cpu, memory = sum(self._process.cpu_times()[:2]), self._process.memory_info().rss
            status = self._process.status()
        if status == psutil.STATUS_ZOMBIE:  # A child of the worker may keep the connection open.
            raise EOFError
        spent, self._last_cpu = cpu - self._last_cpu, cpu
        if self._most_memory and memory > self._most_memory:
            raise _OverrunError("the worker took too much memory", holder)
        for number, call in calls.items():
            if holder == number:
                call.cpu += spent
            elif holder in calls:
                continue
            else:
                call.cpu_beside += spent
            # A busy machine slows a call without failing it. But one that was cancelled has to end.
            if status != psutil.STATUS_RUNNING or (holder == number and call.cancelled_at is not None):
                call.waited += passed
            self._enforce(number, call)

    def _enforce(self, number: int, call: _Call) -> None:
        if call.cancelled_at is not None:
            if call.waited - call.cancelled_at > _CANCEL_SECONDS and not self._is_single:
                raise _OverrunError("a cancelled call did not end", number)
            return
        is_late = call.waited > 2 * call.seconds
        has_worked = call.cpu > call.seconds or (is_late and call.cpu + call.cpu_beside > call.seconds / 4)
        if has_worked and not self._is_single:
            raise _OverrunError("a call took too long", number)
        if is_late:
            call.end(Verdict.error(f"the verifier hung: it waited for {2 * call.seconds:g} s without a reply"))

    def _post(self, number: int, job: bytes) -> None:
        with self._sending, contextlib.suppress(OSError):  # The watcher finds the worker dead, and says so.
            if self.is_alive:
                self._send(number.to_bytes(NUMBER_BYTES) + job, _WhileAlive(self))

    def _watch(self) -> None:
        try:
            while True:
                self._take(self._receive(self))
                self.check()
        except (_OverrunError, EOFError, OSError, psutil.Error, ValueError, TypeError) as error:
            suspect = error.number if isinstance(error, _OverrunError) else self._holder[0]
            with self._lock:
                self.is_alive = False
            with self._sending:
                code = self._kill()
            reason = str(error) if isinstance(error, _OverrunError) else cause_of_loss(error, code)
            self._holder.release()  # It holds a file open, and tracebacks may keep this object for long.
            calls, self._open = self._open, {}
            for number, call in calls.items():
                call.end(CallLostError(reason, number == suspect if suspect else None))

    def _take(self, reply: object) -> None:
        if not isinstance(reply, list) or reply[0] not in self._open:
            raise ValueError("it belongs to no call")
        number, body = reply
        call = self._open[number]
        if isinstance(body, list):
            limits = Limits(*body)
            call.seconds, call.cpu, call.cpu_beside = limits.seconds, 0.0, 0.0
            call.waited = call.waited if call.cancelled_at is not None else 0.0
            if self._most_memory is None and not self._is_single:
                self._most_memory = self._process.memory_info().rss + limits.memory_mb * _MB
            call.start()
        else:
            verdict = verdict_from_json(body)
            with self._lock:
                del self._open[number]
            call.end(verdict)


@dataclass
class _WhileAlive:
    worker: Worker

    def check(self) -> None:
        if not self.worker.is_alive:
            raise BrokenPipeError
