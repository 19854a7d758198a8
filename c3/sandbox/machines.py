"""A pool of rented machines, each of which runs the same runner as the local provider."""

from __future__ import annotations

import atexit
import dataclasses
import hashlib
import json
import logging
import math
import os
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import TypeVar

from c3.errors import ProviderError, RateLimitError, SetupError, TransientError
from c3.install import how_to_add
from c3.sandbox.base import Result, Run
from c3.sandbox.remote import RemoteSandbox, read_reply, runner_archive, with_retries
from c3.sandbox.runner import wire
from c3.sandbox.slots import Lease, Slot, Slots

LIFETIME_SECONDS = 900
REQUEST_SECONDS = 60.0
JOB_SECONDS = 30.0
TAG_KEY = "c3_lease"
_SLOWEST_UPLOAD_BYTES_A_SECOND = 100_000

Value = TypeVar("Value")
logger = logging.getLogger(__name__)


class Cloud(ABC):
    """A provider's SDK. Its methods raise what the SDK raises, and may hang; `call` deals with both."""

    name: str
    key_variable: str
    url_variable: str

    def __init__(self, image: str | None) -> None:
        self.image = image

    @abstractmethod
    def load(self) -> None:
        """Import the SDK."""

    @abstractmethod
    def translate(self, error: Exception) -> ProviderError:
        """Our error for the SDK's."""

    @abstractmethod
    def start(self, tag: str, lifetime: int) -> str:
        """Start a machine that stops by itself after `lifetime` seconds, and return its id."""

    @abstractmethod
    def execute(self, lease: Lease, files: dict[str, bytes], command: str, seconds: float) -> tuple[int, str, str]:
        """Put files in the working folder and run a shell command there: the exit code, stdout and stderr."""

    @abstractmethod
    def find(self, tag: str) -> list[str]:
        """The ids of the running machines that were started with this tag."""

    @abstractmethod
    def stop(self, machine_id: str) -> None:
        """Stop a machine, if it still runs."""

    def prepare(self) -> None:
        """Do whatever must be done once before machines can start."""
        if not os.environ.get(self.key_variable, "").strip():
            raise SetupError(f"the {self.name} provider needs an API key in {self.key_variable}")
        try:
            self.load()
        except ImportError as error:
            raise SetupError(f"the {self.name} provider needs its SDK ({error}). {how_to_add(self.name)}") from error

    def call(self, seconds: float, function: Callable[..., Value], *arguments: object) -> Value:
        """Call into the SDK under a deadline of our own, since some of its requests have none."""
        future: Future[Value] = Future()

        def work() -> None:
            try:
                future.set_result(function(*arguments))
            except Exception as error:  # noqa: BLE001 - raised again below
                future.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        if not wait([future], seconds).done:
            raise TransientError(f"{self.name} did not answer within {seconds:.0f} s")
        error = future.exception()
        if isinstance(error, Exception) and not isinstance(error, ProviderError):
            raise self.translate(error) from error
        return future.result()


