"""Whole runs on multi-turn episodes: the trainer sees what the engine sampled, and trains it as separate rows would."""

import json
import shutil

import pytest

from support.episode_training import (
    TEMPLATES,
    assert_gradient_of_separate_rows,
    assert_has_its_shapes,
    assert_same_log_probs,
    episode_case,
)
from support.training import plugin, same_weights, train, without_timings, write_task
from support.worker_bench import LINEAR_ADAM

# vLLM's attention kernels need heads of 64.
SHAPE = {"hidden_size": 128, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 64}
ENGINES = [pytest.param("transformers", marks=pytest.mark.slow), pytest.param("vllm", marks=pytest.mark.vllm)]


@pytest.mark.parametrize("case", TEMPLATES)
@pytest.mark.parametrize("engine", ENGINES)
def test_episodes_are_trained_as_they_were_sampled(tmp_path, engine, case):
    model, options = episode_case(tmp_path, case, **SHAPE)
    options |= {name: value for name, value in LINEAR_ADAM.items() if name.startswith("actor")}
    options |= {"rollout__engine": engine, "max_steps": 2, "train__max_tokens_per_gpu": 1000}
    # Few episodes both think and are then told to retry, which is what rewrites their history.
    options |= {"rollout__batch_size": 6} if case == "dropped" else {}
    run = train(write_task(tmp_path, model, plugins=[plugin("RecordsTurns")], **options), tmp_path / "run")
    assert f"with the {engine} engine" in run.stdout
    first, second = (json.loads((run.folder / f"turns_{step}.json").read_text()) for step in (1, 2))
    assert_has_its_shapes(case, first)
    assert_gradient_of_separate_rows(first, model, run.folder / "weights_1")
    # The second step's prompts begin as the first's did, so a prefix that outlived the sync would show.
    assert_same_log_probs(first + second)


@pytest.mark.slow
def test_an_evaluations_prefixes_do_not_reach_the_step_after_a_checkpoint(tmp_path):
    """The importance correction carries the engine's rounding into the weights."""
    model, options = episode_case(tmp_path, "dropped")
    task = write_task(tmp_path, model, max_steps=2, eval__steps=1, ckpt__save_steps=1, **options)
    alone = train(task, tmp_path / "alone")
    shutil.copytree(alone.folder, tmp_path / "run", ignore=shutil.ignore_patterns("step_000002", "final"))
    resumed = train(task, tmp_path / "run")
    assert "Resuming from step 1" in resumed.stdout
    assert without_timings(resumed.metrics) == without_timings(alone.metrics)
    assert same_weights(resumed.folder / "final", alone.folder / "final")
