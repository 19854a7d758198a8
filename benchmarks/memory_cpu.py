"""Sets the memory plan's estimate beside the peak of real training runs on a CPU, as a Markdown table.

The estimate is the one that the run itself recorded. The peak is the largest sum of proportional set sizes over the
trainer and all its processes, Ray's included, from launch to exit. Flags after `--` go to the trainer.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import psutil
from train_step import in_subprocess
from train_step_runs import memory_gib
from train_step_workloads import MAX_NEW_TOKENS, Workload, prepare

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"]
STEPS = 2
"""Adam's state exists only from the second on."""
STEP_TOKENS = 2000
"""Enough for several passes, so that gradients accumulate."""
SAMPLE_SECONDS = 0.25
PROMPT_SLACK = 16
"""A generated prompt is a few tokens longer than was asked."""


def measured(task: Path, flags: list[str]) -> float:
    command = [sys.executable, "-m", "openrlhf.cli.train_ppo_ray", "--task", str(task), *flags]
    log, peak = task.with_name("train.log"), 0.0
    with log.open("w") as output, psutil.Popen(command, stdout=output, stderr=output) as trainer:
        while trainer.poll() is None:
            peak = max(peak, memory_gib(trainer))
            time.sleep(SAMPLE_SECONDS)
    if trainer.returncode:
        sys.exit(f"the trainer ended with status {trainer.returncode}:\n{log.read_text()[-3000:]}")
    return peak


def compare(model: str, prompt_tokens: int, trainer_flags: list[str], folder: Path) -> str:
    prompts = max(2, STEP_TOKENS // (prompt_tokens + 8 * MAX_NEW_TOKENS))
    in_subprocess(prepare, Workload("", prompts=prompts, prompt_tokens=prompt_tokens), model, STEPS, folder)
    context = prompt_tokens + PROMPT_SLACK + MAX_NEW_TOKENS
    flags = ["--device", "cpu", "--data.max_len", str(context), "--run_dir", str(folder / "run"), *trainer_flags]
    peak = measured(folder / "task.json", flags)
    (estimate,) = json.loads((folder / "run" / "run.json").read_text())["hardware"]["memory_plan"]["peak_gib"]
    return f"| {Path(model).name} | {prompt_tokens} | {estimate:.2f} | {peak:.2f} | {estimate / peak - 1:+.0%} |"


def main(argv: list[str]) -> None:
    own = argv[: argv.index("--")] if "--" in argv else argv
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--prompt-tokens", nargs="+", type=int, default=[80, 2000])
    options = parser.parse_args(own)
    print("| Model | Prompt tokens | Estimate (GiB) | Measured (GiB) | Error |\n|---|---|---|---|---|", flush=True)
    for model in options.models:
        for tokens in options.prompt_tokens:
            with tempfile.TemporaryDirectory(prefix="memory-cpu-") as scratch:
                name = str(Path(model).resolve()) if Path(model).is_dir() else model
                print(compare(name, tokens, argv[len(own) + 1 :], Path(scratch) / "task"), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
