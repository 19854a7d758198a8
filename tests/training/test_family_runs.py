"""Whole runs on families that take each forward pass, as they are published."""

import pytest

from support.families import make_family, make_with_vision_tower
from support.tiny_model import make_tiny_model
from support.training import train, weights, write_task


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "family", "settings", "engine_falls_back"),
    [
        (make_with_vision_tower, "gemma3", {"algo__kl__init_coef": 0.01}, False),
        (make_with_vision_tower, "qwen3_5", {"ds__zero_stage": 3}, True),
        (make_with_vision_tower, "qwen3_5", {"ds__lora__rank": 4}, True),
        (make_family, "qwen3_moe", {"ds__zero_stage": 3}, False),
    ],
)
def test_a_family_trains_and_its_engine_follows(tmp_path, make, family, settings, engine_falls_back):
    model = make(tmp_path / "model", family)
    task = write_task(tmp_path, model, max_steps=2, rollout__sync_check_steps=1, **settings)
    run = train(task, tmp_path / "run")
    assert ("linear_attention" in (run.folder / "logs/train.log").read_text()) == engine_falls_back
    assert "plain forward pass" not in run.stdout + run.stderr
    before, after = weights(model), weights(run.folder / "final")
    changed = {name for name in before if not before[name].equal(after[name])}
    assert changed and not any("vis" in name for name in changed)


@pytest.mark.slow
def test_a_model_that_cannot_follow_a_tree_trains_on_rows_and_says_why(tmp_path):
    model = make_tiny_model(tmp_path / "model", "gemma2", final_logit_softcapping=None)
    run = train(write_task(tmp_path, model, max_steps=2, rollout__sync_check_steps=1), tmp_path / "run")
    assert "plain forward pass, as it caps its attention scores" in run.stdout + run.stderr
    before, after = weights(model), weights(run.folder / "final")
    assert any(not before[name].equal(after[name]) for name in before)
