"""How the driver reaches its hosts, from any thread and any event loop."""

from __future__ import annotations

import asyncio
import itertools
import threading
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Protocol

from c3.environments.hosting.host import Host
from c3.environments.hosting.requests import Failure, Reply, Request
from c3.environments.plan import Plan
from c3.errors import ProviderError

# Ray takes about this long to notice a dead node, and to start its actor elsewhere.
_SHUN_SECONDS = 30.0


class Link(Protocol):
    name: str

    def submit(self, key: str, request: Request[Reply], seconds: float) -> Future[Reply | Failure]: ...

    def release(self, key: str) -> None:
        """Returns at once."""

    def close(self) -> None: ...


class LocalLink:
    """A host on a thread of this process. Users' code still runs only in the workers."""

    name = "this machine"

    def __init__(self, plan: Plan) -> None:
        self._host = Host(plan)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="c3-environments", daemon=True)
        self._thread.start()

    def submit(self, key: str, request: Request[Reply], seconds: float) -> Future[Reply | Failure]:
        return asyncio.run_coroutine_threadsafe(self._host.request(key, request, seconds), self._loop)

    def release(self, key: str) -> None:
        asyncio.run_coroutine_threadsafe(self._host.release(key), self._loop)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._host.close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class Hosts:
    """Gives work to the hosts in turn, passing over one that could not be reached a moment ago."""

    def __init__(self, links: Sequence[Link]) -> None:
        self.links = links
        self.is_closed = False
        self.lock = threading.Lock()
        self._turns = itertools.cycle(links)
        self._shunned_until: dict[Link, float] = {}

    def channel(self, link: Link | None = None) -> Channel:
        return Channel(self, link or self.next_link())

    def next_link(self) -> Link:
        for link in itertools.islice(self._turns, len(self.links)):
            if self._shunned_until.get(link, 0) < time.monotonic():
                break
        return link

    def shun(self, link: Link) -> None:
        self._shunned_until[link] = time.monotonic() + _SHUN_SECONDS

    def close(self) -> None:
        with self.lock:
            was_closed, self.is_closed = self.is_closed, True
        if not was_closed:
            for link in self.links:
                link.close()


class Channel:
    """One key on one host."""

    def __init__(self, hosts: Hosts, link: Link) -> None:
        self._hosts, self._link, self._key = hosts, link, uuid.uuid4().hex

    def submit(self, request: Request[Reply], seconds: float) -> Future[Reply | Failure]:
        with self._hosts.lock:
            if self._hosts.is_closed:
                raise ProviderError("the environments are closed")
            return self._link.submit(self._key, request, seconds)

    async def ask(self, request: Request[Reply], seconds: float) -> Reply | Failure:
        """Raises `ProviderError` for a fault of ours or of a service."""
        # Only a start is tried on another host: a call may have had its effect, or have brought the node down.
        for retries_left in reversed(range(len(self._hosts.links) if request.process == "new" else 1)):
            try:
                reply = await asyncio.wrap_future(self.submit(request, seconds))
            except asyncio.CancelledError:
                self.release()
                raise
            if not (isinstance(reply, Failure) and reply.kind == "unreachable"):
                break
            self._hosts.shun(self._link)
            if retries_left:
                self._link = self._hosts.next_link()
        if isinstance(reply, Failure) and reply.kind in ("service", "unreachable"):
            raise ProviderError(reply.message)
        return reply

    def release(self) -> None:
        with self._hosts.lock:
            if not self._hosts.is_closed:
                self._link.release(self._key)
