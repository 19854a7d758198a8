"""Every algorithm trains end to end. The quick cases each cover several features; the slow ones fill the grid."""

import json
import math
import re
import subprocess

import pytest
from transformers import AutoModelForCausalLM

from support.tiny_model import CHAT_TEMPLATE, make_tiny_model
from support.training import COMMAND, LETTERS, PATIENCE, read_lines, same_weights, train, weights, write_task

slow = pytest.mark.slow
KL = {"algo__kl__init_coef": 0.05}
FAILS_ON_SHORT_ANSWERS = """
def letters(row, response):
    if len(response) < 4:
        raise ConnectionError("the judge is away")
    return sum(character.isalpha() for character in response) / len(response)
"""
MARKUP = "<|turn|>"
TWO_INSTRUCTIONS = {
    "instruction_id_list": ["punctuation:no_comma", "length_constraints:number_words"],
    "kwargs": [{}, {"num_words": 2, "relation": "less than"}],
}


def followed_share(text):
    return (("," not in text) + (len(re.findall(r"\w+", text)) < 2)) / 2 if text.strip() else 0


def trained(tmp_path, tiny, **options):
    run = train(write_task(tmp_path, tiny, **options), tmp_path / "run")
    assert len(run.metrics) >= 3
    assert all(value is not None and math.isfinite(value) for row in run.metrics for value in row.values())
    return run


@slow
@pytest.mark.parametrize("kl", [{}, KL], ids=["no_kl", "kl"])
@pytest.mark.parametrize("estimator", ["group_norm", "rloo", "reinforce", "gae"])
def test_each_estimator_with_and_without_a_reference(tmp_path, tiny, estimator, kl):
    run = trained(tmp_path, tiny, algo__advantage__estimator=estimator, ds__zero_stage=1, **kl)
    assert not same_weights(run.folder / "final", tiny)
    assert ("kl" in run.metrics[-1]) == bool(kl)


def test_ppo_with_a_critic_and_a_reference_in_bf16(tmp_path, tiny):
    options = {"algo__advantage__estimator": "gae", "train__batch_size": 6, "ds__param_dtype": "bf16"}
    run = trained(tmp_path, tiny, train__max_epochs=2, **options, **KL)
    assert run.metrics[1]["kl"] == 0 and run.metrics[2]["kl"] != 0
    assert run.metrics[1]["critic_loss"] > 0 and run.metrics[1]["ppo_kl"] != 0


def test_reinforce_with_lora_zero_3_filtering_and_a_failing_verifier(tmp_path, tiny):
    run = trained(
        tmp_path,
        tiny,
        verifier=FAILS_ON_SHORT_ANSWERS,
        rows=14,
        reward__max_error_rate=0.9,
        algo__advantage__estimator="reinforce",
        algo__dynamic_filtering_enable=True,
        ds__lora__rank=2,
        ds__zero_stage=3,
    )
    nodes = [node for row in run.metrics[1:] for tree in run.trees(row["step"]) for node in tree["nodes"]]
    failed = [node for node in nodes if node["verdict"]["status"] == "error"]
    assert failed and all(node["credit"] is None and node["verdict"]["reward"] is None for node in failed)
    assert sum(row["verdicts/error"] for row in run.metrics[1:]) == len(failed)
    assert sum(row["rows_trained"] for row in run.metrics[1:]) == sum(node["credit"] is not None for node in nodes)

    merged, start = weights(run.folder / "final"), weights(tiny)
    changed = {name.split(".")[-2] for name in start if not start[name].equal(merged[name])}
    assert changed == {"q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"}
    assert (run.folder / "final" / "adapter" / "adapter_config.json").exists()
    assert not hasattr(AutoModelForCausalLM.from_pretrained(run.folder / "final"), "peft_config")


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"c3_credit_variant": "reward_only", **KL}, marks=slow, id="reward_only"),
        pytest.param(
            {"c3_credit_variant": "value_assisted", "c3_baseline_mode": "full_mean"}, marks=slow, id="assisted"
        ),
        pytest.param({"c3_credit_variant": "value_only", "c3_critic_loss_type": "mse"}, marks=slow, id="value_only"),
        pytest.param({"c3_no_replay": True}, marks=slow, id="no_replay"),
    ],
)
def test_c3_variants(tmp_path, tiny, options):
    run = trained(tmp_path, tiny, roles="duo", marl_algorithm="c3", c3_fanout="2,2", **options)
    nodes = run.trees(2)[0]["nodes"]
    assert len(nodes) == (8 if "c3_no_replay" in options else 6)
    assert all((node["value"] is not None) == ("value" in options.get("c3_credit_variant", "")) for node in nodes)
    assert not same_weights(run.folder / "final", tiny)


