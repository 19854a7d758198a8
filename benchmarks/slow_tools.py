"""Times a step of 64 three-turn episodes whose tool sleeps, beside the same step with a tool that returns at once."""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import fmean, median

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.tiny_model import make_tiny_model
from support.training import train, write_task

TOOL = '''
import time

def nap(number: int) -> str:
    """Takes its time."""
    time.sleep({seconds})
    return str(number)
'''
# Whole calls are single tokens, and so many that a random model hardly writes anything else.
CALLS = [f"<call>nap({number})</call>" for number in range(2000)]


def step_seconds(folder: Path, model: Path, seconds: float, admission: str) -> list[float]:
    sizes = {"rollout__batch_size": 8, "rollout__n_samples_per_prompt": 8, "rollout__admission": admission}
    environment = {"tools": ["tool.py:nap"], "max_turns": 3}
    task = write_task(folder, model, rows=34, environment=environment, rollout__stop=["</call>"], **sizes)
    (folder / "tool.py").write_text(TOOL.format(seconds=seconds))
    steps = train(task, folder / "run", "--eval.at_start", "false").metrics[1:]
    turns, failures = (fmean(step[key] for step in steps) for key in ("episode/turns_mean", "tools/failure_rate"))
    print(f"{admission}, {seconds:g} s a call: {turns:.2f} turns an episode, {failures:.0%} failed calls", flush=True)
    return [step["timing/step_total"] for step in steps]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1.0)
    seconds = parser.parse_args().seconds
    lines = ["| Admission | Step, at once (s) | Step, sleeping (s) | Longer by, at most (s) |", "|---|---|---|---|"]
    with tempfile.TemporaryDirectory() as scratch:
        model = make_tiny_model(Path(scratch, "model"), special=CALLS)
        for admission in ("repeatable", "free"):
            quick, slow = (step_seconds(Path(scratch, f"{admission}{s}"), model, s, admission) for s in (0, seconds))
            most = max(after - before for before, after in zip(quick, slow, strict=True))
            lines.append(f"| {admission} | {median(quick):.1f} | {median(slow):.1f} | {most:.1f} |")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
