"""The Ray actor that holds a pool of verifier workers."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping, Sequence

import ray

from c3.errors import SetupError
from c3.rewards.pool import VerifierPool
from c3.rewards.scorer import ScoreRequest
from c3.verifiers.base import Verdict, VerifierSpec


class VerifierHost:
    """Its methods are coroutines, so a batch that waits holds no thread."""

    def __init__(self, workers: int, variables: Mapping[str, str]) -> None:
        # Not through the runtime environment, which Ray logs: one of them may be a key.
        os.environ.update({name: value for name, value in variables.items() if name not in os.environ})
        self._pool = VerifierPool(workers)

    async def score(self, requests: Sequence[ScoreRequest]) -> list[Verdict]:
        return await asyncio.wrap_future(self._pool.submit(requests))

    async def preflight(self, specs: Sequence[VerifierSpec]) -> str | None:
        try:
            await asyncio.to_thread(self._pool.preflight, specs)
        except SetupError as error:
            return f"{error} (on node {ray.util.get_node_ip_address()})"
        return None

    async def describe(self) -> dict[str, object]:
        node_id = ray.get_runtime_context().get_node_id()
        return {"node_id": node_id, "actor_pid": os.getpid(), "worker_pids": self._pool.worker_pids()}

    async def close(self) -> None:
        await asyncio.to_thread(self._pool.close)
