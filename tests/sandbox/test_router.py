"""`c3 router` as open-r1's clients and ours see it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from c3.errors import SetupError
from c3.sandbox import remote
from c3.sandbox.base import Limits, Program, python_program
from c3.sandbox.runner import wire
from c3.sandbox.runner.wire import pack_runs
from c3.verifiers.code import CodeVerifier
from support.code_rows import DOUBLE, running_router, stdio_row
from support.provider_standins import E2BStandIn

TOKEN = "open-sesame"
SBATCH = Path(__file__).parents[2] / "scripts/slurm/router.sbatch"


@pytest.fixture(scope="module")
def url():
    with running_router("--max_num_sandboxes", "2", "--max-body-mb", "1", "--max-queue", "8", C3_TOKEN=TOKEN) as url:
        yield url


def post(url, scripts, languages=None, token=TOKEN, **fields):
    body = {"scripts": scripts, "languages": languages or ["python"] * len(scripts), "timeout": 30}
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.post(
        f"{url}/execute_batch", json={**body, "request_timeout": 28, **fields}, headers=headers, timeout=120
    )


def test_health(url):
    assert httpx.get(f"{url}/health").json() == {"status": "ok"}


def test_an_indented_cell_gives_its_last_expression(url):
    cell = """
    import subprocess
    def score():
        return float(subprocess.run(["python3", "-c", "print(1 / 4)"], capture_output=True).stdout)
    print("noise")
    score()
    """
    (item,) = post(url, [cell]).json()
    (main,) = item["execution"]["results"]
    assert (main["text"], main["is_main_result"], main["png"], item["text"]) == ("0.25", True, None, "0.25")
    assert (item["execution"]["logs"]["stdout"], item["exception_str"]) == (["noise\n"], None)


def test_each_script_has_its_language_and_its_own_fate(url):
    scripts = ["print(1)", "echo 2", '#include <cstdio>\nint main() { puts("3"); }', "{}[4]", "5"]
    items = post(url, scripts, ["python", "bash", "cpp", "python", "cobol"]).json()
    assert [item["text"] for item in items] == ["1\n", "2\n", "3\n", "", None]
    assert items[3]["execution"]["error"]["name"] == "KeyError"
    assert items[4]["execution"] is None and "cobol" in items[4]["exception_str"]
    (item,) = post(url, ["while True: pass"], timeout=0.2).json()
    assert item["execution"]["error"]["name"] == "time_limit"


def test_no_more_than_the_maximum_run_at_once(url):
    script = "import time\nstart = time.monotonic()\ntime.sleep(0.2)\n[start, time.monotonic()]"
    spans = [json.loads(item["text"]) for item in post(url, [script] * 6).json()]
    assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) <= 2


def test_requests_beyond_the_rules_are_refused(url):
    assert post(url, ["1"], token="wrong").status_code == 401
    assert post(url, ["#" * 2**20]).status_code == 413
    assert post(url, ["1"] * 9).status_code == 413
    assert post(url, ["1", "2"], ["python"]).status_code == 422
    assert post(url, ["1"], timeout=None).status_code == 422


@pytest.mark.parametrize(
    "job",
    [
        pack_runs([[python_program("1", limits=Limits(memory_mb=10**6))]]),
        pack_runs([[Program(["true"], output_file="../etc/ld.so.cache")]]),
        pack_runs([[Program(["true"], {"../outside": b""})]]),
        {**pack_runs([[python_program("1")]]), "blobs": []},
        {**pack_runs([[python_program("1")]]), "version": 3},
    ],
)
def test_a_job_beyond_the_rules_is_refused(url, job):
    assert "the job is refused" in post(url, [json.dumps(job)], ["c3-job"]).json()[0]["exception_str"]


def test_a_router_with_an_older_runner_gives_an_error(url, monkeypatch):
    assert wire.VERSION > 1  # Routers that know no calls and no pytest files take only that version.
    monkeypatch.setenv("C3_TOKEN", TOKEN)
    monkeypatch.setattr(wire, "VERSION", wire.VERSION + 1)
    verdict = CodeVerifier(router_url=url).verify(stdio_row(), DOUBLE)
    assert verdict.status == "error" and "upgrade it" in verdict.detail


def test_our_client_needs_the_token(url, monkeypatch):
    monkeypatch.delenv("C3_TOKEN", raising=False)
    with pytest.raises(SetupError, match="401.*C3_TOKEN"):
        CodeVerifier(router_url=url).preflight()
    assert CodeVerifier(router_url=url.replace("//", f"//x:{TOKEN}@")).verify(stdio_row(), DOUBLE).reward == 1
    monkeypatch.setenv("C3_TOKEN", TOKEN)
    assert CodeVerifier(router_url=url).verify(stdio_row(), DOUBLE).reward == 1


def test_an_outage_behind_the_router_or_of_it_is_an_error(monkeypatch):
    monkeypatch.setattr(remote, "FIRST_WAIT_SECONDS", 0.001)
    with E2BStandIn() as cloud, running_router("--provider", "e2b", **cloud.environment) as url:
        verifier = CodeVerifier(provider="e2b", e2b_router_url=url)
        cloud.stop(None, *cloud.running)
        cloud.fail("start", 401)
        assert "refused the key" in verifier.verify(stdio_row(), DOUBLE).detail
    assert verifier.verify(stdio_row(), DOUBLE).status == "error"


def test_other_machines_need_a_token():
    environment = {name: value for name, value in os.environ.items() if name != "C3_TOKEN"}
    command = [sys.executable, "-m", "c3.cli", "router", "--host", "0.0.0.0", "--port", "0"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2 and "a token is needed" in done.stderr


def test_the_slurm_script_serves_until_told_to_stop(tmp_path):
    (tmp_path / "sinfo").write_text("#!/bin/sh\necho 127.0.0.1\n")
    (tmp_path / "sinfo").chmod(0o755)
    job = {"PATH": f"{tmp_path}:/usr/bin:/bin", "SLURM_JOB_ID": "1", "SLURMD_NODENAME": "n", "PYTHON": sys.executable}
    assert subprocess.run([SBATCH], env=job, capture_output=True).returncode == 2
    options = {"env": {**job, "C3_TOKEN": TOKEN}, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([SBATCH, "--port", "0"], **options) as script:
        try:
            assert post(script.stderr.readline().split()[4], ["6 * 7"]).json()[0]["text"] == "42"
        finally:
            script.terminate()
    assert script.returncode == 0
