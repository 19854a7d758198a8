"""The routes of `c3 serve`: full verdicts in batches, and OpenRLHF's `/get_reward`."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Literal

from fastapi import Request, Response
from prometheus_client import Counter, Gauge, Histogram
from pydantic import BaseModel, ConfigDict

from c3.data.columns import clean_row
from c3.errors import InputError
from c3.rewards.catalog import Catalog
from c3.rewards.pool import VerifierPool
from c3.rewards.queries import response_of
from c3.rewards.scorer import ScoreRequest
from c3.services.json_limits import load_json
from c3.services.service import Limits, Service
from c3.verifiers.base import Verdict
from c3.verifiers.registry import BUILT_IN


class Item(BaseModel):
    model_config = ConfigDict(extra="forbid")

    row: dict[str, object]
    response: str
    prompt: str = ""
    verifier: object = None


class Batch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    requests: list[Item]


class Queries(BaseModel):
    query: list[str]
    prompts: list[str]
    labels: list[object]


class RewardServer:
    def __init__(
        self, pool: VerifierPool, catalog: Catalog, limits: Limits, token: str | None, end_tokens: Sequence[str] = ()
    ) -> None:
        self._pool, self._catalog, self._end_tokens = pool, catalog, end_tokens
        self.service = Service("c3 serve", limits, token, verifiers=catalog.names, workers=pool.size)
        self.service.app.post("/score")(self.score)
        self.service.app.post("/get_reward")(self.get_reward)
        metrics = self.service.metrics
        self._verdicts = Counter("c3_verdicts", "Verdicts given", ["verifier", "status"], registry=metrics)
        self._seconds = Histogram("c3_request_seconds", "Time to score a request, queueing included", registry=metrics)
        restarts = Gauge("c3_worker_restarts", "Workers replaced since the start", registry=metrics)
        restarts.set_function(lambda: pool.restarts)

    async def score(self, request: Request) -> Response:
        items = (await self.service.read(request, Batch)).requests
        return self._judge(request, len(items), lambda at: self._from_item(items[at]), _as_verdicts, heartbeats=True)

    async def get_reward(self, request: Request) -> Response:
        body = await self.service.read(request, Queries)
        if not len(body.query) == len(body.prompts) == len(body.labels):
            raise self.service.refusal(422, "query, prompts and labels must have the same length")

        def read(index: int) -> ScoreRequest:
            return self._from_query(body.query[index], body.prompts[index], body.labels[index])

        return self._judge(request, len(body.query), read, self._as_rewards, heartbeats=False)

    def _as_rewards(self, verdicts: list[Verdict]) -> object:
        # This protocol cannot say "no reward", and 0 would be a lie. Its client asks again after a failure.
        for number, verdict in enumerate(verdicts, 1):
            if verdict.status == "error":
                code = 422 if verdict.info.get("bad_input") else 503
                raise self.service.refusal(code, f"row {number}: {verdict.detail}")
        rewards = [verdict.reward for verdict in verdicts]
        correct = [float(verdict.status == "correct") for verdict in verdicts]
        return {"rewards": rewards, "scores": rewards, "extra_logs": {"correct": correct}}

    def _judge(
        self,
        request: Request,
        count: int,
        read: Callable[[int], ScoreRequest],
        describe: Callable[[list[Verdict]], object],
        *,
        heartbeats: bool,
    ) -> Response:
        start = time.monotonic()
        requests: list[ScoreRequest] = []

        def submit(client: str) -> Future[list[Verdict]]:
            for index in range(count):
                try:
                    requests.append(read(index))
                except InputError as error:
                    raise error.at(None, index + 1) from None
            return self._pool.submit(requests, client)

        def count_and_describe(verdicts: list[Verdict]) -> object:
            # The signal that stops us may have reached a sandbox too. Another server can still judge that answer.
            if self.service.is_stopping and any(verdict.status == "error" for verdict in verdicts):
                raise self.service.stopping_refusal()
            self._seconds.observe(time.monotonic() - start)
            for one, verdict in zip(requests, verdicts, strict=True):
                # A label is the client's text, and every distinct one would stay in memory for good.
                name = "several" if len(one.verifiers) > 1 else os.path.basename(one.verifiers[0].name)
                self._verdicts.labels(name, verdict.status).inc()
            return describe(verdicts)

        return self.service.answer(request, count, submit, count_and_describe, heartbeats=heartbeats)

    def _from_item(self, item: Item) -> ScoreRequest:
        row = clean_row(item.row, {}, ())
        specs = self._catalog.for_row(row) if item.verifier is None else self._catalog.resolve(item.verifier)
        if any(spec.name not in BUILT_IN for spec in specs):
            row |= item.row  # A user's verifier reads the columns as its client sent them.
        return ScoreRequest(specs, row, item.response, item.prompt)

    def _from_query(self, query: str, prompt: str, label: object) -> ScoreRequest:
        row = self._row_of(label)
        return ScoreRequest(self._catalog.for_row(row), row, response_of(query, prompt, self._end_tokens), prompt)

    def _row_of(self, label: object) -> dict[str, object]:
        """A label is the row as JSON. With --verifier it may also be the bare answer, as in a stock data set."""
        problem = "expected the row as a JSON object; for bare answers, start the server with --verifier"
        row = label
        if isinstance(label, str) and label.lstrip().startswith("{"):
            try:
                row = load_json(label, self.service.limits.max_depth)
            except InputError as error:
                if '":' in label:  # Broken JSON, not an answer such as {1, 2}.
                    raise InputError(error.message, field="labels") from None
        if isinstance(row, dict):
            return clean_row(row, {}, ())
        if not self._catalog.given:
            raise InputError(problem, field="labels")
        return {"answer": label}


def _as_verdicts(verdicts: list[Verdict]) -> object:
    return {"version": 1, "verdicts": [verdict.to_json() for verdict in verdicts]}
