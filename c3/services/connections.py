"""Uvicorn, with bounds on connections that do nothing, and a prompt stop."""

from __future__ import annotations

import asyncio
import contextlib
import resource
import socket
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

DRAIN_SECONDS = 3.0
_LAST_REPLY_SECONDS = 0.5
_MOST_CONNECTIONS = 16_384


class _Connection(H11Protocol):
    """Uvicorn itself waits for ever for a first request, for the rest of one, and for a reply to be read."""

    watched: dict[_Connection, asyncio.TimerHandle]
    most: int

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch()
        if len(self.watched) > self.most:
            next(connection for connection in self.watched if not connection._is_served())._cut()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        self._unwatch()
        super().connection_lost(exc)

    def _is_served(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete and not self.flow.write_paused

    def _watch(self) -> None:
        self._unwatch()
        self.watched[self] = self.loop.call_later(self.timeout_keep_alive, self._cut_if_idle)

    def _unwatch(self) -> None:
        if timer := self.watched.pop(self, None):
            timer.cancel()

    def _cut_if_idle(self) -> None:
        if self._is_served():
            self._watch()
        else:
            self._cut()

    def _cut(self) -> None:
        self._unwatch()
        self.transport.abort()


class Server(uvicorn.Server):
    """Once told to stop, it gives requests `DRAIN_SECONDS`, calls `give_up`, and cuts the connections that are left."""

    def __init__(self, app: ASGIApp, idle_seconds: int, give_up: Callable[[], None]) -> None:
        class Connection(_Connection):
            watched = {}
            most = _allow_connections()

        config = uvicorn.Config(
            app,
            http=Connection,
            ws="none",
            log_level="warning",
            access_log=False,
            timeout_keep_alive=idle_seconds,
            timeout_graceful_shutdown=round(2 * DRAIN_SECONDS),
        )
        super().__init__(config)
        self._connections, self._give_up = Connection.watched, give_up

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        loop = asyncio.get_running_loop()
        loop.call_later(DRAIN_SECONDS, self._give_up)
        loop.call_later(DRAIN_SECONDS + _LAST_REPLY_SECONDS, self._cut_all)
        await super().shutdown(sockets)

    def _cut_all(self) -> None:
        for connection in list(self._connections):
            connection._cut()


def _allow_connections() -> int:
    """How many there may be, leaving half of the open files to workers. Stock OpenRLHF opens one for each answer."""
    wanted = 2 * _MOST_CONNECTIONS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed, ceiling = (wanted if limit == resource.RLIM_INFINITY else min(wanted, limit) for limit in (soft, hard))
    if allowed < ceiling:
        with contextlib.suppress(ValueError):  # macOS has a lower ceiling than the one it states.
            resource.setrlimit(resource.RLIMIT_NOFILE, (ceiling, hard))
            allowed = ceiling
    return allowed // 2
