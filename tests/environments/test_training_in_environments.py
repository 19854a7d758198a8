"""The real trainer, through environments that were written for others and tools that misbehave."""

import json
import re
import runpy
import uuid

import psutil
import pytest
import yaml

from support.chat_templates import FOLDER
from support.episodes_by_hand import USER_FILES, task_with
from support.tiny_model import make_tiny_model
from support.training import LETTERS, same_weights, train

pytestmark = pytest.mark.slow
COUNTER = USER_FILES / "trl_counter.py"
INCREMENT = '<tool_call>\n{"name": "increment", "arguments": {"step": 1}}\n</tool_call>'


def model_that_writes(folder, phrases, **options):
    """A random model that often writes each phrase, as that is one ordinary token to it."""
    model = make_tiny_model(folder / "model", special=phrases, **options)
    tokenizer = json.loads((model / "tokenizer.json").read_text())
    for token in tokenizer["added_tokens"]:
        token["special"] = token["content"] not in phrases
    (model / "tokenizer.json").write_text(json.dumps(tokenizer))
    return model


def counting_model(folder):
    return model_that_writes(folder, [INCREMENT], template=(FOLDER / "qwen2_5.jinja").read_text())


def trained(folder, model, environment, *flags, env=None, **settings):
    trainer = {"max_steps": 2, "rollout.batch_size": 2, "rollout.n_samples_per_prompt": 8, "actor.adam.lr": 1e-3}
    trainer |= {"rollout.max_new_tokens": 12, "ds.param_dtype": "fp32", "reward.workers": 1}
    trainer |= {name.replace("__", "."): value for name, value in settings.items()}
    (folder / "rows.jsonl").write_text("".join(f'{{"prompt": "Say {n}.", "label": "L{n}"}}\n' for n in range(4)))
    (folder / "task.yaml").write_text(
        yaml.safe_dump({"model": str(model), "environment": environment, "trainer": trainer})
    )
    run = train(folder / "task.yaml", folder / "run", *flags, env=env)
    assert run.metrics[-1]["step"] == 2 and not same_weights(model, run.folder / "final")
    return run


def episodes(run):
    """Each as its nodes, from the first to the last."""
    for tree in (*run.trees(1), *run.trees(2)):
        for leaf in (node for node in tree["nodes"] if node.get("verdict")):
            path = [leaf]
            while path[0]["parent"] is not None:
                path.insert(0, tree["nodes"][path[0]["parent"]])
            yield path


def results(nodes):
    return [result for node in nodes for result in node.get("results", ())]


def test_a_trl_class_and_its_reward_function(tmp_path):
    environment = {"environment_factory": f"{COUNTER}:Counter", "reward_funcs": [f"{COUNTER}:brevity"], "max_turns": 3}
    run = trained(tmp_path, counting_model(tmp_path), environment | {"train_datasets": {"episodes": 4}})
    played = list(episodes(run))
    assert len(played) == 32 and max(len(results(nodes)) for nodes in played) > 1
    for nodes in played:
        counts = [result["content"] for result in results(nodes)]
        assert counts == [str(number + 1) for number in range(len(counts))]
        verdict = nodes[-1]["verdict"]
        assert verdict["reward"] == pytest.approx(len(counts) / 10 + verdict["info"]["extra_logs"]["brevity"])
    assert str(COUNTER) in (run.folder / "run.json").read_text()


def test_the_same_class_under_trl(tmp_path):
    from trl import GRPOConfig, GRPOTrainer

    written = runpy.run_path(COUNTER)
    sizes = {"num_generations": 8, "per_device_train_batch_size": 8, "max_completion_length": 400}
    options = {"use_cpu": True, "bf16": False, "report_to": [], "save_strategy": "no", "logging_steps": 1}
    config = GRPOConfig(str(tmp_path / "out"), max_steps=1, max_tool_calling_iterations=2, **sizes, **options)
    model = str(counting_model(tmp_path))
    trainer = GRPOTrainer(model, written["brevity"], config, environment_factory=written["Counter"])
    trainer.train()
    logged = trainer.state.log_history[0]
    assert logged["tools/call_frequency"] > 0 and logged["rewards/Counter/mean"] > 0 and logged["grad_norm"] > 0


