"""`c3 eval` against a loopback endpoint and a tiny model, with the real verifier pool."""

import json
import os
import re
import string
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from typer.testing import CliRunner

from c3.cli.main import app
from c3.errors import InputError, ProviderError, SetupError
from c3.evaluation.endpoint_url import chat_url
from c3.evaluation.folder import claimed
from c3.evaluation.models import find_models
from support.judge_standin import judge_variables
from support.scripted_team import DUO

KEY = "not-" + "a-real-key"
JUDGE = """
def judge(row, response):
    if row["answer"] == "crash":
        raise RuntimeError("the judge is down")
    return float(response == str(row["answer"]))
"""


class Adder(BaseHTTPRequestHandler):
    """Knows sums below 10. `server.faults` holds (status, body) replies, or None for a real one, to give first."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append({**body, "path": self.path, "key": self.headers["Authorization"]})
        total = sum(map(int, re.search(r"(\d+)\+(\d+)", body["messages"][-1]["content"]).groups()))
        choice = {"message": {"content": str(total) if total < 10 else None}, "finish_reason": "stop"}
        reply = json.dumps({"choices": [choice], "usage": {"completion_tokens": 3}})
        status, reply = (self.server.faults and self.server.faults.pop(0)) or (200, reply)
        self.send_response(status)
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(reply.encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Adder) as server:
        server.seen, server.faults = [], []
        server.flags = ["--endpoint", f"http://127.0.0.1:{server.server_port}", "--concurrency", "1"]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    write_rows([("1+1", 2), ("2+3", 5), ("3+4", 7), ("50+50" + " " * 99 + "?", 100)])
    (tmp_path / "judge.py").write_text(JUDGE)
    (tmp_path / "roles.json").write_text(json.dumps(DUO))
    task = {
        "model": "adder",
        "mas": {"roles_path": "roles.json"},
        "environment": {"verifier": "judge.py:judge", "eval_suites": [{"name": "sums", "path": "sums.jsonl"}]},
        "trainer": {"rollout.max_new_tokens": 6, "eval.n_samples_per_prompt": 1},
    }
    (tmp_path / "task.yaml").write_text(json.dumps(task))


def write_rows(pairs):
    with open("sums.jsonl", "w") as file:
        file.writelines(json.dumps({"question": question, "answer": answer}) + "\n" for question, answer in pairs)


def run(*flags):
    return CliRunner().invoke(app, ["eval", "--task", "task.yaml", *flags], catch_exceptions=False)


def saved(folder):
    metrics = json.loads((folder / "metrics.json").read_text())["metrics"]
    return {key.removeprefix("eval/sums/"): value for key, value in metrics.items()}


def test_a_team_behind_an_endpoint(server, tmp_path):
    result = run(*server.flags, "--model", "my-{role}", "--n", "2")
    (folder,) = (tmp_path / "evals").iterdir()
    assert re.search(r"accuracy\W+0.750\W+0.301 to 0.954", result.stdout)
    assert (saved(folder)["pass@2"], saved(folder)["response_length_mean"]) == (0.75, 3)
    assert {(seen["path"], seen["key"], seen["max_tokens"]) for seen in server.seen} == {
        ("/v1/chat/completions", f"Bearer {KEY}", 6)
    }
    asked = [(seen["model"], seen["messages"][1]["content"]) for seen in server.seen if seen["temperature"] == 0]
    assert ("my-actor", "Problem:\n2+3\n\nContext:\n5") in asked
    assert len({seen["seed"] for seen in server.seen if seen["temperature"]}) == 4 * 2 * 2
    assert not any(KEY in path.read_text() for path in folder.iterdir())


def test_a_failure_keeps_the_answers_so_far_and_the_same_command_resumes(server, tmp_path):
    flags = [*server.flags, "--alone", "--batch-size", "1", "-o", "out"]
    server.faults += [(429, "slow down"), (503, "starting"), None, None, (401, f"bad key {KEY}")]
    with pytest.raises(SetupError, match=r"answered 401: bad key \[key\]"):
        run(*flags)
    server.seen.clear()
    run(*flags)
    assert [seen["messages"][0]["content"][:3] for seen in server.seen] == ["3+4", "50+"]
    assert saved(tmp_path / "out")["accuracy"] == 0.75


@pytest.mark.parametrize(
    ("faults", "message"),
    [([(500, "broken")] * 5, "answered 500: broken"), ([(200, "<html>")], "sent no chat completion: <html>")],
)
def test_a_broken_endpoint_is_never_a_score(server, tmp_path, faults, message):
    server.faults += faults
    with pytest.raises(SetupError, match=message):
        run(*server.flags, "--limit", "1", "-o", "out")
    assert not (tmp_path / "out" / "metrics.json").exists()


def test_answers_of_other_models_settings_or_data_are_not_mixed(server, tmp_path):
    run(*server.flags, "-o", "out")
    before = (tmp_path / "out" / "answers.jsonl").read_bytes()
    changes = {"--model=other": "model of actor was adder, is now other", "--n=2": "n was 1", "--alone": "team was"}
    for flag, message in changes.items():
        with pytest.raises(InputError, match=message):
            run(*server.flags, "-o", "out", flag)
    write_rows([("1+1", 3)])
    with pytest.raises(InputError, match="suite sums was"):
        run(*server.flags, "-o", "out")
    assert (tmp_path / "out" / "answers.jsonl").read_bytes() == before


def test_a_folder_takes_one_evaluation_at_a_time(tmp_path):
    with claimed(tmp_path, {}), pytest.raises(InputError, match="another evaluation"), claimed(tmp_path, {}):
        pass


def test_verifier_errors_are_left_out_and_fail_the_command(server, tmp_path):
    write_rows([("1+1", "2"), ("2+2", "crash")])
    result = run(*server.flags, "-o", "out")
    assert (result.exit_code, saved(tmp_path / "out")["accuracy"], saved(tmp_path / "out")["errors"]) == (1, 1, 1)
    assert "1 answers could not be judged" in result.stderr and "the judge is down" in result.stderr


def test_a_judges_cap_ends_the_command_and_the_next_goes_on(server, tmp_path):
    task = json.loads((tmp_path / "task.yaml").read_text())
    task["environment"]["verifier"] = {"name": "judge", "rubric": ['Holds "5"'], "max_calls": 3}
    (tmp_path / "task.yaml").write_text(json.dumps(task))
    with judge_variables():
        with pytest.raises(ProviderError, match="max_calls"):
            run(*server.flags, "-o", "out", "--batch-size", "1")
        assert run(*server.flags, "-o", "out").exit_code == 0
    assert saved(tmp_path / "out")["accuracy"] == 0.25


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--suite", "sum"], "Did you mean 'sums'"),
        (["--n", "2", "--temperature", "0"], "temperature 0"),
        (["--endpoint", "localhost:8000"], "must start with http"),
        (["--model", "./nowhere"], "no such model folder"),
        (["--model", "."], "holds no model"),
    ],
)
def test_mistakes_are_explained(flags, message):
    with pytest.raises(InputError, match=message):
        run(*flags)


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_any_form_of_the_base_url(path):
    assert chat_url(f"http://127.0.0.1:1{path}") == "http://127.0.0.1:1/v1/chat/completions"


def test_models_are_found_in_runs_and_checkpoints(tmp_path):
    for folder in ("run/final/a", "run/final/b", "step/model"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "config.json").write_text("{}")
    by_role = {role: str(tmp_path / "run" / "final" / role) for role in "ab"}
    assert find_models("run", "ab") == find_models("run/final/{role}", "ab") == by_role
    assert find_models("step", "ab") == dict.fromkeys("ab", str(tmp_path / "step" / "model"))
    assert find_models("someone/model", "a") == {"a": "someone/model"}
    with pytest.raises(InputError, match="one for each of a, c"):
        find_models("run", "ac")


def test_a_run_s_own_models_without_ray_or_deepspeed(tmp_path):
    from support.tiny_model import make_tiny_model

    for seed, role in enumerate(("reasoner", "actor")):
        make_tiny_model(tmp_path / "run" / "final" / role, seed=seed)
    flags = ["--model", "run", "--max-len", "100", "--n", "3", "-o", "out"]
    command = [sys.executable, "-X", "importtime", "-m", "c3.cli", "eval", "--task", "task.yaml", *flags]
    result = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "HF_HUB_OFFLINE": "1"})
    assert result.returncode == 0, result.stderr[-2000:]
    imported = set(re.findall(r"\| +(\w+)$", result.stderr, re.MULTILINE))
    assert imported & {"torch", "ray", "deepspeed"} == {"torch"}
    assert (saved(tmp_path / "out")["questions"], saved(tmp_path / "out")["too_long"]) == (3, 1)
    assert len((tmp_path / "out" / "answers.jsonl").read_text().splitlines()) == 6

    make_tiny_model(tmp_path / "run" / "final" / "actor", seed=5)
    with pytest.raises(InputError, match="model of actor was"):
        run(*flags)


def test_another_data_file_and_a_reward_file_in_openrlhf_s_convention(server, tmp_path):
    (tmp_path / "more.csv").write_text("question,answer\n1+2,3\n")
    (tmp_path / "half.py").write_text("def reward_func(queries, prompts, labels, **_):\n    return {'rewards': 0.5}\n")
    task = json.loads((tmp_path / "task.yaml").read_text())
    task["trainer"]["reward.remote_url"] = "half.py"
    (tmp_path / "task.yaml").write_text(json.dumps(task))
    run(*server.flags, "--dataset", "more.csv", "-o", "out")
    assert saved(tmp_path / "out")["eval/more/reward_mean"] == 0.5


def change_task(**settings):
    task = json.loads(Path("task.yaml").read_text())
    Path("task.yaml").write_text(json.dumps(task | {"trainer": task["trainer"] | settings}))


def test_an_endpoint_gets_each_role_s_template_arguments_and_they_belong_to_the_folder(server, tmp_path):
    change_task(chat_template_kwargs={"enable_thinking": False})
    (tmp_path / "roles.json").write_text(
        json.dumps([DUO[0] | {"chat_template_kwargs": {"enable_thinking": True}}, DUO[1]])
    )
    run(*server.flags, "--model", "{role}", "-o", "out")
    thinking = {(seen["model"], seen["chat_template_kwargs"]["enable_thinking"]) for seen in server.seen}
    assert thinking == {("reasoner", True), ("actor", False)}
    change_task(stop=["5"])
    with pytest.raises(InputError, match="other settings"):
        run(*server.flags, "--model", "{role}", "-o", "out")


def test_a_local_model_gets_the_task_s_template_and_stop_strings(tmp_path):
    from support.tiny_model import make_tiny_model

    make_tiny_model(tmp_path / "model")
    (tmp_path / "base.jinja").write_text("{{ messages[-1].content }}{{ padding_text }}")
    (tmp_path / "judge.py").write_text("def judge(row, response):\n    return float(len(response))\n")
    stop = list(string.ascii_letters)
    change_task(chat_template="base.jinja", chat_template_kwargs={"padding_text": "-" * 60}, stop=stop)
    run("--model", "model", "--alone", "--max-len", "150", "--n", "8", "--temperature", "1", "-o", "out")
    # With the model's own template, or with no padding, the long question would fit.
    assert saved(tmp_path / "out")["too_long"] == 1
    trees = map(json.loads, (tmp_path / "out" / "answers.jsonl").read_text().splitlines())
    texts = [node["text"] for tree in trees for node in tree["nodes"]]
    assert any(text[-1:] in stop for text in texts) and not any(set(text[:-1]) & set(stop) for text in texts)


def refusal(message, param=None, code=None):
    return 400, json.dumps(
        {"error": {"message": message, "type": "invalid_request_error", "param": param, "code": code}}
    )


def reply(finish_reason, usage=None, **message):
    return 200, json.dumps({"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage})


def test_a_reasoning_model_s_limit_is_renamed_and_its_sampling_fields_can_be_omitted(server, tmp_path):
    rename = refusal("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", "max_tokens")
    server.faults += [rename, refusal("Unsupported value: 'temperature' does not support 0.", "temperature")]
    with pytest.raises(SetupError, match="pass --omit temperature"):
        run(*server.flags, "--alone", "--limit", "1")
    server.seen.clear()
    server.faults += [rename]
    run(*server.flags, "--alone", "--omit", "temperature", "--omit", "top-p", "-o", "out")
    assert [seen.get("max_completion_tokens") for seen in server.seen] == [None, 6, 6, 6, 6]
    assert not {"max_tokens", "temperature", "top_p"} & server.seen[-1].keys()
    assert saved(tmp_path / "out")["accuracy"] == 0.75
    with pytest.raises(InputError, match="omit was"):
        run(*server.flags, "--alone", "-o", "out")


def test_too_long_and_blocked_episodes_are_counted_apart_and_the_rest_go_on(server, tmp_path):
    too_long = refusal("This model's maximum context length is 64 tokens. However, your prompt has 99.", "input_tokens")
    server.faults += [
        too_long,
        None,
        reply("content_filter", content="5"),
        refusal("Filtered", "prompt", "content_filter"),
    ]
    result = run(*server.flags, "--batch-size", "1", "-o", "out")
    figures = [saved(tmp_path / "out")[key] for key in ("too_long", "blocked", "errors", "response_length_mean")]
    assert (result.exit_code, figures, len(server.seen)) == (0, [1, 2, 0, 3], 6)
    assert "refused 1 episodes as too long, and blocked 2" in result.stderr
    run(*server.flags, "-o", "out")
    assert [saved(tmp_path / "out")[key] for key in ("too_long", "blocked", "accuracy")] == [0, 0, 0.75]
    server.faults += [too_long]
    assert run(*server.flags, "--limit", "1").exit_code == 1


def test_an_endpoint_s_thinking_is_saved_and_not_judged(server, tmp_path):
    (tmp_path / "judge.py").write_text("def judge(row, response, answer):\n    return answer == str(row['answer'])\n")
    server.faults += [
        reply("stop", reasoning="One and one", content="2"),
        reply("length", reasoning_content="5", content=None),
        reply("length", {"completion_tokens_details": {"reasoning_tokens": 6}}, content=""),
        reply("length", content="100"),
    ]
    result = run(*server.flags, "--alone", "--thinking-opened", "-o", "out")
    trees = map(json.loads, (tmp_path / "out" / "answers.jsonl").read_text().splitlines())
    assert [tree["nodes"][0]["text"] for tree in trees][:2] == ["<think>\nOne and one\n</think>\n\n2", "<think>\n5"]
    assert [saved(tmp_path / "out")[key] for key in ("accuracy", "thinking_cut_rate")] == [0.25, 0.75]
    assert result.stderr.count("thinking and no answer") == 1


@pytest.mark.parametrize(("shares", "context"), [(False, "Plan"), (True, "<\u200bthink>\nWhy\n<\u200b/think>\n\nPlan")])
def test_the_task_says_whether_teammates_read_thinking(server, shares, context):
    change_task(share_thinking=shares)
    server.faults += [reply("stop", reasoning="Why", content="Plan")]
    run(*server.flags, "--limit", "1")
    assert server.seen[1]["messages"][1]["content"].endswith(f"Context:\n{context}")
