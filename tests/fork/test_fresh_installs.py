"""Installs each distribution with its dependencies in a new environment, and uses it away from the checkout."""

import json
import shutil
import subprocess
import sys

import pytest

from fork.upstream import WHEEL_VARIABLE, read_pin
from support.fork_checkout import ROOT, Checkout, commit_all, upstream_wheel
from support.reward_server import running_service
from support.task_files import sums, write_jsonl
from support.tiny_model import make_tiny_model
from support.training import read_lines, write_task

pytestmark = pytest.mark.slow

MOST_BYTES = 250e6
SUM = {"question": "What is half of 1?", "answer": r"\frac{1}{2}"}
DOUBLE = {"question": "Write double(n).", "test_list": ["assert double(4) == 8"]}
CASES = [
    (SUM, r"It is \boxed{0.5}.", 1),
    (SUM, r"It is \boxed{2}.", 0),
    (DOUBLE, "```python\nimport numpy\ndef double(n): return int(numpy.sum([n, n]))\n```", 1),
    (DOUBLE, "```python\ndef double(n): return n\n```", 0),
]

STOCK_CLIENT = """
import asyncio, json, sys
from unittest.mock import MagicMock

# Its package imports these on the way, and its client uses none of them.
sys.modules |= dict.fromkeys(["pylatexenc", "torch", "torch.nn", "torch.nn.functional", "transformers"], MagicMock())
from openrlhf.utils.agent import SingleTurnAgentExecutor

client = SingleTurnAgentExecutor(sys.argv[1] + "/get_reward")
for row, response, _ in json.loads(sys.argv[2]):
    prompt = row["question"] + "\\n"
    [reply] = asyncio.run(client._fetch_rewards_via_http([prompt + response], [prompt], [json.dumps(row)]))
    print(*reply["rewards"])
"""

TRL_REWARD = r"""
from c3.rewards.trl import math_reward
print(math_reward(prompts=["?", "?"], completions=[r"\boxed{4}", r"\boxed{5}"], answer=["4", "4"]))
"""

ROUTED = """
import sys
from c3.sandbox.base import python_program
from c3.sandbox.providers import SandboxSettings, open_sandbox
sandbox = open_sandbox(SandboxSettings(router_url=sys.argv[1]))
print(sandbox.run_one(python_program("print(6 * 7)")).output.decode())
"""

RAY_AGENTS = """
import ray.dashboard.agent, ray.dashboard.utils as utils, ray._private.runtime_env.agent.runtime_env_agent
utils.get_all_modules(utils.DashboardAgentModule)
"""


