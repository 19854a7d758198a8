"""The real SDKs against services that fail. A failure is retried or is an `error`, and leaves no machine running."""

import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from c3.errors import SetupError
from c3.rewards import open_r1
from c3.rewards.pool import VerifierPool
from c3.rewards.scorer import ScoreRequest
from c3.sandbox import machines, remote
from c3.verifiers.base import VerifierSpec
from c3.verifiers.code import CodeVerifier
from support.code_rows import DOUBLE, fenced, stdio_row, wait_until
from support.provider_standins import E2BStandIn, MorphStandIn

ROW = stdio_row([("1", "2")])
CLOUDS = {"e2b": E2BStandIn, "morph": MorphStandIn}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch, tmp_path):
    monkeypatch.setattr(remote, "FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def point_at(service, monkeypatch):
    for name, value in service.environment.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(params=CLOUDS)
def provider(request):
    return request.param


@pytest.fixture
def cloud(provider, monkeypatch):
    with CLOUDS[provider]() as cloud:
        point_at(cloud, monkeypatch)
        yield cloud
        assert cloud.running == {}


@pytest.fixture
def verifier(provider, cloud):
    verifier = CodeVerifier(provider=provider)
    yield verifier
    verifier.close()


@pytest.mark.parametrize("route", ["start", "execute"])
def test_passing_faults_are_retried(cloud, verifier, route):
    cloud.fail(route, 429, 500, 503, "drop", "lose")
    assert verifier.verify(ROW, DOUBLE).reward == 1
    assert cloud.calls.count(route) >= 6 and len(cloud.running) == 1


def test_rate_limits_get_more_patience_with_growing_waits(cloud, verifier, monkeypatch):
    waits = []
    monkeypatch.setattr(remote, "FIRST_WAIT_SECONDS", 1)
    monkeypatch.setattr("tenacity.nap.time", type("Clock", (), {"sleep": waits.append}))
    cloud.fail("start", *[429] * 8)
    assert verifier.verify(ROW, DOUBLE).reward == 1
    assert [int(wait) for wait in waits] == [1, 2, 4, 8, 16, 30, 30, 30]


@pytest.mark.parametrize(("route", "fault"), [("start", 503), ("start", 429), ("execute", 500), ("execute", "drop")])
def test_an_outage_is_an_error_and_then_passes(cloud, verifier, route, fault):
    cloud.fail(route, *[fault] * 100)
    verdict = verifier.verify(ROW, DOUBLE)
    assert (verdict.reward, verdict.status, cloud.running) == (None, "error", {})
    cloud.fail(route)
    assert verifier.verify(ROW, DOUBLE).reward == 1


@pytest.mark.parametrize("route", ["start", "execute"])
def test_a_hang_meets_our_deadline(cloud, verifier, monkeypatch, route):
    call = machines.Cloud.call

    def hurry_the_first(self, seconds, function, *arguments):
        first = function.__name__ == route and route not in cloud.calls
        return call(self, 0.5 if first else seconds, function, *arguments)

    monkeypatch.setattr(machines.Cloud, "call", hurry_the_first)
    cloud.fail(route, "hang")
    assert verifier.verify(ROW, DOUBLE).reward == 1
    assert (cloud.calls.count("start"), cloud.jobs) == (2, 1)


def test_a_large_job_gets_time_for_its_upload(cloud, verifier, monkeypatch):
    deadlines, call = [], machines.Cloud.call

    def note_the_deadline(self, seconds, function, *arguments):
        deadlines.extend([seconds] * (function.__name__ == "execute"))
        return call(self, seconds, function, *arguments)

    monkeypatch.setattr(machines.Cloud, "call", note_the_deadline)
    for padding in (0, 10**6):
        assert verifier.verify(stdio_row([("1" + " " * padding, "2")]), DOUBLE).reward == 1
    assert deadlines[1] > deadlines[0] + 10


def test_a_refused_key_is_not_retried(cloud, verifier):
    cloud.fail("start", 401)
    with pytest.raises(SetupError, match="refused the key in .*_API_KEY"):
        verifier.preflight()
    assert cloud.calls.count("start") == 1


def test_a_missing_key_or_package_fails_first(provider, cloud, verifier, monkeypatch):
    monkeypatch.setitem(sys.modules, {"e2b": "e2b_code_interpreter", "morph": "morphcloud.api"}[provider], None)
    with pytest.raises(SetupError, match=rf"pip install .*\[{provider}\]"):
        verifier.preflight()
    monkeypatch.delenv(f"{provider.upper()}_API_KEY")
    with pytest.raises(SetupError, match=f"{provider.upper()}_API_KEY"):
        open_r1.code_reward([DOUBLE], provider_type=provider, verification_info=[ROW["verification_info"]])
    assert cloud.calls == []


def test_machines_are_replaced_when_gone_or_old(cloud, verifier, monkeypatch):
    assert verifier.verify(ROW, DOUBLE).reward == 1
    cloud.stop(None, *cloud.running)
    assert verifier.verify(ROW, DOUBLE).reward == 1
    later = time.time() + machines.LIFETIME_SECONDS - 30
    monkeypatch.setattr(machines, "time", type("Clock", (), {"time": lambda: later}))
    cloud.fail("stop", 503)
    assert verifier.verify(ROW, DOUBLE).reward == 1
    assert (len(cloud.started), len(cloud.running)) == (3, 1)


def test_num_parallel_holds_across_workers(provider, cloud):
    request = ScoreRequest((VerifierSpec("code", {"provider": provider, "num_parallel": 1}),), ROW, DOUBLE)
    with VerifierPool(2) as pool:
        assert [verdict.reward for verdict in pool.score([request] * 4)] == [1] * 4
    assert len(cloud.started) == 1
    wait_until(lambda: not cloud.running)


@pytest.mark.parametrize("how", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)])
def test_an_interrupted_job_leaves_no_machine(provider, cloud, verifier, how):
    """After SIGKILL it is the next job on this host that stops it, or else its lifetime."""
    columns = {name: [value] for name, value in {**ROW, "time_limit": 100}.items()}
    source = f"""
import signal
from c3.rewards.open_r1 import code_reward
signal.signal(signal.SIGINT, signal.default_int_handler)
code_reward([{fenced("import time; time.sleep(100)")!r}], provider_type={provider!r}, **{columns!r})"""
    with subprocess.Popen([sys.executable, "-c", source], stderr=subprocess.PIPE) as job:
        wait_until(lambda: cloud.jobs == 2)
        job.send_signal(how)
        job.communicate(timeout=90)
    assert len(cloud.started) == 1 and len(cloud.running) == (how == signal.SIGKILL)
    if how == signal.SIGKILL:
        assert verifier.verify(ROW, DOUBLE).reward == 1
        assert (len(cloud.started), len(cloud.running)) == (2, 1)


