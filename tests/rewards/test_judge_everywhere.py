"""The judge behind each way of scoring: calls in flight, one cap, and nobody else's URL."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from c3.errors import InputError, SetupError
from c3.rewards.catalog import Catalog
from c3.rewards.client import HttpScorer
from c3.rewards.pool import VerifierPool
from c3.rewards.scorer import ScoreRequest
from c3.rewards.trl import RewardFunction
from c3.verifiers.base import VerifierSpec
from c3.verifiers.registry import parse_verifiers
from support.faulty_verifiers import acting, wait_until
from support.judge_standin import MODEL, Judge, judge_variables
from support.reward_server import reward_server
from support.shapes_judged import SHAPES
from support.training import train, write_task

MOSS = {"prompt": "Name a plant.", "rubrics": [{"criterion": 'Names "moss"', "points": 5}]}
ANSWERS = [f"{'moss' if number % 2 else 'fern'} {number}" for number in range(256)]
REWARDS = [0, 1] * 128


def requests(judge, answers=ANSWERS, **options):
    spec = VerifierSpec("judge", {"base_url": judge.url, "model": MODEL, **options})
    return [ScoreRequest((spec,), MOSS, answer) for answer in answers]


def c3(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "c3.cli", *arguments], capture_output=True, text=True, **options)


def test_a_pool_has_256_calls_in_flight():
    with Judge(hold=256) as judge, VerifierPool(2) as pool:
        assert [verdict.reward for verdict in pool.score(requests(judge))] == REWARDS
    assert judge.most_in_flight == 256


@pytest.mark.slow
def test_cancelling_hangs_up_and_the_cap_survives_a_crash():
    with VerifierPool(2) as pool, Judge(hold=99) as judge:
        held = pool.submit(requests(judge, max_calls=10, concurrency=4))
        wait_until(lambda: judge.in_flight == 4)
        held.cancel()
        wait_until(lambda: judge.in_flight == 0)
        judge.release()
        for pid in pool.worker_pids():
            os.kill(pid, signal.SIGKILL)
        verdicts = pool.score(requests(judge, ANSWERS[:20], max_calls=10, concurrency=4))
    assert (len(judge.questions), judge.most_in_flight) == (10, 4)
    assert sum("max_calls" in verdict.detail for verdict in verdicts) == 14


def test_preflight_names_the_variables(monkeypatch):
    monkeypatch.delenv("C3_JUDGE_BASE_URL", raising=False)
    with VerifierPool(1) as pool, pytest.raises(SetupError, match="C3_JUDGE_BASE_URL"):
        pool.preflight([VerifierSpec("judge")])


@pytest.mark.parametrize("option", ["base_url", "model", "api_key_env", "cache", "max_calls", "extra_body"])
def test_rows_and_clients_set_no_option(option):
    with pytest.raises(InputError, match="only the command line"):
        Catalog().for_row({**MOSS, "verifier": {"name": "judge", option: "mine"}})


@pytest.mark.slow
def test_trl_has_256_calls_in_flight():
    with Judge(hold=256) as judge:
        reward = RewardFunction({"name": "judge", "base_url": judge.url, "model": MODEL})
        assert reward(ANSWERS, [MOSS["prompt"]] * 256, rubrics=[MOSS["rubrics"]] * 256) == REWARDS
    assert judge.most_in_flight == 256


@pytest.mark.slow
def test_c3_score_has_256_calls_in_flight():
    rows = "".join(json.dumps({**MOSS, "response": answer}) + "\n" for answer in ANSWERS)
    with Judge() as judge:
        judge.seconds = 5
        result = c3("score", "-", input=rows, env=os.environ | judge.variables)
    assert [json.loads(line)["reward"] for line in result.stdout.splitlines()] == REWARDS, result.stderr
    assert judge.most_in_flight == 256


@pytest.mark.slow
def test_c3_serve_has_256_calls_in_flight_for_answers_that_come_one_by_one(monkeypatch):
    with Judge(hold=256) as judge, ThreadPoolExecutor(256) as threads:
        for name, value in judge.variables.items():
            monkeypatch.setenv(name, value)
        with reward_server() as server, HttpScorer(server.url) as scorer:
            scorer.check()
            singles = [[ScoreRequest((VerifierSpec("judge"),), MOSS, answer)] for answer in ANSWERS]
            assert [verdict.reward for (verdict,) in threads.map(scorer.score, singles)] == REWARDS
            item = {"row": MOSS, "response": "moss", "verifier": {"name": "judge", "base_url": judge.url}}
            assert httpx.post(f"{server.url}/score", json={"requests": [item]}, trust_env=False).status_code == 422
    assert judge.most_in_flight == 256


@pytest.mark.slow
def test_ray_gives_the_judge_one_actor_and_the_drivers_variables(monkeypatch):
    from c3.rewards.ray_pool import RayScorer
    from openrlhf.cluster.local_ray import embedded_ray

    own = {"name": acting("").verifiers[0].name, "weight": 0.5}
    specs = parse_verifiers([{"name": "judge", "weight": 2}, own])
    with embedded_ray(num_cpus=0), Judge(hold=256) as judge, ThreadPoolExecutor(256) as threads:
        for name, value in judge.variables.items():  # Ray has started without them.
            monkeypatch.setenv(name, value)
        with RayScorer(2) as scorer:
            batches = threads.map(scorer.score, [[ScoreRequest(specs, MOSS, answer)] for answer in ANSWERS])
            assert [verdict.reward for (verdict,) in batches] == [2 * reward + 0.5 for reward in REWARDS]
            scorer.preflight(specs)
            assert len(scorer.describe()) == 2
    assert judge.most_in_flight == 256


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.name)
def test_init_needs_no_endpoint_and_the_probe_passes(shape, tmp_path):
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in shape.rows))
    written = c3("init", "rows.jsonl", cwd=tmp_path)
    assert written.returncode == 0, written.stderr
    (task,) = tmp_path.rglob("*.yaml")
    with judge_variables():
        probed = c3("probe", "--task", str(task))
    assert probed.returncode == 0, probed.stdout + probed.stderr


@pytest.mark.slow
def test_training_stops_at_the_cap_and_saves_no_key(tmp_path):
    from support.tiny_model import make_tiny_model

    verifier = {"name": "judge", "rubric": ['Holds "e"'], "max_calls": 40, "api_key_env": "MINE"}
    task = write_task(tmp_path, make_tiny_model(tmp_path / "model"), rows=34, environment={"verifier": verifier})
    with Judge() as judge:
        run = train(task, tmp_path / "run", env={**judge.variables, "MINE": "sk-very-secret"}, expect=1)
    assert "max_calls" in run.stdout + run.stderr
    assert len(judge.questions) == 40
    assert any(row["step"] == 2 for row in run.metrics)
    assert judge.questions[-1].headers["Authorization"] == "Bearer sk-very-secret"
    assert not any(b"sk-very-secret" in file.read_bytes() for file in run.folder.rglob("*") if file.is_file())
