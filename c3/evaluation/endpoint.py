"""Samples from an OpenAI-compatible chat endpoint."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt

from c3.errors import InputError, SetupError
from c3.mas.chat import Chat
from c3.mas.rollout import derive_seed
from c3.mas.sampler import Prompt, Sample, Turn
from c3.verifiers.base import Message
from openrlhf.engine.stop_strings import through_first_stop

_ATTEMPTS = 5
_LONGEST_PAUSE = 60.0
_TIMEOUT = httpx.Timeout(600, connect=10)


class _TransientError(SetupError):
    def __init__(self, message: str, retry_after: str = "") -> None:
        super().__init__(message)
        self.retry_after = retry_after


class EndpointSampler:
    """One request a sample, since many servers ignore `n`. `models` names the served model of each role."""

    def __init__(self, url: httpx.URL, models: Mapping[str, str], *, api_key: str | None, concurrency: int) -> None:
        self.url = url
        self._models, self._api_key = dict(models), (api_key or "").strip()
        self._client = httpx.Client(
            headers={"Authorization": f"Bearer {self._api_key}"} if self._api_key else {},
            timeout=_TIMEOUT,
            limits=httpx.Limits(max_connections=concurrency),
        )
        self._threads = ThreadPoolExecutor(concurrency, thread_name_prefix="endpoint")
        self._pending: set[Future[Sample]] = set()

    def prompt(self, messages: list[Message], chat: Chat | None = None) -> Prompt:
        """Only the server knows its tokenizer and its limit, so every prompt counts as fitting."""
        return Prompt(messages, "\n\n".join(message["content"] for message in messages), [], sys.maxsize, chat)

    def submit(self, turns: Sequence[Turn]) -> None:
        self._pending |= {self._threads.submit(self._sample, turn, index) for turn in turns for index in range(turn.n)}

    def collect(self) -> list[Sample]:
        ended, self._pending = wait(self._pending, return_when=FIRST_COMPLETED)
        return [job.result() for job in ended]

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._client.close()

    def _sample(self, turn: Turn, index: int) -> Sample:
        sampling = turn.sampling
        body: dict[str, Any] = {
            "model": self._models[turn.role],
            "messages": turn.prompt.messages,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "seed": derive_seed(turn.seed, index),
        }
        if sampling.max_new_tokens:
            body["max_tokens"] = sampling.max_new_tokens
        if sampling.top_k > 0:
            body["top_k"] = sampling.top_k
        if turn.prompt.chat and turn.prompt.chat.kwargs:
            body["chat_template_kwargs"] = dict(turn.prompt.chat.kwargs)
        retrying = Retrying(
            retry=retry_if_exception_type(_TransientError),
            stop=stop_after_attempt(_ATTEMPTS),
            wait=_pause,
            reraise=True,
        )
        response = retrying(self._post, body)
        try:
            reply = response.json()
            choice = reply["choices"][0]
            text = choice["message"]["content"] or ""
            tokens = int((reply.get("usage") or {}).get("completion_tokens") or 0)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise SetupError(self._explain("sent no chat completion", response)) from error
        if not isinstance(text, str):
            raise SetupError(self._explain("sent content that is not text", response))
        # Stop strings are applied here, since a server would remove the one that it stopped at and not say which.
        truncated = choice.get("finish_reason") == "length" and not any(stop in text for stop in sampling.stop)
        return Sample(turn.id, index, through_first_stop(text, sampling.stop), truncated, tokens)

    def _post(self, body: dict[str, Any]) -> httpx.Response:
        try:
            response = self._client.post(self.url, json=body)
        except httpx.RequestError as error:
            raise _TransientError(f"cannot reach {public_url(self.url)}: {type(error).__name__}") from error
        if response.is_success:
            return response
        message = self._explain(f"answered {response.status_code}", response)
        if response.status_code in (408, 429) or response.is_server_error:
            raise _TransientError(message, response.headers.get("Retry-After", ""))
        raise SetupError(message)

    def _explain(self, what: str, response: httpx.Response) -> str:
        text = response.text.replace(self._api_key, "[key]") if self._api_key else response.text
        return f"{public_url(self.url)} {what}: {text[:500]}"


def chat_url(base: str) -> httpx.URL:
    """The chat route under a base such as `http://localhost:8000/v1`. A bare host gets `/v1`."""
    try:
        url = httpx.URL(base)
    except httpx.InvalidURL as error:
        raise InputError(f"--endpoint is not a URL: {error}") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError("--endpoint must start with http:// or https://, as in http://localhost:8000/v1")
    path = url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    return url.copy_with(path=f"{path}/chat/completions")


def public_url(url: httpx.URL) -> str:
    """Without the parts that may hold a secret."""
    return str(url.copy_with(userinfo=b"", query=None))


def _pause(state: RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    asked = error.retry_after if isinstance(error, _TransientError) else ""
    return min(float(asked) if asked.isdecimal() else 2.0 ** (state.attempt_number - 2), _LONGEST_PAUSE)