class Environment:
    def __init__(self, folder, python=sys.executable):
        self.folder, self.python = folder, folder / "venv/bin/python"
        self.run(python, "-m", "venv", "venv")
        [self.site] = folder.glob("venv/lib/*/site-packages")

    def run(self, *command, status=0):
        """What a command prints: its standard output if it is to succeed, and otherwise all."""
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
        return done.stdout + done.stderr if status else done.stdout

    def pip(self, *arguments, status=0):
        return self.run(self.python, "-m", "pip", *arguments, status=status)

    def c3(self, *arguments, status=0):
        return self.run(self.python.with_name("c3"), *arguments, status=status)

    def contents(self):
        """The names of its packages, and the bytes of its files."""
        names = {package["name"].lower() for package in json.loads(self.pip("list", "--format", "json"))}
        return names, sum(path.lstat().st_size for path in (self.folder / "venv").rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    checkout = Checkout(tmp_path_factory.mktemp("source"))
    commit_all(checkout.root)
    return checkout.root


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(WHEEL_VARIABLE, str(upstream_wheel()))
    monkeypatch.setenv("DS_BUILD_OPS", "0")
    yield tmp_path
    shutil.rmtree(tmp_path / "venv")


def requirement(environment, source, way, subfolder=""):
    if way == "git":
        return f"git+{source.as_uri()}" + (subfolder and f"#subdirectory={subfolder}")
    wheels = environment.folder / f"{subfolder}-wheels".lstrip("-")
    environment.pip("wheel", "--no-deps", "--wheel-dir", wheels, source / subfolder)
    [wheel] = wheels.iterdir()
    return wheel


def report(capsys, what, before, after):
    with capsys.disabled():
        print(f"\n{what} adds {len(after[0] - before[0])} packages and {(after[1] - before[1]) / 1e6:.0f} MB")


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_rewards_alone_score_and_serve_stock_openrlhf(folder, source, way, capsys):
    fresh = Environment(folder)
    before = fresh.contents()
    fresh.pip("install", requirement(fresh, source, way, "rewards"))
    after = fresh.contents()
    report(capsys, f"The rewards' install from {way}", before, after)
    assert not after[0] & {"torch", "ray", "transformers"} and not list(fresh.site.glob("openrlhf/"))
    assert after[1] - before[1] < MOST_BYTES

    write_jsonl(folder / "answers.jsonl", [{**row, "response": response} for row, response, _ in CASES])
    expected = [reward for *_, reward in CASES]
    assert [json.loads(line)["reward"] for line in fresh.c3("score", "answers.jsonl").splitlines()] == expected
    assert fresh.run(fresh.python, "-c", TRL_REWARD) == "[1.0, 0.0]\n"
    assert "needs the trainer" in fresh.c3("eval", "--task", "demo", status=1)
    assert "./rewards[data]" in fresh.c3("probe", "--task", "math", status=1)
    assert "./rewards[reward-model]" in fresh.c3(
        "score", "answers.jsonl", "--verifier", "reward_model", "--option", "model=someone/model", status=1
    )

    # The wheel is tagged for one Python and one machine, but it is pure Python.
    *_, python, _, platform = upstream_wheel().stem.split("-")
    tags = ("--python-version", python.removeprefix("cp"), "--platform", platform)
    fresh.pip("install", "--no-deps", *tags, "--target", fresh.site, upstream_wheel())
    assert f"without the trainer, beside stock OpenRLHF {read_pin(ROOT).release}" in fresh.c3("doctor")
    assert "c3 probe --task" in fresh.c3("init", write_jsonl(folder / "sums.jsonl", sums(20)))
    for task in ("task.yaml", "demo"):
        assert "Passed" in fresh.c3("probe", "--task", task, "--rows", "4")
    with running_service("serve", "--port", "0", "--workers", "1", python=fresh.python, cwd=folder) as server:
        rewards = fresh.run(fresh.python, "-c", STOCK_CLIENT, server.url, json.dumps(CASES))
    assert list(map(float, rewards.split())) == expected
    with running_service("router", "--provider", "local", "--port", "0", python=fresh.python, cwd=folder) as router:
        assert fresh.run(fresh.python, "-c", ROUTED, router.url).strip() == "42"


def test_the_trainer_trains_from_a_wheel_and_from_git(folder, source, capsys):
    """One environment serves both, since its dependencies take minutes to install."""
    fresh = Environment(folder)
    before, wheel = fresh.contents(), requirement(fresh, source, "wheel")
    install = ("install", "--no-compile", "--constraint", source / "constraints.txt")
    fresh.pip(*install, "torch", wheel)
    report(capsys, "The trainer's install, without bytecode,", before, fresh.contents())
    # Ray gives its agents only seconds to start, which is too little to compile them on a busy machine.
    fresh.run(fresh.python, "-c", RAY_AGENTS)
    task = write_task(folder / "task", make_tiny_model(folder / "model"), max_steps=2)

    def train(run):
        fresh.run(fresh.python, "-m", "openrlhf.cli.train_ppo_ray", "--task", task, "--run_dir", run)
        assert read_lines(run / "metrics.jsonl")[-1]["step"] == 2
        assert (run / "final/model.safetensors").is_file()

    train(folder / "from_wheel")
    fresh.pip("install", "--no-compile", requirement(fresh, source, "wheel", "rewards"))
    assert fresh.c3("doctor").startswith("warn   install")
    fresh.pip("uninstall", "--yes", "openrlhf-c3", "openrlhf-c3-rewards")
    fresh.pip(*install, requirement(fresh, source, "git"))
    train(folder / "from_git")


@pytest.mark.parametrize("version", ["3.10", "3.13"])
def test_pip_refuses_another_python(version, request, source):
    python = shutil.which(f"python{version}")
    if not python or subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode:
        pytest.skip(f"python{version} is not on PATH")
    fresh = Environment(request.getfixturevalue("folder"), python)
    assert "needs Python 3.11 or 3.12" in fresh.pip("install", source, status=1)
    fresh.run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", source)
    [wheel] = fresh.folder.glob("*.whl")
    for wanted in (wheel, source / "rewards"):
        assert "requires a different Python" in fresh.pip("install", "--no-deps", wanted, status=1)
