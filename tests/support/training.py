"""Writes tiny tasks and runs the real trainer on them, as a user would."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

ROLES = Path(__file__).parents[2] / "configs" / "roles"
COMMAND = [sys.executable, "-m", "openrlhf.cli.train_ppo_ray"]
PATIENCE = 600

# The share of letters differs between almost any two random answers, so every group carries signal.
LETTERS = """
def letters(row, response):
    return sum(character.isalpha() for character in response) / max(len(response), 1)
"""


def write_task(
    folder, model, *, rows=10, roles=None, mas=None, verifier=LETTERS, environment=None, plugins=(), **settings
):
    """A task of `rows` prompts, two of them held out. In `settings`, a double underscore stands for a dot."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "verifier.py").write_text(verifier)
    (folder / "prompts.jsonl").write_text("".join(json.dumps({"prompt": f"Say {n}."}) + "\n" for n in range(rows)))
    task = {
        "model": str(model),
        "plugins": list(plugins),
        "environment": {
            "verifier": "verifier.py:letters",
            "train_datasets": [{"name": "train", "path": "prompts.jsonl"}],
            "eval_suites": [{"name": "heldout", "holdout": 2}],
            **(environment or {}),
        },
        "trainer": {
            "rollout.batch_size": 4,
            "rollout.n_samples_per_prompt": 4,
            "rollout.max_new_tokens": 12,
            "actor.adam.lr": 1e-3,
            "ds.param_dtype": "fp32",
            "reward.workers": 1,
            **{name.replace("__", "."): value for name, value in settings.items()},
        },
    }
    if roles:
        task["mas"] = {"roles_path": str(ROLES / f"{roles}.json"), **(mas or {})}
    (folder / "tiny.yaml").write_text(yaml.safe_dump(task))
    return folder / "tiny.yaml"


@dataclass
class Run:
    folder: Path
    status: int
    stdout: str
    stderr: str

    @property
    def metrics(self):
        return read_lines(self.folder / "metrics.jsonl")

    def trees(self, step):
        return read_lines(self.folder / "rollouts" / f"step_{step:06d}.jsonl")


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines(keepends=True) if line.endswith("\n")]


def without_timings(metrics):
    def is_timing(key):
        return key.startswith(("time", "timing/")) or key.endswith("seconds_mean")

    return [{key: value for key, value in row.items() if not is_timing(key)} for row in metrics]


@contextmanager
def started(task, run_dir, *flags, env=None):
    """The trainer as a process, killed at the end of the block if it still runs."""
    command = [*COMMAND, "--task", str(task), "--run_dir", str(run_dir), *map(str, flags)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env={**os.environ, **(env or {})}, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process, run_dir, expect=0):
    stdout, stderr = process.communicate(timeout=PATIENCE)
    log = Path(run_dir, "logs", "train.log")
    details = log.read_text()[-3000:] if log.exists() else ""
    assert process.returncode == expect, f"exit {process.returncode}\n{stdout}\n{stderr}\n{details}"
    return Run(Path(run_dir), process.returncode, stdout, stderr)


def train(task, run_dir, *flags, expect=0, env=None):
    with started(task, run_dir, *flags, env=env) as process:
        return finish(process, run_dir, expect)


def wait_until(condition, process=None):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)


def wait_for_step(run_dir, step, process=None):
    file = Path(run_dir, "metrics.jsonl")
    wait_until(lambda: file.exists() and any(row["step"] >= step for row in read_lines(file)), process)


def weights(folder):
    from safetensors.torch import load_file

    return load_file(Path(folder, "model.safetensors"))


def same_weights(first, second):
    first, second = weights(first), weights(second)
    return first.keys() == second.keys() and all(first[name].equal(second[name]) for name in first)


def plugin(name):
    return f"{Path(__file__).with_name('user_plugins.py')}:{name}"


class Pause:
    """Holds a run that has the `Interrupts` plugin at the end of one step."""

    def __init__(self, folder, step):
        self.file = folder / "go"
        self.env = {"WAIT": f"{self.file}:{step}"}

    def reach(self, process=None):
        wait_until(self.file.with_suffix(".asked").exists, process)

    def release(self):
        self.file.touch()


def changes_in_log_probs(run):
    """The trainer's and the engine's, from the `Probe` plugin's first reading to its last."""
    import torch

    first, *_, last = read_lines(run.folder / "probes.jsonl")
    return [torch.tensor(last[side]).double() - torch.tensor(first[side]).double() for side in ("trainer", "engine")]
