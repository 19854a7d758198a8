"""Users' async rewards share workers, and keep the limits that a worker of their own would give them."""

import os
import signal

import pytest

from c3.rewards.pool import VerifierPool
from support.async_rewards import arrived, awaiting, meeting
from support.faulty_verifiers import acting, is_gone, wait_until, written_pid

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def pool():
    with VerifierPool(2) as shared_pool:
        yield shared_pool


def test_hundreds_wait_at_once_on_one_loop_and_hold_up_nothing(pool, tmp_path):
    held = pool.submit(meeting(tmp_path, 256, timeout=100))
    wait_until(lambda: len(arrived(tmp_path)) == 256)
    assert pool.score([acting("")])[0].reward == 1
    (tmp_path / "release").touch()
    assert {verdict.reward for verdict in held.result()} == {1}


def test_concurrency_is_a_limit_and_cancelling_reaches_the_coroutine(pool, tmp_path):
    held = pool.submit(meeting(tmp_path, 9, concurrency=3, timeout=100))
    wait_until(lambda: len(arrived(tmp_path)) >= 3)
    held.cancel()
    wait_until((tmp_path / "cancelled").exists)
    assert pool.score([awaiting("", concurrency=3, timeout=100)])[0].reward == 1
    assert len(arrived(tmp_path)) == 3


@pytest.mark.parametrize(
    ("response", "options", "status", "words"),
    [
        ("spin in a task", {"timeout": 0.2}, "timeout", "CPU time"),
        ("never", {"timeout": 0.2}, "error", "hung"),
        ("raise", {}, "error", "KeyError: 'a bug'"),
        ("cancel", {}, "error", "cancelled"),
        ("nan", {}, "error", "finite"),
        ("die", {}, "error", "signal 9"),
        pytest.param("hoard", {"memory_mb": 50}, "malformed", "50 MB", marks=slow),
        pytest.param("spin in a thread", {"timeout": 0.5}, "timeout", "CPU time", marks=slow),
        pytest.param("sleep", {"timeout": 0.5}, "error", "hung", marks=slow),
    ],
)
def test_one_calls_fault_costs_the_others_nothing(pool, tmp_path, response, options, status, words):
    others = [awaiting("", {"reward": number, "pause": 0.02}, **options) for number in range(8)]
    faulty = awaiting(response, {"marker": tmp_path / "marker", "seconds": 1000}, **options)
    verdicts = pool.score([*others[:4], faulty, *others[4:]])
    verdict = verdicts.pop(4)
    assert (verdict.status, words in verdict.detail) == (status, True), verdict
    assert [verdict.reward for verdict in verdicts] == list(range(8))


def test_calls_survive_a_killed_worker(pool, tmp_path):
    held = pool.submit(meeting(tmp_path, 8, timeout=100))
    worker = written_pid(tmp_path / "arrived" / "0")
    assert worker in pool.worker_pids()
    os.kill(worker, signal.SIGKILL)
    (tmp_path / "release").touch()
    assert {verdict.reward for verdict in held.result()} == {1}


def test_a_function_that_blocks_still_uses_every_worker(pool, tmp_path):
    calls = [awaiting("wait for release", {"marker": tmp_path / str(n)}, timeout=99) for n in range(4)]
    held = pool.submit(calls)
    wait_until(lambda: len(list(tmp_path.iterdir())) >= 2)
    assert len({written_pid(marker) for marker in tmp_path.iterdir()}) == 2
    (tmp_path / "release").touch()
    assert [verdict.reward for verdict in held.result()] == [1] * 4


def test_an_async_reward_func(pool):
    (verdict,) = pool.score([awaiting("four", name="reward_func")])
    assert (verdict.reward, verdict.info) == (1, {"extra_logs": {"length": 4}})


def test_closing_ends_calls_and_workers(tmp_path):
    with VerifierPool(1) as pool:
        held = pool.submit(meeting(tmp_path, 4))
        worker = written_pid(tmp_path / "arrived" / "0")
    assert {verdict.status for verdict in held.result()} == {"error"}
    wait_until(lambda: is_gone(worker))
