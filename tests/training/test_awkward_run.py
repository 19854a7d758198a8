"""One run with an awkward model, rewards and data. It is stopped, tampered with, and resumed."""

import json
from types import SimpleNamespace

import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer

from support.decoding import reference_log_probs
from support.tiny_model import make_tiny_model
from support.training import changes_in_log_probs, plugin, read_lines, train, write_task

REWARD = """
from scale import BASE

def reward_func(queries, prompts, labels):
    if "Say 0." in prompts[0]:
        raise ValueError("this row is broken")
    odd = (len(queries[0]) - len(prompts[0])) % 2
    logs = {"no_think": prompts[0].endswith(". /no_think>")}
    return {"rewards": [BASE + odd], "scores": [odd], "extra_logs": logs}
"""
TEMPLATE = "{{ messages[0].content }}{% if enable_thinking is false %} /no_think{% endif %}>"
CONTEXT = 80


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    model = make_tiny_model(folder / "model", max_position_embeddings=CONTEXT)
    generation = json.loads((model / "generation_config.json").read_text()) | {"temperature": 0.6, "top_p": 0.9}
    (model / "generation_config.json").write_text(json.dumps(generation))
    task = write_task(
        folder,
        model,
        verifier=REWARD,
        environment={"verifier": "verifier.py"},
        plugins=[plugin("Interrupts"), plugin("Probe")],
        max_steps=3,
        rollout__batch_size=3,
        rollout__n_samples_per_prompt=8,
        rollout__max_new_tokens=8,
        rollout__temperature=2.0,
        rollout__stop=["a", "7"],
        chat_template="base.jinja",
        chat_template_kwargs={"enable_thinking": False},
        algo__mask_truncated=True,
        algo__dynamic_filtering_enable=True,
        algo__advantage__estimator="reinforce",
        reward__max_error_rate=0.5,
        ds__lora__rank=4,
        actor__adam__lr=1e-6,
        ckpt__save_steps=1,
    )
    (folder / "scale.py").write_text("BASE = 9.5\n")
    (folder / "base.jinja").write_text(TEMPLATE)
    with (folder / "prompts.jsonl").open("a") as prompts:
        print(json.dumps({"prompt": "long " * 40}), file=prompts)
    stopped = train(task, folder / "run", expect=75, env={"INTERRUPT": "SIGTERM:2"})

    refusals = {}
    for name in ("verifier.py", "scale.py", "base.jinja"):
        original = (folder / name).read_text()
        (folder / name).write_text(original + "\n# edited\n")
        refusals[name] = train(task, folder / "run", expect=2).stderr
        (folder / name).write_text(original)

    with next((folder / "run" / "checkpoints" / "step_000002").rglob("*optim_states.pt")).open("r+b") as file:
        file.seek(file.seek(0, 2) // 2)
        file.write(b"\xff" * 64)
    run = train(task, folder / "run")
    nodes = [node for step in (1, 2, 3) for tree in run.trees(step) for node in tree["nodes"]]
    return SimpleNamespace(**locals())


def test_an_edited_reward_file_its_import_or_the_template_is_refused(job):
    assert all(f"{name} has been edited" in refusal for name, refusal in job.refusals.items())


def test_a_checkpoint_damaged_at_the_same_size_is_skipped(job):
    assert "skipping the damaged checkpoint" in job.run.stdout and "Resuming from step 1" in job.run.stdout


def test_the_final_model_is_saved_with_its_sampling_values_and_the_template(job):
    final = job.run.folder / "final"
    assert json.loads((final / "generation_config.json").read_text())["temperature"] == 0.6
    assert AutoTokenizer.from_pretrained(final).chat_template == TEMPLATE


def test_the_engine_and_the_final_model_follow_a_tiny_lora_update(job):
    trainer, engine = changes_in_log_probs(job.run)
    assert (engine - trainer).norm() < trainer.norm() / 3
    first, *_, last = read_lines(job.run.folder / "probes.jsonl")
    final = AutoModelForCausalLM.from_pretrained(job.run.folder / "final")
    saved = trainer.new_tensor(reference_log_probs(final, last["tokens"][:1], last["tokens"][1:], 1.0))
    assert (saved - trainer.new_tensor(first["trainer"]) - trainer).norm() < trainer.norm() / 3


def test_filtering_reads_scores_and_clipped_rewards_are_reported(job):
    assert all(row["rows_trained"] > 0 and 0 < row["reward_clipped_rate"] < 1 for row in job.run.metrics[1:])
    assert job.stopped.stdout.count("are clipped to reward.clip_range (-10 to 10)") == 1


def test_a_prompt_beyond_the_models_context_is_left_out_with_both_limits_named(job):
    assert f"the model's context of {CONTEXT} tokens, which is less than data.max_len (" in job.stopped.stdout


def test_the_template_gets_its_arguments(job):
    assert {row["extra_logs/no_think"] for row in job.run.metrics[1:]} == {1}


def test_a_response_ends_at_its_first_stop_string(job):
    stopped = [node for node in job.nodes if {"a", "7"} & set(node["text"])]
    assert stopped and not any(node["truncated"] or {"a", "7"} & set(node["text"][:-1]) for node in stopped)


def test_truncated_responses_are_judged_but_not_trained_on(job):
    truncated = [node for node in job.nodes if node["truncated"]]
    assert truncated and all(node["credit"] is None and node["verdict"] for node in truncated)
    trained = sum(row["rows_trained"] for row in job.run.metrics[1:])
    assert trained == sum(node["credit"] is not None for node in job.nodes)
