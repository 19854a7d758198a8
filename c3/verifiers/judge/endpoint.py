"""Asks the judge for one grade, with retries and within a cap on calls."""

from __future__ import annotations

import asyncio
import hashlib
import json
import os
import random
import re
import tempfile
import time
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

import aiohttp

from c3.errors import ProviderError, SetupError
from c3.verifiers.judge.address import Address
from c3.verifiers.judge.wording import read_grade

REFUSED = "the judge refuses it"
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_ASKED_PAUSE = 0.1, 30.0, 300.0
_CONNECT_SECONDS = 30.0
_MOST_REPLY_BYTES = 16 << 20
# Servers share no code for these. The words are those of OpenAI, Azure, vLLM, SGLang, TGI, llama.cpp and Anthropic.
_TOO_LONG = re.compile(
    r"context[ _](?:length|size|window)|maximum (?:model|allowed) length|too long|too many tokens|token count"
    r"|tokens \+ `max_new_tokens`",
    re.I,
)
_FILTERED = re.compile(r"content[ _](?:filter|policy|management)|invalid_prompt", re.I)
# A reply that is cut off this soon after so long a prompt was left no room in the context.
_SHORT_REPLY_TOKENS, _LONG_PROMPT_TOKENS = 1000, 3000


class CapError(SetupError):
    """No call is left."""