def test_e2b_sandboxes_get_no_internet(monkeypatch):
    with E2BStandIn() as cloud:
        point_at(cloud, monkeypatch)
        verifier = CodeVerifier(provider="e2b", image="mine")
        verifier.preflight()
        verifier.close()
    assert [(one["allow_internet_access"], one["templateID"]) for one in cloud.started] == [(False, "mine")]


@pytest.mark.parametrize(("script", "blames_python"), [("exit 127", True), ("echo No space left >&2; exit 1", False)])
def test_python_is_blamed_only_for_its_own_faults(cloud, verifier, script, blames_python):
    (cloud.folder / "bin/python3").write_text(f"#!/bin/sh\n{script}\n")
    (cloud.folder / "bin/python3").chmod(0o755)
    verdict = verifier.verify(ROW, DOUBLE)
    assert (verdict.status, "3.10 or later" in verdict.detail) == ("error", blames_python)


def test_morph_starts_a_machine_after_another_thread_lost_one(monkeypatch):
    with MorphStandIn() as cloud:
        point_at(cloud, monkeypatch)
        verifier, take = CodeVerifier(provider="morph"), machines.Slots.take

        def take_while_another_thread_meets_a_404(slots):
            if slots is verifier._sandbox._slots and cloud.calls.count("list_snapshots") == 1:
                verifier._sandbox._cloud.translate(SimpleNamespace(status_code=404))
            return take(slots)

        monkeypatch.setattr(machines.Slots, "take", take_while_another_thread_meets_a_404)
        assert verifier.verify(ROW, DOUBLE).reward == 1
        verifier.close()


def test_morphs_snapshot_is_built_once(monkeypatch):
    with MorphStandIn(with_snapshot=False) as cloud:
        point_at(cloud, monkeypatch)
        for verifier in (CodeVerifier(provider="morph"), CodeVerifier(provider="morph")):
            verifier.preflight()
            verifier.close()
        assert (cloud.folder / "apt.log").read_text().count("g++") == 1
        assert (len(cloud.snapshots), len(cloud.started), cloud.running) == (2, 3, {})
        assert all(snapshot["ttl"]["ttl_seconds"] > 0 for snapshot in cloud.snapshots)
