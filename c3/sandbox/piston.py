"""Piston servers. Requests go to the least busy endpoint, and move on from one that fails."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import json
import random
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar, cast

import httpx

from c3.errors import ProviderError, SetupError, TransientError
from c3.sandbox.base import Limits, Program, Result, Run, python_program
from c3.sandbox.piston_endpoints import find_endpoints, requests_per_endpoint
from c3.sandbox.piston_messages import Execution, Runtime, Stage
from c3.sandbox.remote import RemoteSandbox, http_error, read_reply, runner_archive, with_retries
from c3.sandbox.runner import wire

RUN_SECONDS = 60
QUEUE_SECONDS = 120.0
_REST_SECONDS = 30
_SERVER_SETTINGS = (
    "on the server, set PISTON_RUN_TIMEOUT, PISTON_RUN_CPU_TIME, PISTON_COMPILE_TIMEOUT and PISTON_COMPILE_CPU_TIME "
    "to 60000, and PISTON_OUTPUT_MAX_SIZE and PISTON_MAX_FILE_SIZE to 1000000000. The limit of 100 KB on a request "
    'has no setting: give body_parser.json in api/src/index.js the option {limit: "512mb"}, as open-r1\'s launcher does'
)
# Piston cuts a long standard input short, so the job is a file. It is gone before any answer starts.
_ENTRY = """\
import io, pathlib, runpy, sys
job = pathlib.Path("job.json")
sys.stdin = io.StringIO(job.read_text())
job.unlink()
runpy.run_path("runner.pyz", run_name="__main__")
"""
_KILLED = Result("exited", -9, b"", "the program killed or broke its runner", 0.0, 0.0)
_OUT_OF_TIME = Result("time_limit", -9, b"", "", 0.0, 0.0)
_RUNNER_ERROR = re.compile(r'{"version": \d+, "error": (".*")}')
# A control job would not meet these, though no answer causes them.
_SERVERS_FAULT = re.compile("could not start (?!python)|the machine is too loaded")

Value = TypeVar("Value")


class NoVerdictError(TransientError):
    """A job broke off in a way that the server or the answer may have caused."""


class _OutOfTimeError(NoVerdictError):
    """Piston ended the job. That takes too long to try on every endpoint."""


def unless_answer_breaks(attempt: Callable[[], Value], control: Callable[[], object]) -> Value | NoVerdictError:
    """The attempt's value, or its error if it breaks off before and after a harmless `control` job that does not."""
    with contextlib.suppress(NoVerdictError):
        return attempt()
    control()
    try:
        return attempt()
    except NoVerdictError as error:
        return error


@dataclasses.dataclass
class _Endpoint:
    url: str
    busy: int = 0
    failed_at: float = -_REST_SECONDS


