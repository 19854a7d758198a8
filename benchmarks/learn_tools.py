"""Trains the shipped task `tools` on several seeds, and evaluates each model again with the tool taken away.

Finished runs are kept, so the command can be stopped and repeated.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from pathlib import Path

import yaml

TASK = Path(__file__).resolve().parents[1] / "configs" / "tasks" / "tools.yaml"
ACCURACY = "eval/heldout/accuracy"


def run(module: str, *flags: object) -> None:
    subprocess.run([sys.executable, "-m", module, *map(str, flags)], check=True, stdout=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--output", type=Path, default=Path("runs/learn_tools"))
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    task, unaided = yaml.safe_load(TASK.read_text()), options.output / "unaided.yaml"
    del task["environment"]["tools"], task["environment"]["max_turns"]
    unaided.write_text(yaml.safe_dump(task))

    print("| Seed | Before | After | After, without the tool | Minutes |\n|---|---|---|---|---|", flush=True)
    for seed in options.seeds:
        folder = options.output / f"seed_{seed}"
        run("openrlhf.cli.train_ppo_ray", "--task", TASK, "--run_dir", folder, "--train.seed", seed)
        run("c3.cli", "eval", "--task", unaided, "--model", folder, "--output", folder / "unaided")
        first, *_, last = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
        without = json.loads((folder / "unaided" / "metrics.json").read_text())["metrics"][ACCURACY]
        minutes = (last["time"] - json.loads((folder / "run.json").read_text())["created"]) / 60
        print(f"| {seed} | {first[ACCURACY]:.1%} | {last[ACCURACY]:.1%} | {without:.1%} | {minutes:.1f} |", flush=True)


if __name__ == "__main__":
    main()
