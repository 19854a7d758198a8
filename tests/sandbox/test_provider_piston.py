"""Our runner on Piston's python package, and servers that fail or are set up badly."""

import os
import subprocess
import sys

import pytest

from c3.errors import ProviderError, SetupError
from c3.sandbox import piston, remote
from c3.sandbox.base import Limits, Program, python_program
from c3.sandbox.local import LocalSandbox
from c3.verifiers.code import CodeVerifier
from support.code_rows import DOUBLE, TWICE_ROW, fenced, stdio_row
from support.piston_packages_standin import stage
from support.piston_standin import DEFAULTS, STDIN_BYTES, PistonStandIn

ROW = stdio_row([("1", "2")])


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(remote, "FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setattr(piston, "RUN_SECONDS", 20)


@pytest.fixture
def verifier():
    with PistonStandIn() as server:
        verifier = CodeVerifier(provider="piston", piston_endpoints=[server.url])
        yield verifier
        verifier.close()


def test_a_large_job_arrives_whole_and_no_answer_finds_it(verifier):
    code = """\
import glob, os
box = os.path.dirname(os.getcwd())
print(len(input()), *sorted(os.path.basename(path) for path in glob.glob(f"{box}/*.*")))"""
    row = stdio_row([("x" * 5 * STDIN_BYTES, f"{5 * STDIN_BYTES} main.py runner.pyz")])
    assert verifier.verify(row, fenced(code)).reward == 1


def test_a_sleeping_answer_runs_out_of_time(verifier):
    verdict = verifier.verify({**ROW, "time_limit": 0.1}, fenced("import time; time.sleep(100)"))
    assert (verdict.reward, verdict.status) == (0, "timeout")


@pytest.mark.slow
def test_the_processes_that_an_answer_leaves_are_killed(verifier):
    code = """\
import os, time
ready, announce = os.pipe()
for detach in (int, os.setsid, os.setpgrp):
    if os.fork() == 0:
        detach()
        os.fork()
        os.close(announce)
        time.sleep(100)
os.close(announce)
os.read(ready, 1)
print(2 * int(input()))"""
    assert verifier.verify(stdio_row(), fenced(code)).reward == 1


@pytest.mark.parametrize("victim", ["os.getppid()", pytest.param("3", marks=pytest.mark.slow)])
def test_an_answer_that_kills_the_runner_fails_that_test(verifier, victim):
    """The stand-in's PID namespace holds nothing but the request, in which the runner is process 3."""
    kill = f"if n == 2 and os.getppid() < 100: os.kill({victim}, 9); os._exit(1)"
    row = stdio_row([("2", "4"), ("3", "6")])
    verdict = verifier.verify(row, fenced(f"import os\nn = int(input())\n{kill}\nprint(2 * n)"))
    assert verdict.info["tests"] == ["runtime_error", "passed"] and "killed" in verdict.detail


@pytest.mark.slow
def test_a_function_that_kills_the_runner_is_wrong(verifier):
    verdict = verifier.verify(TWICE_ROW, fenced("import os\ndef twice(n): os.kill(os.getppid(), 9); os._exit(1)"))
    assert (verdict.reward, verdict.status) == (0, "incorrect")


@pytest.mark.slow
@pytest.mark.parametrize(
    "mischief",
    [
        "box = os.getcwd(); os.rename(box, box + '.old'); os.symlink(box + '.old', box)",
        "os.chmod('..', 0o500)",
        "for _ in range(1500): os.mkdir('d'); os.chdir('d')",
    ],
)
def test_an_answer_that_breaks_its_folder_is_wrong(verifier, mischief):
    verdict = verifier.verify(ROW, fenced(f"import os\n{mischief}"))
    assert (verdict.reward, verdict.status) == (0, "incorrect")


@pytest.mark.slow
@pytest.mark.parametrize("code", ["import os; os.kill(os.getppid(), 19)", "import time; time.sleep(100)"])
def test_an_answer_that_outlasts_the_request_runs_out_of_time(verifier, monkeypatch, code):
    """The first stops its watcher. The second has a wall limit beyond Piston's."""
    monkeypatch.setattr(piston, "RUN_SECONDS", 5)
    verdict = verifier.verify(ROW, fenced(code))
    assert (verdict.reward, verdict.status) == (0, "timeout")


@pytest.mark.slow
def test_a_program_that_starves_itself_runs_out_of_time():
    """Without a jail, as on Piston, nothing keeps a program from giving way to every other."""
    pin = f"import os; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])"
    sandbox = LocalSandbox(1, isolate=False)
    with subprocess.Popen([sys.executable, "-c", f"{pin}\nwhile True: pass"]) as rival:
        try:
            source = f"{pin}; os.nice(19)\nwhile True: pass"
            assert sandbox.run_one(python_program(source, limits=Limits(5, 0.5))).ending == "time_limit"
        finally:
            rival.kill()
            sandbox.close()


@pytest.mark.slow
def test_a_job_that_no_program_could_do_is_an_error(monkeypatch):
    monkeypatch.setattr(remote, "ATTEMPTS", 1)
    with PistonStandIn(max_file_size=10**5) as server:
        sandbox = piston.PistonSandbox([server.url], None, [])
        for program in (Program(["no-such-compiler"]), python_program("", stdin=bytes(10**6))):
            with pytest.raises(ProviderError, match="could not start|File too large"):
                sandbox.run_one(program)


@pytest.mark.parametrize(("failures", "reward"), [(1, 1), (100, None)])
def test_a_server_that_kills_the_runner_costs_the_answer_nothing(monkeypatch, failures, reward):
    with PistonStandIn() as server:
        killed, run = [stage(code=137)] * failures, server._run
        monkeypatch.setattr(server, "_run", lambda *job: killed.pop() if killed else run(*job))
        assert CodeVerifier(provider="piston", piston_endpoints=[server.url]).verify(ROW, DOUBLE).reward == reward


def test_a_killed_runner_is_tried_on_another_server(monkeypatch):
    with PistonStandIn() as bad, PistonStandIn() as good:
        monkeypatch.setattr(bad, "_run", lambda *job: stage(code=137))
        monkeypatch.setattr(piston.random.SystemRandom, "random", lambda _: 0)  # the first endpoint wins ties
        assert CodeVerifier(provider="piston", piston_endpoints=[bad.url, good.url]).verify(ROW, DOUBLE).reward == 1
        assert (len(bad.requests), len(good.requests)) == (1, 1)


def test_an_output_that_the_server_cuts_off_is_an_error():
    with PistonStandIn(output_max_size=20_000) as server:
        verifier = CodeVerifier(provider="piston", piston_endpoints=[server.url])
        verdict = verifier.verify(stdio_row([("", "x" * 30_000)]), fenced("print('x' * 30_000)"))
    assert verdict.status == "error" and "PISTON_OUTPUT_MAX_SIZE" in verdict.detail


@pytest.mark.parametrize("fault", [429, 500, "drop", "hang", "down"])
def test_piston_fails_over(monkeypatch, fault):
    with PistonStandIn() as bad, PistonStandIn() as good:
        verifier = CodeVerifier(provider="piston", piston_endpoints=f"{bad.url}/api/v2/, {good.url}")
        send = piston._send

        def hurry_the_bad(client, url, body):
            with monkeypatch.context() as patch:
                if url.startswith(f"{bad.url}/"):
                    patch.setattr(piston, "QUEUE_SECONDS", 0.3 - (piston.RUN_SECONDS if body else 0))
                return send(client, url, body)

        monkeypatch.setattr(piston, "_send", hurry_the_bad)
        monkeypatch.setattr(piston.random.SystemRandom, "random", lambda _: 0)  # the first endpoint wins ties
        bad.close() if fault == "down" else bad.fail("execute", *[fault] * 100)
        assert [verifier.verify(ROW, DOUBLE).reward for _ in range(2)] == [1, 1]
        assert len(good.requests) == 2 and bad.calls.count("execute") <= 1
        good.fail("execute", *[503] * 100)
        bad.close()
        assert verifier.verify(ROW, DOUBLE).status == "error"
        verifier.close()


@pytest.mark.parametrize(
    ("limit", "advice"),
    [
        ("run_timeout", "PISTON_RUN_TIMEOUT"),
        ("run_cpu_time", "PISTON_RUN_CPU_TIME"),
        ("output_max_size", "PISTON_OUTPUT_MAX_SIZE"),
        ("max_file_size", "PISTON_MAX_FILE_SIZE"),
        ("body_size", "api/src/index.js"),
    ],
)
def test_pistons_default_limits_are_explained(limit, advice):
    with PistonStandIn(**{limit: DEFAULTS[limit]}) as server, pytest.raises(SetupError, match=advice):
        CodeVerifier(provider="piston", piston_endpoints=[server.url]).preflight()


def test_a_long_job_is_sent_to_piston_in_parts():
    with PistonStandIn() as server:
        verifier = CodeVerifier(provider="piston", piston_endpoints=[server.url], time_limit=25)
        assert verifier.verify(stdio_row(), DOUBLE).reward == 1
        assert len(server.requests) == 3


def test_piston_workers_are_found_through_slurm(tmp_path, monkeypatch):
    with PistonStandIn() as server:
        port = server.url.rpartition(":")[2]
        (tmp_path / "squeue").write_text(f"#!/bin/sh\necho train 127.0.0.1\necho piston-worker-{port} 127.0.0.1\n")
        (tmp_path / "squeue").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        monkeypatch.setenv("PISTON_ENDPOINTS", "slurm")
        assert CodeVerifier(provider="piston").verify(ROW, DOUBLE).reward == 1
