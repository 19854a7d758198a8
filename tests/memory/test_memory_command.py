"""The plan through the trainer's own command."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from openrlhf.cli.train_ppo_ray import main
from support.tiny_model import make_tiny_model
from support.training import train, write_task

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "memory_cpu.py"
SMALL_MACHINE = """
import ray

from openrlhf.memory import machines
from openrlhf.trainer.ppo_trainer_plugins import TrainerPlugin
from openrlhf.workers.host import local_worker

machines.host_bytes = lambda: 2**30


class AsksTheWorker(TrainerPlugin):
    def start(self, trainer):
        (rank,) = trainer.learners["policy"].policy._actor_handlers

        def read(_):
            worker = local_worker(rank)
            return worker.strategy.args.train.max_tokens_per_gpu, int(worker.engine.module.is_gradient_checkpointing)

        self.seen = ray.get(rank._host.__ray_call__.remote(read))

    def log(self, step, metrics, batch):
        metrics["worker/tokens"], metrics["worker/checkpointing"] = self.seen
"""


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("tiny"))


def test_plan_for_prints_the_plan_and_writes_nothing(tmp_path, capsys):
    assert main(["--task", "paper_math", "--plan_for", "2x80GB", "--run_dir", str(tmp_path / "run")]) == 0
    printed = capsys.readouterr().out
    for words in ("actor.gradient_checkpointing_enable true", "GPUs 0, 1 each need", "value.critic optimizer"):
        assert words in printed
    assert not list(tmp_path.iterdir())


def test_a_refusal_exits_2_unless_the_check_is_off(capsys):
    command = ["--task", "paper_math", "--preset", "two_gpus", "--plan_for", "2x80GB"]
    assert main(command) == 2
    assert "--cluster.no_memory_check" in capsys.readouterr().err
    assert main([*command, "--cluster.no_memory_check"]) == 0
    assert "warning: the run does not fit in memory" in capsys.readouterr().out


def test_a_dry_run_plans_for_the_prompts_that_there_are(tiny, tmp_path, capsys):
    assert main(["--task", str(write_task(tmp_path, tiny)), "--dry_run", "--device", "cpu"]) == 0
    assert "rows of up to 37 tokens" in capsys.readouterr().out


@pytest.mark.slow
def test_a_real_start_is_refused_and_when_forced_its_workers_get_the_leanest_settings(tiny, tmp_path):
    (tmp_path / "small.py").write_text(SMALL_MACHINE)
    task = write_task(tmp_path, tiny, plugins=[f"{tmp_path}/small.py:AsksTheWorker"], max_steps=1, device="cpu")
    refused = train(task, tmp_path / "run", expect=2)
    assert "does not fit in memory" in refused.stderr and "Loading" not in refused.stdout

    run = train(task, tmp_path / "run", "--cluster.no_memory_check")
    assert (run.metrics[-1]["worker/tokens"], run.metrics[-1]["worker/checkpointing"]) == (200, 1)
    assert json.loads((run.folder / "run.json").read_text())["hardware"]["placement"]["train.max_tokens_per_gpu"] == 200


@pytest.mark.slow
def test_the_benchmark_runs_and_a_tiny_run_comes_near_its_estimate(tiny):
    """Such a run is all processes, and the libraries' pages that they share with pytest count only in part."""
    table = subprocess.check_output([sys.executable, BENCHMARK, "--models", tiny, "--prompt-tokens", "200"], text=True)
    *_, estimate, measured, _ = table.splitlines()[-1].strip("| ").split(" | ")
    assert float(estimate) / 2 < float(measured) < float(estimate) * 1.2
