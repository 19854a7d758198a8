"""Tools as a user writes them, well-behaved and not."""

import asyncio
import os
import random
import signal
import subprocess
import time
from pathlib import Path
from typing import Literal

from c3.errors import ProviderError


def search(query: str, limit: int = 3, kind: Literal["web", "news"] = "web", tags: list[str] | None = None) -> str:
    """Searches the index.

    Args:
        query: What to look for,
            in a few words.
        limit: How many hits. (choices: [1, 3])
        kind: Where to look.
        tags: Only hits with these.

    Returns:
        The hits.
    """
    return f"{limit} {kind} hits for {query}"


async def add(a: int, b=1, **ignored):
    """Adds."""
    await asyncio.sleep(0)
    return a + b


def roll():
    return random.random()


def meet(folder: str, name: str, count: int) -> int:
    """Returns only once `count` calls are under way together."""
    Path(folder, name).touch()
    while len(os.listdir(folder)) < count:
        time.sleep(0.1)
    return os.getppid()


def misbehave(how: str, pid_file: str = "") -> str:
    """Does its worst."""
    if pid_file:
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        Path(f"{pid_file}.{os.getpid()}").write_text(f"{os.getpid()} {child.pid}")
        os.rename(f"{pid_file}.{os.getpid()}", pid_file)
    if how == "hang":
        time.sleep(600)
    if how == "raise":
        raise KeyError("no such key")
    if how == "exit":
        raise SystemExit(3)
    if how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "service":
        raise ProviderError("the index is down")
    return "a" + "x" * 100_000_000 + "z" if how == "flood" else "fine \ud800"
