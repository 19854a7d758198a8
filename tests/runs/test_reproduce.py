import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from c3.reproduce.replay import list_differences, replay_flags
from c3.training.job import build_job
from openrlhf.run_folder.metadata import read_run, write_run
from support.task_files import sums, write_jsonl
from support.tiny_model import make_tiny_model
from support.training import read_lines, same_weights, train, without_timings, write_task

SECRET = "not-a-real-one-0123"
TASK = """
model: ../model
mas: {roles_path: duo.json}
environment:
  verifier: [{name: "reward.py:score"}]
  train_datasets: sums.jsonl
  eval_suites: [{name: heldout, path: more.jsonl}]
trainer: {actor.adam.lr: 1e-4}
"""
ROLES = [{"role": "planner", "prompt": "Plan."}, {"role": "actor", "prompt": "Answer.", "depends_on": ["planner"]}]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder with a task that names each kind of file by a relative path."""
    root = tmp_path / "project"
    write_jsonl(root / "tasks/sums.jsonl", sums(8))
    write_jsonl(root / "tasks/more.jsonl", sums(2, start=8))
    write_jsonl(root / "model/config.json", [{}])
    (root / "tasks/sums.yaml").write_text(TASK)
    (root / "tasks/duo.json").write_text(json.dumps(ROLES))
    (root / "tasks/reward.py").write_text("def score(row, response):\n    return 1.0\n")
    monkeypatch.chdir(root)
    return root


def job_of(flags):
    return build_job(flags[flags.index("--task") + 1], flags)


def record(*flags):
    """Writes run.json as the trainer would."""
    write_run(Path("run"), job_of(["--task", "tasks/sums.yaml", "--run_dir", "run", *flags]).describe({}))
    return read_run(Path("run"))


def changes(saved, *overrides):
    """All but those of this checkout, which may be edited while the tests run."""
    return [line for line in list_differences(saved, overrides) if not line.startswith("code: project.")]


def reproduce(*arguments, cwd=None):
    command = [sys.executable, "-m", "c3.cli", "reproduce", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def test_an_untouched_project_differs_in_nothing(project):
    saved = record("--train.seed=7")
    assert changes(saved) == []
    assert replay_flags(saved, project / "new") == [
        *("--train.seed", "7", "--task", str(project / "tasks/sums.yaml"), "--run_dir", str(project / "new"))
    ]


def test_changed_code_packages_data_and_model_are_each_listed(project):
    saved = record()
    saved["packages"]["torch"] = "1.0"
    write_jsonl(project / "tasks/sums.jsonl", sums(9))
    (project / "model/config.json").write_text('{"changed": true}')
    with (project / "tasks/reward.py").open("a") as file:
        file.write("# edited\n")
    code, packages, data, model = changes(saved)
    assert code.startswith("code: files.") and "reward.py" in code
    assert packages.startswith('packages: torch was "1.0"')
    assert data.startswith("data: train set 'sums' was \"8 rows") and model.startswith("models: ")


@pytest.mark.parametrize("fate", ["edited", "broken", "deleted"])
def test_the_saved_task_and_roles_are_used_when_the_originals_are_not_intact(project, tmp_path, fate):
    saved = record()
    (project / "tasks/duo.json").write_text(json.dumps(ROLES[:1]))
    (project / "tasks/sums.yaml").write_text(TASK.replace("1e-4", "5e-2") if fate == "edited" else "a: [")
    if fate == "deleted":
        (project / "tasks/sums.yaml").unlink()

    job = job_of(replay_flags(saved, tmp_path / "new"))
    assert (job.args.actor.adam.lr, *job.plugins[0].team.names) == (1e-4, "planner", "actor")
    assert changes(saved) == []


def test_a_project_that_moved_is_found_from_its_new_root(project, tmp_path):
    saved = record()
    os.chdir(shutil.move(project, tmp_path / "moved"))
    job = job_of(replay_flags(saved, tmp_path / "new"))
    assert job.args.actor.model_name_or_path == str(tmp_path / "moved/model")
    assert not [line for line in changes(saved) if line.startswith("data") or "revision" in line]


def test_recorded_settings_win_over_a_changed_preset_and_lose_to_flags(project):
    (project / "preset.yaml").write_text("{rollout.top_p: 0.5, speed.no_allocator: false}")
    saved = record("--preset", "preset.yaml")
    (project / "preset.yaml").write_text("{rollout.top_p: 0.9, speed.no_allocator: true}")
    assert changes(saved) == []
    assert changes(saved, "--rollout.top_p", "0.7") == ["config: rollout.top_p was 0.5, is now 0.7"]


def test_placeholders_of_secrets_and_the_old_output_folders_are_not_reused(project):
    saved = record("--eval.dump_path", "answers", "--reward.remote_url", f"http://me:{SECRET}@127.0.0.1:9/")
    saved["command"] += ["--use_wandb", "<redacted>"]
    args = job_of(replay_flags(saved, project / "new")).args
    assert (args.logger.wandb.key, args.reward.remote_url) == (None, "http://127.0.0.1:9/")
    assert args.eval.dump_path == str(project / "new/eval")


def test_check_lists_and_starts_nothing_from_any_folder(project, tmp_path):
    record()
    write_jsonl(project / "tasks/more.jsonl", sums(3, start=8))
    done = reproduce("project/run", "--check", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (1, "")
    assert "data: eval set 'heldout' was \"2 rows" in done.stdout
    assert not (project / "run-again").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["tasks"], "not a run folder"), (["run", "--run-dir", "run"], "in use"), (["run", "--", "--sed", "1"], "--sed")],
)
def test_mistakes_are_refused_without_a_traceback(project, arguments, message):
    record()
    done = reproduce(*arguments)
    assert done.returncode == 2 and done.stderr.startswith("error: ") and message in done.stderr


@pytest.mark.slow
def test_a_reproduced_run_has_the_same_metrics_and_weights(tmp_path):
    task = write_task(tmp_path / "task", make_tiny_model(tmp_path / "model"), roles="duo", algo__kl__init_coef=0.01)
    first = train(task, tmp_path / "run", "--max_steps", 3, "--train.seed", 5)
    task.write_text(task.read_text().replace("0.001", "0.1"))

    done = reproduce(first.folder)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{task} has changed" in done.stdout and "packages:" not in done.stdout
    again = read_lines(tmp_path / "run-again/metrics.jsonl")
    assert len({row["reward_mean"] for row in again[1:]}) == 3
    assert without_timings(again) == without_timings(first.metrics)
    assert same_weights(first.folder / "final", tmp_path / "run-again/final")


def test_a_restored_role_finds_its_chat_template(project, tmp_path):
    (project / "tasks/own.jinja").write_text("{{ messages }}")
    (project / "tasks/duo.json").write_text(json.dumps([ROLES[0] | {"chat_template": "own.jinja"}, ROLES[1]]))
    saved = record()
    (project / "tasks/duo.json").unlink()
    planner, _ = job_of(replay_flags(saved, tmp_path / "new")).plugins[0].team.roles
    assert planner.chat.template == "{{ messages }}"
