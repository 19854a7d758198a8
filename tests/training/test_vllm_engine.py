"""Real vLLM: its CPU build, under `make test-vllm`."""

import pytest

from support.tiny_model import make_tiny_model, make_tokenizer
from support.training import changes_in_log_probs, plugin, same_weights, train, write_task

pytestmark = pytest.mark.vllm
VLLM = {"rollout__engine": "vllm", "data__max_len": 512, "rollout__top_k": 30}
# vLLM's attention kernels need heads of 64.
SHAPE = {"hidden_size": 128, "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 64}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("model"), **SHAPE)


def test_grpo_trains_and_the_engine_follows(tmp_path, model):
    task = write_task(tmp_path, model, plugins=[plugin("EveryHook")], rollout__sync_check_steps=2, **VLLM)
    run = train(task, tmp_path / "run")
    first, last = run.metrics[0], run.metrics[-1]
    moved = abs(last["demo/trainer_log_prob"] - first["demo/trainer_log_prob"])
    assert abs(last["demo/engine_log_prob"] - last["demo/trainer_log_prob"]) < moved / 20
    assert "with the vllm engine" in run.stdout


def test_c3_trains_with_lora_on_the_engines_own_log_probs(tmp_path, model):
    team = {"roles": "duo", "marl_algorithm": "c3", "c3_fanout": "2,2", "ds__lora__rank": 2}
    task = write_task(tmp_path, model, algo__advantage__is_correction_level="token", **team, **VLLM)
    run = train(task, tmp_path / "run", "--top_k", -1)
    assert [len(tree["nodes"]) for tree in run.trees(2)] == [6] * 4
    assert run.metrics[2]["vllm_kl"] == pytest.approx(0, abs=1e-3)
    assert not same_weights(run.folder / "final", model)


def test_a_sync_that_does_nothing_stops_the_run_on_vllm(tmp_path, model):
    run = train(write_task(tmp_path, model, plugins=[plugin("NoSync")], **VLLM), tmp_path / "run", expect=1)
    assert "the rollout engine does not follow the trainer" in run.stderr


def test_the_engine_follows_one_lora_step_at_a_tiny_rate(tmp_path, model):
    options = {"ds__lora__rank": 8, "actor__adam__lr": 1e-6, "max_steps": 1}
    run = train(write_task(tmp_path, model, plugins=[plugin("Probe")], **options, **VLLM), tmp_path / "run")
    trainer, engine = changes_in_log_probs(run)
    assert (engine - trainer).norm() < trainer.norm() / 3


def test_limits_stop_strings_and_a_padded_vocabulary(tmp_path):
    known = len(make_tokenizer())
    model = make_tiny_model(tmp_path / "model", vocab_size=8 * known, **SHAPE)
    options = {"rollout__stop": ["a", "7"], "rollout__temperature": 2.0, "rollout__n_samples_per_prompt": 16}
    options |= {"vllm__max_num_seqs": 5, "vllm__max_num_batched_tokens": 96, "data__max_len": 64, "max_steps": 1}
    task = write_task(tmp_path, model, plugins=[plugin("InspectsVllm")], **(VLLM | options))
    run = train(task, tmp_path / "run", "--top_k", -1)
    assert (run.metrics[1]["vllm/max_num_seqs"], run.metrics[1]["vllm/max_num_batched_tokens"]) == (5, 96)
    assert known / 2 < run.metrics[1]["vllm/largest_token"] < known
    nodes = [node for tree in run.trees(1) for node in tree["nodes"]]
    stopped = [node for node in nodes if {"a", "7"} & set(node["text"])]
    assert stopped and not any(node["truncated"] or {"a", "7"} & set(node["text"][:-1]) for node in stopped)
    assert all(node["tokens"] <= len(node["text"].encode()) + 1 for node in stopped)
