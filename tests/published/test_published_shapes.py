"""Each published shape goes from a file to rewards, with no edit and no flag."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from c3.cli.main import app
from c3.data.task_data import load_task_data
from c3.rewards.pool import VerifierPool
from c3.rewards.scorer import ScoreRequest
from c3.tasks.loading import load_task
from support.judge_standin import judge_variables
from support.shapes import all_shapes, save_rows
from support.shapes_math import MIXED_VERL
from support.tiny_model import make_tiny_model
from support.training import train

each_shape = pytest.mark.parametrize("shape", all_shapes(), ids=lambda shape: shape.name)


@pytest.fixture(scope="module", autouse=True)
def judge():
    with judge_variables():
        yield


@pytest.fixture(scope="module")
def pool():
    with VerifierPool(1) as pool:
        yield pool


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("tiny"))


def c3(*arguments):
    done = subprocess.run([sys.executable, "-m", "c3.cli", *map(str, arguments)], text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def init(shape, folder, *flags):
    data = save_rows(shape.rows, folder / f"rows{shape.suffix}")
    result = CliRunner().invoke(
        app, ["init", str(data), "-o", str(folder / "task.yaml"), *flags], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return folder / "task.yaml"


@each_shape
def test_the_task_from_init_poses_the_rows_and_pays_only_right_answers(shape, tmp_path, pool):
    task = load_task(init(shape, tmp_path))
    task.environment.eval_suites.clear()
    data = load_task_data(task)
    (questions,) = data.train.values()
    assert (data.warnings, {spec.name for spec in data.verifiers}) == ([], shape.verifiers)
    assert [text for text in shape.shown if text not in questions[0].text] == []
    assert [text for text in shape.hidden if text in questions[0].text] == []
    for responses, reward in ((shape.right, 1), (shape.wrong, 0)):
        pairs = zip(questions, responses, strict=True)
        verdicts = pool.score([ScoreRequest(one.verifiers, one.row, response, one.text) for one, response in pairs])
        assert [verdict.reward for verdict in verdicts] == [reward] * len(questions), verdicts


@pytest.mark.slow
@each_shape
def test_probe_passes_and_score_takes_the_same_rows(shape, tmp_path):
    c3("probe", "--task", init(shape, tmp_path))
    pairs = zip(shape.rows * 2, shape.right + shape.wrong, strict=True)
    file = save_rows([{**row, "response": response} for row, response in pairs], tmp_path / f"answers{shape.suffix}")
    rewards = [json.loads(line)["reward"] for line in c3("score", file).splitlines()]
    assert rewards == [1] * len(shape.rows) + [0] * len(shape.rows)


@pytest.mark.slow
@each_shape
def test_the_task_trains(shape, tmp_path, tiny):
    run = train(init(shape, tmp_path, "--model", tiny), tmp_path / "run", "--max_steps", 2)
    steps = [row for row in run.metrics if "reward_mean" in row]
    assert [(step["step"], step["verifier_error_rate"]) for step in steps] == [(1, 0), (2, 0)]
    if shape is MIXED_VERL:
        assert {f"source/{name}/accuracy" for name in ("openai_gsm8k", "taco", "ifeval")} <= steps[0].keys()
