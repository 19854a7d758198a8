"""Whole runs of an agent with a tool."""

import json
import subprocess
import sys

import pytest

from support.tiny_model import make_tiny_model
from support.training import Pause, plugin, same_weights, started, train, without_timings, write_task

pytestmark = pytest.mark.slow
CALLS = [f"<call>double({number})</call>" for number in range(4)]
UNSTEADY = '''
import random, time

def double(number: int) -> int:
    """Always the same result, after a pause that is never the same."""
    time.sleep(random.SystemRandom().random() / 5)
    return 2 * number
'''


def agent_task(folder, **settings):
    model = make_tiny_model(folder / "model", special=CALLS)
    (folder / "tool.py").write_text(UNSTEADY)
    return write_task(folder, model, environment={"tools": ["tool.py:double"], "max_turns": 3}, **settings)


def test_a_branching_agent_resumes_bit_for_bit_and_is_diagnosed(tmp_path):
    settings = {"marl_algorithm": "c3", "c3_fanout": "2,2", "rollout__batch_size": 2, "ckpt__save_steps": 1}
    task = agent_task(tmp_path, plugins=[plugin("Interrupts")], eval__steps=1, **settings)
    alone, pause = train(task, tmp_path / "alone"), Pause(tmp_path, 3)
    with started(task, tmp_path / "run", env=pause.env) as process:
        pause.reach(process)
    resumed = train(task, tmp_path / "run")
    assert "Resuming from step 2" in resumed.stdout and all(row["tools/calls"] for row in resumed.metrics[1:])
    assert without_timings(resumed.metrics) == without_timings(alone.metrics)
    assert same_weights(resumed.folder / "final", alone.folder / "final")
    assert not same_weights(resumed.folder / "final", tmp_path / "model")

    sizes = ["--questions", "2", "--candidates", "3", "--replays", "2"]
    subprocess.run([sys.executable, "-m", "c3.cli", "diagnose", resumed.folder, *sizes], check=True)
    assert "calls_mean" in json.loads((resumed.folder / "diagnostics.json").read_text())["roles"]["turn 1"]


@pytest.mark.parametrize(
    "settings",
    [
        {"algo__advantage__estimator": "gae"},
        {"algo__advantage__estimator": "rloo", "async_train": True},
        {"marl_algorithm": "mappo"},
        {"marl_algorithm": "magrpo", "magrpo_adv_unit": "per_role"},
        {"marl_algorithm": "c3", "c3_fanout": "2,1,2", "c3_credit_variant": "value_assisted"},
    ],
    ids=["gae", "async_rloo", "mappo", "magrpo", "c3_with_q"],
)
def test_every_algorithm_credits_every_turn(tmp_path, settings):
    run = train(agent_task(tmp_path, algo__kl__init_coef=0.05, **settings), tmp_path / "run")
    nodes = [node for tree in run.trees(2) for node in tree["nodes"]]
    assert {node["depth"] for node in nodes if node["credit"]} == {0, 1, 2}
    assert all(node["credit"] is not None for node in nodes)
    assert not same_weights(run.folder / "final", tmp_path / "model")
