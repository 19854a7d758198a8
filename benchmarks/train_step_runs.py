"""Runs one trainer for `train_step.py`, and watches its memory."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from openrlhf.cluster.allocator import allocator_environment
from openrlhf.run_folder.files import StepFile

_SAMPLE_SECONDS = 2.0
"""A sample walks every page table, which takes a core from the trainer for tens of milliseconds."""


@dataclass(frozen=True)
class Run:
    launched: float
    metrics: list[dict[str, float]]
    """From step 0."""
    memory: list[tuple[float, float]]
    """Unix time and GiB."""

    @property
    def start_up(self) -> float:
        """Seconds from launch to the start of the first step."""
        return self.metrics[0]["time"] - self.launched

    @property
    def steps(self) -> list[dict[str, float]]:
        """The metrics of each step but the first, unless that is the only one."""
        return self.metrics[2:] or self.metrics[1:]

    def peak_memory(self) -> float:
        return max(gib for _, gib in self.memory)

    def memory_at(self, step: dict[str, float]) -> float:
        return [gib for when, gib in self.memory if when <= step["time"]][-1]


def run_side(
    side: str,
    task: Path,
    run_dir: Path,
    trl_micro_batch: int,
    trainer_flags: list[str],
    until: Callable[[dict[str, float]], bool] = lambda step: False,
) -> Run:
    """The trainer is killed once the metrics of a step satisfy `until`."""
    environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
    if side.startswith("trl"):
        arguments = [Path(__file__).with_name("train_step_trl.py"), task, run_dir, trl_micro_batch, side]
        environment |= allocator_environment()
    else:
        arguments = ["-m", "openrlhf.cli.train_ppo_ray", "--task", task, "--run_dir", run_dir, *trainer_flags]
        arguments += ["--speed.off"] if side == "off" else []

    log, memory, launched = Path(f"{run_dir}.log"), [], time.time()
    metrics = StepFile(run_dir / "metrics.jsonl")
    command = [sys.executable, *map(str, arguments)]
    with log.open("w") as output, psutil.Popen(command, env=environment, stdout=output, stderr=output) as process:
        while process.poll() is None and not any(map(until, metrics.rows())):
            memory.append((time.time(), memory_gib(process)))
            time.sleep(_SAMPLE_SECONDS)
        if process.returncode is None:
            process.kill()
        elif process.returncode:
            raise subprocess.SubprocessError(f"{side} ended with {process.returncode}:\n{log.read_text()[-3000:]}")
    return Run(launched, metrics.rows(), memory)


def memory_gib(root: psutil.Process) -> float:
    """Proportional set size over the process and its descendants, so that a shared page counts once."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
    return total / 2**30


def matrix_rate(dtype: str) -> float:
    """The best FLOP/s that large matrix products reach on this machine in two seconds."""
    import torch

    from openrlhf.cluster.device import current_device, device_type, synchronize

    size = 8192 if device_type() == "cuda" else 2048
    matrix = torch.randn(size, size, device=current_device()).to(torch.bfloat16 if dtype == "bf16" else torch.float32)
    seconds: list[float] = []
    while sum(seconds) < 2 or len(seconds) < 3:
        started = time.perf_counter()
        torch.mm(matrix, matrix)
        synchronize()
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)
