"""What our HTTP services share: where they listen, the token, limits on requests, and a clean stop."""

from __future__ import annotations

import asyncio
import base64
import collections
import hmac
import ipaddress
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

from fastapi import FastAPI, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, ProcessCollector, generate_latest
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from c3.errors import InputError, SetupError
from c3.services.connections import Server
from c3.services.headers import CLIENT_HEADER, HEARTBEAT_HEADER
from c3.services.json_limits import load_json
from c3.services.replies import PendingReply
from c3.services.uploads import STALL_SECONDS, UploadError, Uploads

Body = TypeVar("Body", bound=BaseModel)
Value = TypeVar("Value")

# Unless a client asks for more of them, heartbeats are rare enough to leave a short timeout of its own in force.
_HEARTBEAT_SECONDS = 30.0
_SHORTEST_HEARTBEAT_SECONDS = 0.05
_SHARES_OF_THE_QUEUE = 8


@dataclass(frozen=True)
class Limits:
    """Stated by `GET /info`. A request beyond them is refused with 413, 422 and 429."""

    max_body_bytes: int = 32 << 20
    max_depth: int = 64
    max_queue: int = 4096


class Service:
    """A FastAPI `app` with `/health`, `/info` and `/metrics`. Every other route uses `read`, then `answer`."""

    def __init__(self, name: str, limits: Limits, token: str | None = None, **info: object) -> None:
        self.name, self.limits, self._token = name, limits, token or None
        self.app = FastAPI(title=name, openapi_url=None)
        self.metrics = CollectorRegistry()
        self._queued = 0
        self._queued_by: collections.Counter[str] = collections.Counter()
        self._uploads = Uploads(limits.max_body_bytes)
        self._pending: set[asyncio.Future[Any]] = set()
        self._server: Server | None = None
        ProcessCollector(registry=self.metrics)
        depth = Gauge("c3_queue_depth", "Items accepted and not yet answered", registry=self.metrics)
        depth.set_function(lambda: self._queued)
        uploading = Gauge("c3_upload_bytes", "Bytes of bodies that are not yet whole", registry=self.metrics)
        uploading.set_function(lambda: self._uploads.bytes_held)
        self._abandoned = Counter("c3_abandoned_requests", "Requests whose client hung up", registry=self.metrics)
        self._refusals = Counter("c3_refusals", "Requests refused, by HTTP status", ["code"], registry=self.metrics)

        @self.app.get("/health")
        async def report_health(response: Response) -> dict[str, str]:
            response.headers["X-C3-Service"] = name
            return {"status": "ok"}

        @self.app.get("/info")
        async def report_info(request: Request) -> dict[str, object]:
            self._authorize(request)
            return {"service": name, "limits": asdict(limits), **info}

        @self.app.get("/metrics")
        async def report_metrics(request: Request) -> Response:
            self._authorize(request)
            return Response(generate_latest(self.metrics), media_type=CONTENT_TYPE_LATEST)

    @property
    def is_stopping(self) -> bool:
        return self._server is not None and self._server.should_exit

    async def read(self, request: Request, model: type[Body]) -> Body:
        """The request's JSON body, once its token, size, nesting and fields have passed."""
        self._authorize(request)
        if "origin" in request.headers:  # Any web page can make a browser post to a loopback port.
            raise self.refusal(403, "requests from web pages are not accepted")
        try:
            body = await self._uploads.read(request.stream(), int(request.headers.get("content-length", 0)))
            return model.model_validate(load_json(body, self.limits.max_depth))
        except UploadError as error:
            raise self.refusal(error.code, error.detail, error.headers) from None
        except ClientDisconnect:
            raise self.refusal(400, "the connection ended before the body did") from None
        except ValidationError as error:
            first = error.errors()[0]
            raise self.refusal(422, f"{'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}") from None
        except InputError as error:
            raise self.refusal(422, f"body: {error}") from None

    def answer(
        self,
        request: Request,
        items: int,
        submit: Callable[[str], Future[Value]],
        describe: Callable[[Value], object],
        *,
        heartbeats: bool = True,
    ) -> Response:
        """Queue the work that `submit` starts for a client, and cancel it if the client hangs up or we stop.

        A route whose `describe` may refuse cannot have heartbeats, as they commit it to the status 200.
        """
        client = request.headers.get(CLIENT_HEADER) or (request.client.host if request.client else "")

        @asynccontextmanager
        async def work() -> AsyncIterator[asyncio.Future[Value]]:
            with self.queue(items, client):
                try:
                    result = asyncio.wrap_future(await asyncio.to_thread(submit, client))
                except InputError as error:
                    raise self.refusal(422, str(error)) from None
                self._pending.add(result)
                try:
                    yield result
                finally:
                    self._pending.discard(result)
                    self._abandoned.inc(result.cancel())

        def describe_unless_cancelled(result: asyncio.Future[Value]) -> object:
            if result.cancelled():
                raise self.stopping_refusal()
            return describe(result.result())

        return PendingReply(work(), describe_unless_cancelled, _heartbeat_seconds(request) if heartbeats else None)

    def stopping_refusal(self) -> HTTPException:
        return self.refusal(503, "the server is stopping", {"Retry-After": "1"})

    @contextmanager
    def queue(self, items: int, client: str = "") -> Iterator[None]:
        """Hold places in the queue while a request is served. Use it from `async` routes only."""
        if items > self.limits.max_queue:
            raise self.refusal(413, f"{items} items in one request; the limit is {self.limits.max_queue}")
        # Those who have filled the queue do not keep out a client that asks for little.
        asks_little = _SHARES_OF_THE_QUEUE * (self._queued_by[client] + items) <= self.limits.max_queue
        if self._queued + items > self.limits.max_queue * (2 if asks_little else 1):
            raise self.refusal(429, f"the queue of {self.limits.max_queue} items is full", {"Retry-After": "1"})
        self._queued += items
        self._queued_by[client] += items
        try:
            yield
        finally:
            self._queued -= items
            self._queued_by[client] -= items
            if not self._queued_by[client]:
                del self._queued_by[client]

    def refusal(self, code: int, detail: str, headers: dict[str, str] | None = None) -> HTTPException:
        self._refusals.labels(code).inc()
        headers = {"X-C3-Service": self.name, **(headers or {})}
        return HTTPException(code, detail.encode(errors="replace").decode(), headers)

    def run(self, host: str, port: int, stall_seconds: int = STALL_SECONDS) -> None:
        """Serve until SIGTERM or Ctrl-C, give accepted requests a few seconds, and return. Port 0 picks a free one."""
        with listen(host, port, self._token) as listener:
            shown_host = f"[{host}]" if ":" in host else host
            url = f"http://{shown_host}:{listener.getsockname()[1]}"
            self._uploads.stall_seconds = stall_seconds
            server = self._server = Server(self.app, stall_seconds, self._give_up)
            # Uvicorn raises the signal again once it has drained. By default that would skip the caller's clean-up.
            for stop in (signal.SIGTERM, signal.SIGINT):
                signal.signal(stop, server.handle_exit)
            print(f"{self.name} listens on {url} (pid {os.getpid()})", file=sys.stderr, flush=True)
            server.run([listener])

    def _give_up(self) -> None:
        for result in self._pending:
            result.cancel()

    def _is_authorized(self, request: Request) -> bool:
        if self._token is None:
            return True
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        # OpenRLHF's and open-r1's clients set no header, but they do send the password of a URL.
        offered = _basic_password(credentials) if scheme.lower() == "basic" else credentials.encode("latin-1")
        return hmac.compare_digest(offered, self._token.encode())

    def _authorize(self, request: Request) -> None:
        if not self._is_authorized(request):
            raise self.refusal(401, "the token is missing or wrong", {"WWW-Authenticate": "Bearer"})


def listen(host: str, port: int, token: str | None) -> socket.socket:
    try:
        family, _, protocol, _, address = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)[0]
    except (OSError, OverflowError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host}:{port}: {error}", field="--host") from None
    if not token and not ipaddress.ip_address(address[0]).is_loopback:
        raise InputError(f"other machines can reach {host}, so a token is needed: set C3_TOKEN or pass --token")
    listener = socket.socket(family, socket.SOCK_STREAM, protocol)  # asyncio sets TCP_NODELAY only if it is named.
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen(2048)
    except OSError as error:
        listener.close()
        raise SetupError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    return listener


def _heartbeat_seconds(request: Request) -> float:
    try:
        asked = float(request.headers.get(HEARTBEAT_HEADER, _HEARTBEAT_SECONDS))
    except ValueError:
        return _HEARTBEAT_SECONDS
    return max(_SHORTEST_HEARTBEAT_SECONDS, min(_HEARTBEAT_SECONDS, asked))


def _basic_password(credentials: str) -> bytes:
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""
