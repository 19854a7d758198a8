"""A two-round team with a trained, a frozen and a served role, from the start's checks to its evaluation."""

import json
import subprocess
import sys

import pytest

from c3.evaluation import endpoint
from openrlhf.cli.train_ppo_ray import main
from openrlhf.run_folder.provenance import model_revision
from support.mixed_team import MARK, SECRETS, Advisor, make_models, write_team
from support.tiny_model import make_tiny_model
from support.training import read_lines, same_weights, train

C3 = {"c3__algorithm": "c3", "c3__fanout": "2,1,1,2", "c3__credit_variant": "reward_only"}
# With a correction, the engine's log-probs are compared with the trainer's.
CORRECTED = {"algo__advantage__is_correction_level": "token"}
KL = {"algo__kl__init_coef": 0.1}
PASSWORD = "opensesame123"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return make_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def advisor():
    with Advisor() as server:
        yield server


@pytest.fixture(scope="module")
def c3_run(tmp_path_factory, models, advisor):
    folder, url = tmp_path_factory.mktemp("c3"), advisor.url.replace("//", f"//me:{PASSWORD}@")
    return train(write_team(folder, *models, url, **C3, **CORRECTED), folder / "run")


def assert_trains_only_the_solver(run, model):
    assert not same_weights(model, run.folder / "final")
    assert [row["step"] for row in run.metrics] == [0, 1, 2]
    for step in (1, 2):
        nodes = [node for tree in run.trees(step) for node in tree["nodes"]]
        assert {(node["role"], node.get("round", 0)) for node in nodes} == {(r, n) for r in SECRETS for n in (0, 1)}
        assert {node["role"] for node in nodes if node.get("credit") is not None} == {"solver"}
        assert any(node.get("credit") for node in nodes)
        assert run.metrics[step]["vllm_kl"] == pytest.approx(0, abs=1e-4)


def c3_command(*words):
    done = subprocess.run([sys.executable, "-m", "c3.cli", *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def assert_evaluates(run):
    output = run.folder / "evaluated"
    c3_command("eval", "--task", run.folder.parent / "tiny.yaml", "--model", run.folder, "--output", output)
    metrics = json.loads((output / "metrics.json").read_text())["metrics"]
    in_training = {key: value for key, value in run.metrics[-1].items() if key.startswith("eval/")}
    assert any(value for key, value in in_training.items() if "reward" in key)
    assert {key: metrics[key] for key in in_training} == pytest.approx(in_training)


def test_the_team_trains_and_each_private_column_stays_with_its_role(c3_run, models, advisor):
    assert_trains_only_the_solver(c3_run, models[0])
    requests = read_lines(c3_run.folder / "requests.jsonl")
    greeting, *bodies = advisor.bodies
    assert not any(secret in json.dumps(greeting) for secret in SECRETS.values())
    requests += [{"role": "advisor", "prompt": json.dumps(body), "temperature": None} for body in bodies]
    assert {request["role"] for request in requests} == set(SECRETS)
    for request in requests:
        assert [role for role, secret in SECRETS.items() if secret in request["prompt"]] == [request["role"]]
        assert request["prompt"].startswith(MARK) == (request["role"] == "critic")
    heard_advice = {request["role"] for request in requests if "Use more letters." in request["prompt"]}
    assert heard_advice == set(SECRETS)
    assert {request["temperature"] for request in requests if request["role"] == "solver"} == {0, 0.7}

    text = (c3_run.folder / "run.json").read_text()
    record = json.loads(text)
    assert record["models"]["critic.frozen"] == {"name": str(models[1]), "revision": model_revision(str(models[1]))}
    assert record["endpoints"] == {"advisor": {"url": f"{advisor.url}/v1/chat/completions", "model": "wise"}}
    assert PASSWORD not in text


@pytest.mark.slow
def test_the_run_is_evaluated_and_diagnosed(c3_run):
    assert_evaluates(c3_run)
    c3_command("diagnose", c3_run.folder, "--questions", 2, "--candidates", 2, "--replays", 2)
    roles = json.loads((c3_run.folder / "diagnostics.json").read_text())["roles"]
    assert {"solver, round 1", "solver, round 2"} <= set(roles)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"c3__algorithm": "magrpo", "c3__policy_sharing": "per_role", "ds__lora__rank": 2},
        {"c3__algorithm": "mappo"},
    ],
    ids=["magrpo_per_role_lora", "mappo"],
)
def test_the_other_algorithms_train_it_under_a_kl_term(tmp_path, models, settings):
    with Advisor() as server:
        run = train(write_team(tmp_path, *models, server.url, **settings, **KL, **CORRECTED), tmp_path / "run")
        assert_trains_only_the_solver(run, models[0])
        assert run.metrics[1]["kl"] == pytest.approx(0, abs=1e-5) and run.metrics[2]["kl"] != 0
        if "c3__policy_sharing" in settings:
            assert_evaluates(run)


