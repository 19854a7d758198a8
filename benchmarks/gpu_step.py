"""Times a training step on a GPU beside the same step with --speed.off, for short and for long answers.

The model has random weights in a real shape, so nothing is downloaded. Prints a Markdown table.
Flags after `--` go to the trainer.
"""

from __future__ import annotations

import argparse
import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median

import torch
from gpu_memory import watch_memory
from gpu_models import TOY, default_shape, make_random_model, shape_config
from train_step import PHASES, SIDES, run_benchmark
from train_step_runs import Run, run_side
from train_step_workloads import SAMPLES, Workload, prepare

COLUMNS = ["answer limit", "", "step (s)", "against ours", *PHASES, "length", "pass", "checkpointing", "peak GiB"]
ANSWER_TOKENS, TOY_ANSWER_TOKENS = [512, 4096], [16]
TIMED_TOKENS = 1024
"""A side takes steps until its answers add up to this length: two steps at 512 tokens, and one at 4,096."""
PROMPT_ROOM = 512


@dataclass(frozen=True)
class Result:
    run: Run
    settings: dict[str, str | float]
    """Those that the trainer chose for itself."""
    peak_gib: float

    def seconds(self, phase: str = "step_total") -> float:
        return median(step[f"timing/{phase}"] for step in self.run.steps)


def parse_arguments(argv: list[str]) -> tuple[argparse.Namespace, list[str]]:
    own = argv[: argv.index("--")] if "--" in argv else argv
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toy", action="store_true", help="run at toy size on the CPU, to check this script")
    parser.add_argument("--shape", help="such as Qwen3-4B (default: Qwen2.5-1.5B, or 0.5B on a small GPU)")
    parser.add_argument("--answer-tokens", nargs="+", type=int, help="(default: 512 4096)")
    parser.add_argument("--prompts", type=int, default=4, help=f"prompts a step, each with {SAMPLES} answers")
    parser.add_argument("--steps", type=int, help="steps a run; of several, the first is left out (default: by length)")
    parser.add_argument("--output", type=Path, help="a new folder in which to keep the task, logs and metrics")
    options = parser.parse_args(own)
    options.answer_tokens = options.answer_tokens or (TOY_ANSWER_TOKENS if options.toy else ANSWER_TOKENS)
    if min(options.prompts, *options.answer_tokens) < 1 or (options.steps is not None and options.steps < 1):
        parser.error("--prompts, --answer-tokens and --steps must be at least 1")
    if options.output and options.output.exists():
        parser.error(f"{options.output} exists")
    if options.shape and shape_config(options.shape) is None:
        parser.error(f"the shape of {options.shape} is not known; try Qwen2.5-7B or Qwen3-4B")
    if not (options.toy or torch.cuda.is_available()):
        parser.error(f"torch {torch.__version__} sees no GPU. With --toy, this script checks itself on the CPU.")
    options.device = "cpu" if options.toy else "cuda"
    options.shape = options.shape or (TOY if options.toy else default_shape())
    options.steps = options.steps or (2 if options.toy else None)
    return options, argv[len(own) + 1 :]


def time_side(side: str, task: Path, run_dir: Path, device: str, flags: list[str]) -> Result:
    with watch_memory(device) as peak:
        run = run_side(side, task, run_dir, 0, ["--device", device, *flags])
    shutil.rmtree(run_dir / "final")
    return Result(run, json.loads((run_dir / "run.json").read_text())["hardware"]["placement"], peak.gib)


def cells(result: Result, ours: Result) -> list[str]:
    return [
        f"{result.seconds():.2f}",
        f"{result.seconds() / ours.seconds():.2f}x",
        *(f"{result.seconds(phase):.2f}" for phase in PHASES.values()),
        f"{fmean(step['response_length_mean'] for step in result.run.steps):.0f}",
        str(result.settings.get("train.max_tokens_per_gpu", "as given")),
        str(result.settings.get("actor.gradient_checkpointing_enable", "as given")).lower(),
        f"{result.peak_gib:.1f}",
    ]


def measure(options: argparse.Namespace, trainer_flags: list[str], folder: Path) -> None:
    config = shape_config(options.shape)
    assert config is not None
    model = make_random_model(config, folder / "model")
    steps = {tokens: options.steps or -(-TIMED_TOKENS // tokens) for tokens in options.answer_tokens}
    prepared = prepare(Workload("", prompts=options.prompts), str(model), max(steps.values()), folder / "task")
    hardware = "a CPU" if options.toy else f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}"
    print(f"{options.shape} in {prepared.dtype} on {hardware}, torch {torch.__version__}.")
    print(f"{options.prompts} prompts of {prepared.prompt_tokens:.0f} tokens, with {SAMPLES} answers each.\n")
    print_row(COLUMNS)
    print_row(["-"] * len(COLUMNS))
    results: dict[str, Result] = {}
    for tokens, count in steps.items():
        sizes = {"--rollout.max_new_tokens": tokens, "--data.max_len": tokens + PROMPT_ROOM, "--max_steps": count}
        flags = [*(f"{flag}={size}" for flag, size in sizes.items()), *trainer_flags]
        for side in ("ours", "off"):
            run_dir = prepared.folder / f"{side}-{tokens}"
            results[side] = time_side(side, prepared.folder / "task.json", run_dir, options.device, flags)
            print_row([str(tokens), SIDES[side], *cells(results[side], results["ours"])])
    print(f"\nGenerated with the {results['ours'].settings['rollout.engine']} engine.")


def print_row(row: list[str]) -> None:
    print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    run_benchmark(measure, *parse_arguments(sys.argv[1:]))