def test_mappo_trains_its_critic_before_the_policy(tmp_path, tiny):
    run = trained(tmp_path, tiny, roles="duo", marl_algorithm="mappo", critic_warmup_steps=1, critic__adam__lr=1e-2)
    first, second = run.metrics[1:]
    assert "policy_loss" not in first and "policy_loss" in second
    assert second["critic_loss"] < first["critic_loss"]
    assert [row["step"] for row in read_lines(run.folder / "budget_ledger.jsonl")] == [2]


@pytest.fixture(scope="module")
def thinking_team(tmp_path_factory):
    """Its template opens a block of thinking, and the tags and one piece of markup are special tokens."""
    folder = tmp_path_factory.mktemp("thinking")
    model = make_tiny_model(folder / "model", special=("</think>", MARKUP), template=CHAT_TEMPLATE + "<think>")
    rows = [{"prompt": f"Say {n}.", **TWO_INSTRUCTIONS} for n in range(10)]
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    environment = {
        "verifier": ["verifier.py:letters", "ifeval", "verifier.py:closes"],
        "train_datasets": [{"name": "train", "path": "rows.jsonl"}],
    }
    verifier = LETTERS + "def closes(row, response):\n    return '</think>' in response\n"
    team = {"roles": "duo", "marl_algorithm": "magrpo", "policy_sharing_mode": "per_role"}
    size = {"rollout__n_samples_per_prompt": 12, "rollout__max_new_tokens": 24}
    return model, trained(folder, model, verifier=verifier, environment=environment, **team, **size)


def test_a_training_step_judges_what_follows_thinking_whose_tags_are_special_tokens(thinking_team):
    _, run = thinking_team
    leaves = [node for step in (1, 2) for tree in run.trees(step) for node in tree["nodes"] if node["is_leaf"]]
    mattered = set()
    for node in leaves:
        rewards, text = node["verdict"]["info"]["rewards"], node["text"].replace(MARKUP, "")
        assert rewards["verifier.py:closes"] == ("</think>" in text) == (not node.get("thinking_cut"))
        if node.get("thinking_cut"):
            assert rewards["ifeval"] == 0 and "cut off while thinking" in node["verdict"]["detail"]
        elif text.count("</think>") == 1:
            assert rewards["ifeval"] == followed_share(text.partition("</think>")[2])
            mattered |= {"thinking"} if rewards["ifeval"] != followed_share(text) else set()
            mattered |= (
                {"markup"} if rewards["ifeval"] != followed_share(node["text"].partition("</think>")[2]) else set()
            )
    assert mattered == {"thinking", "markup"}
    assert 0 < run.metrics[1]["role/actor/thinking_cut_rate"] < 1 and "eval/heldout/thinking_cut_rate" in run.metrics[0]


def test_a_teammate_in_training_reads_neither_thinking_nor_markup(thinking_team):
    _, run = thinking_team
    trees = [tree["nodes"] for step in (1, 2) for tree in run.trees(step)]
    pairs = [(nodes[node["parent"]]["text"], node["context"]) for nodes in trees for node in nodes if node["depth"]]
    assert any(MARKUP in text.partition("</think>")[2] for text, _ in pairs)
    for text, context in pairs:
        if text.count("</think>") < 2:
            assert context == text.partition("</think>")[2].replace(MARKUP, "").strip()


def test_magrpo_with_a_policy_for_each_role(thinking_team):
    tiny, run = thinking_team
    final = run.folder / "final"
    assert not same_weights(final / "reasoner", tiny) and not same_weights(final / "reasoner", final / "actor")
    nodes = run.trees(1)[0]["nodes"]
    assert all(node["credit"] == nodes[node["parent"]]["credit"] for node in nodes if node["is_leaf"])
    assert 0 < run.metrics[1]["role/actor/rows_trained"] <= 48


def test_upstreams_own_trainer_runs_on_its_own_flags(tmp_path, tiny):
    (tmp_path / "data.jsonl").write_text("".join(json.dumps({"input": f"Say {n}."}) + "\n" for n in range(4)))
    (tmp_path / "reward.py").write_text(
        "def reward_func(queries, prompts, labels):\n    return {'rewards': sum(map(str.isalpha, queries[0])) / 10}\n"
    )
    flags = (
        f"--pretrain {tiny} --data.prompt_dataset data.jsonl --reward.remote_url {tmp_path / 'reward.py'} "
        "--algo.advantage.estimator rloo --algo.kl.init_coef 0 --rollout.batch_size 2 --n_samples_per_prompt 2 "
        "--train.batch_size 4 --rollout.max_new_tokens 8 --actor.adam.lr 1e-2 --ds.param_dtype fp32 "
        "--ckpt.output_dir " + str(tmp_path / "out")
    )
    done = subprocess.run([*COMMAND, *flags.split()], cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr[-3000:]
    assert not same_weights(tmp_path / "out", tiny)