def test_an_openrlhf_agent_file(tmp_path):
    model, agent = make_tiny_model(tmp_path / "model"), USER_FILES / "openrlhf_agent.py"
    run = trained(tmp_path, model, {"train_datasets": ["rows.jsonl"]}, "--train.agent_func_path", agent)
    played = list(episodes(run))
    assert len(played) == 32
    for first, second in played:
        assert "More, L" in first["observation"] and second["end"] == "environment"
        assert first["reward"] >= sum(map(str.isalpha, first["text"])) / 100 - 1e-6
        assert second["verdict"]["reward"] == pytest.approx(first["reward"] + second["reward"])


def test_a_gem_game(tmp_path):
    pytest.importorskip("gem")
    model = model_that_writes(tmp_path, [rf"\boxed{{{number}}}" for number in range(1, 4)])
    environment = {"gym": "game:GuessTheNumber-v0-easy", "gym_options": {"max_number": 3}}
    run = trained(tmp_path, model, environment | {"eval_suites": {"episodes": 4}})
    played = list(episodes(run))
    won = [nodes for nodes in played if "Congratulations" in nodes[-1]["observation"]]
    assert 0 < len(won) < len(played) == 32 and any(len(nodes) > 1 for nodes in won)
    assert all(nodes[-1]["reward"] == 1 for nodes in won)
    assert any(key.startswith("eval/episodes/") for key in run.metrics[-1])


def test_c3_branches_a_gem_game_after_its_first_turn(tmp_path):
    pytest.importorskip("gem")
    model = model_that_writes(tmp_path, [rf"\boxed{{{number}}}" for number in range(1, 4)])
    environment = {"gym": "game:GuessTheNumber-v0-easy", "gym_options": {"max_number": 3}}
    run = trained(tmp_path, model, environment, "--c3.algorithm", "c3", "--c3.fanout", "4,2")
    trees = [tree["nodes"] for step in (1, 2) for tree in run.trees(step)]
    assert any(node["depth"] == 1 for nodes in trees for node in nodes)
    for nodes in trees:
        secrets = re.findall(r"correct number (\d)", " ".join(node["observation"] for node in nodes))
        assert len(set(secrets)) == 1


def test_tools_that_misbehave_lose_no_run_and_leave_no_process(tmp_path):
    ways, pids, mark = ("hang", "raise", "flood", "kill"), tmp_path / "pids", uuid.uuid4().hex
    model = model_that_writes(tmp_path, [f'<call>misbehave("{how}", "{pids}")</call>' for how in ways])
    (tmp_path / "verifier.py").write_text(LETTERS)
    environment = {"tools": [f"{USER_FILES}/tools.py:misbehave"], "verifier": "verifier.py:letters", "max_turns": 2}
    environment |= {"train_datasets": ["rows.jsonl"], "tool_timeout": 2, "max_result_chars": 80, "tool_concurrency": 8}
    run = trained(tmp_path, model, environment, env={"RUN_MARK": mark}, rollout__max_new_tokens=6)
    played = list(episodes(run))
    seen = {(result["status"], result["cut"]) for nodes in played for result in results(nodes)}
    assert seen >= {("timeout", False), ("raised", False), ("ok", True), ("crashed", False)}
    assert len(played) == 32 and all(nodes[-1]["verdict"]["status"] != "error" for nodes in played)
    left = [one for one in psutil.process_iter(["environ", "cmdline"]) if mark in (one.info["environ"] or {}).values()]
    assert pids.exists() and not [one.info["cmdline"] for one in left]


def test_a_reset_that_fails_is_found_by_a_dry_run(tmp_path):
    task = task_with(tmp_path, environment_factory=f"{USER_FILES}/awkward.py:Broken")
    model = make_tiny_model(tmp_path / "model")
    run = train(task.path, tmp_path / "run", "--dry_run", "--actor.model_name_or_path", model, expect=1)
    assert "could not be reset: ConnectionError: no server" in run.stderr
