"""What the providers on other machines share: the runner that we send them, its jobs, and retries."""

from __future__ import annotations

import functools
import io
import json
import zipfile
from abc import abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import tenacity

from c3.errors import ProviderError, RateLimitError, TransientError
from c3.sandbox.base import Result, Run, Sandbox
from c3.sandbox.runner import wire
from c3.sandbox.runner.spec import in_turn

ATTEMPTS = 6
ATTEMPTS_WHEN_RATE_LIMITED = 10
FIRST_WAIT_SECONDS = 0.5
MOST_RUNS_A_JOB = 256
_LONGEST_WAIT_SECONDS = 30
_JOB_BYTES = 8 * 2**20

Value = TypeVar("Value")


def http_error(status: int, message: str) -> ProviderError:
    kind = RateLimitError if status == 429 else TransientError if status >= 500 or status == 408 else ProviderError
    return kind(f"HTTP {status}: {' '.join(message.split())[:300]}")


def with_retries(attempt: Callable[[], Value]) -> Value:
    def out_of_attempts(state: tenacity.RetryCallState) -> bool:
        limited = state.outcome is not None and isinstance(state.outcome.exception(), RateLimitError)
        return state.attempt_number >= (ATTEMPTS_WHEN_RATE_LIMITED if limited else ATTEMPTS)

    wait = tenacity.wait_exponential(FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS)
    jitter = tenacity.wait_random(0, FIRST_WAIT_SECONDS)
    retry = tenacity.retry_if_exception_type(TransientError)
    return tenacity.Retrying(stop=out_of_attempts, wait=wait + jitter, retry=retry, reraise=True)(attempt)


@functools.cache
def runner_archive() -> bytes:
    """The runner as one file that Python can run. Equal sources give equal bytes."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        sources = {f"runner/{path.name}": path.read_bytes() for path in Path(wire.__file__).parent.glob("*.py")}
        sources["__main__.py"] = b"from runner.remote import main\nmain()\n"
        for name in sorted(sources):
            files.writestr(zipfile.ZipInfo(name), sources[name], zipfile.ZIP_DEFLATED)
    return archive.getvalue()


class RemoteSandbox(Sandbox):
    """Sends runs away in jobs of a bounded size, until all have results."""

    overhead_seconds = 1800.0

    @abstractmethod
    def _attempt(self, job: wire.Job, runs: Sequence[Run]) -> list[list[Result]]:
        """Try once to have a job done. The results may be of its first runs only."""

    def run(self, runs: Sequence[Run]) -> list[list[Result]]:
        return in_turn(runs, lambda rest: self._do_job(_next_part(rest)))

    def _do_job(self, runs: Sequence[Run]) -> list[list[Result]]:
        return with_retries(functools.partial(self._attempt, wire.pack_runs(runs), runs))


def read_reply(text: str, runs: Sequence[Run]) -> list[list[Result]]:
    """The results in what the runner printed. A login shell may have printed other lines before."""
    try:
        reply = json.loads(text.strip().rpartition("\n")[2])
        if "error" in reply:
            raise ProviderError(reply["error"])
        results = wire.unpack_results(reply)
    except (ValueError, TypeError, KeyError):
        raise TransientError(f"the runner's reply is unreadable: {text[-200:]!r}") from None
    if not results or [*map(len, results)] != [*map(len, runs[: len(results)])]:
        raise TransientError("the runner's reply does not match the job")
    return results


def _next_part(runs: Sequence[Run]) -> Sequence[Run]:
    contents: set[bytes] = set()
    for count, run in enumerate(runs[:MOST_RUNS_A_JOB]):
        contents.update(content for program in run for content in (program.stdin, *program.files.values()))
        if count and sum(map(len, contents)) > _JOB_BYTES:
            return runs[:count]
    return runs[:MOST_RUNS_A_JOB]
