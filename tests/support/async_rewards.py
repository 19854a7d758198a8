"""A user's async reward that misbehaves on demand."""

import asyncio
import os
from pathlib import Path

from c3.rewards.scorer import ScoreRequest
from c3.verifiers.base import VerifierSpec
from support.faulty_verifiers import act

_loops = set()


async def wait(row, response):
    _loops.add(asyncio.get_running_loop())
    if response == "meet":
        folder = Path(row["folder"])
        (folder / row["name"]).write_text(str(os.getpid()))
        try:
            while not (folder.parent / "release").exists():
                await asyncio.sleep(0.1)
        except asyncio.CancelledError:
            (folder.parent / "cancelled").touch()
            raise
        return len(_loops)
    if response == "never":
        await asyncio.Event().wait()
    if response == "cancel":
        raise asyncio.CancelledError
    if response == "spin in a thread":
        return await asyncio.to_thread(act, row, "spin")
    if response == "spin in a task":
        await asyncio.gather(wait(row, "spin"))
    await asyncio.sleep(row.get("pause", 0))
    return act(row, response)


async def reward_func(queries, prompts, labels, **kwargs):
    return {"rewards": [await wait({}, "")], "extra_logs": {"length": len(queries[0])}}


def awaiting(response, row=None, name="wait", **options):
    return ScoreRequest((VerifierSpec(f"{__file__}:{name}", options),), row or {}, response)


def meeting(tmp_path, count, **options):
    """Calls that each leave a file in `arrived`, and wait for the file `release`."""
    (tmp_path / "arrived").mkdir()
    return [awaiting("meet", {"folder": tmp_path / "arrived", "name": str(n)}, **options) for n in range(count)]


def arrived(tmp_path):
    return list((tmp_path / "arrived").iterdir())
