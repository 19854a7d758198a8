"""`c3 serve` and its client, with slow answers, clients that leave or stall, and a signal."""

import contextlib
import json
import select
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from c3.rewards.client import HttpScorer
from c3.rewards.scorer import ScoreRequest
from c3.services.uploads import LARGEST_BODIES_AT_ONCE
from c3.verifiers.base import VerifierSpec
from support.code_rows import DOUBLE, fenced, stdio_row
from support.faulty_verifiers import acting, is_gone, wait_until, written_pid
from support.reward_server import SLEEPER, post_head, reward_server

ACT = acting("").verifiers[0].name
MB = 1 << 20
SLEEPING = {"verifier": "code", "row": stdio_row(time_limit=300), "response": fenced(SLEEPER)}


@pytest.fixture(scope="module")
def shared_server():
    with reward_server("--verifier", ACT, "--max-body-mb", "1", "--max-queue", "64", "--stall-seconds", "1") as server:
        yield server


@pytest.fixture
def server(shared_server):
    yield shared_server
    wait_until(lambda: shared_server.metric("c3_queue_depth") == 0 and not shared_server.sleepers())


def program(response, row):
    return ScoreRequest((VerifierSpec("code"),), row, response)


@pytest.mark.slow
def test_four_sleepers_among_64_cost_only_their_own_verdicts(server):
    row = stdio_row([(f"{number}\n", f"{2 * number}\n") for number in range(10)], time_limit=0.5)
    requests = [program(fenced("import time; time.sleep(999)"), row)] * 4 + [program(DOUBLE, row)] * 60
    with HttpScorer(server.url, timeout=1, patience=0) as scorer:
        scorer.check()
        assert [verdict.status for verdict in scorer.score(requests)] == ["timeout"] * 4 + ["correct"] * 60


def test_waiting_in_the_queue_or_for_a_place_in_it_is_no_error(server, tmp_path):
    held = [acting("wait for release", {"marker": str(tmp_path / "pid")})] * 80
    with HttpScorer(server.url, timeout=1, patience=0) as scorer, ThreadPoolExecutor(2) as threads:
        scorer.check()
        verdicts = threads.submit(scorer.score, held)
        wait_until(lambda: server.metric("c3_queue_depth") == 64)
        checked = threads.submit(scorer.check, [acting("")])
        time.sleep(2.2)  # Longer than two tries of the client's.
        (tmp_path / "release").touch()
        assert [verdict.reward for verdict in verdicts.result()] == [1] * 80
        checked.result()
    assert server.metric('c3_refusals_total{code="429"}') > 0


def test_quick_batches_pass_sleepers_and_a_hang_up_ends_those(server):
    with server.begin_post("/score", {"requests": [SLEEPING] * 63}):
        wait_until(lambda: len(server.sleepers()) == 2)
        sleepers = server.sleepers()
        with HttpScorer(server.url) as scorer:
            scorer.check()
            quick = [program(DOUBLE, stdio_row()), acting("")] * 2  # More than the queue has room for.
            assert [verdict.reward for verdict in scorer.score(quick)] == [1] * 4
        same_client = {"requests": [{**SLEEPING, "response": DOUBLE}]}
        reply = httpx.post(f"{server.url}/score", json=same_client, trust_env=False, timeout=120)
        assert reply.json()["verdicts"][0]["status"] == "correct"
        assert server.sleepers() == sleepers
    wait_until(lambda: all(map(is_gone, sleepers)))


def test_a_stock_client_that_times_out_stops_a_verifier_that_spins(server, tmp_path):
    body = {"query": ["spin"], "prompts": [""], "labels": [json.dumps({"marker": str(tmp_path / "pid")})]}
    before = server.metric("c3_abandoned_requests_total")
    with server.begin_post("/get_reward", body):
        worker = psutil.Process(written_pid(tmp_path / "pid"))
        seconds = [worker.cpu_times().user]
    with contextlib.suppress(psutil.NoSuchProcess):
        while not is_gone(worker.pid):
            seconds.append(worker.cpu_times().user)
            time.sleep(0.02)
    assert seconds[-1] - seconds[0] < 5  # Its deadline is 10 s of CPU time.
    assert server.metric("c3_abandoned_requests_total") == before + 1


