"""A run that the released code began is resumed, evaluated, reported and replayed by today's."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

from fork.upstream import WHEEL_VARIABLE
from support.continued_runs import SMOOTH, moved_there_and_back, relative_error
from support.fork_checkout import ROOT, upstream_wheel
from support.tiny_model import make_tiny_model
from support.training import COMMAND, PATIENCE, read_lines, same_weights, train, write_task

RELEASE = "4cae299"
STOPS = """
import os, signal
from openrlhf.trainer.ppo_trainer_plugins import TrainerPlugin

class Stops(TrainerPlugin):
    def log(self, step, metrics, batch):
        if step == 2:
            os.kill(os.getpid(), signal.SIGTERM)
"""
C3 = [sys.executable, "-m", "c3.cli"]


def run(*command, cwd, code=None, status=0):
    """With `code`, that folder's packages are imported and not the installed ones."""
    env = os.environ | ({"PYTHONPATH": str(code), WHEEL_VARIABLE: str(upstream_wheel())} if code else {})
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        # CI names the public data, and must have the history too.
        (pytest.fail if os.environ.get("C3_SHARED_DIR") else pytest.skip)(f"this copy has no commit {RELEASE}")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    run(sys.executable, "scripts/audit/upstream_diff.py", "--vendor", cwd=folder, code=folder)
    return folder


@pytest.fixture(scope="module")
def old(released, tmp_path_factory):
    """It uses each setting whose default or meaning has changed since: LoRA's rate, its reference, and dropout."""
    folder = tmp_path_factory.mktemp("old")
    model = make_tiny_model(folder / "model", attention_dropout=0.1)
    team = {"roles": "duo", "marl_algorithm": "c3", "c3_fanout": "2,2", "rollout__batch_size": 2}
    options = {"ds__lora__rank": 2, "algo__kl__init_coef": 0.1, "plugins": ["stops.py:Stops"]}
    task = write_task(folder, model, **team, **options)
    (folder / "stops.py").write_text(STOPS)
    task.write_text(task.read_text().replace("  actor.adam.lr: 0.001\n", ""))
    run(*COMMAND, "--task", task, "--run_dir", folder / "run", cwd=folder, code=released, status=75)
    evaluate = [*C3, "eval", "--task", task, "--model", model, "--output", folder / "eval"]
    run(*evaluate, cwd=folder, code=released)
    record = json.loads((folder / "run" / "run.json").read_text())
    assert "ds.lora.sync" not in record["config"], "today's code ran in place of the release"
    return SimpleNamespace(**locals(), metrics=read_lines(folder / "run" / "metrics.jsonl"))


@pytest.fixture(scope="module")
def resumed(old):
    return train(old.task, old.folder / "run")


def test_the_run_goes_on_from_its_checkpoint_to_the_end(old, resumed):
    assert "Resuming from step 2" in resumed.stdout
    assert resumed.metrics[:3] == old.metrics and [row["step"] for row in resumed.metrics] == [0, 1, 2, 3, 4]
    assert [row["step"] for row in read_lines(resumed.folder / "budget_ledger.jsonl")] == [1, 2, 3, 4]
    assert not same_weights(resumed.folder / "final", old.model)


def test_it_keeps_the_defaults_that_it_began_with_and_says_so(resumed):
    assert {row["actor_lr"] for row in resumed.metrics[1:]} == {1e-6}
    assert "actor.adam.lr stays 1e-06" in resumed.stdout and "train.model_dropout stays true" in resumed.stdout
    assert "c3.share_thinking stays true" in resumed.stdout


def test_a_new_setting_counts_as_a_change_only_when_it_is_given(old, resumed):
    assert "algo.mask_truncated was false" in train(old.task, resumed.folder, "--mask_truncated", expect=2).stderr


