"""Whole runs on multi-turn episodes: the trainer sees what the engine sampled, and trains it as separate rows would."""

import json

import pytest

from support import episode_training
from support.episode_training import (
    TEMPLATES,
    assert_gradient_of_separate_rows,
    assert_has_its_shapes,
    assert_same_log_probs,
    episode_case,
)
from support.training import train, write_task
from support.worker_bench import LINEAR_ADAM

PLUGIN = f"{episode_training.__file__}:RecordsTurns"
# vLLM's attention kernels need heads of 64.
SHAPE = {"hidden_size": 128, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 64}
ENGINES = [pytest.param("transformers", marks=pytest.mark.slow), pytest.param("vllm", marks=pytest.mark.vllm)]


@pytest.mark.parametrize("case", TEMPLATES)
@pytest.mark.parametrize("engine", ENGINES)
def test_episodes_are_trained_as_they_were_sampled(tmp_path, engine, case):
    model, options = episode_case(tmp_path, case, **SHAPE)
    options |= {name: value for name, value in LINEAR_ADAM.items() if name.startswith("actor")}
    options |= {"rollout__engine": engine, "max_steps": 2, "train__max_tokens_per_gpu": 1000}
    run = train(write_task(tmp_path, model, plugins=[PLUGIN], **options), tmp_path / "run")
    assert f"with the {engine} engine" in run.stdout
    first, second = (json.loads((run.folder / f"turns_{step}.json").read_text()) for step in (1, 2))
    assert_has_its_shapes(case, first)
    assert_gradient_of_separate_rows(first, model, run.folder / "weights_1")
    # The second step's prompts begin as the first's did, so a prefix that outlived the sync would show.
    assert_same_log_probs(first + second)
