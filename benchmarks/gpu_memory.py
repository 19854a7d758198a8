"""Watches the memory that a training run takes, from outside it."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import psutil
import torch
from train_step_runs import memory_gib

_SAMPLE_SECONDS = {"cuda": 0.05, "cpu": 1.0}


@dataclass
class Peak:
    gib: float = 0.0


@contextmanager
def watch_memory(device: str) -> Iterator[Peak]:
    """The most that the block adds to any one GPU, or on a CPU to the processes that it starts.

    On a GPU this counts contexts and the allocators' caches, and also any other program that starts meanwhile.
    """
    peak, ended, before = Peak(), threading.Event(), _gib_in_use(device)

    def sample() -> None:
        while not ended.wait(_SAMPLE_SECONDS[device]):
            peak.gib = max(peak.gib, *(now - then for now, then in zip(_gib_in_use(device), before, strict=True)))

    with ThreadPoolExecutor(1) as thread:
        sampling = thread.submit(sample)
        try:
            yield peak
        finally:
            ended.set()
        sampling.result()


def _gib_in_use(device: str) -> list[float]:
    if device == "cpu":
        return [sum(map(memory_gib, psutil.Process().children()))]
    readings = map(torch.cuda.mem_get_info, range(torch.cuda.device_count()))
    return [(total - free) / 2**30 for free, total in readings]
