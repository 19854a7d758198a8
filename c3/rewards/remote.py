"""One reward server, as its client sees it: which protocol it speaks, and what its failures mean."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import httpx

from c3.errors import InputError, ProviderError, RateLimitError, TransientError
from c3.rewards.scorer import ScoreRequest
from c3.rewards.worker import verdict_from_json
from c3.verifiers.base import Verdict
from c3.verifiers.registry import verifiers_to_json
from c3.verifiers.user import upstream_label, upstream_verdict

_PROBE_SECONDS = 20.0


class RefusedError(ProviderError):
    """The server objects to what the request holds."""


class RemoteServer:
    def __init__(self, address: str, http: httpx.Client, token: str | None, label_key: str | None) -> None:
        try:
            url = httpx.URL(address if "://" in address else f"http://{address}")
        except httpx.InvalidURL:
            raise InputError("this is no valid URL", field="reward.remote_url") from None
        self.name = str(url.copy_with(userinfo=b"", query=None))  # Either may hold a secret.
        if url.scheme not in ("http", "https") or not url.host:
            raise InputError(f"expected http://HOST:PORT, not {self.name}", field="reward.remote_url")
        self._url, self._http, self._token, self._label_key = url, http, token, label_key
        self._is_ours: bool | None = None

    @property
    def takes_batches(self) -> bool:
        return bool(self._is_ours)

    def identify(self) -> None:
        """Find out whether this is `c3 serve`. Only then is it sent the token."""
        health = self._request("GET", self._route("health"), timeout=_PROBE_SECONDS)
        if health.status_code in (502, 503, 504):
            raise TransientError(f"reward server {self.name} answered {health.status_code}")
        service = health.headers.get("X-C3-Service")
        if service not in (None, "c3 serve"):
            raise ProviderError(f"{self.name} is {service}, not a reward server")
        if service:
            self._read(self._request("GET", self._route("info"), headers=self._credentials(), timeout=_PROBE_SECONDS))
        self._is_ours = service is not None

    def score(self, requests: Sequence[ScoreRequest]) -> list[Verdict]:
        if self._is_ours is None:
            self.identify()
        try:
            return self._score_batch(requests) if self._is_ours else [self._get_reward(one) for one in requests]
        except (KeyError, TypeError, ValueError) as error:
            raise TransientError(f"reward server {self.name} sent a broken reply: {error!r}") from None

    def _score_batch(self, requests: Sequence[ScoreRequest]) -> list[Verdict]:
        items = [
            {"verifier": verifiers_to_json(one.verifiers), "row": dict(one.row), "response": one.response}
            | {"prompt": one.prompt}
            for one in requests
        ]
        verdicts = self._post(self._route("score"), {"version": 1, "requests": items}, self._credentials())["verdicts"]
        if len(verdicts) != len(requests):
            raise ValueError(f"{len(verdicts)} verdicts for {len(requests)} requests")
        return [verdict_from_json(verdict) for verdict in verdicts]

    def _get_reward(self, request: ScoreRequest) -> Verdict:
        if self._label_key is not None and self._label_key not in request.row:
            return Verdict.error(f"the row has no column '{self._label_key}' to send as its label")
        row = {**request.row, "verifier": verifiers_to_json(request.verifiers)}
        label = upstream_label(row) if self._label_key is None else row[self._label_key]
        url = self._route("get_reward") if self._url.path == "/" else self._url
        reply = self._post(
            url, {"query": [request.prompt + request.response], "prompts": [request.prompt], "labels": [label]}
        )
        try:
            return upstream_verdict(dict(reply))
        except ProviderError as error:
            return Verdict.error(f"reward server {self.name}: {error}")

    def _route(self, name: str) -> httpx.URL:
        base = self._url.path.rstrip("/").removesuffix("/get_reward").removesuffix("/score")
        return self._url.copy_with(path=f"{base}/{name}")

    def _credentials(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._token}"} if self._token else {}

    def _post(self, url: httpx.URL, body: object, headers: dict[str, str] | None = None) -> Any:
        headers = {"Content-Type": "application/json", **(headers or {})}
        return self._read(self._request("POST", url, content=json.dumps(body, default=str), headers=headers))

    def _request(self, method: str, url: httpx.URL, **arguments: Any) -> httpx.Response:
        try:
            return self._http.request(method, url, **arguments)
        except httpx.HTTPError as error:
            raise TransientError(f"reward server {self.name} does not answer: {error!r}") from None

    def _read(self, response: httpx.Response) -> object:
        if response.is_success:
            try:
                return response.json()
            except ValueError:
                raise TransientError(f"reward server {self.name} sent a reply that is not JSON") from None
        code = response.status_code
        message = f"reward server {self.name} answered {code}: {response.text[:300]}"
        if code == 401:
            raise ProviderError(f"{message}. Set C3_TOKEN to the server's token.")
        if code == 429:
            raise RateLimitError(message)
        raise (RefusedError if code in (400, 413, 422) else TransientError)(message)
