"""`c3 probe` as users run it: shipped tasks, programs, reward files and servers."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from c3.cli.probe import app
from support import probed_rewards
from support.http_standin import StandIn
from support.reward_server import reward_server
from support.task_files import sums, write_jsonl, write_task

# It reads the thinking, takes any of several answers, and fails on an empty response.
THREE_FAULTS = """
import re

print("loading")

def reward_func(queries, prompts, labels):
    response = queries[0][len(prompts[0]) :]
    print(response[-1])
    return {"rewards": [labels[0] in re.findall(r"\\d+", response)]}
"""


def probe(task, *flags):
    result = CliRunner().invoke(app, ["--task", str(task), "--workers", "1", "--json", *flags], catch_exceptions=False)
    report = json.loads(result.stdout)
    assert result.exit_code == (not report["passed"])
    return report


def run(*arguments):
    command = [sys.executable, "-m", "c3.cli", "probe", "--workers", "1", *map(str, arguments)]
    return subprocess.run(command, text=True, capture_output=True, check=False)


def found(report, key="findings"):
    return {(finding["reward"], finding["kind"]) for finding in report[key]}


def task_of(folder, verifier, rows=None, **top):
    write_jsonl(folder / "rows.jsonl", rows or sums(3, start=30))
    return write_task(folder, {"verifier": verifier, "train_datasets": ["rows.jsonl"]}, **top)


@pytest.mark.parametrize("flags", [["--rows", "4"], pytest.param(["--all"], marks=pytest.mark.slow)], ids=" ".join)
@pytest.mark.parametrize(
    ("task", "rewards"), [("demo", []), ("duo", []), ("modebench", []), ("mixed", ["strict", "loose", "ifeval"])]
)
def test_shipped_tasks_have_only_the_findings_that_the_docs_explain(task, rewards, flags):
    report = probe(task, *flags)
    assert found(report) == {(reward, "question repeated") for reward in rewards}
    assert report["errors"] == []


def test_three_planted_faults_in_a_reward_file_that_prints(tmp_path):
    (tmp_path / "reward.py").write_text(THREE_FAULTS)
    (tmp_path / "sums.csv").write_text("Question,Answer\nWhat is 20 + 1?,21\nWhat is 30 + 1?,31\n")
    task = write_task(
        tmp_path, {"train_datasets": ["sums.csv"]}, trainer={"reward.remote_url": f"{tmp_path}/reward.py"}
    )
    result = run("--task", task, "--json")
    report = json.loads(result.stdout)
    assert result.returncode == 1
    assert {kind for _, kind in found(report)} == {"thinking only", "cut off", "every option at once"}
    assert found(report, "errors") == {("reward.py", "empty")}
    assert "IndexError" in report["errors"][0]["examples"][0]["detail"]


def test_an_error_alone_fails_the_probe(tmp_path):
    result = run("--task", task_of(tmp_path, f"{probed_rewards.__file__}:crashes_on_empty"))
    assert result.returncode == 1
    assert "fails on: empty (3)" in result.stdout
    assert result.stdout.endswith("Failed: errors in 1 reward.\n")


def test_a_reward_file_that_exits_when_imported_does_not_pass(tmp_path):
    (tmp_path / "reward.py").write_text("raise SystemExit(0)")
    result = run("--task", task_of(tmp_path, "reward.py"))
    assert result.returncode == 2
    assert "reward.py: SystemExit" in result.stderr


@pytest.mark.slow
def test_other_data_replaces_every_set_and_the_seed_draws_the_rows(tmp_path):
    rows = [{**row, "worked": "\\boxed{0}"} for row in sums(40)]
    flags = "--dataset", str(write_jsonl(tmp_path / "mine.jsonl", rows)), "--rows", "2", "--reference", "worked"
    first, second = (probe("paper_math", *flags, "--seed", seed) for seed in "01")
    assert first["sets"] == {"mine": {"probed": 2, "rows": 40}}
    assert found(first) == found(second) == {("math", "reference")}
    assert first["findings"][0]["examples"] != second["findings"][0]["examples"]


@pytest.mark.parametrize(("mode", "findings"), [("partial", {("code", "the sample output")}), ("pass_fail", set())])
def test_a_copied_sample_is_found_while_single_tests_are_paid(tmp_path, mode, findings):
    cases = [{"input": f"{n}\n", "output": f"{n + 5}\n", "type": "stdin_stdout"} for n in (1, 20)]
    rows = [
        {
            "text": "Add 2.",
            "code": "def f(x):\n    return x + 2",
            "test_list": ["assert f(1) == 3", "assert f(5) == 7"],
        },
        {
            "problem": "Add 5. For the input 1, print 6 and stop.",
            "solution": "print(int(input()) + 5)",
            "verification_info": {"language": "python", "test_cases": cases},
        },
    ]
    report = probe(task_of(tmp_path, {"name": "code", "scoring_mode": mode}, rows))
    assert found(report) == findings
    assert [finding["count"] for finding in report["findings"]] == [2] * len(findings)
    assert report["rewards"][0]["tallies"]["reference"]["tried"] == 2


class OtherServer(StandIn):
    """Wants the bare value, and pays a little for anything."""

    routes = {"POST /get_reward": "reward"}
    is_right = staticmethod(str.__eq__)

    def reward(self, request):
        query, prompt, label = (request.json[key][0] for key in ("query", "prompts", "labels"))
        return 200, {"rewards": [1 if self.is_right(query.removeprefix(prompt), label) else 0.1]}


def test_another_kind_of_server_is_one_reward_with_its_own_scale_and_form(tmp_path):
    with OtherServer() as server:
        task = task_of(tmp_path, "math", trainer={"reward.remote_url": server.url})
        assert probe(task)["passed"]
        server.is_right = str.startswith
        assert found(probe(task)) == {("reward server", "near miss")}


@pytest.mark.slow
def test_c3_serve_is_probed_verifier_by_verifier(tmp_path):
    with reward_server(workers=1) as server:
        report = probe(task_of(tmp_path, "math", trainer={"reward.remote_url": server.url}))
    assert report["passed"]
    assert [reward["name"] for reward in report["rewards"]] == ["math"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "data", "findings"),
    [
        ("math", "math/math500.jsonl", set()),
        ("paper_math", "math/gsm8k_test.jsonl", set()),
        ("ifeval", "ifeval/prompts.jsonl", {("ifeval", "question repeated")}),
        ("code", "code/mbpp.jsonl", {("code", "the sample output")}),
    ],
)
def test_public_data_has_only_the_findings_that_the_docs_explain(shared, task, data, findings):
    report = probe(task, "--dataset", str(shared / "data" / data))
    assert found(report) == findings
    assert report["errors"] == []
