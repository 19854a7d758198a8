"""Reads a DeepSpeed checkpoint of any ZeRO stage and rank count as pieces of named parameters.

Its files are mapped and not loaded, so a rank reads only the pieces that it copies. This relies on the pinned
DeepSpeed's layout.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

WEIGHT = "weight"
MOMENTS = ("exp_avg", "exp_avg_sq")


@dataclass(frozen=True)
class Piece:
    """A stretch of a flattened parameter, and of its moments."""

    start: int
    tensors: Mapping[str, Tensor]

    @property
    def stop(self) -> int:
        return self.start + len(self.tensors[WEIGHT])

    @torch.no_grad()
    def fill(self, sources: Sequence[Piece]) -> None:
        """Copy whatever they share with this piece."""
        for source in sources:
            if (start := max(self.start, source.start)) < (stop := min(self.stop, source.stop)):
                for kind in self.tensors.keys() & source.tensors.keys():
                    shared = source.tensors[kind][start - source.start : stop - source.start]
                    self.tensors[kind][start - self.start : stop - self.start].copy_(shared)


def piece_of(tensors: Mapping[str, Tensor], offset: int = 0, length: int | None = None, start: int = 0) -> Piece:
    """The elements from `offset` of flat buffers, which are a parameter's from `start`."""
    span = slice(offset, None if length is None else offset + length)
    return Piece(start, {kind: tensor.detach().view(-1)[span] for kind, tensor in tensors.items()})


def shard_piece(shard: Tensor, rank: int) -> Piece:
    """Of a parameter that ZeRO-3 has split evenly."""
    return piece_of({WEIGHT: shard}, start=rank * shard.numel())


def mapped(file: Path) -> Any:
    return torch.load(file, map_location="cpu", mmap=True, weights_only=False)


class SavedShards:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        first = next(folder.glob("zero_pp_rank_0_mp_rank_00_model_states.pt"), folder / "mp_rank_00_model_states.pt")
        self.header = mapped(first)
        self.config, self.ranks = self.header["ds_config"], int(self.header["dp_world_size"])
        self.stage = int(self.config["zero_optimization"]["stage"])
        self.adam_steps = 0
        """Known once `trained` has been called."""

    def trained(self, names: Sequence[str]) -> dict[str, list[Piece]]:
        """The fp32 weights and their moments. `names` are in the optimizer's order, which ZeRO-0 does not record."""
        pieces = defaultdict(list)
        reader = self._whole(names) if self.stage == 0 else self._split() if self.stage == 3 else self._flat()
        for name, piece in reader:
            pieces[name].append(piece)
        return dict(pieces)

    def frozen(self, names: Sequence[str]) -> dict[str, list[Piece]]:
        if self.stage < 3:
            return {name: [piece_of({WEIGHT: self.header["module"][name]})] for name in names}
        files = [self.folder / f"zero_pp_rank_{rank}_mp_rank_00_model_states.pt" for rank in range(self.ranks)]
        ranks = [mapped(file)["frozen_param_fragments"] for file in files]
        return {name: [shard_piece(own[name], rank) for rank, own in enumerate(ranks)] for name in names}

    def _whole(self, names: Sequence[str]) -> Iterator[tuple[str, Piece]]:
        saved = self.header["optimizer"]
        if "fp32_groups" in saved:
            masters, saved = [each for group in saved["fp32_groups"] for each in group], saved["optimizer_state_dict"]
        else:
            masters = [self.header["module"][name] for name in names]
        for index, (name, master) in enumerate(zip(names, masters, strict=True)):
            yield name, piece_of(self._with_moments(master, saved["state"].get(index, {})))

    def _flat(self) -> Iterator[tuple[str, Piece]]:
        """ZeRO-1 and ZeRO-2 join each group's parameters, and give each rank one stretch."""
        seen: dict[str, int] = defaultdict(int)
        for saved in self._optimizers():
            for index, master in enumerate(saved["single_partition_of_fp32_groups"]):
                buffers = self._with_moments(master, saved["base_optimizer_state"]["state"].get(index, {}))
                for name, address in saved["param_slice_mappings"][index].items():
                    yield name, piece_of(buffers, address.start, address.numel, seen[name])
                    seen[name] += address.numel

    def _split(self) -> Iterator[tuple[str, Piece]]:
        """ZeRO-3 pads each parameter, and gives each rank an equal part of it."""
        for rank, saved in enumerate(self._optimizers()):
            for index, master in enumerate(saved["fp32_flat_groups"]):
                buffers = self._with_moments(master, saved["optimizer_state_dict"]["state"].get(index, {}))
                offset = 0
                for name, shape in self.header["param_shapes"][index].items():
                    length = math.ceil(math.prod(shape) / self.ranks)
                    yield name, piece_of(buffers, offset, length, rank * length)
                    offset += length

    def _optimizers(self) -> Iterator[Any]:
        for rank in range(self.ranks):
            (file,) = self.folder.glob(f"*zero_pp_rank_{rank}_mp_rank_00_optim_states.pt")
            yield mapped(file)["optimizer_state_dict"]

    def _with_moments(self, master: Tensor, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """There are none before a parameter's first update."""
        self.adam_steps = max(self.adam_steps, int(state.get("step", 0)))
        return {WEIGHT: master} | {kind: state[kind] for kind in MOMENTS if kind in state}
