"""The loop of one worker process: take a job, announce its limits, judge it, reply."""

from __future__ import annotations

import contextlib
import json
import math
import signal
import traceback
from collections.abc import Iterable
from multiprocessing.connection import Connection
from typing import NamedTuple

from c3.errors import C3Error, InputError
from c3.verifiers.base import Row, Verdict, Verifier, VerifierSpec
from c3.verifiers.registry import build_verifier, built_in_class, close_verifiers

OUT_OF_MEMORY = Verdict(0.0, "malformed", "judging asked for more memory than there is")


class Job(NamedTuple):
    """One verifier's call. Without a row, it asks whether the verifier can work on this machine."""

    spec: VerifierSpec
    row: Row | None
    response: str = ""
    prompt: str = ""
    alone: bool = False
    """It gets a worker to itself, even if its verifier takes many calls at once."""


class Sharing(NamedTuple):
    """The reply to a job whose verifier takes many calls at once, and so belongs in a shared worker."""

    calls_at_once: int
    single_process: bool


class Limits(NamedTuple):
    """Sent when the answer's clock starts. Whatever happens before that is never the answer's fault."""

    seconds: float
    memory_mb: int
    delegates: bool


def preload_verifiers(names: Iterable[str]) -> None:
    """Load built-in verifiers in the fork server, so that workers start with them."""
    for name in names:
        with contextlib.suppress(ImportError):  # The worker meets it again, and reports it.
            built_in_class(name).preload()


def serve_jobs(connection: Connection) -> None:
    """Judge jobs until the pool hangs up or sends SIGTERM, then let the verifiers release what they hold."""
    signal.signal(signal.SIGTERM, stop)
    preloaded: set[type[Verifier]] = set()
    try:
        while True:
            reply = _judge(connection.recv(), connection, preloaded)
            connection.send_bytes(json.dumps(reply._asdict()).encode() if isinstance(reply, Sharing) else encode(reply))
    except (EOFError, ConnectionError):
        pass
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        close_verifiers()


def stop(signal_number: int, frame: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise SystemExit(128 + signal_number)


def _judge(job: Job, connection: Connection, preloaded: set[type[Verifier]]) -> Verdict | Sharing:
    try:
        verifier = build_verifier(job.spec)
        if verifier.calls_at_once and not job.alone:
            return Sharing(verifier.calls_at_once, verifier.single_process)
        if type(verifier) not in preloaded:
            verifier.preload()
            preloaded.add(type(verifier))
        if job.row is None:
            verifier.preflight()
            return Verdict(1.0, "correct")
        connection.send_bytes(json.dumps(prepared(verifier, job.row, job.response)).encode())
        try:
            return verifier.verify_with_prompt(job.row, job.response, job.prompt)
        except MemoryError:
            if verifier.delegates:
                raise
            return OUT_OF_MEMORY
    except Exception as error:  # noqa: BLE001 - a verifier's bug must reach the user as an `error`, with its place
        return failure(job.spec, error)


def prepared(verifier: Verifier, row: Row, response: str) -> Limits:
    verifier.check(row)
    if verifier.needs_preparing(row, response):
        verifier.prepare(row)
    return Limits(verifier.deadline(row), verifier.memory_mb, verifier.delegates)


def failure(spec: VerifierSpec, error: Exception) -> Verdict:
    if isinstance(error, InputError):
        return Verdict(None, "error", f"{spec.name}: {error}", {"bad_input": True})
    if isinstance(error, C3Error):
        return Verdict.error(f"{spec.name}: {error}")
    place = traceback.extract_tb(error.__traceback__)[-1]
    return Verdict.error(f"{spec.name}: {type(error).__name__}: {error} ({place.filename}:{place.lineno})")


def encode(verdict: Verdict) -> bytes:
    try:
        return json.dumps(verdict_from_json(verdict.to_json()).to_json(), allow_nan=False, default=_plain).encode()
    except (AttributeError, TypeError, ValueError) as error:
        return encode(Verdict.error(f"the verifier returned no valid verdict: {error}"))


def _plain(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def verdict_from_json(fields: object) -> Verdict:
    """Raises `ValueError` or `TypeError` for anything but a whole, valid verdict."""
    if not isinstance(fields, dict):
        raise TypeError(f"expected a mapping, not {type(fields).__name__}")
    verdict = Verdict(**fields)
    if verdict.status not in ("correct", "incorrect", "malformed", "timeout", "error"):
        raise ValueError(f"unknown status {verdict.status!r}")
    if verdict.reward is not None and not math.isfinite(verdict.reward):
        raise ValueError(f"the reward is {verdict.reward}")
    reward = None if verdict.reward is None else float(verdict.reward)
    return Verdict(reward, verdict.status, str(verdict.detail), dict(verdict.info))
