"""Samples from an OpenAI-compatible chat endpoint."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from queue import SimpleQueue

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt

from c3.environments.base import ToolCall, ToolResult, ToolSchema
from c3.errors import InputError, SetupError
from c3.evaluation import endpoint_messages
from c3.evaluation.endpoint_messages import joined
from c3.evaluation.endpoint_url import public_url
from c3.mas.chat import Chat
from c3.mas.sampler import Prompt, Refusal, Sample, Turn, messages_after
from c3.mas.seeds import derive_seed
from c3.verifiers.base import Message
from c3.verifiers.thinking import message_text
from openrlhf.engine.stop_strings import through_first_stop

_ATTEMPTS = 5
_LONGEST_PAUSE = 60.0
_TIMEOUT = httpx.Timeout(600, connect=10)
SAMPLING_FIELDS = ("temperature", "top_p", "top_k", "seed")
# Servers share no code for this. These are the words of OpenAI, vLLM, SGLang, llama.cpp and Anthropic.
_TOO_LONG = re.compile(r"context[ _](?:length|size|window)|maximum (?:model|allowed) length|prompt is too long", re.I)


@dataclass(frozen=True)
class Quirks:
    """What the user knows of an endpoint and we cannot ask it."""

    omit: tuple[str, ...] = ()
    thinking_opened: bool = False


class _TransientError(SetupError):
    def __init__(self, message: str, retry_after: str = "") -> None:
        super().__init__(message)
        self.retry_after = retry_after


class _GarbledError(SetupError):
    """The reply is no chat completion."""


class _RejectedError(SetupError):
    """The server objects to this request. Its `error` object says why."""

    def __init__(self, message: str, response: httpx.Response) -> None:
        super().__init__(message)
        try:
            error = response.json().get("error", response.json())
            self.param, self.code = error.get("param"), error.get("code")
        except (ValueError, AttributeError):
            self.param = self.code = None


class EndpointSampler:
    """One request a sample, since many servers ignore `n`. `models` names the served model of each role.

    If `tolerant`, a failure that outlasts the retries is a refusal of that sample, and does not raise.
    """

    def __init__(
        self,
        url: httpx.URL,
        models: Mapping[str, str],
        *,
        api_key: str | None,
        concurrency: int,
        quirks: Quirks | None = None,
        tolerant: bool = False,
    ) -> None:
        self.url, self._quirks, self._tolerant = url, quirks or Quirks(), tolerant
        self._limit_names: dict[str, str] = {}
        self._unwarned = threading.Semaphore()
        self._models, self._api_key = dict(models), (api_key or "").strip()
        self._client = httpx.Client(
            headers={"Authorization": f"Bearer {self._api_key}"} if self._api_key else {},
            timeout=_TIMEOUT,
            limits=httpx.Limits(max_connections=concurrency),
        )
        self._threads = ThreadPoolExecutor(concurrency, thread_name_prefix="endpoint")
        self._ended: SimpleQueue[Future[Sample]] = SimpleQueue()
        self._awaited, self._lock = 0, threading.Lock()

    def prompt(
        self,
        messages: list[Message],
        chat: Chat | None = None,
        tools: Sequence[ToolSchema] = (),
        data: Sequence[str] = (),
    ) -> Prompt:
        """Only the server knows its tokenizer and its limit, so every prompt counts as fitting."""
        text, history = joined(messages, self._quirks.thinking_opened), endpoint_messages.opened(messages, data)
        return Prompt(messages, text, [], sys.maxsize, chat, tools=tuple(tools), history=history)

    def calls(self, prompt: Prompt, sample: Sample) -> tuple[ToolCall, ...]:
        return endpoint_messages.calls(prompt, sample)

    def extend(
        self, prompt: Prompt, sample: Sample, results: Sequence[ToolResult] = (), user: str | None = None
    ) -> Prompt:
        messages = messages_after(prompt, sample, results, user)
        history = endpoint_messages.extended(prompt, sample, results, user)
        return replace(prompt, messages=messages, text=joined(messages, self._quirks.thinking_opened), history=history)

    def raw_prompt(self, text: str) -> Prompt:
        raise InputError("an OpenRLHF agent writes its own chat markup, so it needs a local model, not an endpoint")

    def extend_raw(self, prompt: Prompt, sample: Sample, text: str) -> Prompt:
        return self.raw_prompt(text)

    def submit(self, turns: Sequence[Turn]) -> None:
        for turn in turns:
            for index in range(turn.n):
                with self._lock:
                    self._threads.submit(self._sample, turn, index).add_done_callback(self._ended.put)
                    self._awaited += 1

    def collect(self) -> list[Sample]:
        with self._lock:
            count = self._ended.qsize() or min(1, self._awaited)
            self._awaited -= count
        return [job.result() for job in [self._ended.get() for _ in range(count)]]

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._client.close()

    def _sample(self, turn: Turn, index: int) -> Sample:
        try:
            return self._read(self._ask(turn, index), turn, index)
        except (_TransientError, _GarbledError) as error:
            if not self._tolerant:
                raise
            return Sample(turn.id, index, "", False, 0, refusal=Refusal("unavailable", str(error)))
        except _RejectedError as error:
            if error.code == "content_filter":
                return Sample(turn.id, index, "", False, 0, refusal=Refusal("blocked", str(error)))
            if _TOO_LONG.search(str(error)):
                return Sample(turn.id, index, "", False, 0, refusal=Refusal("too_long", str(error)))
            if error.param in SAMPLING_FIELDS:
                raise SetupError(f"{error}\nTo leave that field to the server, pass --omit {error.param}.") from None
            if not (self._tolerant and turn.is_prompted_by_model):
                raise
            return Sample(turn.id, index, "", False, 0, refusal=Refusal("blocked", str(error)))

    def _ask(self, turn: Turn, index: int) -> httpx.Response:
        sampling, model = turn.sampling, self._models[turn.role]
        fields = {"temperature": sampling.temperature, "top_p": sampling.top_p, "seed": derive_seed(turn.seed, index)}
        if sampling.top_k > 0:
            fields["top_k"] = sampling.top_k
        body: dict[str, object] = {"model": model, "messages": endpoint_messages.sent(turn.prompt)}
        if turn.prompt.tools:
            body["tools"] = [dict(tool) for tool in turn.prompt.tools]
        body |= {name: value for name, value in fields.items() if name not in self._quirks.omit}
        if turn.prompt.chat and turn.prompt.chat.kwargs:
            body["chat_template_kwargs"] = dict(turn.prompt.chat.kwargs)
        retrying = Retrying(
            retry=retry_if_exception_type(_TransientError),
            stop=stop_after_attempt(_ATTEMPTS),
            wait=_pause,
            reraise=True,
        )
        if not sampling.max_new_tokens:
            return retrying(self._post, body)
        name = self._limit_names.get(model, "max_tokens")
        try:
            return retrying(self._post, {**body, name: sampling.max_new_tokens})
        except _RejectedError as error:
            if name != "max_tokens" or error.param != name or "max_completion_tokens" not in str(error):
                raise
        self._limit_names[model] = "max_completion_tokens"
        return self._ask(turn, index)

    def _read(self, response: httpx.Response, turn: Turn, index: int) -> Sample:
        try:
            reply = response.json()
            choice, usage = reply["choices"][0], reply.get("usage") or {}
            if choice.get("finish_reason") == "content_filter":
                refusal = Refusal("blocked", f"the content filter of {public_url(self.url)} blocked the reply")
                return Sample(turn.id, index, "", False, 0, refusal=refusal)
            message = choice["message"]
            content = message.get("content") or ""
            calls = endpoint_messages.native_calls(message) if turn.prompt.tools else ()
            tokens = int(usage.get("completion_tokens") or 0)
            has_thought = bool((usage.get("completion_tokens_details") or {}).get("reasoning_tokens"))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise _GarbledError(self._explain("sent no chat completion", response)) from error
        if not isinstance(content, str):
            raise _GarbledError(self._explain("sent content that is not text", response))
        # Stop strings are applied here, since a server would remove the one that it stopped at and not say which.
        stop = turn.sampling.stop
        truncated = choice.get("finish_reason") == "length" and not any(each in content for each in stop)
        message = {**message, "content": through_first_stop(content, stop)}
        text = message_text(message, is_cut_off=truncated, is_opened=self._quirks.thinking_opened)
        if calls and not any(each in content for each in stop):
            return Sample(turn.id, index, endpoint_messages.with_calls(text, calls), truncated, tokens, message=message)
        if truncated and has_thought and not text:  # OpenAI counts the thinking, but does not send it.
            text = "<think>"
        if text.strip() and not content.strip() and self._unwarned.acquire(blocking=False):
            advice = "Raise --max-new-tokens." if truncated else "Check the server's reasoning parser."
            print(f"warning: the endpoint sent thinking and no answer, which scores 0. {advice}", file=sys.stderr)
        return Sample(turn.id, index, text, truncated, tokens)

    def _post(self, body: dict[str, object]) -> httpx.Response:
        try:
            response = self._client.post(self.url, json=body)
        except httpx.RequestError as error:
            raise _TransientError(f"cannot reach {public_url(self.url)}: {type(error).__name__}") from error
        if response.is_success:
            return response
        message = self._explain(f"answered {response.status_code}", response)
        if response.status_code in (408, 429) or response.is_server_error:
            raise _TransientError(message, response.headers.get("Retry-After", ""))
        raise _RejectedError(message, response) if response.status_code in (400, 413, 422) else SetupError(message)

    def _explain(self, what: str, response: httpx.Response) -> str:
        text = response.text.replace(self._api_key, "[key]") if self._api_key else response.text
        return f"{public_url(self.url)} {what}: {text[:500]}"


def _pause(state: RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    asked = error.retry_after if isinstance(error, _TransientError) else ""
    return min(float(asked) if asked.isdecimal() else 2.0 ** (state.attempt_number - 2), _LONGEST_PAUSE)
