"""`c3 diagnose`, and its agreement with real training runs."""

import json
import math
import shutil

import pytest
from typer.testing import CliRunner

from c3.cli.main import app
from c3.credit.critics import state_text
from c3.errors import InputError
from c3.evaluation.models import find_run, load_critic
from c3.mas.tree import Node, Tree
from c3.tasks.loading import load_task
from c3.tasks.settings import resolve_args
from c3.training.job import build_job
from openrlhf.run_folder.metadata import write_run
from support.scripted_team import make_question
from support.tiny_model import make_tiny_model
from support.training import read_lines, train, write_task


def c3(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def diagnosed(run):
    c3("diagnose", run, "--candidates", 3, "--replays", 2)
    return json.loads((run / "diagnostics.json").read_text())


def test_a_diamond_is_diagnosed_from_the_run_s_own_task_and_flags(tmp_path):
    model, run = make_tiny_model(tmp_path / "model"), tmp_path / "run"
    task = write_task(tmp_path / "task", model, roles="diamond")
    flags = ["--task", str(task), "--run_dir", str(run), "--marl_algorithm", "c3", "--c3_fanout", "2,1,1,2"]
    write_run(run, build_job(str(task), flags).describe({}))
    with pytest.raises(InputError, match="has not finished"):
        c3("diagnose", run)
    shutil.move(model, run / "final")
    task.unlink()

    saved = diagnosed(run)
    assert (saved["algorithm"], saved["questions"]) == ("c3", 2)
    assert list(saved["roles"]) == ["planner", "solver", "skeptic", "writer"]
    for role, figures in saved["roles"].items():
        assert figures["contexts"] == 2
        assert figures["variance"] > 0
        assert (figures["influence"] is None) == (role == "writer")
        assert 0 < figures["signal"] < 1 < figures["tokens"]
    assert math.prod(saved["advice"]["fanout"]) == 4 and saved["advice"]["settings"]


@pytest.mark.slow
def test_a_mappo_run_can_be_evaluated_and_diagnosed(tmp_path):
    model, run = make_tiny_model(tmp_path / "model"), tmp_path / "run"
    critic = {"critic__adam__lr": 0, "critic__save_value_network": True}
    task = write_task(tmp_path / "task", model, roles="duo", eval__n_samples_per_prompt=4, **critic)
    train(task, run, "--marl_algorithm", "mappo", "--train.seed", 0, "--max_steps", 2)
    c3("eval", "--task", task, "--model", run, "--dtype", "fp32", "--seed", 0, "-o", tmp_path / "eval")
    key = "eval/heldout/sampled_reward_mean"  # the tiny model's greedy answer is empty
    in_training = read_lines(run / "metrics.jsonl")[-1][key]
    alone = json.loads((tmp_path / "eval" / "metrics.json").read_text())["metrics"][key]
    assert 0 < alone == pytest.approx(in_training)
    assert diagnosed(run)["roles"]["reasoner"]["fidelity"] is not None

    # The critic did not learn, so the saved one must give the values that training saw.
    saved = read_lines(run / "rollouts" / "step_000002.jsonl")[0]
    tree = Tree(make_question(text=saved["question"]["text"]), list(map(Node.from_json, saved["nodes"])))
    value = load_critic(find_run(str(run)), resolve_args(load_task(task)))
    values = [value(state_text(tree, node)) for node in tree.nodes]
    assert values == pytest.approx([node.value for node in tree.nodes], abs=1e-4)
