"""Runs that are made longer, or moved to another layout."""

import json
import shutil
import subprocess
import sys

import pytest

from c3.training.job import build_job
from openrlhf.run_folder.metadata import read_run, write_run
from openrlhf.run_folder.saved_models import find_saved
from openrlhf.trainer.continuation import plan_continuation
from openrlhf.trainer.resume import is_finished
from openrlhf.utils.errors import UsageError
from support.continued_runs import SMOOTH, moved_there_and_back, relative_error
from support.training import Pause, plugin, read_lines, same_weights, started, train, write_task


def finished(task, run_dir, step, *flags):
    """A folder as a run would leave it that ended at this step, without its models."""
    write_run(run_dir, build_job(str(task), ["--run_dir", str(run_dir), *flags]).describe({}))
    (run_dir / "metrics.jsonl").write_text(json.dumps({"step": step}) + "\n")
    (run_dir / "final").mkdir()
    return lambda *flags: build_job(str(task), ["--run_dir", str(run_dir), *flags])


@pytest.mark.parametrize(
    ("before", "after", "steps"),
    [
        ({"max_steps": 2}, {"max-steps": 5}, 5),
        ({}, {"train": {"num_episodes": 3}}, 6),
        ({"max_steps": 2}, {"train_epochs": 2, "zero_stage": 3}, 4),
    ],
)
def test_the_task_file_may_raise_the_length_under_any_spelling(tmp_path, tiny, before, after, steps):
    again = finished(write_task(tmp_path, tiny, **before), tmp_path / "run", 2)
    assert is_finished(again()) and is_finished(again("--actor.num_gpus_per_node", "2"))
    write_task(tmp_path, tiny, **after)
    continuation = plan_continuation(job := again(), {})
    assert not is_finished(job) and (continuation.steps_before, continuation.steps) == (2, steps)
    assert continuation.notes(2) == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--max_steps 3", "a run of 4 steps and can only grow, but this is 3. Give --max_steps 4 or more"),
        ("--train.num_episodes 9", "train.num_episodes has no effect while max_steps is set"),
        ("--max_steps 8 --actor.adam.lr 0.5", "--from .* to start from its weights.*\n.*actor.adam.lr was 0.001"),
    ],
)
def test_anything_but_a_longer_run_is_refused(tmp_path, tiny, flags, message):
    again = finished(write_task(tmp_path, tiny, max_steps=4), tmp_path / "run", 4)
    with pytest.raises(UsageError, match=message):
        is_finished(again(*flags.split()))


def test_a_run_from_before_a_setting_that_takes_a_list_is_the_same_run(tmp_path, tiny):
    again = finished(write_task(tmp_path, tiny), tmp_path / "run", 2)
    record = read_run(tmp_path / "run")
    del record["config"]["train.earlier_lengths"]
    write_run(tmp_path / "run", record)
    assert is_finished(again())


def test_muon_keeps_its_zero_stage(tmp_path, tiny):
    again = finished(write_task(tmp_path, tiny, actor__optim="muon"), tmp_path / "run", 2)
    with pytest.raises(UsageError, match="ds.zero_stage was 2, is now 1"):
        is_finished(again("--ds.zero_stage", "1"))


def test_steps_are_made_again_only_as_far_as_a_kill_would_lose_them(tmp_path, tiny):
    again = finished(write_task(tmp_path, tiny, max_steps=120), tmp_path / "run", 120)
    continuation = plan_continuation(again("--max_steps", "200"), {})
    assert "goes on from step 100" in continuation.notes(100)[0]
    with pytest.raises(UsageError, match="70 steps would have to be made again.*--from"):
        continuation.notes(50)


