"""Adds up the parts of all processes on each GPU and on each node."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from openrlhf.memory.engines import engine_parts
from openrlhf.memory.frozen import frozen_parts
from openrlhf.memory.layout import PHASES, Choice, Layout, Part
from openrlhf.memory.machines import GIB
from openrlhf.memory.models import critic_parts, export_parts, policy_parts, reference_parts
from openrlhf.trainer.placement import CRITIC, shares_process

GPU_LIMIT = 0.96
"""The share of a GPU that can be used. The driver takes some, and the allocator cannot fill every gap."""

_CUDA_CONTEXT, _NCCL_BUFFERS = 3 * GIB // 4, GIB // 2
_WORKER_PROCESS = {"cpu": GIB // 2, "cuda": 2 * GIB}
_DRIVER_AND_RAY = 5 * GIB // 4
_GROWING_WITH_ANSWERS = (" activations", " logits", " cache")

Tenant = tuple[str, str]
"""A kind of process, and the policy or model that it serves."""


@dataclass(frozen=True)
class Place:
    """GPUs, or nodes, that all hold the same."""

    is_gpu: bool
    indices: tuple[int, ...]
    """Slots of GPUs, or indices of nodes."""
    capacity: int | None
    parts: tuple[Part, ...]

    def total(self, phase: str) -> int:
        return sum(part.bytes for part in self.parts if phase in part.phases)

    @functools.cached_property
    def peak_phase(self) -> str:
        return max(PHASES, key=self.total)

    @property
    def peak(self) -> int:
        return self.total(self.peak_phase)

    @property
    def load(self) -> float:
        """The peak as a share of the capacity, or 0 if that is unknown."""
        return self.peak / self.capacity if self.capacity else 0

    @property
    def fits(self) -> bool:
        return self.load <= (GPU_LIMIT if self.is_gpu else 1)

    @property
    def may_fit(self) -> bool:
        """On a CPU nothing is reserved ahead, so a run whose answers stay short needs less than the estimate."""
        certain = tuple(part for part in self.parts if self.is_gpu or not part.name.endswith(_GROWING_WITH_ANSWERS))
        return replace(self, parts=certain).fits


def estimate(layout: Layout, choice: Choice) -> list[Place]:
    """The GPUs first, and then the nodes."""
    on_gpus = layout.device == "cuda"
    homes = [index for index, node in enumerate(layout.nodes) for _ in range(node.gpus if on_gpus else 1)]
    by_slot: dict[int, list[Tenant]] = defaultdict(list)
    by_node: dict[int, list[Tenant]] = defaultdict(list, {0: [("driver", "")]})
    for slot, tenant in _tenants(layout):
        by_node[homes[slot]].append(tenant)
        if on_gpus and tenant[0] != "export":
            by_slot[slot].append(tenant)
    parts_of = functools.cache(lambda tenant: _parts(layout, choice, *tenant))

    def places(is_gpu: bool, tenants: dict[int, list[Tenant]], size: Callable[[int], int | None]) -> Iterator[Place]:
        alike = defaultdict(list)
        for index in sorted(tenants):
            alike[tuple(Counter(tenants[index]).items()), size(index)].append(index)
        for (counts, capacity), indices in alike.items():
            parts = [
                replace(part, bytes=part.bytes * count) if count > 1 else part
                for tenant, count in counts
                for part in parts_of(tenant)
                if part.bytes and (not on_gpus or part.on_host != is_gpu)
            ]
            yield Place(is_gpu, tuple(indices), capacity, tuple(parts))

    gpu_bytes = layout.gpu_bytes
    return [*places(True, by_slot, lambda _: gpu_bytes), *places(False, by_node, lambda n: layout.nodes[n].host_bytes)]


def _tenants(layout: Layout) -> Iterator[tuple[int, Tenant]]:
    for name, slots in layout.placement.ranks.items():
        yield from ((slot, ("rank", name)) for slot in slots)
    for policy, engines in layout.placement.engines.items():
        yield layout.placement.ranks[policy][0], ("export", policy)
        yield from ((slot, ("engine", policy)) for slots in engines for slot in slots)
    yield from ((slot, ("frozen", name)) for name, slot in layout.placement.frozen.items())


def _parts(layout: Layout, choice: Choice, kind: str, name: str) -> list[Part]:
    if kind == "driver":
        return [Part("driver and Ray", _DRIVER_AND_RAY, on_host=True, is_tensors=False)]
    if kind == "export":
        return export_parts(layout, name)
    if kind == "frozen":
        return frozen_parts(layout, name) + _process(layout, has_peers=False)
    if kind == "engine":
        parts = engine_parts(layout, choice, name)
        is_guest = layout.placement.engine == "transformers" and shares_process(layout.args, layout.placement, name)
        return parts if is_guest else parts + _process(layout, layout.args.vllm.tensor_parallel_size > 1)
    if name == CRITIC:
        parts = critic_parts(layout, choice)
    elif name in layout.policies:
        parts = policy_parts(layout, choice, name)
    else:
        parts = reference_parts(layout, choice, name.removesuffix(".reference"))
    return parts + _process(layout, len(layout.placement.ranks[name]) > 1)


def _process(layout: Layout, has_peers: bool) -> list[Part]:
    parts = [Part("worker processes", _WORKER_PROCESS[layout.device], on_host=True, is_tensors=False)]
    if layout.device == "cuda":
        parts.append(Part("CUDA contexts", _CUDA_CONTEXT + _NCCL_BUFFERS * has_peers, is_tensors=False))
    return parts
