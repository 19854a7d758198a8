"""Decides where each model runs, from the cluster's resources and whatever the user has fixed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from openrlhf.settings import Settings, flat
from openrlhf.settings.networks import Ranks
from openrlhf.trainer import packages
from openrlhf.utils.errors import UsageError

CRITIC = "value.critic"
"""No role can have this name."""
_COLOCATED_SHARE = 0.2
"""Of a GPU, for Ray's books only. It is the share that upstream's vLLM workers ask for."""


@dataclass(frozen=True)
class Node:
    id: str
    cpus: int
    gpus: int
    gpu_bytes: int | None = None
    """Of its smallest GPU. None is unknown, here and below."""
    host_bytes: int | None = None


@dataclass
class Placement:
    """A slot is a GPU, or on CPUs an index into the cluster's nodes."""

    device: str
    engine: str
    ranks: dict[str, list[int]] = field(default_factory=dict)
    """The slot of each rank of `<policy>`, `<policy>.reference` and the critic."""
    engines: dict[str, list[list[int]]] = field(default_factory=dict)
    """The slots of each of a policy's engines."""
    settings: dict[str, object] = field(default_factory=dict)
    """The flags that follow from all this. Those that depend on the models' sizes are left to the memory plan."""
    asked: dict[str, object] = field(default_factory=dict)
    """What those flags were before, so that the memory plan can try other placements."""
    frozen: dict[str, int] = field(default_factory=dict)
    """The slot of each frozen model's one engine."""

    def tenants(self) -> Counter[int]:
        """How many processes use each slot."""
        engines = [slots for group in self.engines.values() for slots in group]
        frozen = list(self.frozen.values())
        return Counter(slot for slots in [*self.ranks.values(), *engines, frozen] for slot in slots)

    def gpu_share(self, slot: int) -> float:
        tenants = self.tenants()[slot]
        return 1 if tenants == 1 else min(_COLOCATED_SHARE, (1000 // tenants) / 1000)


def plan_placement(
    args: Settings, policies: Sequence[str], nodes: Sequence[Node], frozen: Sequence[str] = ()
) -> Placement:
    """Raise `UsageError`, with what was asked and what there is, if the cluster can never hold the run."""
    gpus = sum(node.gpus for node in nodes)
    device = args.device if args.device != "auto" else "cuda" if gpus else "cpu"
    engine = choose_engine(args.rollout.engine, device, assume_vllm=bool(args.plan_for))
    placement = arrange(args, policies, nodes, device, engine, frozen)
    if not args.plan_for:
        packages.check_packages(args)
    return placement


def arrange(
    args: Settings, policies: Sequence[str], nodes: Sequence[Node], device: str, engine: str, frozen: Sequence[str] = ()
) -> Placement:
    placement = Placement(device, engine, frozen=dict.fromkeys(frozen, 0))
    (_place_on_gpus if device == "cuda" else _place_on_cpus)(placement, args, policies, nodes)

    copies = args.ds.ring_attn_size * args.ds.tensor_parallel_size
    for name, slots in placement.ranks.items():
        if len(slots) % copies:
            raise UsageError(f"{name} has {len(slots)} ranks, but ring attention and tensor parallelism need {copies}")
    # Upstream's NCCL and CUDA IPC paths send raw parameters, so they cannot merge LoRA.
    has_nccl = device == "cuda" and placement.engine == "vllm" and not args.ds.lora.rank
    has_flash = (
        device == "cuda" and args.ds.param_dtype != "fp32" and (args.plan_for or packages.is_installed("flash_attn"))
    )
    placement.settings |= {
        "device": device,
        "rollout.engine": placement.engine,
        "actor.num_nodes": 1,
        "actor.num_gpus_per_node": len(placement.ranks[policies[0]]),
        "vllm.num_engines": len(placement.engines[policies[0]]),
        "vllm.sync_backend": args.vllm.sync_backend if has_nccl else "object_store",
        "ds.attn_implementation": args.ds.attn_implementation or ("flash_attention_2" if has_flash else "sdpa"),
    }
    placement.asked = {flag: value for flag, value in flat(args).items() if flag in placement.settings}
    return placement


def shares_process(args: Settings, placement: Placement, policy: str) -> bool:
    """Whether the policy has one rank and one engine, in one place, that never work at once."""
    ranks = placement.ranks[policy]
    is_pair = len(ranks) == 1 and placement.engines[policy] == [ranks]
    return is_pair and not (args.train.async_enable or args.speed.no_shared_process)


def choose_engine(asked: str, device: str, assume_vllm: bool = False) -> str:
    has_vllm = assume_vllm or packages.is_installed("vllm")
    if asked == "vllm" and not has_vllm:
        raise UsageError("rollout.engine is vllm, but vLLM is not installed: pip install '.[vllm]' in the checkout")
    return asked if asked != "auto" else "vllm" if has_vllm and device == "cuda" else "transformers"


def _place_on_cpus(placement: Placement, args: Settings, policies: Sequence[str], nodes: Sequence[Node]) -> None:
    gpu_only = {
        "vllm.tensor_parallel_size": args.vllm.tensor_parallel_size > 1,
        "ds.tensor_parallel_size": args.ds.tensor_parallel_size > 1,
        "ds.packing_samples": args.ds.packing_samples,
        "ds.use_liger_kernel": args.ds.use_liger_kernel,
        "ds.adam_offload": args.ds.adam_offload,
    }
    if needing := [flag for flag, used in gpu_only.items() if used]:
        raise UsageError(f"a GPU is needed for {', '.join(needing)}, but {_describe(nodes)}")

    def spread(name: str, shape: Ranks) -> list[int]:
        count, each = shape.num_nodes or 1, shape.num_gpus_per_node or 1
        usable = [index for index, node in enumerate(nodes) if node.cpus >= each]
        if len(usable) < count:
            raise UsageError(f"{name} asks for {each} rank(s) on each of {count} node(s), but {_describe(nodes)}")
        return [index for index in usable[:count] for _ in range(each)]

    slots = spread("actor", args.actor)
    for policy in policies:
        placement.ranks[policy] = slots
        placement.engines[policy] = [[slots[index % len(slots)]] for index in range(args.vllm.num_engines or 1)]
    for name, shape, _ in _companions(args, policies):
        placement.ranks[name] = spread(name, shape) if _is_fixed(shape) else slots
    placement.frozen = dict.fromkeys(placement.frozen, slots[0])
    placement.settings = dict.fromkeys(["train.colocate_all", "vllm.enable_sleep", "ds.enable_sleep"], False)


def _place_on_gpus(placement: Placement, args: Settings, policies: Sequence[str], nodes: Sequence[Node]) -> None:
    # Each frozen model takes a GPU, and the rest are divided.
    total, width = sum(node.gpus for node in nodes) - len(placement.frozen), args.vllm.tensor_parallel_size
    if width > 1 and placement.engine != "vllm":
        raise UsageError("vllm.tensor_parallel_size needs vLLM, but the engine is transformers")
    ranks = _count(args.actor, nodes) if _is_fixed(args.actor) else None
    engine_gpus = args.vllm.num_engines and args.vllm.num_engines * width
    joined = args.train.colocate_all
    if joined is None:
        joined = not (ranks or engine_gpus) or total == len(policies)
    colocated = joined and not args.train.async_enable

    apart = {
        name: _count(shape, nodes)
        for name, shape, _ in _companions(args, policies)
        if _is_fixed(shape)
        and not args.train.colocate_all
        and not (shape is args.ref and args.train.colocate_actor_ref)
    }
    each = max(total - sum(apart.values()), 0) // len(policies)
    if colocated:
        ranks = ranks or engine_gpus or max(each // width, 1) * width
        if ranks % width or engine_gpus not in (None, ranks):
            raise UsageError(f"colocated engines must cover the actor's {ranks} GPU(s) exactly, at {width} an engine")
        engine_gpus = ranks
    else:
        engine_gpus = engine_gpus or max((each - ranks if ranks else each // 2) // width, 1) * width
        ranks = ranks or max(each - engine_gpus, 1)

    per_policy = ranks if colocated else ranks + engine_gpus
    needed = per_policy * len(policies) + sum(apart.values())
    if needed > total:
        asked = [f"{ranks} to train", "shared with generation" if colocated else f"{engine_gpus} to generate"]
        asked += [f"for each of {len(policies)} policies"] if len(policies) > 1 else []
        asked += [f"{count} for {name}" for name, count in apart.items()]
        asked += [f"1 for {name}" for name in placement.frozen]
        problem = f"the run needs {needed + len(placement.frozen)} GPU(s) ({', '.join(asked)}), but {_describe(nodes)}"
        hint = ". A frozen model needs a GPU of its own: leave it one, or serve it and give its role an endpoint"
        raise UsageError(problem + (hint if placement.frozen else ""))

    # Engines come first, so that a tensor-parallel one does not straddle two nodes.
    free = iter(range(total))
    for policy in policies:
        placement.engines[policy] = [[next(free) for _ in range(width)] for _ in range(engine_gpus // width)]
    for policy in policies:
        shared = [slot for slots in placement.engines[policy] for slot in slots]
        placement.ranks[policy] = shared if colocated else [next(free) for _ in range(ranks)]
    for name, _, owner in _companions(args, policies):
        placement.ranks[name] = [next(free) for _ in range(apart[name])] if name in apart else placement.ranks[owner]
    placement.frozen = {name: slot for slot, name in enumerate(placement.frozen, needed)}

    takes_turns = colocated and placement.engine == "vllm"
    can_offload = args.ds.zero_stage > 1 or (args.ds.zero_stage == 1 and args.ds.grad_accum_dtype != "fp32")
    can_offload &= args.ds.zero_stage < 3 or "muon" not in (args.actor.optim, args.critic.optim)
    if args.ds.enable_sleep and not can_offload:
        raise UsageError("ds.enable_sleep needs ZeRO-2, ZeRO-3 with Adam, or ZeRO-1 without ds.grad_accum_dtype fp32")
    placement.settings = {
        "train.colocate_all": colocated,
        "vllm.enable_sleep": takes_turns and args.vllm.enable_sleep is not False,
    }
    if not (takes_turns and can_offload):
        placement.settings["ds.enable_sleep"] = bool(args.ds.enable_sleep)


def _companions(args: Settings, policies: Sequence[str]) -> list[tuple[str, Ranks, str]]:
    """References and the critic, each with its flags and the policy whose slots it shares unless they are fixed."""
    # Under LoRA the reference is the policy itself, with its adapter off.
    has_reference = args.algo.kl.init_coef > 0 and not args.ds.lora.rank
    references = [(f"{policy}.reference", args.ref, policy) for policy in policies if has_reference]
    return references + ([(CRITIC, args.critic, policies[0])] if args.critic.model_name_or_path else [])


def _is_fixed(shape: Ranks) -> bool:
    return bool(shape.num_nodes or shape.num_gpus_per_node)


def _count(shape: Ranks, nodes: Sequence[Node]) -> int:
    count, each = shape.num_nodes or 1, shape.num_gpus_per_node or max(1, *(node.gpus for node in nodes))
    if sum(node.gpus >= each for node in nodes) < count:
        raise UsageError(f"the run asks for {each} GPU(s) on each of {count} node(s), but {_describe(nodes)}")
    return count * each


def _describe(nodes: Sequence[Node]) -> str:
    kinds = Counter(f"{node.gpus} GPU(s) and {node.cpus} CPU(s)" for node in nodes)
    return "the cluster has " + "; ".join(f"{count} node(s) with {kind}" for kind, count in kinds.items())
