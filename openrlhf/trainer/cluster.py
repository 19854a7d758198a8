"""Joins or starts Ray, reserves what a placement needs, and starts the worker processes."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from openrlhf.cluster.allocator import allocator_environment
from openrlhf.cluster.device import usable_cores
from openrlhf.cluster.local_ray import embedded_ray
from openrlhf.memory.machines import with_memory
from openrlhf.settings import Settings
from openrlhf.trainer.placement import CRITIC, Node, Placement, shares_process
from openrlhf.utils import remote_code
from openrlhf.utils.errors import UsageError
from openrlhf.workers.vllm_arguments import engine_arguments

_ENVIRONMENT_DEFAULTS = {
    "NCCL_DEBUG": "WARN",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "TQDM_DISABLE": "1",
}
_CPU_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "DS_ACCELERATOR": "cpu",
    # OpenMP's threads spin 30 times longer by default, which on a busy machine stalls the very thread they wait for.
    "GOMP_SPINCOUNT": "10000",
    "TORCHDYNAMO_DISABLE": "1",  # it would need a compiler
}
_VLLM_CPU_DEFAULTS = {"VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_CPU_OMP_THREADS_BIND": "nobind"}
_ENGINE_CLASS = "openrlhf.workers.transformers_worker:TransformersWorker"
_PROBE_SECONDS = 30


def has_cluster() -> bool:
    """`ray job submit` sets this variable. A Ray that merely runs on the machine is never joined unasked."""
    return os.environ.get("RAY_ADDRESS", "local") != "local"


@contextmanager
def ray_session(runtime_env: Mapping[str, object] | None = None, **embedded_options: object) -> Iterator[None]:
    if not has_cluster():
        with embedded_ray(runtime_env=runtime_env, **{"num_cpus": usable_cores(), **embedded_options}):
            yield
        return
    import ray

    try:
        ray.init(runtime_env=runtime_env)
    except ConnectionError as error:
        raise UsageError(f"RAY_ADDRESS is {os.environ['RAY_ADDRESS']}, but no Ray answers there") from error
    try:
        yield
    finally:
        ray.shutdown()


def living_nodes() -> list[Node]:
    """As Ray lists them, without their memory."""
    import ray

    alive = [node for node in ray.nodes() if node["Alive"]]
    return [Node(n["NodeID"], int(n["Resources"].get("CPU", 0)), int(n["Resources"].get("GPU", 0))) for n in alive]


def cluster_nodes() -> list[Node]:
    """The living nodes, the driver's first. One that does not report its memory in time is left without."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    own, nodes = ray.get_runtime_context().get_node_id(), living_nodes()
    probe = ray.remote(num_cpus=0, max_retries=0)(with_memory)
    probes = [
        probe.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)).remote(node)
        for node in nodes
        if node.id != own
    ]
    # A cluster's Ray was started with its own list of visible GPUs.
    visible = None if has_cluster() else os.environ.get("CUDA_VISIBLE_DEVICES")
    known = {node.id: with_memory(node, visible) if node.id == own else node for node in nodes}
    for answer in ray.wait(probes, num_returns=len(probes), timeout=_PROBE_SECONDS)[0] if probes else ():
        with suppress(ray.exceptions.RayError):
            node = ray.get(answer)
            known[node.id] = node
    return sorted(known.values(), key=lambda node: (node.id != own, node.id))


def is_lost_process(error: Exception) -> bool:
    """Whether a Ray error means that a worker died. A rank that lives on reports it as a broken collective."""
    import ray

    if not isinstance(error, ray.exceptions.RayTaskError):
        return True
    return isinstance(error.cause, ray.exceptions.RayActorError) or "gloo" in str(error.cause).lower()


def worker_environment(args: Settings, device: str) -> dict[str, str]:
    environment = _overridable(_ENVIRONMENT_DEFAULTS)
    environment[remote_code.VARIABLE] = str(int(args.trust_remote_code))
    return environment | (_CPU_ENVIRONMENT if device == "cpu" else {})