class Failure(ProviderError):
    """A call gave no grade. `refusal` says what the response may have done to cause that."""

    def __init__(
        self, message: str, *, status: int = 0, refusal: str = "", is_final: bool = False, pause: float | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.refusal, self.is_final, self.pause = status, refusal, is_final, pause


@dataclass(frozen=True)
class Limits:
    concurrency: int
    attempts: int
    timeout: float
    max_calls: int | None


class Endpoint:
    """It belongs to the event loop on which it is made."""

    def __init__(self, address: Address, limits: Limits, scratch: str | None) -> None:
        self.address, self._limits = address, limits
        self._places = asyncio.Semaphore(limits.concurrency)
        self._grades_given = 0
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=limits.timeout, sock_connect=_CONNECT_SECONDS),
            headers={"Authorization": address.authorization} if address.authorization else {},
            proxy=_proxy(address.url),
        )
        # A byte for each call. The count then survives a crash, and judges that differ in other options share it.
        name = hashlib.sha256(repr((address.url, address.model, limits.max_calls)).encode()).hexdigest()
        self._tally = open(os.path.join(scratch, name), "ab", 0) if scratch else tempfile.TemporaryFile(buffering=0)

    async def grade(self, body: Mapping[str, object], is_graded: bool) -> float:
        """A `Failure` keeps its `refusal` only if every attempt met one."""
        failures: list[Failure] = []
        tries = 0
        async with self._places:  # A call that backs off keeps its place, which relieves the endpoint.
            grades_seen = self._grades_given
            while True:
                try:
                    grade = self._read(await self._post(body), is_graded, body.get("max_tokens"))
                except Failure as failure:
                    # A rate limit that lets other calls through is a queue, and uses up no attempt.
                    if failure.status != 429 or grades_seen == self._grades_given:
                        failures.append(failure)
                    tries += 1
                    grades_seen = self._grades_given
                    if failure.is_final:
                        raise
                    if len(failures) == self._limits.attempts:
                        refusal = failure.refusal if all(one.refusal for one in failures) else ""
                        message = f"{failure} (attempt {len(failures)})"
                        raise Failure(message, status=failure.status, refusal=refusal) from None
                    await asyncio.sleep(_back_off(tries) if failure.pause is None else failure.pause)
                else:
                    self._grades_given += 1
                    return grade

    async def check(self, body: Mapping[str, object]) -> None:
        """Raise `SetupError` if the endpoint cannot be reached, or refuses the key, the model or the options."""
        for attempts_left in (2, 1, 0):
            try:
                await self._post(body)
                return
            except Failure as failure:
                if failure.status and not (failure.is_final or failure.status in (400, 422)):
                    return  # It is there, and may merely be busy.
                if not attempts_left or isinstance(failure.__cause__, TimeoutError):
                    raise SetupError(str(failure)) from None
                await asyncio.sleep(_back_off(2))

    async def close(self) -> None:
        await self._session.close()
        self._tally.close()

    async def _post(self, body: Mapping[str, object]) -> bytes:
        self._count_call()
        try:
            async with self._session.post(self.address.url, json=body, allow_redirects=False) as response:
                content = b""
                while len(content) < _MOST_REPLY_BYTES and (chunk := await response.content.read(1 << 20)):
                    content += chunk
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Failure(f"{self.address.name} does not answer: {type(error).__name__}") from error
        status = response.status
        if 200 <= status < 300:
            return content
        message = self._explain(f"answered {status}", content)
        if status == 413 or (status in (400, 422) and _TOO_LONG.search(message)):
            raise Failure(message, status=status, refusal="it is too long for the judge", is_final=True)
        if status in (400, 403, 422) and _FILTERED.search(message):
            raise Failure(message, status=status, refusal="the judge's content filter blocks it", pause=0)
        if status in (400, 422):
            raise Failure(message, status=status, refusal=REFUSED, pause=0)
        if status in (408, 409, 429) or status >= 500:
            raise Failure(message, status=status, pause=asked_pause(response.headers.get("Retry-After", "")))
        raise Failure(message, status=status, is_final=True)

    def _count_call(self) -> None:
        if (cap := self._limits.max_calls) is not None:
            self._tally.write(b".")
            if self._tally.tell() > cap:
                raise CapError(f"it has made the {cap:,} calls that its option `max_calls` allows")

    def _read(self, content: bytes, is_graded: bool, max_tokens: object) -> float:
        try:
            reply = json.loads(content)
            choice, usage = reply["choices"][0], reply.get("usage") or {}
            ending, message = choice.get("finish_reason"), choice.get("message") or {}
            text = message.get("content") or ""
            if isinstance(text, list):
                text = "".join(part["text"] for part in text if part.get("type") == "text")
            is_blocked = ending == "content_filter" or bool(message.get("refusal"))
            written, read = usage.get("completion_tokens") or 0, usage.get("prompt_tokens") or 0
            is_crowded = written < _SHORT_REPLY_TOKENS and written != max_tokens and read > _LONG_PROMPT_TOKENS
            grade = read_grade(text, is_graded)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise Failure(self._explain("sent no chat completion", content), status=200) from None
        if is_blocked:
            problem, refusal = "blocked the reply", "the judge's content filter blocks it"
        elif ending == "length":  # A verdict in it may be a draft.
            problem = "cut its reply off; raise `max_tokens` or the server's limit"
            refusal = "it leaves the judge no room to reply" if is_crowded else ""
        elif ending in ("abort", "error", "insufficient_system_resource"):  # vLLM, OpenRouter and DeepSeek
            problem, refusal = "broke its reply off", ""
        elif grade is None:
            problem, refusal = "gave no verdict that can be read", ""
        else:
            return grade
        raise Failure(self._explain(problem, text.encode(errors="replace")), status=200, refusal=refusal, pause=0)

    def _explain(self, what: str, content: bytes) -> str:
        text = " ".join(self.address.redacted(content.decode(errors="replace"))[:400].split())
        return f"{self.address.name} {what}: {text}" if text else f"{self.address.name} {what}"


def _back_off(tries: int) -> float:
    return min(_FIRST_PAUSE * 3 ** min(tries - 1, 9), _LONGEST_PAUSE) * random.uniform(0.5, 1)


def asked_pause(header: str) -> float | None:
    """`Retry-After` holds seconds or a date."""
    try:
        is_number = re.fullmatch(r"\s*\d+(\.\d+)?\s*", header)
        seconds = float(header) if is_number else parsedate_to_datetime(header).timestamp() - time.time()
    except ValueError:
        return None
    return min(max(seconds, 0), _LONGEST_ASKED_PAUSE) + random.uniform(0, _FIRST_PAUSE)


def _proxy(url: str) -> str | None:
    """The usual variables, read once. aiohttp would read them on every call, and a password file too."""
    parts = urlsplit(url)
    if parts.hostname in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(parts.netloc):
        return None
    return urllib.request.getproxies().get(parts.scheme)
