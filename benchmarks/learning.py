"""Times the demo task from launch to a fixed held-out accuracy, for this trainer, its opt-ins, and TRL.

Finished runs are kept, so the command can be stopped and repeated on the same machine.
"""

from __future__ import annotations

import argparse
import json
import math
import shutil
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from train_step_runs import run_side
from train_step_workloads import ACCURACY, ROOT, SAMPLES, Workload

from c3.data.task_data import load_task_data
from c3.tasks.loading import load_task

OPT_INS = {
    "skipping": ["--rollout.skip_prompts_without_signal"],
    "carrying": ["--rollout.carry_after_tokens", "24"],
}
SIDES = ("ours", *OPT_INS, "trl")
TUNING_SEED = 100


@dataclass(frozen=True)
class Reached:
    """Both are infinite for a run that never did."""

    seconds: float
    steps: float


def write_demo(options: argparse.Namespace, rate: float, seed: int) -> Path:
    """With its rows in files, which both trainers can read."""
    demo = load_task(ROOT / "configs" / "tasks" / "demo.yaml")
    data = load_task_data(demo)
    (verifier,), (train,), (heldout,) = data.verifiers, data.train.values(), data.eval.values()
    for name, questions in (("train", train[: options.prompts]), ("heldout", heldout)):
        (options.output / f"{name}.jsonl").write_text("".join(json.dumps(dict(each.row)) + "\n" for each in questions))
    settings = {"max_steps": options.steps, "actor.adam.lr": rate, "train.seed": seed, "ckpt.save_steps": -1}
    settings |= {"eval.steps": 1, "eval.at_start": False, "rollout.n_samples_per_prompt": SAMPLES}
    task = {
        "model": options.model,
        "environment": {
            "verifier": {"name": verifier.name, **verifier.options},
            "train_datasets": [{"name": "train", "path": "train.jsonl"}],
            "eval_suites": [{"name": "heldout", "path": "heldout.jsonl"}],
        },
        # TRL keeps no master weights, and bf16 would round most of its updates away.
        "trainer": {**demo.settings, **settings, "ds.param_dtype": "fp32"},
    }
    (options.output / "task.json").write_text(json.dumps(task, indent=2))
    return Path(options.output, "task.json")


def reached(options: argparse.Namespace, side: str, rate: float, seed: int, last_step: float = math.inf) -> Reached:
    """Evaluation's time is left out."""
    run_dir = options.output / f"{side}-{rate:g}-{seed}"
    result = Path(f"{run_dir}.json")
    asked = [options.model, options.accuracy, min(options.steps, last_step), options.prompts]

    def is_reached(step: dict[str, float]) -> bool:
        return bool(step.get(ACCURACY, -1) >= options.accuracy)

    def is_over(step: dict[str, float]) -> bool:
        return is_reached(step) or step["step"] >= last_step

    if not result.exists():
        print(f"{side} at {rate:g}, seed {seed}", flush=True)
        shutil.rmtree(run_dir, ignore_errors=True)
        task = write_demo(options, rate, seed)
        run = run_side(side, task, run_dir, Workload.trl_micro_batch, OPT_INS.get(side, []), until=is_over)
        shutil.rmtree(run_dir / "final", ignore_errors=True)
        result.write_text(json.dumps({"asked": asked, "launched": run.launched, "metrics": run.metrics}))
    saved = json.loads(result.read_text())
    if saved["asked"] != asked:
        raise SystemExit(f"{result} is from other options; name another --output")
    evaluating = 0.0
    for step in saved["metrics"]:
        evaluating += step.get("timing/eval", 0)
        if is_reached(step):
            return Reached(step["time"] - saved["launched"] - evaluating, step["step"])
    return Reached(math.inf, math.inf)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument("--rates", nargs="+", type=float, default=[3e-5, 6e-5, 1.5e-5])
    parser.add_argument("--seeds", type=int, default=3, choices=range(1, TUNING_SEED), metavar="N")
    parser.add_argument("--accuracy", type=float, default=0.7)
    parser.add_argument("--steps", type=int, default=20, help="after which a run has failed")
    parser.add_argument("--prompts", type=int, help="train on only so many; skipping acts from the second epoch")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--output", type=lambda text: Path(text).resolve(), default="runs/learning")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)

    def best_rate(side: str) -> float:
        """The first that takes the fewest steps. An opt-in takes the plain trainer's."""
        tuned = "ours" if side in OPT_INS else side
        if len(options.rates) == 1:
            return float(options.rates[0])
        steps: dict[float, float] = {}
        for rate in options.rates:
            # A run that has taken as many steps as the best cannot win.
            steps[rate] = reached(options, tuned, rate, TUNING_SEED, min(steps.values(), default=math.inf) - 1).steps
        return min(steps, key=steps.__getitem__)

    rates = {side: best_rate(side) for side in options.sides}
    by_seed = [{side: reached(options, side, rates[side], seed) for side in rates} for seed in range(options.seeds)]
    print("\n| Side | Rate | Median seconds | Seconds | Steps |\n|---|--:|--:|---|---|")
    for side, rate in rates.items():
        seconds, steps = [each[side].seconds for each in by_seed], [each[side].steps for each in by_seed]
        print(f"| {side} | {rate:g} | {_listed([median(seconds)])} | {_listed(seconds)} | {_listed(steps)} |")


def _listed(values: list[float]) -> str:
    return ", ".join(f"{value:.0f}" if math.isfinite(value) else "never" for value in values)


if __name__ == "__main__":
    main()
