"""Checks of this machine and this install. They contact nothing, and look at a key only to see that it is set."""

from __future__ import annotations

import importlib.metadata
import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from packaging.requirements import Requirement

from c3.install import REWARDS, TRAINER, has_trainer
from c3.sandbox.local import isolation_problem

_REINSTALL = "run `pip install --force-reinstall --no-deps .` in the project's checkout"
_PROBE_SECONDS = 300
_MAIN_PACKAGES = {
    TRAINER: ("torch", "transformers", "deepspeed", "ray", "vllm"),
    REWARDS: ("math-verify", "sympy", "numpy"),
}

# What a variable is for, and the package that uses it.
_PROVIDERS = {
    "E2B_API_KEY": ("the e2b sandbox", "e2b-code-interpreter"),
    "MORPH_API_KEY": ("the morph sandbox", "morphcloud"),
    "PISTON_ENDPOINTS": ("the piston sandbox", None),
    "OPENAI_API_KEY": ("`c3 eval` on an endpoint", None),
    "WANDB_API_KEY": ("W&B without `wandb login`", "wandb"),
    "HF_TOKEN": ("gated models without `hf auth login`", None),
}

_UPSTREAM_PROBE = "import json, openrlhf; print(json.dumps(openrlhf.upstream_pin()))"
_DEVICE_PROBE = """
import json, torch
from openrlhf.cluster import device
gpus = [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count() * torch.cuda.is_available())]
print(json.dumps({"gpus": gpus, "cuda": torch.version.cuda, "dtype": device.default_dtype_name(),
                  "cores": device.usable_cores()}))
"""


@dataclass(frozen=True)
class Check:
    """`fail` stops all training, `warn` stops or slows some, and `unused` is an option that is not set up."""

    level: Literal["ok", "unused", "warn", "fail"]
    name: str
    found: str
    fix: str = ""


def run_checks() -> Iterator[Check]:
    install = check_install()
    yield install
    yield from check_versions()
    if install.level != "fail" and not _has_rewards_alone():
        yield check_device()
    yield from check_sandbox()
    yield from check_providers()


def check_install() -> Check:
    """Stock OpenRLHF owns the same `openrlhf` folder, so whichever was installed last has damaged the other."""
    if _has_rewards_alone():
        beside = f", beside stock OpenRLHF {stock}" if (stock := _version("openrlhf")) else ""
        return Check("ok", "install", f"{REWARDS} {_version(REWARDS)}, without the trainer{beside}")
    if stock := _version("openrlhf"):
        fix = f"Run `pip uninstall openrlhf`, then {_REINSTALL}. Keep stock OpenRLHF in an environment of its own."
        return Check("fail", "install", f"stock OpenRLHF {stock} is installed beside {TRAINER}", fix)
    done = _probe(_UPSTREAM_PROBE)
    if done.returncode != 0:
        fix = f"Leave, or take off PYTHONPATH, any checkout of stock OpenRLHF. If there is none, {_REINSTALL}."
        return Check("fail", "install", f"`openrlhf` is not this project's, or is incomplete: {_failure(done)}", fix)
    if (version := _version(TRAINER)) is None:
        return Check("fail", "install", f"{TRAINER} is not installed", "Run `pip install .` in its checkout.")
    if _version(REWARDS):
        return _check_both()
    return Check("ok", "install", f"{TRAINER} {version} on OpenRLHF {json.loads(done.stdout)['release']}")


def check_versions() -> Iterator[Check]:
    distribution = REWARDS if _has_rewards_alone() else TRAINER
    if _version(distribution) is None:
        return
    problems = [problem for line in importlib.metadata.requires(distribution) or [] if (problem := _unmet(line))]
    yield from problems
    if not problems:
        main = (f"{name} {_version(name)}" for name in _MAIN_PACKAGES[distribution] if _version(name))
        yield Check("ok", "versions", ", ".join([f"Python {platform.python_version()}", *main]))


def check_device() -> Check:
    done = _probe(_DEVICE_PROBE)
    if done.returncode != 0:
        return Check(
            "fail", "device", f"torch does not load: {_failure(done)}", "Install torch again for this machine."
        )
    return judge_device(**json.loads(done.stdout.splitlines()[-1]))


