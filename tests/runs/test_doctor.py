import os
import subprocess
import sys

import pytest

from c3 import doctor
from c3.sandbox.local import IsolationProblem


def install(folder, name, version, requires=()):
    """Makes a distribution look installed to anything that has `folder` on its path."""
    info = folder / f"{name.replace('-', '_')}-{version}.dist-info"
    info.mkdir()
    lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {line}" for line in requires)]
    (info / "METADATA").write_text("\n".join(lines))


def run_doctor(folder, **variables):
    command = [sys.executable, "-m", "c3.cli", "doctor"]
    return subprocess.run(command, cwd=folder, env={**os.environ, **variables}, capture_output=True, text=True)


def test_a_sound_install_passes_and_no_key_is_printed(tmp_path):
    done = run_doctor(tmp_path, E2B_API_KEY="first-value", MORPH_API_KEY="second-value\n", WANDB_API_KEY="")
    levels = {line.split()[1]: line.split()[0] for line in done.stdout.splitlines() if not line.startswith(" ")}
    assert done.returncode == 0, done.stdout + done.stderr
    assert levels.keys() >= {"device", "sandbox"} and levels["install"] == "ok"
    assert [levels[f"{name}_API_KEY"] for name in ("E2B", "MORPH", "WANDB")] == ["ok", "warn", "unused"]
    assert "-value" not in done.stdout + done.stderr


@pytest.mark.parametrize(("registered", "fix"), [(True, "pip uninstall openrlhf"), (False, "PYTHONPATH")])
def test_stock_openrlhf_is_found_even_though_it_breaks_our_imports(tmp_path, registered, fix):
    (tmp_path / "openrlhf").mkdir()
    (tmp_path / "openrlhf/__init__.py").touch()
    if registered:
        install(tmp_path, "openrlhf", "0.9.0")
    done = run_doctor(tmp_path)
    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.startswith("fail   install") and fix in done.stdout


@pytest.mark.parametrize(("digest", "level"), [("a", "warn"), ("b", "fail")])
def test_both_distributions_are_a_fault_when_their_code_differs(tmp_path, monkeypatch, digest, level):
    for name, own in (("openrlhf_c3", "a"), ("openrlhf_c3_rewards", digest)):
        install(tmp_path, name, "0.1")
        (tmp_path / f"{name}-0.1.dist-info/RECORD").write_text(f"c3/errors.py,sha256={own},1\n")
    (tmp_path / "c3").mkdir()
    (tmp_path / "c3/errors.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    check = doctor.check_install()
    assert check.level == level and "pip uninstall openrlhf-c3-rewards" in check.fix


def test_each_unmet_requirement_comes_with_its_command(tmp_path, monkeypatch):
    requires = ["pinned-a==2.0", "absent-b", "fine-c>=1", 'absent-d==1; extra == "x"', 'old-e>=3; extra == "x"']
    install(tmp_path, "openrlhf-c3", "0.1", requires)
    for name in ("pinned-a", "fine-c", "old-e"):
        install(tmp_path, name, "1.0")
    monkeypatch.syspath_prepend(tmp_path)
    assert [(check.level, check.fix) for check in doctor.check_versions()] == [
        ("fail", "Run `pip install pinned-a==2.0`."),
        ("fail", "Run `pip install absent-b`."),
        ("warn", "Run `pip install 'old-e>=3'`."),
    ]


def test_a_torch_that_crashes_on_import_is_reported(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("import os; os._exit(132)")
    monkeypatch.chdir(tmp_path)
    check = doctor.check_device()
    assert (check.level, check.found) == ("fail", "torch does not load: exit status 132")


@pytest.mark.parametrize(
    ("gpus", "cuda", "fix"),
    [([], None, "CUDA build of torch"), ([], "13.0", "CUDA_VISIBLE_DEVICES"), (["H100"] * 2, "13.0", "[vllm]")],
)
def test_a_gpu_that_would_go_to_waste_is_a_warning(tmp_path, monkeypatch, gpus, cuda, fix):
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(doctor, "_version", lambda name: None)
    check = doctor.judge_device(gpus, cuda, "bf16", 8)
    assert check.level == "warn" and fix in check.fix


def test_missing_isolation_is_a_warning_with_the_sandbox_s_own_fix(monkeypatch):
    monkeypatch.setattr(doctor, "isolation_problem", lambda: IsolationProblem("no namespaces", "Allow them."))
    check = next(doctor.check_sandbox())
    assert (check.level, check.fix) == ("warn", "Allow them.")
