import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import openrlhf.run_folder.provenance as provenance
from openrlhf.run_folder.metadata import (
    RunMetadataError,
    describe_run,
    differences,
    read_run,
    redact_command,
    redact_config,
    redact_text,
    secret_values,
    write_run,
)

SECRET = "not-a-real-one-0123"
DATA = {"name": "sums", "use": "train", "path": "sums.jsonl", "sha256": "aa", "rows": 4}
ROOT = Path(__file__).parents[2]


def describe(folder, task="model: m\n", **changes):
    (folder / "t.yaml").write_bytes(task if isinstance(task, bytes) else task.encode())
    arguments = dict(command=[], config={}, seed=1, roles_file=None, models={}, data_files=[DATA])
    return describe_run(task_file=folder / "t.yaml", **{**arguments, **changes})


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit_all(folder):
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "first")
    return git(folder, "rev-parse", "HEAD")


@pytest.mark.parametrize("flag", ["--logger.wandb.key", "--use_wandb", "--hf_token", "--api-key", "--reward.token"])
def test_a_secret_flag_is_hidden_in_both_forms(flag):
    assert redact_command([flag, "abc", "--x", "1"]) == [flag, "<redacted>", "--x", "1"]
    assert redact_command([f"{flag}=a=b"]) == [f"{flag}=<redacted>"]


@pytest.mark.parametrize(
    "name",
    ["rollout.max_new_tokens", "data.input_key", "ckpt.best_metric_key", "eos_token", "mappo_no_token_normalize"],
)
def test_names_that_only_look_secret_are_kept(name):
    assert redact_command([f"--{name}", SECRET]) == [f"--{name}", SECRET]
    assert redact_config({name: SECRET}) == {name: SECRET}


def test_credentials_in_urls_are_hidden_and_the_address_is_kept():
    urls = f"http://me:p@ss@127.0.0.1:1/a,http://127.0.0.1:2/b?x=1&api_key={SECRET}&y=2 and me@example.com"
    assert redact_text(urls, []) == (
        "http://<redacted>@127.0.0.1:1/a,http://127.0.0.1:2/b?x=1&api_key=<redacted>&y=2 and me@example.com"
    )


def test_keys_in_the_environment_are_taken_out_of_logs(monkeypatch):
    monkeypatch.setenv("E2B_API_KEY", SECRET)
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "a-long-value")
    secrets = secret_values(["--use_wandb", "true"], {})
    assert redact_text(f"true {SECRET} a-long-value", secrets) == "true <redacted> a-long-value"


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text(st.characters(codec="ascii", categories=["Lu", "Nd", "Po"]), min_size=8), st.text())
def test_a_secret_never_survives_in_text(secret, around):
    secrets = secret_values([f"--use_wandb={secret}"], {})
    assert secret not in redact_text(f"{around} {secret} {around}", secrets)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_no_file_of_a_run_holds_a_secret(tmp_path, encoding):
    task = (
        f"# é, and once more: {SECRET}-1\r\n"
        f"trainer:\r\n  logger:\r\n    wandb:\r\n      key: {SECRET}-1\r\n  data.input_key: question\r\n"
        f"environment:\r\n  verifier: {{name: code, token: '{SECRET}-2', url: 'http://me:{SECRET}-3@127.0.0.1/'}}\r\n"
    )
    (tmp_path / "r.json").write_text(f'[\n\t{{"role": "a", "prompt": "{SECRET}-4"}}\n]')
    description = describe(
        tmp_path,
        task.encode(encoding),
        command=["--use_wandb", f"{SECRET}-4"],
        config={"logger.wandb.key": f"{SECRET}-4", "reward.remote_url": [f"http://me:{SECRET}-5@127.0.0.1/"]},
        roles_file=tmp_path / "r.json",
    )
    write_run(tmp_path / "run", description)

    files = {path.name: path.read_text() for path in (tmp_path / "run").iterdir()}
    assert set(files) == {"run.json", "task.yaml", "roles.json"}
    assert not any(SECRET in text for text in files.values())
    assert files["task.yaml"].startswith("# é")
    assert yaml.safe_load(files["task.yaml"])["trainer"]["data.input_key"] == "question"
    assert json.loads(files["roles.json"])[0]["role"] == "a"
    assert read_run(tmp_path / "run") == description