class PistonSandbox(RemoteSandbox):
    name = "piston"

    def __init__(self, endpoints: Sequence[str], num_parallel: int | None, packages: Sequence[str]) -> None:
        self._urls, self._num_parallel, self._packages = endpoints, num_parallel, list(packages)
        self._endpoints: list[_Endpoint] = []
        self._languages: set[str] | None = None
        self._client: httpx.Client | None = None
        self._changed = threading.Condition()

    def offers(self, language: str) -> bool:
        """Whether the servers have a runtime of this name. All endpoints are taken to have the same."""
        if self._languages is None:
            runtimes = cast("list[Runtime]", with_retries(lambda: self._request("runtimes", None)))
            self._languages = {name for item in runtimes for name in (item["language"], *item.get("aliases", ()))}
        return language in self._languages

    def execute(self, language: str, files: Mapping[str, str], seconds: float, **options: int) -> Execution:
        """Piston's reply for these files, of which the first is the program."""
        body = _body(language, [{"name": name, "content": text} for name, text in files.items()], seconds)
        # A server with lower limits refuses these. Unasked, it would kill the compiler, as if the code were wrong.
        body |= dict.fromkeys(("compile_timeout", "compile_cpu_time"), 1000 * RUN_SECONDS)
        return cast("Execution", with_retries(lambda: self._request("execute", {**body, **options})))

    def preflight(self) -> None:
        try:
            general = self.offers("python")
        except ProviderError as error:
            raise SetupError(f"no Piston endpoint answers: {error}") from error
        if general:
            super().preflight()
            self._check_sizes()
        if self.offers("cf_python3"):
            self._check_codeforces()
        elif not general and not self.offers("cms_ioi"):
            raise SetupError("the Piston servers have none of the packages python, cms_ioi and codeforces")

    def close(self) -> None:
        with self._changed:
            if self._client is not None and not any(endpoint.busy for endpoint in self._endpoints):
                self._client.close()
                self._client = None

    def _check_sizes(self) -> None:
        """Piston's default limits on requests and files let a trial program through, but not every test."""
        source = f"open('file', 'w').truncate({int(Limits().output_mb * 2**20) - 1})"
        try:
            result = self.run_one(python_program(source, stdin=bytes(200_000)))
        except ProviderError as error:
            raise SetupError(f"the Piston servers cannot take a large test: {error}") from error
        if not result.ok:
            raise SetupError(f"the Piston servers cannot take a large output; {_SERVER_SETTINGS}")

    def _check_codeforces(self) -> None:
        """Given no expected output, the package returns the program's own."""
        text, config = "x" * 200_000, "TIME_LIMIT=30\nMEMORY_LIMIT=1024\nINPUT_MODE=stdio"
        files = {"main.python": "print(input())", "input.txt": text, "grader_config": config}
        try:
            run = self.execute("cf_python3", files, RUN_SECONDS)["run"]
        except ProviderError as error:
            raise SetupError(f"the Piston servers cannot take a large test: {error}") from error
        if run["stdout"].strip() != text:
            reason = run["stderr"].strip()[-200:] or "no message"
            raise SetupError(f"Piston's codeforces package did not return an output ({reason}); {_SERVER_SETTINGS}")

    def _attempt(self, job: wire.Job, runs: Sequence[Run]) -> list[list[Result]]:
        if not self.offers("python"):
            raise SetupError("this kind of row needs the package python (3.10 or later) on the Piston servers")
        if len(runs) > 1:
            with contextlib.suppress(NoVerdictError):
                return self._run_job(runs)
        # Programs run as the runner's user, so an answer can stop it. That must not get the answer out of its zero.
        control = [[_doing_nothing(program) for program in runs[0]]]
        results = unless_answer_breaks(lambda: self._run_job(runs[:1]), lambda: self._run_job(control))
        if isinstance(results, NoVerdictError):
            return [[_OUT_OF_TIME if isinstance(results, _OutOfTimeError) else _KILLED] * len(runs[0])]
        return results

    def _run_job(self, runs: Sequence[Run]) -> list[list[Result]]:
        # Piston's own sandbox allows no namespaces inside it.
        job = {**wire.pack_runs(runs), "isolate": False, "packages": self._packages, "seconds": RUN_SECONDS - 10}
        files = [
            {"name": "main.py", "content": _ENTRY},
            {"name": "runner.pyz", "content": base64.b64encode(runner_archive()).decode(), "encoding": "base64"},
            {"name": "job.json", "content": json.dumps(job)},
        ]
        reply = cast("Execution", self._request("execute", _body("python", files, RUN_SECONDS)))
        return read_reply(reply["run"]["stdout"], runs)

    def _request(self, path: str, body: dict[str, object] | None) -> object:
        """Try each endpoint at most once."""
        tried: list[_Endpoint] = []
        while True:
            client, endpoint = self._take(tried)
            tried.append(endpoint)
            try:
                return _send(client, f"{endpoint.url}/{path}", body)
            except TransientError as error:
                endpoint.failed_at = time.monotonic()
                if len(tried) == len(self._endpoints) or isinstance(error, _OutOfTimeError):
                    raise
            finally:
                with self._changed:
                    endpoint.busy -= 1
                    self._changed.notify_all()

    def _take(self, tried: Sequence[_Endpoint]) -> tuple[httpx.Client, _Endpoint]:
        with self._changed:
            self._endpoints = self._endpoints or [_Endpoint(url) for url in find_endpoints(self._urls)]
            each = requests_per_endpoint()
            while True:
                untried = [endpoint for endpoint in self._endpoints if endpoint not in tried]
                rested = [endpoint for endpoint in untried if time.monotonic() - endpoint.failed_at >= _REST_SECONDS]
                # Ties are broken at random, so that separate processes spread out.
                best = min(rested or untried, key=lambda endpoint: (endpoint.busy, random.SystemRandom().random()))
                busy = sum(endpoint.busy for endpoint in self._endpoints)
                if best.busy < each and busy < (self._num_parallel or busy + 1):
                    best.busy += 1
                    self._client = self._client or httpx.Client(limits=httpx.Limits(max_connections=None))
                    return self._client, best
                self._changed.wait()


