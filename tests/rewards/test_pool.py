import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from c3.errors import SetupError
from c3.rewards.pool import VerifierPool
from c3.rewards.scorer import ScoreRequest
from c3.verifiers.base import VerifierSpec
from c3.verifiers.registry import parse_verifiers
from support.faulty_verifiers import acting, is_gone, wait_until, written_pid
from support.reward_server import NO_COMMA


@pytest.fixture(scope="module")
def pool():
    with VerifierPool(2) as shared_pool:
        yield shared_pool


@pytest.mark.parametrize(
    ("call", "reward", "status", "words"),
    [
        (acting("spin", timeout=0.2), 0, "timeout", "CPU time"),
        (acting("hoard", memory_mb=50), 0, "malformed", "50 MB"),
        (acting("x" * 1_000_001), 0, "malformed", "characters"),
        (acting("sleep", {"seconds": 1000}, timeout=0.1), None, "error", "hung"),
        (acting("spin", name="Delegating"), None, "error", "CPU time"),
        (acting("raise"), None, "error", "KeyError: 'a bug'"),
        (acting("nan"), None, "error", "finite"),
        (acting("nan", name="Delegating"), None, "error", "nan"),
        (acting("", name="absent"), None, "error", "no function"),
        (acting("", {"unsendable": lambda: 0}), None, "error", "cannot be sent"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_answers_faults_score_zero_and_ours_score_nothing(pool, call, reward, status, words):
    before, verdict, after = pool.score([acting("", {"reward": 2}), call, acting("", {"reward": 3})])
    assert (verdict.reward, verdict.status) == (reward, status)
    assert words in verdict.detail
    assert (before.reward, after.reward) == (2, 3)


def test_a_call_lost_to_a_crash_is_retried_once(pool, tmp_path):
    once, always = pool.score(
        [acting("die once", {"marker": tmp_path / "a"}), acting("die", {"marker": tmp_path / "b"})]
    )
    assert once.reward == 1
    assert always.status == "error"
    assert "signal 9" in always.detail
    assert (tmp_path / "b").read_text() == "xx"


def test_workers_killed_while_they_load_do_not_use_up_the_retry(pool, tmp_path):
    (tmp_path / "slow_start.py").write_text(
        "import os, pathlib\n"
        "deaths = pathlib.Path(__file__).with_name('deaths')\n"
        "if not deaths.exists() or deaths.stat().st_size < 8:\n"
        "    deaths.open('ab', 0).write(b'x')\n"
        "    os.kill(os.getpid(), 9)\n"
        "def judge(row, response): return 1"
    )
    assert pool.score([ScoreRequest((VerifierSpec(f"{tmp_path}/slow_start.py:judge"),), {}, "")])[0].reward == 1


@pytest.mark.parametrize(("then", "reward"), [("exit", 1), ("hang", None)])
def test_half_a_reply(pool, tmp_path, then, reward):
    (verdict,) = pool.score([acting("half a reply", {"marker": tmp_path / "sent", "then": then}, timeout=0.3)])
    assert verdict.reward == reward
    assert pool.score([acting("")])[0].reward == 1


def test_time_without_the_cpu_is_not_held_against_the_answer(pool):
    assert pool.score([acting("sleep", {"seconds": 1.2}, timeout=1)])[0].status == "correct"


def test_an_answers_clock_starts_when_its_judging_does(pool, tmp_path):
    held = pool.submit([acting("wait for release", {"marker": tmp_path / name}) for name in "ab"])
    assert len({written_pid(tmp_path / name) for name in "ab"}) == pool.size
    queued = pool.submit([acting("", timeout=0.2)] * 4)
    time.sleep(0.6)  # Longer than a call may hang.
    assert not queued.done()
    (tmp_path / "release").touch()
    assert [verdict.reward for verdict in held.result() + queued.result()] == [1] * 6


def test_killing_idle_workers_and_their_parent_loses_nothing(pool):
    pool.score([acting("sleep", {"seconds": 0.1})] * 2)
    workers = pool.worker_pids()
    psutil.Process(workers[0]).parent().kill()
    wait_until(lambda: all(map(is_gone, workers)))
    assert [verdict.reward for verdict in pool.score([acting("")] * 4)] == [1] * 4


def test_threads_never_get_each_others_verdicts(pool):
    def rewards(start):
        return [v.reward for v in pool.score([acting("", {"reward": start + offset}) for offset in range(5)])]

    with ThreadPoolExecutor(16) as threads:
        assert [reward for batch in threads.map(rewards, range(0, 500, 5)) for reward in batch] == list(range(500))


def test_a_forked_process_gets_its_own_workers(pool):
    pool.score([acting("")])
    workers = pool.worker_pids()

    def in_child():
        (verdict,) = pool.score([acting("pid")])
        pool.close()
        os._exit(0 if verdict.reward and verdict.reward not in workers else 1)

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join()
    assert child.exitcode == 0
    assert pool.score([acting("pid")])[0].reward in workers


def test_several_rewards_are_weighted_and_kept_apart(pool):
    own = {"name": acting("").verifiers[0].name, "label": "own", "weight": 0.5}
    specs = parse_verifiers([{"name": "ifeval", "weight": 2}, own])
    good, bad, broken = pool.score([ScoreRequest(specs, NO_COMMA, text) for text in ("tea", "a, b", "raise")])
    assert (good.reward, good.status) == (2.5, "correct")
    assert (bad.reward, bad.status, bad.info["rewards"]) == (0.5, "incorrect", {"ifeval": 0, "own": 1})
    assert bad.info["strict"] == [False]
    assert broken.reward is None


def test_preflight_names_what_is_missing(pool):
    with pytest.raises(SetupError, match="no_such_module"):
        pool.preflight([VerifierSpec("no_such_module:f")])


def test_closing_closes_verifiers_and_ends_what_they_started(tmp_path):
    with VerifierPool(1) as pool:
        (child,) = pool.score([acting("start a child", name="Delegating", closed=str(tmp_path / "closed"))])
        started = [int(child.reward), *pool.worker_pids()]
    assert (tmp_path / "closed").exists()
    wait_until(lambda: all(map(is_gone, started)))
    assert pool.score([acting("")])[0].status == "error"


def test_no_orphan_outlives_a_killed_parent(tmp_path):
    marker = tmp_path / "pid"
    program = (
        "import sys; from c3.rewards.pool import VerifierPool; from support.faulty_verifiers import acting;"
        "VerifierPool(1).score([acting('start a child'), acting('spin', {'marker': sys.argv[1]}, timeout=1000)])"
    )
    parent = subprocess.Popen([sys.executable, "-c", program, marker], cwd=Path(__file__).parents[1])
    written_pid(marker)
    descendants = [process.pid for process in psutil.Process(parent.pid).children(recursive=True)]
    assert len(descendants) == 3
    parent.send_signal(signal.SIGKILL)
    parent.wait()
    wait_until(lambda: all(map(is_gone, descendants)))
