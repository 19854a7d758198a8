"""Times a training step in turn for this trainer, for it with the speedups off, and for TRL's GRPOTrainer.

Prints a Markdown table for each workload. Flags after `--` go to this project's trainer.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean, median
from typing import Any, TypeVar

from train_step_runs import Run, matrix_rate, run_side
from train_step_workloads import FAMILIES, SAMPLES, WORKLOADS, Prepared, Workload, prepare

from openrlhf.cluster.device import usable_cores

SIDES = {
    "ours": "ours",
    "off": "ours, speedups off",
    "trl": "TRL",
    "trl-batching": "TRL, continuous batching",
    "trl-vllm": "TRL, vLLM",
}
PHASES = {"generate": "generation", "old log-probs": "make_experience", "train": "ppo_train", "sync": "broadcast"}
COLUMNS = ["", "step (s)", "range", "against ours", *PHASES, "start-up", "peak GiB", "matrix rate", "length", "signal"]

Result = TypeVar("Result")


def parse_arguments(argv: list[str]) -> tuple[argparse.Namespace, list[str]]:
    own = argv[: argv.index("--")] if "--" in argv else argv
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=[*WORKLOADS, "families"], default=list(WORKLOADS))
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=["ours", "off", "trl"])
    parser.add_argument(
        "--steps", type=int, help="steps a run; of several, the first is left out (default: by workload)"
    )
    parser.add_argument("--rounds", type=int, default=2, help="runs of each side, alternating")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--trl-micro-batch", type=int, choices=[1, 2, 4, 8, 16, 32, 64], help="(default: by workload)")
    parser.add_argument("--output", type=Path, help="a new folder in which to keep the tasks, logs and metrics")
    options = parser.parse_args(own)
    if options.rounds < 1 or (options.steps is not None and options.steps < 1):
        parser.error("at least 1 round of 1 step is needed")
    if options.output and options.output.exists():
        parser.error(f"{options.output} exists")
    options.workloads = [each for name in options.workloads for each in (FAMILIES if name == "families" else [name])]
    if Path(options.model).is_dir():
        options.model = str(Path(options.model).resolve())
    return options, argv[len(own) + 1 :]


def in_subprocess(function: Callable[..., Result], *arguments: Any) -> Result:
    """If this process loaded torch, it would share those pages with the trainers and lower their count."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def needed_flops(workload: Workload, prepared: Prepared, step: dict[str, float]) -> float:
    """Of the weights' products, with each prompt once: a pass to generate, and three for each group with signal."""
    responses = SAMPLES * step["response_length_mean"] * (prepared.layer_weights + prepared.head_weights)
    one_pass = 2 * workload.prompts * (prepared.prompt_tokens * prepared.layer_weights + responses)
    return one_pass * (1 + 3 * (1 - step["groups_without_signal"]))


def step_seconds(runs: list[Run]) -> list[float]:
    return [step["timing/step_total"] for run in runs for step in run.steps]


def report(workload: Workload, prepared: Prepared, results: dict[str, list[Run]], rate: float) -> None:
    print(f"\n### {workload.title}\n")
    print(f"{workload.prompts} prompts of {prepared.prompt_tokens:.0f} tokens, {prepared.dtype}, ", end="")
    print(f"{usable_cores()} cores, matrix rate {rate / 1e9:.0f} GFLOP/s.\n")
    table = [COLUMNS, ["-"] * len(COLUMNS)]
    for side, runs in results.items():
        steps, seconds = [step for run in runs for step in run.steps], step_seconds(runs)
        phases = [[step[key] for step in steps if key in step] for key in (f"timing/{p}" for p in PHASES.values())]
        share = median(needed_flops(workload, prepared, step) / step["timing/step_total"] for step in steps) / rate
        table.append(
            [
                SIDES[side],
                f"{median(seconds):.2f}",
                f"{min(seconds):.2f} to {max(seconds):.2f} (n={len(seconds)})",
                f"{median(seconds) / median(step_seconds(results['ours'])):.1f}x" if "ours" in results else "-",
                *(f"{median(phase):.2f}" if phase else "-" for phase in phases),
                f"{median(run.start_up for run in runs):.1f}",
                f"{max(run.peak_memory() for run in runs):.2f}",
                "-" if workload.tree or workload.turns > 1 or workload.model == "qwen3_moe" else f"{share:.0%}",
                f"{fmean(step.get('episode/tokens_mean', step['response_length_mean']) for step in steps):.1f}",
                f"{1 - fmean(step['groups_without_signal'] for step in steps):.0%}",
            ]
        )
    print("\n".join(f"| {' | '.join(row)} |" for row in table), flush=True)
    for run in results["ours"] if workload.tiny else []:
        marks = [run.steps[(len(run.steps) * quarter - 1) // 4] for quarter in (1, 2, 3, 4)]
        print("\nMemory:", ", ".join(f"{run.memory_at(step):.3f} GiB at step {step['step']}" for step in marks))


def set_seed(task_file: Path, seed: int) -> None:
    """With one seed for all rounds, a side that drew longer answers by chance would draw them every time."""
    task = json.loads(task_file.read_text())
    task["trainer"]["train.seed"] = seed
    task_file.write_text(json.dumps(task, indent=2))


def measure(options: argparse.Namespace, trainer_flags: list[str], folder: Path) -> None:
    medians = {}
    for name in dict.fromkeys(options.workloads):
        workload = WORKLOADS[name]
        results: dict[str, list[Run]] = {side: [] for side in workload.sides if side in options.sides}
        if not results:
            continue
        prepared = in_subprocess(prepare, workload, options.model, options.steps or workload.steps, folder / name)
        rate = in_subprocess(matrix_rate, prepared.dtype)
        micro_batch = options.trl_micro_batch or workload.trl_micro_batch
        for round_number in range(1, options.rounds + 1):
            set_seed(prepared.folder / "task.json", round_number)
            for side, runs in results.items():
                print(f"{name}: {SIDES[side]}, round {round_number}", file=sys.stderr)
                run_dir = prepared.folder / f"{side}-{round_number}"
                runs.append(run_side(side, prepared.folder / "task.json", run_dir, micro_batch, trainer_flags))
                if not side.startswith("trl"):
                    shutil.rmtree(run_dir / "final")
        report(workload, prepared, results, rate)
        if "ours" in results:
            medians[name] = median(step_seconds(results["ours"]))
    if {"scale", "signal"} <= medians.keys():
        print(f"\nTen times the prompts cost {medians['scale'] / medians['signal']:.1f} times the time.")


def run_benchmark(
    measure: Callable[[argparse.Namespace, list[str], Path], None], options: argparse.Namespace, flags: list[str]
) -> None:
    """In `--output`, or else in a folder that is removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="train-step-") as scratch:
        try:
            measure(options, flags, (options.output or Path(scratch)).resolve())
        except subprocess.SubprocessError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    run_benchmark(measure, *parse_arguments(sys.argv[1:]))
