"""`c3 router` with a full queue, and with scripts that nobody waits for any more."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from c3.sandbox import remote
from c3.verifiers.code import CodeVerifier
from support.code_rows import DOUBLE, stdio_row
from support.faulty_verifiers import is_gone, wait_until
from support.provider_standins import E2BStandIn
from support.reward_server import SLEEPER, running_service


def batch(*scripts):
    return {"scripts": scripts, "languages": ["python"] * len(scripts), "timeout": 600, "request_timeout": 600}


def texts(router, *scripts, **headers):
    reply = httpx.post(f"{router.url}/execute_batch", json=batch(*scripts), headers=headers, timeout=120)
    return reply.text[0], [item["text"] for item in reply.json()]


@pytest.mark.slow
def test_a_full_queue_is_waited_for_and_a_hang_up_ends_the_scripts_in_it(monkeypatch):
    monkeypatch.setattr(remote, "ATTEMPTS_WHEN_RATE_LIMITED", 1)
    flags = ("--max-num-sandboxes", "2", "--max-queue", "20")
    with running_service("router", "--port", "0", *flags) as router, ThreadPoolExecutor(1) as threads:
        with router.begin_post("/execute_batch", batch(*[SLEEPER] * 20)):
            wait_until(lambda: len(router.sleepers()) == 2)
            sleepers = router.sleepers()
            assert httpx.post(f"{router.url}/execute_batch", json=batch("1")).status_code == 429
            verdict = threads.submit(CodeVerifier(router_url=router.url).verify, stdio_row(), DOUBLE)
            wait_until(lambda: verdict.done() or router.metric('c3_refusals_total{code="429"}') > 2)
        assert verdict.result().reward == 1
        nap = "import time; time.sleep(0.2); 7"
        assert texts(router, nap, nap, **{"X-C3-Heartbeat": "0.05"}) == (" ", ["7", "7"])
        wait_until(lambda: all(map(is_gone, sleepers)) and router.metric('c3_scripts_total{outcome="abandoned"}') == 2)
        assert not router.sleepers()


@pytest.mark.slow
def test_sigterm_ends_the_router_and_its_programs():
    with running_service("router", "--port", "0") as router:
        with router.begin_post("/execute_batch", batch(SLEEPER)) as waiting:
            wait_until(router.sleepers)
            (sleeper,) = router.sleepers()
            router.process.terminate()
            assert router.process.wait(60) == 0
            assert waiting.recv(12) == b"HTTP/1.1 503"
        wait_until(lambda: is_gone(sleeper))


@pytest.mark.slow
def test_a_hang_up_stops_the_rented_machine(monkeypatch):
    with E2BStandIn() as cloud:
        for name, value in cloud.environment.items():
            monkeypatch.setenv(name, value)
        with running_service("router", "--port", "0", "--provider", "e2b", "--max-num-sandboxes", "1") as router:
            before = cloud.calls.count("execute")
            with router.begin_post("/execute_batch", batch(SLEEPER)):
                wait_until(lambda: cloud.calls.count("execute") > before)
            wait_until(lambda: not cloud.running)
            assert texts(router, "6 * 7")[1] == ["42"]
        assert not cloud.running