def test_the_old_eval_folder_is_continued_and_the_new_model_evaluated(old, resumed):
    answers = old.folder / "eval" / "answers.jsonl"
    first, *others = answers.read_text().splitlines(keepends=True)
    answers.write_text(first)
    run(*old.evaluate, cwd=old.folder)
    assert answers.read_text().startswith(first) and len(read_lines(answers)) == 1 + len(others) > 1
    run(*C3, "eval", "--task", old.task, "--model", resumed.folder, "--output", "after", cwd=old.folder)
    assert len(read_lines(old.folder / "after" / "answers.jsonl")) == 1 + len(others)


def test_the_run_is_reported_and_can_be_replayed(old, resumed):
    run(*C3, "report", resumed.folder, "--output", "report.html", cwd=old.folder)
    assert resumed.trees(1)[0]["question"]["id"] in (old.folder / "report.html").read_text()
    differences = run(*C3, "reproduce", resumed.folder, "--check", cwd=old.folder, status=1)
    assert {line.partition(":")[0] for line in differences.splitlines()} == {"code"}


@pytest.fixture(scope="module")
def lengths(released, tmp_path_factory):
    """A finished run of 4 steps with a checkpoint at its end, and today's run of 8."""
    folder = tmp_path_factory.mktemp("lengths")
    task = write_task(folder, make_tiny_model(folder / "model"), max_steps=4, **SMOOTH)
    run(*COMMAND, "--task", task, "--run_dir", folder / "short", "--ckpt.save_steps", 4, cwd=folder, code=released)
    return task, folder / "short", train(task, folder / "long", "--max_steps", 8).folder


@pytest.mark.slow
@pytest.mark.parametrize("left_out", ["nothing", "checkpoints"])
def test_its_finished_run_is_extended_with_or_without_a_checkpoint_of_the_last_step(lengths, tmp_path, left_out):
    task, short, long = lengths
    shutil.copytree(short, tmp_path / "run", ignore=shutil.ignore_patterns(left_out))
    extended = train(task, tmp_path / "run", "--max_steps", 8)
    assert ("Resuming from step 4" if left_out == "nothing" else "goes on from step 0") in extended.stdout
    error = relative_error(extended.folder / "final", long / "final", short / "final")
    print(f"relative error {error:.1e}")
    assert error < 1e-3 and [row["step"] for row in extended.metrics] == list(range(9))
    assert same_weights(extended.folder / "finals" / "step_000004", short / "final")


@pytest.mark.slow
def test_its_checkpoint_moves_to_two_ranks_and_back(lengths, tmp_path):
    task, short, long = lengths
    moved = moved_there_and_back(task, short, tmp_path / "run")
    error = relative_error(moved.folder / "final", long / "final", short / "final")
    print(f"relative error {error:.1e}")
    assert error < 1e-3


@pytest.mark.slow
def test_its_adapter_is_exported_from_a_checkpoint(old):
    run(*C3, "export", "run@2", "--out", "adapter", cwd=old.folder)
    (file,) = old.folder.glob("run/checkpoints/step_000002/deepspeed/policy/mp_rank_00_model_states.pt")
    saved = torch.load(file, weights_only=False)["module"]
    expected = {name.replace(".default", ""): weight for name, weight in saved.items() if "lora_" in name}
    assert any(weight.any() for name, weight in expected.items() if "lora_B" in name)
    torch.testing.assert_close(
        load_file(old.folder / "adapter" / "adapter_model.safetensors"), expected, rtol=0, atol=0
    )


@pytest.mark.slow
def test_its_checkpoint_is_exported_as_its_final_model(lengths, tmp_path):
    short = lengths[1]
    shutil.copytree(short, tmp_path / "run", ignore=shutil.ignore_patterns("final"))
    run(*C3, "export", "run", "--out", "out", cwd=tmp_path)
    exported, final = (load_file(folder / "model.safetensors") for folder in (tmp_path / "out", short / "final"))
    final.pop("lm_head.weight")  # The trainer writes a tied matrix twice.
    torch.testing.assert_close(exported, final, rtol=0, atol=0)