class MachinePool(RemoteSandbox):
    def __init__(self, cloud: Cloud, num_parallel: int, isolate: bool, packages: Sequence[str]) -> None:
        self.name, self._cloud = cloud.name, cloud
        self._settings = {"isolate": isolate, "packages": list(packages)}
        account = [os.environ.get(cloud.key_variable), os.environ.get(cloud.url_variable), cloud.image, isolate]
        digest = hashlib.sha256(json.dumps(account).encode() + runner_archive()).hexdigest()[:16]
        self._slots = Slots(f"{cloud.name}-{digest}", num_parallel)
        self._held: set[Slot] = set()
        self._user: int | None = None

    def close(self) -> None:
        if self._user != os.getpid():
            return
        for slot in list(self._held):  # by other threads, which will find their machine gone
            slot.cancelled = True
            self._stop(slot.lease)
        for slot in self._slots.free():
            self._discard(slot)
            slot.release()

    def _attempt(self, job: wire.Job, runs: Sequence[Run]) -> list[list[Result]]:
        self._cloud.prepare()
        if self._user != os.getpid():
            self._user, self._held = os.getpid(), set()
            atexit.register(self.close)
        longest = max(program.limits.wall_seconds for run in runs for program in run)
        # An answer decides how large its binary and its output are, and Morph takes them in small pieces.
        uploading = sum(map(len, job["blobs"])) / _SLOWEST_UPLOAD_BYTES_A_SECOND
        slot = self._slots.take()
        self._held.add(slot)
        try:
            return read_reply(self._execute(slot, job, uploading + JOB_SECONDS + 2 * longest + REQUEST_SECONDS), runs)
        except BaseException as error:
            if not (isinstance(error, RateLimitError) and slot.lease and slot.lease.idle):
                self._discard(slot)
            if slot.cancelled and isinstance(error, ProviderError):
                raise ProviderError("the sandbox was closed") from error
            raise
        finally:
            # Without isolation, a program may have left anything behind.
            if slot.cancelled or not self._settings["isolate"]:
                self._discard(slot)
            self._held.discard(slot)
            slot.release()

    def _execute(self, slot: Slot, job: wire.Job, seconds: float) -> str:
        files = {"job.json": json.dumps({**job, **self._settings, "seconds": JOB_SECONDS}).encode()}
        lease = slot.lease
        reused = lease is not None and lease.idle and lease.expires - time.time() > seconds
        if lease is None or not reused:
            self._discard(slot)
            lease = self._start(slot, max(LIFETIME_SECONDS, math.ceil(seconds + REQUEST_SECONDS)))
            files["runner.pyz"] = runner_archive()
        slot.record(dataclasses.replace(lease, idle=False))
        idle = dataclasses.replace(lease, idle=True)
        try:
            arguments = (lease, files, "python3 runner.pyz <job.json", seconds)
            code, stdout, stderr = self._cloud.call(seconds, self._cloud.execute, *arguments)
        except RateLimitError:
            if reused:
                slot.record(idle)
            raise
        if code != 0:
            raise TransientError(_runner_failure(code, stderr))
        slot.record(idle)
        return stdout

    def _start(self, slot: Slot, lifetime: int) -> Lease:
        lease = Lease(uuid.uuid4().hex, time.time() + lifetime)
        slot.record(lease)
        machine_id = self._cloud.call(2 * REQUEST_SECONDS, self._cloud.start, lease.tag, lifetime)
        return dataclasses.replace(lease, machine_id=machine_id)

    def _discard(self, slot: Slot) -> None:
        self._stop(slot.lease)
        slot.record(None)

    def _stop(self, lease: Lease | None) -> None:
        if lease is not None and lease.expires > time.time() - REQUEST_SECONDS:
            stop_machine(self._cloud, lease)


def _runner_failure(exit_code: int, stderr: str) -> str:
    """Why the runner failed. Python is blamed only if it is missing, or too old to read the runner."""
    unfit = exit_code == 127 or any(name in stderr for name in ("SyntaxError", "ImportError", "TypeError"))
    hint = "; it needs python3, 3.10 or later" if unfit else ""
    return f"the runner ended with exit code {exit_code}: {stderr.strip()[-300:]}{hint}"


def stop_machine(cloud: Cloud, lease: Lease) -> None:
    """Stop a machine, or leave it to its lifetime if the provider cannot be reached."""
    try:
        if lease.machine_id is None:
            for machine_id in cloud.call(REQUEST_SECONDS, cloud.find, lease.tag):
                cloud.call(REQUEST_SECONDS, cloud.stop, machine_id)
        else:
            with_retries(lambda: cloud.call(REQUEST_SECONDS, cloud.stop, lease.machine_id))
    except ProviderError as error:
        left = max(0, lease.expires - time.time())
        logger.warning("a %s sandbox may run for %.0f s more, as it could not be stopped: %s", cloud.name, left, error)
