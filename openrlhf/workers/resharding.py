"""Fills a DeepSpeed engine from a checkpoint that was saved on other ranks, at another ZeRO stage or by another Adam.

Each rank copies its own share straight into its optimizer's buffers. This relies on the pinned DeepSpeed's internals.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import torch
import torch.distributed as dist
from deepspeed import DeepSpeedEngine
from torch import Tensor
from torch.nn import Module, Parameter

from openrlhf.utils.deepspeed.deepspeed_utils import get_optimizer_grouped_parameters
from openrlhf.workers.saved_shards import MOMENTS, WEIGHT, Piece, SavedShards, mapped, piece_of, shard_piece


def has_same_layout(engine: DeepSpeedEngine, saved: SavedShards) -> bool:
    """Whether DeepSpeed itself can load it."""
    return saved.ranks == engine.seq_dp_world_size and _layout(saved.config) == _layout(engine.config)


@torch.no_grad()
def load_resharded(engine: DeepSpeedEngine, saved: SavedShards, with_frozen: bool) -> None:
    """The weights and Adam's state. Its settings and its schedule stay the engine's own."""
    names = {parameter: name for name, parameter in engine.module.named_parameters()}
    trained = [
        parameter for group in get_optimizer_grouped_parameters(engine.module, 0) for parameter in group["params"]
    ]
    sources = saved.trained([names[parameter] for parameter in trained])
    if others := sources.keys() ^ {names[parameter] for parameter in trained}:
        raise ValueError(f"{saved.folder} and this model do not train the same weights, such as {min(others)}")
    stage, zero = engine.zero_optimization_stage(), engine.optimizer
    if stage == 3:
        zero.checkpoint_event_prologue()  # Small weights stay gathered, and would keep their old values.
    for parameter, piece in _own_pieces(engine, trained, saved.adam_steps):
        piece.fill(sources[names[parameter]])
    frozen = {name: parameter for parameter, name in names.items() if with_frozen and not parameter.requires_grad}
    for name, pieces in saved.frozen(list(frozen)).items():
        _own_weight(frozen[name]).fill(pieces)

    if stage == 3:
        for weights, master in zip(zero.fp16_partitioned_groups_flat, zero.fp32_partitioned_groups_flat, strict=True):
            weights.copy_(master)
        zero.checkpoint_event_epilogue()
    elif stage:
        zero.update_lp_params()
    else:
        for parameter, master in zip(trained, _masters(engine), strict=True):
            parameter.copy_(master)


def load_average(average: Module, saved: SavedShards) -> None:
    """The moving average of a policy, which each rank saved as a list of the weights or shards that it held."""
    ranks = [mapped(saved.folder / f"ema_{rank}.pt") for rank in range(saved.ranks if saved.stage == 3 else 1)]
    for parameter, *shards in zip(average.parameters(), *ranks, strict=True):
        _own_weight(parameter).fill([shard_piece(shard, rank) for rank, shard in enumerate(shards)])


def _own_pieces(engine: DeepSpeedEngine, trained: list[Parameter], steps: int) -> Iterator[tuple[Parameter, Piece]]:
    stage, zero = engine.zero_optimization_stage(), engine.optimizer
    masters = zero.fp32_partitioned_groups_flat if stage == 3 else _masters(engine)
    buffers = [_with_new_state(engine.basic_optimizer, master, steps) for master in masters]
    if stage == 0:
        yield from zip(trained, map(piece_of, buffers), strict=True)
    elif stage == 3:
        for group, own in zip(zero.fp16_groups, buffers, strict=True):
            offset = 0
            for parameter in group:
                length = parameter.partition_numel()
                yield parameter, piece_of(own, offset, length, dist.get_rank() * length)
                offset += length
    else:
        for parameter in trained:
            if (mapping := getattr(parameter, "_hp_mapping", None)) is not None:
                held, start = mapping.hp_fragment_address, mapping.lp_fragment_address.start
                yield parameter, piece_of(buffers[mapping.param_group_index], held.start, held.numel, start)


def _masters(engine: DeepSpeedEngine) -> list[Tensor]:
    return [master for group in engine.basic_optimizer.param_groups for master in group["params"]]


def _with_new_state(adam: torch.optim.Optimizer, master: Tensor, steps: int) -> dict[str, Tensor]:
    """Torch's Adam counts its steps in a tensor, and DeepSpeed's in a number."""
    adam.state[master].clear()
    moments = {kind: torch.zeros_like(master) for kind in MOMENTS}
    count = torch.tensor(float(steps), device=master.device) if isinstance(adam, torch.optim.AdamW) else steps
    adam.state[master].update(moments, step=count)
    return {WEIGHT: master, **moments}


def _own_weight(parameter: Parameter) -> Piece:
    shard = getattr(parameter, "ds_tensor", None)
    return piece_of({WEIGHT: parameter}) if shard is None else shard_piece(shard, dist.get_rank())


def _layout(config: Mapping[str, Any]) -> tuple[object, ...]:
    zero, is_torchs = config["zero_optimization"], config["optimizer"]["params"].get("torch_adam", False)
    precision = [config[name]["enabled"] for name in ("bf16", "fp16")]
    return zero["stage"], zero["offload_optimizer"]["device"], is_torchs, precision
