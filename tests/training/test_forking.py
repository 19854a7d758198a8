"""Runs that start from another run."""

import shutil
import subprocess
import sys

import pytest
import torch

from c3.training.job import build_job
from openrlhf.run_folder.metadata import read_run, write_run
from openrlhf.trainer.resume import is_finished
from openrlhf.utils.errors import UsageError
from support.training import plugin, same_weights, train, weights, write_task

KL = {"algo__kl__init_coef": 0.1, "algo__kl__use_loss": True}


@pytest.fixture
def fork(tmp_path, tiny):
    """Builds the job of a child of a finished run, whose model is the tiny one and whose checkpoint is empty."""
    task, parent = write_task(tmp_path, tiny), tmp_path / "parent"
    write_run(parent, build_job(str(task), ["--run_dir", str(parent)]).describe({}))
    (parent / "metrics.jsonl").write_text('{"step": 4}\n')
    shutil.copytree(tiny, parent / "final")
    (parent / "checkpoints" / "step_000002").mkdir(parents=True)
    (parent / "checkpoints" / "step_000002" / "state.json").write_text("{")
    return lambda flags: build_job(str(task), ["--run_dir", str(tmp_path / "child"), *flags.format(parent).split()])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--with_optimizer", "needs --from"),
        ("--from {}@3", "no model of step 3"),
        ("--from {} --with_optimizer", "has no checkpoint, and so no optimizer state"),
        ("--from {}@2 --with_optimizer --ds.lora.rank 2", "ds.lora.rank is 0 in .* and 2 here"),
        ("--from {}@2 --with_optimizer --actor.optim muon", "Muon"),
        ("--from {}@2 --with_optimizer", "step_000002 is torn"),
    ],
)
def test_a_start_that_cannot_be_made_is_refused(fork, flags, message):
    with pytest.raises(UsageError, match=message):
        fork(flags).parent.keep()


def test_a_folder_of_the_users_is_not_taken_for_the_copy_of_the_parent(fork, tmp_path):
    (tmp_path / "child" / "start").mkdir(parents=True)
    with pytest.raises(UsageError, match="--from would overwrite it"):
        is_finished(fork("--from {}"))


def test_a_child_that_has_begun_needs_its_parent_no_more(fork, tmp_path, tiny):
    job = fork("--from {}")
    job.parent.keep()
    write_run(job.run_dir, job.describe({}))
    (job.run_dir / "metrics.jsonl").touch()
    shutil.rmtree(tmp_path / "parent")
    again = fork("--from {}")
    assert not is_finished(again) and same_weights(again.policies["policy"].model, tiny)
    assert read_run(job.run_dir)["parent"]["step"] == 4


@pytest.mark.slow
def test_weights_pass_from_lora_to_full_training_and_back(tmp_path, tiny):
    task = write_task(tmp_path, tiny, max_steps=2, ckpt__save_steps=1, ds__lora__rank=2, ckpt__save_hf=True)
    lora = train(task, tmp_path / "lora")
    expected = shutil.move(lora.folder / "checkpoints" / "step_000001" / "model", tmp_path / "expected")

    other = write_task(tmp_path / "other", "no/such-model", rows=7, max_steps=1, **KL)
    full = train(other, tmp_path / "full", "--from", f"{lora.folder}@1")
    torch.testing.assert_close(weights(full.folder / "start" / "policy"), weights(expected), rtol=0, atol=1e-7)
    assert full.metrics[1]["kl"] == pytest.approx(0, abs=1e-9) and not same_weights(expected, tiny)
    parent = read_run(full.folder)["parent"]
    assert (parent["run"], parent["step"], parent["with_optimizer"]) == (str(lora.folder), 1, False)

    back = train(other, tmp_path / "back", "--from", full.folder, "--ds.lora.rank", 2, "--actor.adam.lr", 0)
    trained = weights(full.folder / "final")  # It also lists the output layer, which is tied.
    assert all(weight.equal(trained[name]) for name, weight in weights(back.folder / "final").items())


@pytest.mark.slow
@pytest.mark.parametrize("lora_rank", [0, 2])
def test_a_child_with_the_optimizer_goes_on_as_its_parent_did_even_once_that_is_gone(tmp_path, tiny, lora_rank):
    """With the samples fixed, the child's first step is its parent's second."""
    options = {"plugins": [plugin("SameSamples")], "ckpt__save_steps": 1, "ds__lora__rank": lora_rank, **KL}
    task = write_task(tmp_path, tiny, max_steps=2, **options)
    parent = train(task, tmp_path / "parent")
    expected = shutil.move(parent.folder / "final", tmp_path / "expected")
    child = train(task, tmp_path / "child", "--from", f"{parent.folder}@1", "--with_optimizer", "--max_steps", 1)
    torch.testing.assert_close(weights(child.folder / "final"), weights(expected), rtol=0, atol=1e-6)
    assert child.metrics[1]["kl"] == pytest.approx(parent.metrics[2]["kl"]) and child.metrics[1]["kl"] > 0

    if lora_rank:
        shutil.rmtree(parent.folder)
        again = subprocess.run([sys.executable, "-m", "c3.cli", "reproduce", child.folder], capture_output=True)
        assert again.returncode == 0 and b"config:" not in again.stdout, again
        assert same_weights(tmp_path / "child-again" / "final", child.folder / "final")
        assert read_run(tmp_path / "child-again")["parent"] == read_run(child.folder)["parent"]