@pytest.mark.vllm
def test_vllm_speaks_for_the_frozen_role(tmp_path):
    # vLLM's attention kernels need heads of 64.
    models = make_models(tmp_path, hidden_size=128, num_attention_heads=2, num_key_value_heads=1, head_dim=64)
    with Advisor() as server:
        task = write_team(tmp_path, *models, server.url, rollout__engine="vllm", **C3, **CORRECTED)
        assert_trains_only_the_solver(train(task, tmp_path / "run"), models[0])


def dry_run(capsys, task, *flags):
    status = main(["--task", str(task), "--run_dir", str(task.parent / "run"), "--dry_run", *flags])
    printed = capsys.readouterr()
    return status, printed.out + printed.err


def test_a_frozen_model_gets_a_gpu_of_its_own(tmp_path, capsys, models):
    with Advisor() as server:
        task = write_team(tmp_path, *models, server.url, ds__param_dtype="bf16", **C3)
        status, printed = dry_run(capsys, task, "--plan_for", "4x80GB")
        assert status == 0 and not server.calls, printed
    assert "ranks: policy x3; engines: vllm x3, on the same GPUs; critic.frozen x1" in printed
    assert "critic.frozen engine weights" in printed.partition("GPU 3 needs")[2] and "tight" not in printed
    for flags in (["--plan_for", "80GB"], ["--plan_for", "4x80GB", "--actor.num_gpus_per_node", "4"]):
        status, printed = dry_run(capsys, task, *flags)
        assert status == 2 and "1 for critic.frozen" in printed and "needs a GPU of its own" in printed


@pytest.mark.parametrize(
    ("changes", "flags", "words"),
    [
        ({"advisor": {"model": "foolish"}}, [], "role 'advisor' gets no reply from the model 'foolish'"),
        ({"critic": {"model": "./absent"}}, [], "there is no such model folder"),
        ({"critic": {"model": "short"}}, [], "within the 32 tokens of the frozen role 'critic'"),
        (
            {"critic": {"model": "Qwen/Qwen2.5-7B"}},
            ["--plan_for", "2x16GB"],
            "the frozen model 'Qwen/Qwen2.5-7B' needs",
        ),
        ({"solver": {"temperature": 2.5}}, ["--plan_for", "2x80GB"], "but vLLM takes at most 2"),
    ],
)
def test_a_role_that_cannot_speak_is_refused_before_models_load(tmp_path, capsys, models, changes, flags, words):
    make_tiny_model(tmp_path / "short", max_position_embeddings=32)
    with Advisor() as server:
        status, printed = dry_run(capsys, write_team(tmp_path, *models, server.url, changes, **C3), *flags)
    assert status == 2 and words in printed, printed


def test_an_endpoint_that_is_down_is_refused(tmp_path, capsys, models, monkeypatch):
    monkeypatch.setattr(endpoint, "_LONGEST_PAUSE", 0)
    with Advisor() as server:
        server.fail("complete", *["drop"] * 5)
        status, printed = dry_run(capsys, write_team(tmp_path, *models, server.url, **C3))
    assert status == 2 and f"cannot reach {server.url}" in printed, printed
