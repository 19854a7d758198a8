"""Real sweeps of the tiny model, here and as Ray jobs, which are stopped in every way and continued."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from c3.sweep.states import states_under
from openrlhf.run_folder.files import is_held
from support.ray_cluster import ray_cluster
from support.training import PATIENCE, read_lines, wait_until, write_task

pytestmark = pytest.mark.slow
GRID = ["--task", "tiny.yaml", "--set", "actor.adam.lr=1e-4,1e-2", "--seeds", "0,1"]
A0, B0, A1, B1 = (f"actor.adam.lr={rate}_seed={seed}" for seed in (0, 1) for rate in (0.0001, 0.01))
GATE = """
import os, time
from openrlhf.trainer.ppo_trainer_plugins import TrainerPlugin
from openrlhf.utils.errors import StopTraining

class Gate(TrainerPlugin):
    def start(self, trainer):
        self.name, self.gates = trainer.run_dir.name, trainer.run_dir.parents[1]
        with (self.gates / "starts").open("a") as file:
            print(self.name, file=file)

    def log(self, step, metrics, batch):
        while step == 3 and (self.gates / f"hold-{self.name}").exists():
            (self.gates / f"held-{self.name}-{os.getpid()}").touch()
            time.sleep(0.05)

    def rollouts(self, groups, prompts, seed):
        if (self.gates / f"fail-{self.name}").exists():
            raise StopTraining("the gate is shut")
        return groups
"""


class Bench:
    """A task whose runs can be held at step 3 or made to fail, and `c3 sweep` as a terminal would start it."""

    def __init__(self, home, model, stack):
        self.home, self.folder, self.stack, self.env = home, home / "my sweep", stack, dict(os.environ)
        write_task(home, model, rows=24, plugins=["gate.py:Gate"], max_steps=6, ckpt__save_steps=2, eval__steps=2)
        (home / "gate.py").write_text(GATE)

    def start(self, *options):
        (self.home / "output").unlink(missing_ok=True)  # A killed sweep's trainer may still write to it.
        with (self.home / "output").open("w") as output:
            command = [sys.executable, "-m", "c3.cli", "sweep", self.folder.name, *options]
            pipes = {"stdout": output, "stderr": output}
            process = subprocess.Popen(command, cwd=self.home, env=self.env, start_new_session=True, **pipes)
        self.stack.callback(process.kill)
        return process

    def finish(self, process, expect=0):
        assert process.wait(3 * PATIENCE) == expect, self.output
        assert "Traceback" not in self.output, self.output
        return self.output

    def run(self, *options, expect=0):
        return self.finish(self.start(*options), expect)

    def hold(self, *names):
        for name in names:
            (self.home / f"hold-{name}").touch()
            self.stack.callback(self.release, name)

    def release(self, name):
        (self.home / f"hold-{name}").unlink(missing_ok=True)

    def reach(self, name, process):
        """The trainer's process id."""
        wait_until(lambda: any(self.home.glob(f"held-{name}-*")), process)
        return int(next(self.home.glob(f"held-{name}-*")).name.rpartition("-")[2])

    def see(self, text, process):
        wait_until(lambda: text in self.output, process)

    @property
    def output(self):
        return (self.home / "output").read_text()

    @property
    def starts(self):
        return (self.home / "starts").read_text().split()

    @property
    def states(self):
        return {run.folder.name: run.state for run in states_under(self.folder)}

    def steps(self, name):
        return [row["step"] for row in read_lines(self.folder / name / "metrics.jsonl")]


@pytest.fixture
def bench(tmp_path, tiny):
    with ExitStack() as stack:
        yield Bench(tmp_path, tiny, stack)


def test_two_settings_by_two_seeds_are_killed_half_way_and_give_one_report(bench):
    bench.hold(A1)
    sweep = bench.start(*GRID)
    bench.reach(A1, sweep)
    sweep.kill()
    sweep.wait()
    assert bench.states == {A0: "finished", B0: "finished", A1: "running", B1: "waiting"}

    sweep = bench.start()
    bench.see(f"Waiting for the trainer that is still in {A1}", sweep)
    bench.release(A1)
    output = bench.finish(sweep)
    assert "2 finished, 2 to train" in output and "Resuming from step 3" in output
    assert bench.starts == [A0, B0, A1, A1, B1]
    assert [bench.steps(name) for name in (A0, B0, A1, B1)] == [list(range(7))] * 4

    page = (bench.folder / "report.html").read_text()
    reward_chart = re.search(r"<figure.*?</figure>", page, re.DOTALL)[0]
    assert [reward_chart.count(f'<polyline class="{mark} ') for mark in ("line", "band")] == [2, 2]
    assert "actor.adam.lr=0.0001" in page and "actor.adam.lr=0.01" in page

    assert "4 finished, 0 to train" in bench.run(*GRID)
    with (bench.home / "prompts.jsonl").open("a") as file:
        print(json.dumps({"prompt": "One more."}), file=file)
    assert "holds a different run" in bench.run("--seeds", "2,0,1", expect=2)
    assert len(bench.starts) == 5 and set(bench.states.values()) == {"finished"}