def _doing_nothing(program: Program) -> Program:
    """It keeps its files, input and pipes, so that it fails if those are more than the server can take."""
    return dataclasses.replace(program, argv=("python", "nothing.py"), files={**program.files, "nothing.py": b""})


def _body(language: str, files: list[dict[str, str]], seconds: float) -> dict[str, object]:
    limit = round(1000 * seconds)
    return {"language": language, "version": "*", "files": files, "run_timeout": limit, "run_cpu_time": limit}


def _send(client: httpx.Client, url: str, body: dict[str, object] | None) -> object:
    host = httpx.URL(url).netloc.decode()
    timeout = httpx.Timeout(QUEUE_SECONDS + cast("int", (body or {}).get("run_timeout", 0)) / 1000, connect=10)
    try:
        if body is None:
            response = client.get(url, timeout=timeout)
        else:
            headers = {"Content-Type": "application/json"}
            response = client.post(url, content=json.dumps(body), headers=headers, timeout=timeout)
        if response.status_code != 200:
            refusal = http_error(response.status_code, f"{host}: {response.text[:120]}")
            too_tight = re.search("configured limit|too large", response.text, re.IGNORECASE)
            raise ProviderError(f"{refusal}; {_SERVER_SETTINGS}") if too_tight else refusal
        reply = response.json()
    except (httpx.HTTPError, ValueError) as error:
        raise TransientError(f"{host}: {type(error).__name__}: {error}") from error
    if body is not None:
        stage = reply.get("run") if isinstance(reply, dict) else None
        if not isinstance(stage, dict):
            raise TransientError(f"{host} could not run the program: {str(reply)[:200]}")
        if "Resource temporarily unavailable" in stage.get("stderr", ""):
            raise NoVerdictError(f"{host} has run out of processes: {stage['stderr'].strip()[-200:]}")
        if body["language"] == "python":
            _check_runner(cast("Stage", stage), response.elapsed.total_seconds())
        elif stage.get("status") == "OL" or (stage.get("signal") == "SIGKILL" and stage.get("stdout")):
            raise NoVerdictError(f"{host} cut an output short; {_SERVER_SETTINGS}")
    return reply


def _check_runner(stage: Stage, seconds: float) -> None:
    if stage["code"] == 0:
        if (error := _RUNNER_ERROR.match(stage["stdout"])) and not _SERVERS_FAULT.match(json.loads(error[1])):
            raise NoVerdictError(f"the runner failed: {json.loads(error[1])[-300:]}")
        return
    reason = stage["stderr"].strip()[-300:] or stage.get("message") or stage.get("signal") or stage["code"]
    message = f"the runner did not finish ({reason}); it needs Python from 3.10; {_SERVER_SETTINGS}"
    # Servers without isolate do not say that it was they who killed a job.
    if stage.get("status") == "OL" or stage["stdout"]:
        raise ProviderError(message)
    raise (_OutOfTimeError if stage.get("status") == "TO" or seconds >= RUN_SECONDS else NoVerdictError)(message)
