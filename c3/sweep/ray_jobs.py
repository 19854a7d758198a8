"""Trains a sweep's runs as Ray jobs. The job server is the record of which ones are still running."""

from __future__ import annotations

import logging
import os
import shlex
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from types import FrameType
from typing import TypeVar
from unittest import mock

from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobStatus, JobSubmissionClient
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from c3.errors import InputError, SetupError
from c3.sweep.plan import TRAINER, Cell, Sweep, short_hash
from c3.tasks.documents import read_document
from openrlhf.run_folder.files import is_held
from openrlhf.run_folder.redaction import redact_text
from openrlhf.terminal.stop_signals import STOP_STATUSES

T = TypeVar("T")
_POLL_SECONDS = 2
_PATIENCE_SECONDS = 120
_SERVER_ERRORS = (OSError, RuntimeError, AuthenticationError)
_FOLDER = "c3_folder"
"""The key in a job's metadata that says which folder it writes."""


class RayJobs:
    def __init__(self, sweep: Sweep, folder: Path) -> None:
        self._sweep, self._folder = sweep, folder
        self._address = redact_text(sweep.address or "")
        self._runtime_env = _runtime_env(sweep, folder)
        for name in ("ray.dashboard.modules.dashboard_sdk", "ray._private.runtime_env.packaging"):
            logging.getLogger(name).disabled = True  # They would tell of each upload.
        # Ray lets these variables override the address that it is given.
        with self._asking(), mock.patch.dict(os.environ, {"RAY_API_SERVER_ADDRESS": sweep.address or ""}):
            self._client = JobSubmissionClient(sweep.address)
        for number in STOP_STATUSES:
            signal.signal(number, self._leave)

    def check(self, arguments: Sequence[str], grid: Sequence[Cell]) -> str:
        """The output of the checking program."""
        job = self._submit(arguments, self._folder, self._jobs())
        while not (details := self._patiently(lambda: self._client.get_job_info(job))).status.is_terminal():
            time.sleep(_POLL_SECONDS)
        logs: str = self._patiently(lambda: self._client.get_job_logs(job))
        own = [line for line in logs.split("\n") if not line.startswith("Running entrypoint")]
        return "\n".join(own).strip() or str(details.message)

    def train(self, waiting: Sequence[Cell]) -> Iterator[tuple[Cell, str | None]]:
        """Each run as it ends, with the reason if it did not finish."""
        queue, watched = list(waiting), dict[Cell, str]()
        while True:
            jobs = self._jobs()
            live = {job.metadata[_FOLDER]: name for name, job in jobs.items() if not job.status.is_terminal()}
            for cell, name in list(watched.items()):
                if name not in live.values():
                    del watched[cell]
                    yield cell, self._ending(name, jobs.get(name))
            for cell in list(queue):
                if (running := live.get(str(cell.folder))) and jobs[running].entrypoint.endswith(shlex.join(cell.argv)):
                    queue.remove(cell)
                    watched[cell] = running
                    print(f"{cell.name} is still running, as the job {running}", flush=True)
            # A job from before the flags or the grid changed, or a trainer started another way, takes a place too.
            busy = {path for path in map(Path, live) if path.parent == self._folder}
            busy |= {cell.folder for cell in queue if is_held(cell.folder)}
            for cell in [cell for cell in queue if cell.folder not in busy][: max(self._sweep.jobs - len(busy), 0)]:
                queue.remove(cell)
                watched[cell] = self._submit([*TRAINER, *cell.argv], cell.folder, jobs)
                print(f"{cell.name} is submitted, as the job {watched[cell]}", flush=True)
            if not queue and not watched:
                return
            time.sleep(_POLL_SECONDS)

    def _jobs(self) -> dict[str, JobDetails]:
        jobs = self._patiently(self._client.list_jobs)
        return {job.submission_id: job for job in jobs if job.submission_id and _FOLDER in (job.metadata or {})}

    def _submit(self, arguments: Sequence[str], folder: Path, jobs: dict[str, JobDetails]) -> str:
        """The name follows from the jobs before it, so Ray refuses a second copy of one that is still on its way."""
        stem = f"c3-{short_hash(str(folder.parent))}{short_hash(folder.name)}-"
        name = stem + str(1 + max((int(job.removeprefix(stem)) for job in jobs if job.startswith(stem)), default=0))
        # A task that is packaged, or named by its full path, needs no such folder on the cluster.
        enter = "" if self._sweep.upload else f"cd {shlex.quote(self._sweep.working_directory)} 2>/dev/null; "
        with self._asking():
            self._client.submit_job(
                entrypoint=f"{enter}exec {shlex.join(['python', *arguments])}",
                submission_id=name,
                metadata={_FOLDER: str(folder)},
                runtime_env=deepcopy(self._runtime_env),
            )
        return name

    def _ending(self, name: str, job: JobDetails | None) -> str | None:
        if job is None:
            return f"the cluster no longer knows its job, {name}"
        if job.status == JobStatus.SUCCEEDED:
            return None
        ending = "was stopped" if job.status == JobStatus.STOPPED else "failed"
        return f"its job {ending}. See: ray job logs --address {self._address} {name}"

    def _patiently(self, ask: Callable[[], T]) -> T:
        retrying = Retrying(
            retry=retry_if_exception_type(_SERVER_ERRORS),
            stop=stop_after_delay(_PATIENCE_SECONDS),
            wait=wait_fixed(_POLL_SECONDS),
            reraise=True,
        )
        with self._asking():
            return retrying(ask)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except (
            *_SERVER_ERRORS,
            ValueError,
            TypeError,
        ) as error:  # Ray refuses a runtime environment with the last two.
            cause = redact_text(str(error).strip().rpartition("\n")[2])
            raise SetupError(
                f"a request to the Ray job server at {self._address} failed: {cause}\n"
                "No job was stopped, and the same command continues the sweep."
            ) from None

    def _leave(self, number: int, _frame: FrameType | None) -> None:
        print(
            "The sweep is stopped, and the same command continues it. Jobs that were submitted go on; "
            f"to end one: ray job stop --address {self._address} JOB",
            file=sys.stderr,
        )
        raise SystemExit(STOP_STATUSES[signal.Signals(number)])


def _runtime_env(sweep: Sweep, folder: Path) -> dict[str, object]:
    given = read_document(sweep.runtime_env) if sweep.runtime_env else {}
    if not isinstance(given, dict):
        raise InputError("a runtime environment is a mapping, with keys such as env_vars", file=sweep.runtime_env)
    if "working_dir" in given:
        raise InputError("give it as --working-dir", file=sweep.runtime_env, field="working_dir")
    if not sweep.upload:
        return given
    root = Path(sweep.working_directory)
    # The sweep's own checkpoints would soon pass Ray's limit on an upload.
    own = [f"/{folder.relative_to(root)}/"] if folder.is_relative_to(root) else []
    return given | {"working_dir": str(root), "excludes": [*given.get("excludes", []), *own]}