class Reservation:
    """The cluster's resources for one run."""

    def __init__(self, args: Settings, placement: Placement, nodes: Sequence[Node]) -> None:
        self.args, self.placement, self.nodes = args, placement, nodes
        self.bundles: list[int] = []
        if placement.device == "cuda":
            self._reserve_gpus(len(placement.tenants()))

    def actor_options(self, slot: int) -> dict[str, Any]:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

        environment = worker_environment(self.args, self.placement.device)
        if not self.args.speed.no_allocator:
            environment |= allocator_environment()
        options: dict[str, Any] = {"num_cpus": 0, "runtime_env": {"env_vars": environment}}
        if self.placement.device == "cuda":
            strategy = PlacementGroupSchedulingStrategy(self.group, self.bundles[slot], True)
            return options | {"num_gpus": self.placement.gpu_share(slot), "scheduling_strategy": strategy}
        environment["OMP_NUM_THREADS"] = str(self._threads(slot))
        return options | {"scheduling_strategy": NodeAffinitySchedulingStrategy(self.nodes[slot].id, soft=False)}

    def vllm_launch(self, model: str, slots: list[int]) -> tuple[dict[str, Any], dict[str, object]]:
        """The Ray options and the arguments of one vLLM actor."""
        options = self.actor_options(slots[0])
        gpu_share = options.get("num_gpus", 0)
        if len(slots) > 1:
            options["num_gpus"] = 0  # Its workers take the GPUs.
        if self.placement.device == "cpu":
            options["runtime_env"]["env_vars"] |= _overridable(_VLLM_CPU_DEFAULTS)
        bundles = [self.bundles[slot] for slot in slots if self.bundles]
        return options, engine_arguments(self.args, model, bundles, gpu_share)

    def under(self, args: Settings) -> Reservation:
        """The same resources, for an engine with other settings."""
        other = copy.copy(self)
        other.args = args
        return other

    def start_hosts(self) -> None:
        """Start a process for each rank, and for each transformers engine that cannot live in its rank's."""
        from openrlhf.workers.host import Hosted

        def engines(policy: str) -> list[Hosted]:
            if shares_process(self.args, self.placement, policy):
                return [self.ranks[policy][0].beside(_ENGINE_CLASS)]
            return [Hosted(_ENGINE_CLASS, **self.actor_options(slots[0])) for slots in self.placement.engines[policy]]

        self.ranks = {
            name: [Hosted(_worker_class(name), **self.actor_options(slot)) for slot in slots]
            for name, slots in self.placement.ranks.items()
        }
        self.engines = {
            policy: engines(policy) for policy in self.placement.engines if self.placement.engine == "transformers"
        }
        for name, slot in self.placement.frozen.items() if self.placement.engine == "transformers" else ():
            self.engines[name] = [Hosted(_ENGINE_CLASS, **self.actor_options(slot))]

    def _threads(self, slot: int) -> int:
        """Phases take turns, so each gets all of a node's cores, shared among the processes that work at once."""
        ranks = max(slots.count(slot) for slots in self.placement.ranks.values())
        engines = max(group.count([slot]) for group in self.placement.engines.values())
        trains_beside_critic = self.args.algo.advantage.estimator == "gae"
        ranks *= 2 if trains_beside_critic else 1
        at_once = ranks + engines if self.args.train.async_enable else max(ranks, engines)
        cores = self.nodes[slot].cpus
        if not has_cluster() and os.environ.get("OMP_NUM_THREADS", "").isdecimal():
            cores = min(cores, int(os.environ["OMP_NUM_THREADS"]))
        return max(1, cores // at_once)

    def _reserve_gpus(self, count: int) -> None:
        import ray
        from ray.util.placement_group import placement_group, remove_placement_group

        self.group = placement_group([{"GPU": 1}] * count, strategy="PACK")
        if not self.group.wait(self.args.cluster.wait_seconds):
            remove_placement_group(self.group)
            free, total = ray.available_resources().get("GPU", 0), ray.cluster_resources().get("GPU", 0)
            raise UsageError(
                f"the run needs {count} GPU(s), but only {free:g} of the cluster's {total:g} came free within "
                f"{self.args.cluster.wait_seconds:g} s (cluster.wait_seconds)"
            )
        homes = ray.util.placement_group_table(self.group)["bundles_to_node_id"]
        self.bundles = sorted(homes, key=lambda bundle: (homes[bundle], bundle))


def _overridable(defaults: dict[str, str]) -> dict[str, str]:
    return {name: os.environ.get(name, value) for name, value in defaults.items()}


def _worker_class(name: str) -> str:
    if name == CRITIC:
        return "openrlhf.workers.critic:CriticWorker"
    return f"openrlhf.workers.policy:{'ReferenceWorker' if name.endswith('.reference') else 'PolicyWorker'}"