@pytest.fixture(scope="module")
def short_and_long(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("lengths")
    task = write_task(folder, tiny, max_steps=4, plugins=[plugin("Interrupts")], **SMOOTH)
    return task, train(task, folder / "short"), train(task, folder / "long", "--max_steps", 8)


@pytest.mark.slow
def test_four_steps_extended_to_eight_across_a_kill_are_a_run_of_eight(short_and_long, tmp_path):
    task, short, long = short_and_long
    run_dir, pause = shutil.copytree(short.folder, tmp_path / "run"), Pause(tmp_path, 6)
    with started(task, run_dir, "--max_steps", 8, env=pause.env) as process:
        pause.reach(process)
    assert not (run_dir / "final").exists() and same_weights(run_dir / "finals/step_000004", short.folder / "final")

    run = train(task, run_dir, "--max_steps", 8)
    assert "Resuming from step 4" in run.stdout and same_weights(run_dir / "final", long.folder / "final")
    assert [row["reward_mean"] for row in run.metrics[1:]] == [row["reward_mean"] for row in long.metrics[1:]]
    assert read_lines(run_dir / "budget_ledger.jsonl") == read_lines(long.folder / "budget_ledger.jsonl")
    record = read_run(run_dir)
    (entry,) = record["continuations"]
    assert (entry["step"], entry["changed"], entry["notes"]) == (4, {"max_steps": {"was": 4, "now": 8}}, [])
    assert record["config"]["max_steps"] == 8 and record["created"] == read_run(short.folder)["created"]
    shutil.rmtree(run_dir / "checkpoints" / "step_000004")
    assert same_weights(find_saved(f"{run_dir}@4").folder("policy"), short.folder / "final")


@pytest.mark.slow
def test_a_run_moves_to_two_ranks_and_back(short_and_long, tmp_path):
    task, short, long = short_and_long
    run = moved_there_and_back(task, short.folder, tmp_path / "run")
    error = relative_error(run.folder / "final", long.folder / "final", short.folder / "final")
    print(f"relative error {error:.1e}")
    assert error < 1e-3


@pytest.mark.slow
def test_a_decay_is_laid_over_the_new_length_with_a_word_and_is_reproduced(tmp_path, tiny):
    schedule = {"actor__lr_scheduler": "linear", "actor__lr_warmup_ratio": 0.5}
    train(write_task(tmp_path, tiny, num_episodes=2, **schedule), tmp_path / "run")
    run = train(write_task(tmp_path, tiny, num_episodes=3, **schedule), tmp_path / "run")
    assert [row["actor_lr"] * 1e3 for row in run.metrics[1:]] == pytest.approx([0, 0.5, 1, 0.5, 0.5, 0.25])
    assert "was laid over 4 steps and now ends after 6" in run.stdout and "lr_warmup_ratio stays" in run.stdout
    assert "step 5: the learning rate of policy is 0.0005, and would have been 0" in run.stdout
    assert len(read_run(run.folder)["continuations"][0]["notes"]) == 2

    again = subprocess.run([sys.executable, "-m", "c3.cli", "reproduce", run.folder], capture_output=True, text=True)
    assert again.returncode == 0 and "config:" not in again.stdout, again
    assert same_weights(tmp_path / "run-again" / "final", run.folder / "final")


@pytest.mark.slow
def test_a_policy_for_each_role_and_a_critic_move_to_another_stage_under_lora(tmp_path, tiny):
    team = {"roles": "duo", "marl_algorithm": "mappo", "policy_sharing_mode": "per_role", "rollout__batch_size": 2}
    options = {"ds__lora__rank": 2, "ckpt__save_steps": 1, "critic__adam__eps": 1e-4}
    task = write_task(tmp_path, tiny, max_steps=2, **team, **options, **SMOOTH)
    alone = train(task, tmp_path / "alone")
    shutil.copytree(alone.folder, tmp_path / "run", ignore=shutil.ignore_patterns("step_000002", "final"))
    run = train(task, tmp_path / "run", "--ds.zero_stage", 3)
    assert "Resuming from step 1" in run.stdout
    assert run.metrics[2]["critic_loss"] == pytest.approx(alone.metrics[2]["critic_loss"], rel=1e-4)
    for role in ("reasoner", "actor"):
        assert relative_error(run.folder / "final" / role, alone.folder / "final" / role, tiny) < 1e-2
