"""Grades from the cache or from the endpoint, on an event loop that any thread can use."""

from __future__ import annotations

import asyncio
import hashlib
import json
import os
import sqlite3
import threading
from collections import Counter
from collections.abc import Coroutine, Mapping
from concurrent.futures import Future
from typing import TypeVar

from c3.errors import SetupError
from c3.verifiers.judge.address import Address
from c3.verifiers.judge.endpoint import Endpoint, Limits

Value = TypeVar("Value")


class Grader:
    def __init__(self, address: Address, limits: Limits, cache: bool | str, scratch: str | None) -> None:
        self.pid = os.getpid()
        self._cache = _open_cache("" if cache is True else cache) if cache else None
        self._asked: dict[bytes, asyncio.Task[float]] = {}
        self._waiting: Counter[bytes] = Counter()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._serve, name="judge", daemon=True).start()

        async def connect() -> Endpoint:
            return Endpoint(address, limits, scratch)

        self.endpoint = self.start(connect()).result()

    def start(self, work: Coroutine[object, object, Value]) -> Future[Value]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def grade(self, body: Mapping[str, object], is_graded: bool) -> float:
        """Equal requests that are in flight together share one call. A failure is never kept."""
        if self._cache is None:
            return await self.endpoint.grade(body, is_graded)
        key = hashlib.sha256(json.dumps([self.endpoint.address.name, body], sort_keys=True).encode()).digest()
        if found := self._cache.execute("SELECT grade FROM grades WHERE request = ?", (key,)).fetchone():
            return float(found[0])
        if key not in self._asked:
            self._asked[key] = asyncio.create_task(self._ask(self._cache, key, body, is_graded))
        self._waiting[key] += 1
        try:
            return await asyncio.shield(self._asked[key])
        finally:
            self._waiting[key] -= 1
            if not self._waiting[key]:
                del self._waiting[key]
                self._asked.pop(key).cancel()

    def close(self) -> None:
        self.start(self._end()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _ask(self, cache: sqlite3.Connection, key: bytes, body: Mapping[str, object], is_graded: bool) -> float:
        grade = await self.endpoint.grade(body, is_graded)
        cache.execute("INSERT OR REPLACE INTO grades VALUES (?, ?)", (key, grade))
        return grade

    async def _end(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self.endpoint.close()
        if self._cache:
            self._cache.close()

    def _serve(self) -> None:
        self._loop.run_forever()
        self._loop.close()


def _open_cache(path: str) -> sqlite3.Connection:
    """Without a path, SQLite keeps a temporary table that spills to disk."""
    try:
        path = os.path.expanduser(path)
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        cache = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        cache.execute("PRAGMA synchronous = OFF")
        cache.execute("CREATE TABLE IF NOT EXISTS grades (request BLOB PRIMARY KEY, grade REAL) WITHOUT ROWID")
    except (OSError, sqlite3.Error) as error:
        raise SetupError(f"its cache {path} cannot be opened: {error}") from None
    return cache