def test_differences_name_the_key_and_both_values(tmp_path):
    saved = describe(tmp_path, "trainer: {lr: 1e-6, max_steps: 3}", config={"a": 1, "b": (1, 2), "run_dir": "x"})
    current = describe(
        tmp_path,
        "trainer: {lr: 2e-6, max_steps: 9}",
        config={"b": [1, 2], "c": True, "run_dir": "y"},
        data_files=[{**DATA, "sha256": "bb"}],
    )
    assert differences(saved, current, ["task", "roles", "config", "data"], ignore=["run_dir", "*max_steps"]) == [
        'task: trainer.lr was "1e-6", is now "2e-6"',
        "config: a was 1, is now absent",
        "config: c was absent, is now true",
        'data: train set \'sums\' was "4 rows, SHA-256 aa", is now "4 rows, SHA-256 bb"',
    ]


def test_comments_moved_data_and_secrets_make_no_difference(tmp_path):
    saved = describe(tmp_path, "a: {b: x}\nc: 1\n", config={"logger.wandb.key": SECRET})
    current = describe(tmp_path, "c: 1  # why\na:\n  b: 'x'\n", data_files=[{**DATA, "path": "moved.jsonl"}])
    assert differences(saved, current, ["task", "config", "data", "packages", "hardware"]) == []


def test_package_versions_do_not_depend_on_what_has_been_imported():
    program = (
        "from openrlhf.run_folder.provenance import package_versions as versions; before = versions(); "
        "import ray, setuptools; print('torch' in before, before.items() ^ versions().items())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True set()\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "not a run folder"),
        ('{"vers', "cannot be read"),
        ('{"version": 2}', "version 2"),
        ('{"version": 1}', "damaged"),
    ],
)
def test_an_unreadable_run_is_refused_with_the_reason(tmp_path, content, message):
    if content is not None:
        (tmp_path / "run.json").write_text(content)
    with pytest.raises(RunMetadataError, match=message):
        read_run(tmp_path)


def test_the_repository_and_the_verifier_beside_a_task_are_recorded(tmp_path):
    task = "environment: {verifier: 'mine.py:score'}"
    (tmp_path / "t.yaml").write_text(task)
    (tmp_path / "mine.py").write_text("1")
    commit = commit_all(tmp_path)
    saved = describe(tmp_path, task)
    (tmp_path / "mine.py").write_text("2")

    assert saved["code"]["task_repository"] == {"commit": commit, "dirty": False}
    dirty, edited = differences(saved, describe(tmp_path, task), ["code"], ignore=["project.*"])
    assert dirty == "code: task_repository.dirty was false, is now true"
    assert "mine.py" in edited


def test_a_model_folder_has_a_revision_that_follows_its_weights(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(bytes(100_000))
    before = provenance.model_revision(str(tmp_path))
    (tmp_path / "README.md").write_text("notes")
    assert provenance.model_revision(str(tmp_path)) == before
    (tmp_path / "model.safetensors").write_bytes(bytes(99_999) + b"\1")
    assert provenance.model_revision(str(tmp_path)) != before


def test_a_hub_model_has_the_revision_of_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    cached = tmp_path / "models--org--name"
    (cached / "snapshots/abc123").mkdir(parents=True)
    (cached / "snapshots/abc123/config.json").write_text("{}")
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text("abc123")
    assert provenance.model_revision("org/name") == "abc123"
    assert provenance.model_revision("org/other") is None
    assert provenance.model_revision("/no/such/folder") is None


@pytest.mark.parametrize("install", ["checkout", "git URL", "wheel", "copy of a checkout"])
def test_the_commit_is_found_however_the_project_was_installed(tmp_path, install):
    site, checkout = tmp_path / "site", tmp_path / "checkout"
    shutil.copytree(ROOT / "openrlhf", checkout / "openrlhf", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(checkout, site)
    (checkout / ".gitignore").write_text("openrlhf_upstream")
    commit = commit_all(checkout)
    origins = {
        "git URL": {"vcs_info": {"commit_id": commit}},
        "copy of a checkout": {"url": checkout.as_uri(), "dir_info": {"editable": True}},
    }
    (site / "openrlhf_c3-1.dist-info").mkdir()
    (site / "openrlhf_c3-1.dist-info/direct_url.json").write_text(json.dumps(origins.get(install, {})))
    for folder in (site, checkout):
        (folder / "openrlhf_upstream").mkdir()
        (folder / "openrlhf_upstream/manifest.json").write_text("{}")
    built = {"commit": commit if install == "wheel" else "stale", "dirty": False}
    (site / "openrlhf_upstream/build_info.json").write_text(json.dumps(built))

    program = (
        "import sys; from openrlhf.run_folder.metadata import provenance; code = provenance.project_code();"
        "print(code['commit'], code['dirty'], 'torch' in sys.modules, 'c3' in sys.modules)"
    )
    where = checkout if install == "checkout" else site
    done = subprocess.run([sys.executable, "-Bc", program], cwd=where, capture_output=True, text=True)
    assert done.stdout.split() == [commit, "False", "False", "False"], done.stderr
