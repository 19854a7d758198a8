"""Scores through HTTP servers: `c3 serve`, or any that speaks OpenRLHF's `/get_reward`."""

from __future__ import annotations

import os
import threading
import time
import uuid
from collections.abc import Sequence
from itertools import chain
from typing import Self

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception_type, retry_never, wait_random_exponential

from c3.errors import InputError, ProviderError, RateLimitError, SetupError, TransientError
from c3.processes.fair_executor import FairExecutor, IsAbandoned, result_of
from c3.rewards.remote import RefusedError, RemoteServer
from c3.rewards.scorer import ScoreRequest
from c3.services.headers import CLIENT_HEADER, HEARTBEAT_HEADER
from c3.verifiers.base import Verdict

_BATCH = 16
_SMALL_BATCHES = 8
_REST_SECONDS = 5.0
_OUTAGE_SECONDS = 1.0
_HEARTBEAT_SECONDS = 1.0
_BACK_OFF = wait_random_exponential(multiplier=0.1, max=4)


class _QueueFullError(RateLimitError):
    """The 429 of `c3 serve`, which passes, whereas that of another server may be a spent quota."""


class HttpScorer:
    """A `Scorer` over one or more equivalent servers, with timeouts, back-off and failover.

    A server may be silent for `timeout` seconds. `c3 serve` sends heartbeats, so a request to it may take any time.
    Once no server has answered for `patience` seconds, calls give `error` verdicts without waiting, until one answers
    again. `label_key` is the column that third-party servers get.
    """

    def __init__(
        self,
        urls: str | Sequence[str],
        *,
        token: str | None = None,
        timeout: float = 180.0,
        patience: float = 30.0,
        concurrency: int = 32,
        label_key: str | None = None,
    ) -> None:
        addresses = [url.strip() for url in (urls.split(",") if isinstance(urls, str) else urls) if url.strip()]
        if not addresses:
            raise InputError("no server is named", field="reward.remote_url")
        self._http = httpx.Client(
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10.0)),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=concurrency),
            headers={CLIENT_HEADER: uuid.uuid4().hex, HEARTBEAT_HEADER: str(min(_HEARTBEAT_SECONDS, timeout / 8))},
            event_hooks={"response": [self._note_heartbeat]},
            trust_env=False,  # A proxy for the internet cannot reach a cluster's own addresses.
        )
        token = token or os.environ.get("C3_TOKEN")
        self._servers = [RemoteServer(address, self._http, token, label_key) for address in addresses]
        self._timeout, self._patience = timeout, patience
        self._executor = FairExecutor(concurrency, "reward-client")
        # Training sends answers as they end, a few at a time, and `c3 serve` may have hundreds judged at once.
        self._small_batches = FairExecutor(_SMALL_BATCHES * concurrency, "reward-client")
        self._lock = threading.Lock()
        self._resting_until = dict.fromkeys(self._servers, 0.0)
        self._in_flight = dict.fromkeys(self._servers, 0)
        self._failing_since: float | None = None
        self._outage = (0.0, "")
        self._closed = False

    @property
    def runs_our_verifiers(self) -> bool:
        """Whether every server has shown itself to be `c3 serve`. Any other judges by rules of its own."""
        return all(server.takes_batches for server in self._servers)

    def check(self, samples: Sequence[ScoreRequest] = ()) -> None:
        """Raise `SetupError` unless every server answers, accepts the token, and can score the samples."""
        for server in self._servers:
            try:
                server.identify()
                # Other jobs may have filled the queue of `c3 serve`, which is no fault of the set-up.
                retry = retry_if_exception_type(RateLimitError) if server.takes_batches else retry_never
                for sample in samples:
                    if (verdict := Retrying(retry=retry, wait=_BACK_OFF)(server.score, [sample])[0]).status == "error":
                        raise SetupError(f"reward server {server.name} cannot score: {verdict.detail}")
            except ProviderError as error:
                raise SetupError(str(error)) from None

    def score(self, requests: Sequence[ScoreRequest]) -> list[Verdict]:
        """One verdict a request, in order. Thread-safe. A fault is an `error` verdict, not an exception."""
        if self._closed:
            return [Verdict.error("the client is closed")] * len(requests)
        size = _BATCH if self.runs_our_verifiers else 1
        batches = [requests[start : start + size] for start in range(0, len(requests), size)]
        executor = self._small_batches if len(requests) < size else self._executor
        return result_of(executor.submit(self._score_batch, batches, lambda parts: list(chain(*parts))))

    def close(self) -> None:
        self._closed = True
        self._executor.close(0)
        self._small_batches.close(0)
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _score_batch(self, batch: Sequence[ScoreRequest], is_abandoned: IsAbandoned) -> list[Verdict]:
        until, outage = self._outage
        if self._failing_since and time.monotonic() < until:
            return [Verdict.error(outage)] * len(batch)
        failures: list[float] = []
        retrying = Retrying(
            retry=retry_if_exception_type(TransientError),
            wait=lambda state: 0 if state.attempt_number < len(self._servers) else _BACK_OFF(state),
            stop=lambda state: is_abandoned() or self._should_stop(state, failures),
            reraise=True,
        )
        try:
            return retrying(self._try_one_server, batch)
        except RefusedError as error:
            if len(batch) > 1:  # It may be too large, or hold one bad request that must not cost the others.
                halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
                return [verdict for half in halves for verdict in self._score_batch(half, is_abandoned)]
            return [Verdict.error(str(error))]
        except ProviderError as error:
            # The batches that queued up behind a hung server must not each wait for it in turn.
            if self._failing_since and time.monotonic() - self._failing_since > self._patience:
                self._outage = time.monotonic() + _OUTAGE_SECONDS, str(error)
            return [Verdict.error(str(error))] * len(batch)

    def _should_stop(self, state: RetryCallState, failures: list[float]) -> bool:
        """`failures` keeps the times of the batch's failures in a row. Time in a live server's queue is none."""
        assert state.outcome
        now, error = time.monotonic(), state.outcome.exception()
        if isinstance(error, _QueueFullError):
            failures.clear()
            return False
        if isinstance(error, RateLimitError):
            return now - state.start_time > self._timeout
        failures.append(now)
        tries = max(2, len(self._servers))
        if len(failures) >= tries and now - (self._failing_since or now) > self._patience:
            return True
        # Servers do answer. Either they were restarted one after another, or the fault lies with this batch.
        return len(failures) > 2 * tries and now - failures[0] > self._patience

    def _note_heartbeat(self, response: httpx.Response) -> None:
        if HEARTBEAT_HEADER in response.headers:
            self._failing_since = None

    def _try_one_server(self, batch: Sequence[ScoreRequest]) -> list[Verdict]:
        if self._closed:
            raise ProviderError("the client is closed")
        with self._lock:
            now = time.monotonic()
            server = min(self._servers, key=lambda one: (max(self._resting_until[one], now), self._in_flight[one]))
            self._in_flight[server] += 1
            # Ties go to the first, so the one that was just used goes last.
            self._servers = [*(other for other in self._servers if other is not server), server]
        try:
            verdicts = server.score(batch)
        except RateLimitError as error:
            if not server.takes_batches:
                raise
            self._failing_since = None
            raise _QueueFullError(str(error)) from None
        except TransientError:
            self._resting_until[server] = time.monotonic() + _REST_SECONDS
            self._failing_since = self._failing_since or time.monotonic()
            raise
        finally:
            with self._lock:
                self._in_flight[server] -= 1
        self._failing_since = None
        return verdicts
