"""One host on each node of a Ray cluster, in an actor that needs no CPU slot."""

from __future__ import annotations

import contextlib
from concurrent.futures import Future

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from c3.environments.hosting.host import Host
from c3.environments.hosting.requests import Failure, Reply, Request
from c3.environments.plan import Plan

_CLOSE_SECONDS = 40.0
# The host has its own limit. Ray's must not hold a release back behind the calls that wait for it.
_MAX_REQUESTS = 100_000


class RayLink:
    def __init__(self, plan: Plan, node_id: str, address: str) -> None:
        self.name = f"node {address}"
        self._actor = (
            ray.remote(Host)
            .options(
                num_cpus=0,
                memory=2**20,  # Ray puts an actor that asks for nothing on a random node, whatever its soft affinity.
                max_restarts=-1,
                max_concurrency=_MAX_REQUESTS,
                scheduling_strategy=NodeAffinitySchedulingStrategy(node_id, soft=True),
            )
            .remote(plan)
        )

    def submit(self, key: str, request: Request[Reply], seconds: float) -> Future[Reply | Failure]:
        reply: Future[Reply | Failure] = Future()
        reply.set_running_or_notify_cancel()

        def settle(call: Future[Reply | Failure]) -> None:
            error = call.exception()
            lost = Failure("unreachable", f"the host on {self.name} failed: {error}")
            reply.set_result(lost if error else call.result())

        self._actor.request.remote(key, request, seconds).future().add_done_callback(settle)
        return reply

    def release(self, key: str) -> None:
        self._actor.release.remote(key)

    def close(self) -> None:
        if ray.is_initialized():
            with contextlib.suppress(RayError):  # The workers of a dead actor end by themselves.
                ray.get(self._actor.close.remote(), timeout=_CLOSE_SECONDS)
            ray.kill(self._actor)


def ray_links(plan: Plan) -> list[RayLink]:
    nodes = [node for node in ray.nodes() if node["Alive"]]
    # A node that offers no CPU, as a head often does, is meant to be left alone.
    nodes = [node for node in nodes if node["Resources"].get("CPU")] or nodes
    return [RayLink(plan, node["NodeID"], node["NodeManagerAddress"]) for node in nodes]
