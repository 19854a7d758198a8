"""Verifier pools served by Ray actors, which need no CPU slot and may sit on any node."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Self, TypedDict, cast

import ray
from ray import ObjectRef
from ray.actor import ActorHandle, ActorMethod
from ray.exceptions import RayActorError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from c3.errors import C3Error, InputError, SetupError
from c3.rewards.combine import combine
from c3.rewards.ray_host import VerifierHost
from c3.rewards.scorer import ScoreRequest
from c3.verifiers.base import Verdict, Verifier, VerifierSpec
from c3.verifiers.registry import build_verifier

_RESTART_SECONDS = 120.0
_CLOSE_SECONDS = 40.0
_BATCHES_AT_ONCE = 4096
# Ray would hide every GPU from an actor that reserves none, and the trainer may have reserved them all.
_SHOW_GPUS = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}


class _Node(TypedDict):
    NodeID: str
    Alive: bool
    Resources: dict[str, float]


class RayScorer:
    """A `Scorer` on a Ray cluster: `workers` processes in all, under one actor a node.

    Nodes without a GPU are used if they have a core for every worker; otherwise all nodes share the work.
    `resources`, such as `{"verifiers": 1}`, keeps the actors to the nodes that offer them.
    A verifier that needs a single process gets an actor of its own, on the driver's node unless that lacks its GPU.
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
        self._runtime_env, self._resources = dict(runtime_env or {}), dict(resources or {})
        self._actors = [self._start_actor(node, size) for node, size in zip(nodes, self._sizes, strict=True)]
        self._own_hosts: dict[str, int | None] = {}
        self._loads = [0] * len(nodes)
        self._lock = threading.Lock()
        self._closed = False

    def score(self, requests: Sequence[ScoreRequest]) -> list[Verdict]:
        """One verdict a request, in order. Thread-safe. A fault is an `error` verdict, not an exception."""
        parts = [self._parts(request) for request in requests]
        verdicts = iter(self._score([part for own in parts for part in own]))
        return [
            combine(request.verifiers, list(islice(verdicts, len(own)))) if len(own) > 1 else next(verdicts)
            for request, own in zip(requests, parts, strict=True)
        ]

    def _parts(self, request: ScoreRequest) -> list[ScoreRequest]:
        """The request itself, or one for each of its verifiers if they run in different actors."""
        if len(request.verifiers) < 2 or all(self._own_host(spec) is None for spec in request.verifiers):
            return [request]
        return [replace(request, verifiers=(replace(spec, weight=1.0),)) for spec in request.verifiers]

    def _score(self, requests: Sequence[ScoreRequest]) -> list[Verdict]:
        shares = self._share_out([self._own_host(one.verifiers[0]) if one.verifiers else None for one in requests])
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
        """Load each verifier on every node that will run it. Raise `SetupError` if one cannot judge there."""
        by_host: dict[int, list[VerifierSpec]] = {host: [] for host in range(len(self._sizes))}
        for spec in specs:
            own = self._own_host(spec)
            for host in range(len(self._sizes)) if own is None else [own]:
                by_host.setdefault(host, []).append(spec)
        try:
            methods = {host: self._actors[host].preflight for host in by_host}
            calls = {host: method.remote(by_host[host]) for host, method in methods.items()}
            problems = [self._wait(call, methods[host], by_host[host]) for host, call in calls.items()]
        except RayError as error:
            raise SetupError(f"the verifier actors did not start: {error}") from error
        for problem in filter(None, problems):
            raise SetupError(problem)

    def describe(self) -> list[dict[str, object]]:
        """For each actor: `node_id`, `actor_pid`, and the `worker_pids` started so far."""
        return [self._wait(actor.describe.remote(), actor.describe) for actor in self._actors]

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

    def _start_actor(self, node: str, workers: int, verifier: Verifier | None = None) -> ActorHandle:
        runtime_env = self._runtime_env
        if verifier and verifier.wants_gpu:
            runtime_env = runtime_env | {"env_vars": _SHOW_GPUS | cast(dict[str, str], runtime_env.get("env_vars", {}))}
        variables = {name: os.environ[name] for name in (verifier.variables if verifier else ()) if name in os.environ}
        return (
            ray.remote(VerifierHost)
            .options(
                num_cpus=0,
                memory=2**20,  # Ray puts an actor that asks for nothing on a random node, whatever its soft affinity.
                resources=self._resources,
                max_restarts=-1,
                max_concurrency=_BATCHES_AT_ONCE,
                runtime_env=runtime_env,
                scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=True),
            )
            .remote(workers, variables)
        )

    def _own_host(self, spec: VerifierSpec) -> int | None:
        """The actor that this verifier has to itself, which starts when it is first needed."""
        key = spec.key
        with self._lock:
            if key not in self._own_hosts and not self._closed:
                self._own_hosts[key] = None
                with contextlib.suppress(C3Error):  # A worker meets it again, and reports it.
                    if (verifier := build_verifier(spec)).single_process:
                        here = ray.get_runtime_context().get_node_id()
                        node = _gpu_node(ray.nodes(), here) if verifier.wants_gpu else here
                        self._actors.append(self._start_actor(node, 1, verifier))
                        self._loads.append(0)
                        self._own_hosts[key] = len(self._actors) - 1
            return self._own_hosts.get(key)

    def _share_out(self, own_hosts: Sequence[int | None]) -> dict[int, list[int]]:
        """Give each request to its verifier's own actor, or else to the one that has the least to do for its size."""
        shares: dict[int, list[int]] = {}
        with self._lock:
            for index, host in enumerate(own_hosts):
                if host is None:
                    host = min(range(len(self._sizes)), key=lambda host: self._loads[host] / self._sizes[host])
                self._loads[host] += 1
                shares.setdefault(host, []).append(index)
        return shares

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


def _gpu_node(nodes: Sequence[_Node], here: str) -> str:
    with_gpus = sorted(node["NodeID"] for node in nodes if node["Alive"] and node["Resources"].get("GPU"))
    return here if here in with_gpus or not with_gpus else with_gpus[-1]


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