def judge_device(gpus: list[str], cuda: str | None, dtype: str, cores: int) -> Check:
    if gpus:
        found = f"{len(gpus)} x {', '.join(sorted(set(gpus)))}, CUDA {cuda}, {dtype}"
        if _version("vllm") is None:
            fix = "Run `pip install '.[vllm]'` in the project's checkout."
            return Check("warn", "device", f"{found}; without vLLM, rollouts come from the transformers engine", fix)
        return Check("ok", "device", found)
    found = f"CPU, {cores} cores, {dtype}"
    if shutil.which("nvidia-smi") is None:
        return Check("ok", "device", found)
    fix = (
        f"Check CUDA_VISIBLE_DEVICES, and that `nvidia-smi` shows a driver for CUDA {cuda}."
        if cuda
        else "Install a CUDA build of torch."
    )
    return Check("warn", "device", f"{found}; NVIDIA's driver is installed, but torch sees no GPU", fix)


def check_sandbox() -> Iterator[Check]:
    if problem := isolation_problem():
        yield Check("warn", "sandbox", f"code cannot be judged locally: {problem.reason}", problem.fix)
    else:
        yield Check("ok", "sandbox", "programs run in isolation")
    if shutil.which("g++") is None:
        yield Check("unused", "g++", "not on PATH", "To judge C++ locally, install g++.")


def check_providers() -> Iterator[Check]:
    for variable, (purpose, package) in _PROVIDERS.items():
        if variable in ("OPENAI_API_KEY", "WANDB_API_KEY") and _has_rewards_alone():
            continue
        value = os.environ.get(variable, "")
        install = f"run `pip install {package}`" if package and _version(package) is None else ""
        if not value:
            yield Check("unused", variable, "not set", f"For {purpose}, export it{install and ' and ' + install}.")
        elif value != value.strip().strip("'\""):
            yield Check("warn", variable, "set, with a space, newline or quote around it", "Export it without that.")
        elif install:
            yield Check("warn", variable, f"set, but {package} is not installed", f"To use it, {install}.")
        else:
            yield Check("ok", variable, "set (not tried)")


def _has_rewards_alone() -> bool:
    return bool(_version(REWARDS)) and not _version(TRAINER) and not has_trainer()


def _check_both() -> Check:
    """Both own the folder `c3`, so the later one has replaced it, and removing either removes it."""
    trainers, rewards = (
        {(str(file), file.hash.value) for file in files or () if file.parts[0] == "c3" and file.hash}
        for files in map(importlib.metadata.files, (TRAINER, REWARDS))
    )
    fix = f"{TRAINER} holds the rewards too. Run `pip uninstall {REWARDS}`, then {_REINSTALL}."
    if trainers == rewards:
        return Check("warn", "install", f"{REWARDS} is installed beside {TRAINER}, and they share their files", fix)
    return Check("fail", "install", f"{REWARDS} is installed beside {TRAINER}, with other code for `c3`", fix)


def _unmet(line: str) -> Check | None:
    """A requirement that is not met. An extra's counts only if its package is installed."""
    requirement = Requirement(line)
    needed = requirement.marker is None or requirement.marker.evaluate({"extra": ""})
    installed = _version(requirement.name)
    wanted = f"{requirement.name}{requirement.specifier}"
    fix = f"Run `pip install {shlex.quote(wanted)}`."
    if installed is None:
        return Check("fail", "versions", f"{requirement.name} is not installed", fix) if needed else None
    if requirement.specifier.contains(installed, prereleases=True):
        return None
    found = f"{requirement.name} is {installed}, not {wanted}"
    if needed:
        return Check("fail", "versions", found, fix)
    return Check("warn", "versions", f"{found}, which matters only for {requirement.marker}", fix)


def _version(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def _probe(program: str) -> subprocess.CompletedProcess[str]:
    """In a process of its own, since a broken install can crash or hang on import. It sees what `python -m` sees."""
    command = [sys.executable, "-c", program]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=_PROBE_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"no answer in {_PROBE_SECONDS} s")


def _failure(done: subprocess.CompletedProcess[str]) -> str:
    return done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
