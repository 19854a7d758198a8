"""The best checkpoint outlives rotation, kills and resumes, and a mistyped metric is reported."""

import math
import random
import signal
from types import SimpleNamespace

import pytest

from c3.errors import InputError
from c3.training.job import build_job
from openrlhf.run_folder.best_checkpoint import best_checkpoint, checkpoint_steps
from openrlhf.run_folder.files import StepFile
from openrlhf.run_folder.saved_models import find_saved
from openrlhf.settings.values import from_flags
from openrlhf.trainer.best_keeper import BestKeeper
from openrlhf.trainer.checkpoints import Checkpoints
from support.tiny_model import make_tiny_model
from support.training import same_weights, train, write_task

KEY = "eval/own/score"
SCORES = """
import os, signal
from openrlhf.trainer.ppo_trainer_plugins import TrainerPlugin

class Scores(TrainerPlugin):
    def evaluate(self, step):
        if str(step) == os.environ.get("KILL_AT"):
            os.kill(os.getpid(), signal.SIGKILL)
        return {"eval/own/score": [9, 1, 5, 2, 5, 3, 4][step]}
"""


def keeper(run_dir, key, mode="max", warn=pytest.fail):
    args = from_flags({"ckpt.best_metric_key": key, "ckpt.best_metric_mode": mode})
    return BestKeeper(args, run_dir, SimpleNamespace(say=print, warn=warn))


def take_step(run_dir, best, step, score, is_due):
    best.check(step, metrics := {KEY: score})
    StepFile(run_dir / "metrics.jsonl").append({"step": step, **metrics})
    if best.is_best(step, metrics) or is_due:
        Checkpoints(run_dir, 1, math.inf).save(step, {}, lambda folder: None)


@pytest.mark.parametrize("seed", range(6))
def test_the_best_and_the_newest_are_kept_whenever_the_run_is_killed(tmp_path, seed):
    draw, mode = random.Random(seed), ("max", "min")[seed % 2]
    scores, best, step = {}, keeper(tmp_path, KEY, mode), 0
    while step < 20:
        step += 1
        scores[step] = draw.choice([math.nan, *range(8)])
        take_step(tmp_path, best, step, scores[step], is_due=step % 5 == 0)
        finite = [each for each in range(1, step + 1) if not math.isnan(scores[each])]
        expected = {"max": max, "min": min}[mode](finite, key=scores.get, default=None)
        kept = checkpoint_steps(tmp_path)
        assert best_checkpoint(tmp_path) == (expected and kept[expected]) and len(kept) <= 2
        if kept and draw.random() < 0.2:
            step, best = max(kept), keeper(tmp_path, "")
            StepFile(tmp_path / "metrics.jsonl").keep_through(step)


def test_a_metric_mistyped_on_a_resume_loses_nothing_and_none_lets_the_best_go(tmp_path):
    take_step(tmp_path, keeper(tmp_path, KEY), 1, 9, is_due=False)
    warnings = []
    take_step(tmp_path, keeper(tmp_path, "eval/own/scores", warn=warnings.append), 2, 1, is_due=True)
    assert sorted(checkpoint_steps(tmp_path)) == [1, 2] and f"the closest are {KEY}" in warnings[0]
    take_step(tmp_path, keeper(tmp_path, "none"), 3, 1, is_due=True)
    assert list(checkpoint_steps(tmp_path)) == [3]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("accuracy", "Did you mean 'eval/heldout/accuracy'"),
        ("eval/held_out/reward_mean", "Did you mean 'eval/heldout/reward_mean'"),
        ("eval/heldout/acuracy", "Did you mean 'eval/heldout/accuracy'"),
        ("eval/heldout/pass@4", "needs eval.n_samples_per_prompt of at least 4"),
    ],
)
def test_a_slip_is_refused_before_any_model_is_read(tmp_path, key, message):
    with pytest.raises(InputError, match=message):
        build_job(str(write_task(tmp_path, "no/model", ckpt__best_metric_key=key)), [])


@pytest.mark.slow
def test_a_killed_run_keeps_its_best_step(tmp_path):
    settings = {"max_steps": 6, "eval__steps": 1, "ckpt__save_steps": 3, "ckpt__max_num": 1}
    task = write_task(tmp_path, make_tiny_model(tmp_path / "model"), plugins=["scores.py:Scores"], **settings)
    (tmp_path / "scores.py").write_text(SCORES)
    run = tmp_path / "run"
    assert f"the closest are {KEY}" in train(task, run, "--ckpt.best_metric_key", "eval/own/scor", expect=2).stderr
    train(task, run, "--ckpt.best_metric_key", KEY, env={"KILL_AT": "5"}, expect=-signal.SIGKILL)
    assert "Resuming from step 3" in train(task, run).stdout
    assert sorted(checkpoint_steps(run)) == [2, 6]
    best = find_saved(f"{run}@best")
    assert best.step == 2 and not same_weights(best.folder("policy"), run / "final")
