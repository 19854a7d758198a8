"""Nothing that is not finite is saved, and a run that cannot recover says so."""

import pytest

from openrlhf.trainer.divergence import DivergedError, DivergenceWatch
from support.training import plugin, train, weights, write_task

BAD = {"role/solver/nonfinite/actor_loss": 1}


def saved_steps(run):
    return sorted(path.name for path in run.folder.glob("checkpoints/*"))


@pytest.mark.slow
def test_a_rate_that_wrecks_the_weights_ends_the_run_and_saves_nothing(tmp_path, tiny):
    task = write_task(tmp_path, tiny, actor__adam__lr=1e30, max_steps=2, ckpt__save_steps=1, ckpt__max_num=1)
    run = train(task, tmp_path / "run", expect=1)
    assert "training has diverged: the update of step 1" in run.stderr and "Traceback" not in run.stderr
    assert run.metrics[-1]["nonfinite/actor_weight"] == 1
    assert saved_steps(run) == [] and not (run.folder / "final").exists()


def test_one_bad_step_is_skipped_and_three_end_the_run_at_the_last_good_checkpoint(tmp_path, tiny):
    options = {"max_steps": 8, "ckpt__save_steps": 1, "ckpt__max_num": 1, "ckpt__save_hf": True}
    task = write_task(tmp_path, tiny, plugins=[plugin("NanAdvantage")], **options)
    run = train(task, tmp_path / "run", expect=1, env={"NAN_STEPS": "2 4 5 6"})
    assert "step 2: the advantage was not finite, so the update was skipped" in run.stdout
    assert "step 6" in run.stderr and "3 skipped updates in a row" in run.stderr and "that of step 3" in run.stderr
    assert [row["step"] for row in run.metrics if "nonfinite/advantage" in row] == [2, 4, 5, 6]
    assert saved_steps(run) == ["step_000003"] and not (run.folder / "final").exists()
    assert all(weight.isfinite().all() for weight in weights(run.folder / "checkpoints/step_000003/model").values())


@pytest.mark.slow
def test_a_bad_last_step_gives_no_final_model(tmp_path, tiny):
    task = write_task(tmp_path, tiny, plugins=[plugin("NanAdvantage")], max_steps=3)
    run = train(task, tmp_path / "run", expect=1, env={"NAN_STEPS": "3"})
    assert "step 3: the advantage was not finite, and that was the run's last step" in run.stderr
    assert not (run.folder / "final").exists()


def test_only_a_skipped_update_in_the_last_step_counts_against_the_end():
    warnings = []
    watch = DivergenceWatch(warnings.append)
    for step, metrics in enumerate([BAD, BAD, {}], 1):
        watch.observe(step, metrics)
    watch.check_last_step()
    watch.observe(4, BAD)
    assert warnings[-1] == "step 4: solver's actor loss was not finite, so the update was skipped"
    with pytest.raises(DivergedError, match="step 4.*last step"):
        watch.check_last_step()


def test_fp16_may_take_many_steps_to_find_its_loss_scale():
    warnings = []
    watch = DivergenceWatch(warnings.append)
    for step in range(1, 6):
        watch.observe(step, {"nonfinite/actor_scaled_gradient": 1})
    assert watch.is_healthy and len(warnings) == 5
