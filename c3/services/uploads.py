"""Reads the bodies of requests, within bounds on their time and on the memory that they take together."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

STALL_SECONDS = 30
LARGEST_BODIES_AT_ONCE = 8
_PROGRESS_BYTES = 64 << 10
_STALLS_AN_UPLOAD = 10
_STALL_SECONDS_WHEN_FULL = 1.0


class UploadError(Exception):
    def __init__(self, code: int, detail: str, headers: dict[str, str] | None = None) -> None:
        self.code, self.detail, self.headers = code, detail, headers


@dataclass(eq=False)
class _Upload:
    timeout: asyncio.Timeout
    progressed_at: float
    body: bytearray = field(default_factory=bytearray)


class Uploads:
    """An upload makes progress with every 64 KiB, so that a trickle counts as a stall."""

    def __init__(self, max_body_bytes: int) -> None:
        self.stall_seconds = STALL_SECONDS
        self.bytes_held = 0
        self._max_body_bytes = max_body_bytes
        self._uploads: dict[_Upload, None] = {}

    async def read(self, chunks: AsyncIterator[bytes], declared_bytes: int) -> bytearray:
        self._check_size(declared_bytes)
        clock = asyncio.get_running_loop().time
        end = clock() + _STALLS_AN_UPLOAD * self.stall_seconds
        upload = _Upload(asyncio.timeout(self.stall_seconds), clock())
        self._uploads[upload] = None
        try:
            async with upload.timeout:
                async for chunk in chunks:
                    if upload not in self._uploads:
                        raise TimeoutError
                    steps = len(upload.body) // _PROGRESS_BYTES
                    upload.body += chunk
                    self.bytes_held += len(chunk)
                    self._check_size(len(upload.body))
                    if len(upload.body) // _PROGRESS_BYTES > steps:
                        upload.progressed_at = clock()
                        upload.timeout.reschedule(min(end, clock() + self.stall_seconds))
                    self._make_room(clock())
            if upload not in self._uploads:
                raise TimeoutError
            return upload.body
        except TimeoutError:
            if upload in self._uploads:
                raise UploadError(408, "the body arrives too slowly", {"Connection": "close"}) from None
            raise UploadError(429, "too many bodies are being uploaded", {"Retry-After": "1"}) from None
        finally:
            self._release(upload)

    def _check_size(self, size: int) -> None:
        if size > self._max_body_bytes:
            raise UploadError(413, f"the body is over {self._max_body_bytes} bytes")

    def _make_room(self, now: float) -> None:
        """Stalled uploads give way first, and then the newest, so that some always finish."""
        while self.bytes_held > LARGEST_BODIES_AT_ONCE * self._max_body_bytes:
            holding = [upload for upload in self._uploads if upload.body]
            stalest = min(holding, key=lambda upload: upload.progressed_at)
            loser = stalest if now - stalest.progressed_at > _STALL_SECONDS_WHEN_FULL else holding[-1]
            self._release(loser)
            if not loser.timeout.expired():
                loser.timeout.reschedule(now)

    def _release(self, upload: _Upload) -> None:
        self._uploads.pop(upload, None)
        self.bytes_held -= len(upload.body)
        upload.body = bytearray()
