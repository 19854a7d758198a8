"""Verifier pools served by Ray actors, which need no CPU slot and may sit on any node."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, TypedDict

import ray
from ray import ObjectRef
from ray.actor import ActorHandle, ActorMethod
from ray.exceptions import RayActorError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from c3.errors import InputError, SetupError
from c3.rewards.pool import VerifierPool
from c3.rewards.scorer import ScoreRequest
from c3.verifiers.base import Verdict, VerifierSpec

_RESTART_SECONDS = 120.0
_CLOSE_SECONDS = 40.0


class _Node(TypedDict):
    NodeID: str
    Alive: bool
    Resources: dict[str, float]


class VerifierHost:
    """The actor: one node's pool."""

    def __init__(self, workers: int) -> None:
        self._pool = VerifierPool(workers)

    def score(self, requests: Sequence[ScoreRequest]) -> list[Verdict]:
        return self._pool.score(requests)

    def preflight(self, specs: Sequence[VerifierSpec]) -> str | None:
        try:
            self._pool.preflight(specs)
        except SetupError as error:
            return f"{error} (on node {ray.util.get_node_ip_address()})"
        return None

    def describe(self) -> dict[str, object]:
        node_id = ray.get_runtime_context().get_node_id()
        return {"node_id": node_id, "actor_pid": os.getpid(), "worker_pids": self._pool.worker_pids()}

    def close(self) -> None:
        self._pool.close()


class RayScorer:
    """A `Scorer` on a Ray cluster: `workers` processes in all, under one actor a node.

    Nodes without a GPU are used if they have a core for every worker; otherwise all nodes share the work.
    `resources`, such as `{"verifiers": 1}`, keeps the actors to the nodes that offer them.
    """

    def __init__(
        self,
        workers: int,
        runtime_env: Mapping[str, object] | None = None,
        *,
        resources: Mapping[str, float] | None = None,
    ) -> None:
        if workers < 1:
            raise InputError(f"there must be at least one worker, not {workers}", field="workers")
        nodes = _choose_nodes(ray.nodes(), workers, resources or {})
        self._sizes = [len(range(index, workers, len(nodes))) for index in range(len(nodes))]
        self._actors: list[ActorHandle] = [
            ray.remote(VerifierHost)
            .options(
                num_cpus=0,
                memory=2**20,  # Ray puts an actor that asks for nothing on a random node, whatever its soft affinity.
                resources=dict(resources or {}),
                max_restarts=-1,
                max_concurrency=max(32, 4 * size),
                runtime_env=dict(runtime_env or {}),
                scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=True),
            )
            .remote(size)
            for node, size in zip(nodes, self._sizes, strict=True)
        ]
        self._loads = [0] * len(nodes)
        self._lock = threading.Lock()
        self._closed = False

    def score(self, requests: Sequence[ScoreRequest]) -> list[Verdict]:
        """One verdict a request, in order. Thread-safe. A fault is an `error` verdict, not an exception."""
        shares = self._share_out(len(requests))
        batches = {host: [requests[index] for index in share] for host, share in shares.items()}
        verdicts: dict[int, Verdict] = {}
        try:
            calls = {host: self._actors[host].score.remote(batch) for host, batch in batches.items()}
            for host, call in calls.items():
                try:
                    results = self._wait(call, self._actors[host].score, batches[host])
                except RayError as error:
                    results = [Verdict.error(f"the verifier actor failed: {error}")] * len(batches[host])
                verdicts.update(zip(shares[host], results, strict=True))
        finally:
            with self._lock:
                for host, share in shares.items():
                    self._loads[host] -= len(share)
        return [verdicts[index] for index in range(len(requests))]

    def preflight(self, specs: Iterable[VerifierSpec]) -> None:
        """Load each verifier on every node. Raise `SetupError` if one cannot judge there."""
        try:
            problems = self._ask_all("preflight", list(specs))
        except RayError as error:
            raise SetupError(f"the verifier actors did not start: {error}") from error
        for problem in filter(None, problems):
            raise SetupError(problem)

    def describe(self) -> list[dict[str, object]]:
        """For each actor: `node_id`, `actor_pid`, and the `worker_pids` started so far."""
        return self._ask_all("describe")

    def close(self) -> None:
        if self._closed or not ray.is_initialized():
            return
        self._closed = True
        with contextlib.suppress(RayError):  # The workers of a dead actor end by themselves.
            ray.get([actor.close.remote() for actor in self._actors], timeout=_CLOSE_SECONDS)
        for actor in self._actors:
            ray.kill(actor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _share_out(self, count: int) -> dict[int, list[int]]:
        """Give each request to the actor that has the least to do for its size."""
        shares: dict[int, list[int]] = {}
        with self._lock:
            for index in range(count):
                host = min(range(len(self._actors)), key=lambda host: self._loads[host] / self._sizes[host])
                self._loads[host] += 1
                shares.setdefault(host, []).append(index)
        return shares

    def _ask_all(self, name: str, *arguments: object) -> list[Any]:
        methods = [getattr(actor, name) for actor in self._actors]
        calls = [method.remote(*arguments) for method in methods]
        return [self._wait(call, method, *arguments) for call, method in zip(calls, methods, strict=True)]

    def _wait(self, call: ObjectRef, method: ActorMethod, *arguments: object) -> Any:
        """The call's result. It is made again while Ray restarts a dead actor."""
        give_up = None
        while True:
            try:
                return ray.get(call)
            except RayActorError as error:
                give_up = give_up or time.monotonic() + _RESTART_SECONDS
                if self._closed or time.monotonic() > give_up or getattr(error, "actor_init_failed", False):
                    raise
            time.sleep(0.25)
            call = method.remote(*arguments)


def _choose_nodes(nodes: Sequence[_Node], workers: int, resources: Mapping[str, float]) -> list[str]:
    offers = {
        node["NodeID"]: node["Resources"]
        for node in nodes
        if node["Alive"] and all(node["Resources"].get(name, 0) >= amount for name, amount in resources.items())
    }
    if not offers:
        raise SetupError(f"no node of the cluster offers the resources {dict(resources)} that the verifiers ask for")
    # A node that offers no CPU, as a head often does, is meant to be left alone.
    offers = {node: offer for node, offer in offers.items() if offer.get("CPU")} or offers
    cpu_nodes = [node for node, offer in offers.items() if not offer.get("GPU")]
    if sum(offers[node].get("CPU", 0) for node in cpu_nodes) >= workers:
        return cpu_nodes[:workers]
    return sorted(offers, key=lambda node: node not in cpu_nodes)[:workers]