def test_a_stopped_killed_or_failed_run_loses_no_other_and_is_continued(bench):
    bench.hold(A0, B0)
    sweep = bench.start(*GRID[:-1], "0")
    bench.reach(A0, sweep)
    second = subprocess.run([sys.executable, "-m", "c3.cli", "sweep", bench.folder], capture_output=True, text=True)
    assert second.returncode == 2 and "another c3 sweep" in second.stderr
    os.killpg(sweep.pid, signal.SIGINT)
    bench.release(A0)
    assert "A checkpoint of step" in bench.finish(sweep, 130)
    assert bench.states == {A0: "stopped", B0: "waiting"}

    (bench.home / f"fail-{A1}").touch()
    sweep = bench.start("--seeds", "0,1")
    os.kill(bench.reach(B0, sweep), signal.SIGKILL)
    bench.release(B0)
    output = bench.finish(sweep, 1)
    assert bench.states == {A0: "finished", B0: "stopped", A1: "failed", B1: "finished"}
    assert f"{A1}: the gate is shut" in output and "signal 9" in output and (bench.folder / "report.html").exists()

    assert "Resuming from step 2" in bench.run("--skip-failed", expect=1)
    (bench.home / f"fail-{A1}").unlink()
    bench.run()
    assert bench.starts == [A0, A0, B0, A1, B1, B0, A1]
    assert [bench.steps(name) for name in (A0, B0, A1, B1)] == [list(range(7))] * 4


def test_a_last_cell_that_cannot_start_is_found_before_the_first_trains(bench, tiny):
    (bench.home / "bad.jsonl").write_text('{"prompt": "Fine."}\n{"prompt": \n')
    options = ["--task", "tiny.yaml", "--set", "data.prompt_dataset=prompts.jsonl,bad.jsonl"]
    assert "bad.jsonl, row 2" in bench.run(*options, expect=2)
    assert os.listdir(bench.folder) == [".lock"]
    assert f"0 finished, 4 to train\n  {A0}\n" in bench.run(*GRID, "--dry-run")
    assert os.listdir(bench.folder) == [".lock"]


def test_ray_jobs_outlive_the_sweep_and_are_not_submitted_again(bench):
    with ray_cluster() as cluster:
        cluster.start_head()
        address = f"http://127.0.0.1:{cluster.dashboard_port}"
        bench.env = cluster.env

        def jobs(name):
            listed = httpx.get(f"{address}/api/jobs/", trust_env=False, timeout=PATIENCE).json()
            return [job for job in listed if Path((job["metadata"] or {}).get("c3_folder", "")).name == name]

        bench.hold(A0, B0)
        sweep = bench.start(*GRID, "--address", address, "--jobs", "2")
        bench.reach(A0, sweep)
        victim = bench.reach(B0, sweep)
        sweep.kill()
        assert bench.states == {A0: "running", B0: "running", A1: "waiting", B1: "waiting"}

        sweep = bench.start()
        bench.see(f"{B0} is still running", sweep)
        os.killpg(sweep.pid, signal.SIGINT)
        assert "Jobs that were submitted go on" in bench.finish(sweep, 130)
        assert is_held(bench.folder / A0) and [len(jobs(name)) for name in (A0, B0, A1, B1)] == [1, 1, 0, 0]

        sweep = bench.start()
        bench.see(f"{B0} is still running", sweep)
        os.kill(victim, signal.SIGKILL)
        bench.release(A0)
        bench.release(B0)
        assert f"{B0}: its job failed" in bench.finish(sweep, 1)
        assert bench.states == {A0: "finished", B0: "stopped", A1: "finished", B1: "finished"}

        (bench.home / "env.yaml").write_text("env_vars: {SOME_TOKEN: a-long-secret}\n")
        assert "3 finished, 1 to train" in bench.run("--working-dir", ".", "--runtime-env", "env.yaml")
        assert [len(jobs(name)) for name in (A0, B0, A1, B1)] == [1, 2, 1, 1]
        uploads = list(cluster.home.glob("session_2*/runtime_resources/working_dir_files/*/"))
        assert uploads and not any((upload / bench.folder.name).exists() for upload in uploads)
        assert "a-long-secret" not in (bench.folder / "sweep.json").read_text()
    assert [bench.steps(name) for name in (A0, B0, A1, B1)] == [list(range(7))] * 4
    assert "a request to the Ray job server" in bench.run(expect=1)
