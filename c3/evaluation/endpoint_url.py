"""An endpoint's address, as users give it and as we may show it."""

from __future__ import annotations

import httpx

from c3.errors import InputError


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
