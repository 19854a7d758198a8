"""Finds the smallest changes that make a run fit, by planning it again with each."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from openrlhf.memory.derive import FLAGS, derive, fits, fixed_fields, leanest_choice
from openrlhf.memory.layout import Layout
from openrlhf.memory.machines import GIB
from openrlhf.settings import flat, updated
from openrlhf.trainer.placement import Node, arrange
from openrlhf.utils.errors import UsageError

Changes = Mapping[str, bool | int | float | None]

_MOST_CHANGES, _MOST_REMEDIES = 4, 4
_GPUS_A_NODE, _MOST_GPUS = 8, 64
_SHORTEST_ANSWER = 128
_TAKING_TURNS = "training and generation take turns on every GPU"
_APART: Changes = {"train.colocate_all": False}


@dataclass(frozen=True)
class Remedy:
    settings: Changes = field(default_factory=dict)
    note: str = ""
    nodes: Sequence[Node] = ()
    """A larger cluster, if one is needed."""

    def flags(self) -> list[str]:
        return [word for flag, value in self.settings.items() for word in (f"--{flag}", str(value).lower())]

    def __str__(self) -> str:
        words = [" ".join(self.flags())] if self.settings else []
        if self.nodes:
            gpus, size = sum(node.gpus for node in self.nodes), (self.nodes[0].gpu_bytes or 0) / GIB
            words.insert(0, f"{gpus} GPUs of {size:.0f} GB")
        return " with ".join(words) + (f" ({self.note})" if self.note else "")


def remedies(layout: Layout) -> list[Remedy]:
    """The fewest changes come first, and among those the ones that leave what is learned as it is."""
    changes, found = list(_changes(layout)), list[Remedy]()
    for count in range(1, _MOST_CHANGES + 1):
        for group in itertools.combinations(changes, count):
            settings = {flag: value for change in group for flag, value in change.settings.items()}
            overlaps = len(settings) < sum(len(change.settings) for change in group)
            is_known = any(remedy.settings.keys() <= settings.keys() for remedy in found)
            note = "; ".join(change.note for change in group if change.note)
            if not (overlaps or is_known) and (remedy := _verified(layout, Remedy(settings, note))):
                found.append(remedy)
        if found and count > 1:
            break
    has_gpus_enough = any(remedy.note == _TAKING_TURNS for remedy in found)
    return found[:_MOST_REMEDIES] + list(itertools.islice(_larger_clusters(layout), 0 if has_gpus_enough else 1))


def _changes(layout: Layout) -> Iterator[Remedy]:
    args, asked = layout.args, layout.placement.asked
    fixed = [FLAGS[name] for name in fixed_fields(args) if asked.get(FLAGS[name], True) is not None]
    yield from (Remedy({flag: None}) for flag in fixed)
    if args.rollout.max_tokens_per_gpu:
        yield Remedy({"rollout.max_tokens_per_gpu": layout.row})
    if args.speed.off:
        yield Remedy({"speed.off": False})
    if layout.device == "cuda":
        yield from _gpu_changes(layout)
    if not (args.ds.lora.rank or args.train.enable_ema):
        yield Remedy({"ds.lora.rank": 32}, "trains LoRA adapters, not all weights")
    for divisor in (2, 4):
        # Prompts keep their room, or the longer ones would be left out.
        if (answer := (layout.row - layout.prompt) // divisor) >= _SHORTEST_ANSWER:
            lengths = {"rollout.max_new_tokens": answer, "data.max_len": layout.prompt + answer}
            yield Remedy(lengths, "shorter answers")


def _gpu_changes(layout: Layout) -> Iterator[Remedy]:
    args, placement = layout.args, layout.placement
    if spread := _on_every_gpu(layout, layout.nodes):
        yield Remedy(spread, _TAKING_TURNS)
    if args.train.colocate_all:
        yield Remedy(_APART, "generation gets GPUs of its own")
    if placement.asked.get("vllm.enable_sleep") is False:
        yield Remedy({"vllm.enable_sleep": True})
    if args.ds.enable_sleep is False and placement.asked.get("ds.enable_sleep") is None:
        yield Remedy({"ds.enable_sleep": True}, "optimizers wait in host memory")
    if args.ds.zero_stage < 2:
        yield Remedy({"ds.zero_stage": 2})
    if args.ds.zero_stage < 3:
        yield Remedy({"ds.zero_stage": 3})
    if not args.ref.offload and any(name.endswith(".reference") for name in placement.ranks):
        yield Remedy({"ref.offload": True})
    if not args.ds.adam_offload:
        yield Remedy({"ds.adam_offload": True}, "slower, and needs a compiler")
    for width in (2, 4, 8) if placement.engine == "vllm" and placement.asked["vllm.num_engines"] is None else ():
        splits = all(layout.shape(policy).heads % width == 0 for policy in layout.policies)
        if splits and args.vllm.tensor_parallel_size < width <= max(node.gpus for node in layout.nodes):
            yield Remedy({"vllm.tensor_parallel_size": width})


def _on_every_gpu(layout: Layout, nodes: Sequence[Node]) -> Changes:
    """What overrides a layout that the user has fixed. It is empty if there is none."""
    asked, usable = layout.placement.asked, [node for node in nodes if node.gpus]
    gpus, width = min(node.gpus for node in usable), layout.args.vllm.tensor_parallel_size
    gpus = max(1, gpus - len(layout.frozen)) if len(usable) == 1 else gpus
    wanted = {
        "actor.num_nodes": len(usable),
        "actor.num_gpus_per_node": gpus,
        "vllm.num_engines": max(1, len(usable) * gpus // width),
    }
    settings = {flag: value for flag, value in wanted.items() if asked[flag] not in (None, value)}
    if asked["train.colocate_all"] or not (settings or not layout.args.train.colocate_all):
        return settings
    return {} if layout.args.train.async_enable else {"train.colocate_all": True, **settings}


def _larger_clusters(layout: Layout) -> Iterator[Remedy]:
    if layout.device != "cuda" or not layout.gpu_bytes:
        return
    present = sum(node.gpus for node in layout.nodes)
    for total in (2**power for power in range(1, _MOST_GPUS.bit_length()) if 2**power > present):
        gpus = min(total, _GPUS_A_NODE)
        nodes = [Node(str(index), gpus, gpus, layout.gpu_bytes) for index in range(total // gpus)]
        spread = _on_every_gpu(layout, nodes)
        for settings in (spread, {**spread, "ds.zero_stage": 3}, _APART):
            if remedy := _verified(layout, Remedy(settings, nodes=nodes)):
                yield remedy


def _verified(layout: Layout, remedy: Remedy) -> Remedy | None:
    """The remedy if it fits, with a value for each setting that it leaves to the plan."""
    old, nodes = layout.placement, remedy.nodes or layout.nodes
    speedups = dict.fromkeys(flat(layout.args.speed, "speed."), False) if "speed.off" in remedy.settings else {}
    args = updated(layout.args, {**old.asked, **remedy.settings, **speedups})
    try:
        placement = arrange(args, list(layout.policies), nodes, old.device, old.engine, list(old.frozen))
        changed = replace(layout, args=updated(args, placement.settings), placement=placement, nodes=nodes)
        if not fits(changed, leanest_choice(changed)):
            return None
    except UsageError:
        return None
    derived = {FLAGS[name]: value for name, value in vars(derive(changed)).items()}
    return replace(remedy, settings={f: derived[f] if value is None else value for f, value in remedy.settings.items()})
