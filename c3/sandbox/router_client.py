"""Runs programs through a `c3 router`."""

from __future__ import annotations

import json
import math
import os
import threading
from collections.abc import Sequence

import httpx
import tenacity

from c3.errors import InputError, ProviderError, TransientError
from c3.sandbox.base import Result, Run
from c3.sandbox.remote import RemoteSandbox, http_error, read_reply
from c3.sandbox.runner import wire

JOB_LANGUAGE = "c3-job"
"""The language of a script that is a job in our own format, with its inputs and limits."""
QUEUE_SECONDS = 900.0
_DEFAULT_PARALLEL = 64
# A place in our router's queue comes in time, whereas the 429 of another server may be a spent quota.
_until_there_is_room = tenacity.retry(
    retry=tenacity.retry_if_result(lambda response: response.status_code == 429 and "X-C3-Service" in response.headers),
    wait=tenacity.wait_random_exponential(multiplier=0.1, max=4),
)


class RouterSandbox(RemoteSandbox):
    name = "router"

    def __init__(self, url: str, num_parallel: int | None) -> None:
        try:
            self._url = httpx.URL((url if "://" in url else f"http://{url}").rstrip("/") + "/execute_batch")
        except httpx.InvalidURL as error:
            raise InputError(f"not a URL: {error}", field="router_url") from None
        self._slots = threading.Semaphore(num_parallel or _DEFAULT_PARALLEL)
        self._tls = httpx.create_ssl_context() if self._url.scheme == "https" else False

    def close(self) -> None:
        """The router owns the sandboxes, and connections last for one request."""

    def _attempt(self, job: wire.Job, runs: Sequence[Run]) -> list[list[Result]]:
        seconds = QUEUE_SECONDS + sum(2 * max(program.limits.wall_seconds for program in run) for run in runs)
        times = {"timeout": math.ceil(seconds), "request_timeout": math.ceil(seconds)}
        body = {"scripts": [json.dumps(job)], "languages": [JOB_LANGUAGE], **times}
        token = os.environ.get("C3_TOKEN")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        host = self._url.netloc.decode()
        try:
            with self._slots:
                timeout = httpx.Timeout(seconds, connect=10)
                post = _until_there_is_room(httpx.post)
                response = post(self._url, json=body, headers=headers, timeout=timeout, verify=self._tls)
            if response.status_code != 200:
                hint = "; set C3_TOKEN to the router's token" if response.status_code == 401 else ""
                raise http_error(response.status_code, f"{host}: {response.text}{hint}")
            (item,) = response.json()
            failure, text = item["exception_str"], item.get("text")
        except (httpx.HTTPError, ValueError, TypeError, KeyError) as error:
            raise TransientError(f"{host}: {type(error).__name__}: {error}") from error
        if failure and "validation error for _Job version" in failure:
            raise ProviderError(f"{host}: this router is older than its client; upgrade it")
        if failure or not text:  # the router has done the retrying
            raise ProviderError(f"{host}: {failure or 'this is not a c3 router'}")
        return read_reply(text, runs)