def test_closing_the_client_ends_its_programs(server):
    with ThreadPoolExecutor(1) as threads:
        with HttpScorer(server.url, timeout=2) as scorer:
            verdicts = threads.submit(scorer.score, [program(SLEEPING["response"], SLEEPING["row"])])
            wait_until(server.sleepers)
        assert verdicts.result()[0].status == "error"
    wait_until(lambda: not server.sleepers())


def test_a_server_that_hangs_in_mid_reply_is_found(server, tmp_path):
    held = acting("wait for release", {"marker": str(tmp_path / "pid")})
    with HttpScorer(server.url, timeout=0.3, patience=0) as scorer, ThreadPoolExecutor(1) as threads:
        verdicts = threads.submit(scorer.score, [held])
        written_pid(tmp_path / "pid")
        time.sleep(0.2)  # Heartbeats have begun.
        server.process.send_signal(signal.SIGSTOP)
        try:
            assert "ReadTimeout" in verdicts.result(120)[0].detail
        finally:
            server.process.send_signal(signal.SIGCONT)


def test_connections_that_stall_or_trickle_are_ended(server):
    head = post_head("/score", MB)
    refused = post_head("/score", 2 * MB)
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(server.connect(data)) for data in (b"", head[:20], head + b"{")]
        trickling = [stack.enter_context(server.connect(data)) for data in (head[:-4], head, refused)]

        def trickle():
            for connection in list(trickling):
                try:
                    connection.send(b"0")
                except ConnectionError:
                    trickling.remove(connection)
            return not trickling

        wait_until(trickle)
        assert [connection.makefile("rb").read()[:12] for connection in silent] == [b"", b"", b"HTTP/1.1 408"]
    assert server.metric("c3_upload_bytes") == 0


def test_uploads_share_a_bounded_memory_and_a_client_tries_again(server):
    with contextlib.ExitStack() as stack:
        stalled = []
        for _ in range(2 * LARGEST_BODIES_AT_ONCE):
            stalled.append(stack.enter_context(server.connect(post_head("/score", MB) + b" " * (MB - 1))))
            assert server.metric("c3_upload_bytes") <= LARGEST_BODIES_AT_ONCE * MB
        wait_until(lambda: len(select.select(stalled, [], [], 0)[0]) >= LARGEST_BODIES_AT_ONCE)
        with HttpScorer(server.url) as scorer:
            assert scorer.score([acting("x" * (MB // 2))])[0].reward == 1
        assert {connection.recv(12) for connection in stalled} <= {b"HTTP/1.1 408", b"HTTP/1.1 429"}


@pytest.mark.slow
def test_sigterm_ends_the_server_and_its_clients_go_elsewhere(server, tmp_path):
    held = acting("wait for release", {"marker": str(tmp_path / "pid")})
    stock = {"query": [SLEEPING["response"]], "prompts": [""], "labels": [{**SLEEPING["row"], "verifier": "code"}]}
    with (
        reward_server("--verifier", ACT) as first,
        HttpScorer([first.url, server.url], patience=0) as scorer,
        ThreadPoolExecutor(1) as threads,
        first.begin_post("/get_reward", stock) as waiting,
        first.connect(post_head("/score", MB)),
    ):
        verdicts = threads.submit(scorer.score, [held])
        worker = written_pid(tmp_path / "pid")
        wait_until(first.sleepers)
        descendants = [process.pid for process in psutil.Process(first.process.pid).children(recursive=True)]
        assert worker in descendants
        first.process.terminate()
        assert first.process.wait(25) == 0  # Less than the upload may stall.
        assert waiting.recv(12) == b"HTTP/1.1 503"
        wait_until(lambda: all(map(is_gone, descendants)))
        (tmp_path / "release").touch()
        assert verdicts.result()[0].reward == 1
