"""`c3 runs`, and the record of how a run ended."""

import json
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
from typer.testing import CliRunner

from c3.cli.main import app
from c3.sweep.plan import Sweep, write_sweep
from c3.sweep.states import run_state
from openrlhf.run_folder.files import hold, is_held
from openrlhf.run_folder.outcome import Outcome, with_outcome, write_outcome
from openrlhf.utils.errors import RunError
from support.saved_run import save_run, steps

EVALUATED = {"eval/math/accuracy": 0.25, "eval/math/reward_mean": 0.3, "eval/chat/reward_mean": -1.5}


def listed(*arguments):
    result = CliRunner().invoke(app, ["runs", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


def states(folder):
    rows = map(json.loads, listed(folder, "--json").splitlines())
    return {row["folder"].removeprefix(f"{folder}/"): row["state"] for row in rows}


@pytest.mark.parametrize(
    ("ending", "state", "note"),
    [
        (0, "finished", ""),
        (75, "stopped", ""),
        (SystemExit(130), "stopped", ""),
        (RunError("the key a-long-secret is refused"), "failed", "the key <redacted> is refused"),
        (KeyError("x"), "failed", "KeyError: 'x'"),
    ],
)
def test_a_run_records_how_it_ended(tmp_path, ending, state, note):
    folder, seen = save_run(tmp_path / "run", steps(1)), []
    (folder / "final").mkdir()  # from before it was extended

    def train():
        seen.append(run_state(folder).state)
        if isinstance(ending, BaseException):
            raise ending
        return ending

    with suppress(SystemExit, RunError, KeyError), hold(folder):
        with_outcome(folder, ["a-long-secret"], train)
    assert (seen, run_state(folder).state, run_state(folder).note) == (["running"], state, note)


def test_the_table_gives_the_last_whole_step_and_the_last_evaluation(tmp_path):
    rows = steps(3, reward_mean=lambda step: step / 8)
    folder = save_run(tmp_path / "a\x1b[2J", [rows[0], rows[1] | EVALUATED, rows[2]], config={"max_steps": 9})
    write_outcome(folder, Outcome(state="running"))
    with (folder / "metrics.jsonl").open("a") as file:
        file.write('{"step": 4, "eval/math/acc')
    _, row, _, note = listed(tmp_path).splitlines()
    assert row.split()[1:4] == ["stopped", "3/9", "0.375"]
    assert row.endswith("math/accuracy 0.250, chat/reward_mean -1.500 (step 2)")
    assert "it was killed" in note and "\x1b" not in row + note


def test_a_damaged_folder_hides_no_other(tmp_path):
    damage = {
        "run.json": ["{", "[]", '{"version": 9}'],
        "metrics.jsonl": ["\0\0\n", "[]\n", '{"step": "x"}\n'],
        "logs/outcome.json": ["", '{"state": 1}'],
    }
    expected = {"a/old": "stopped", "a/old-finished": "finished", "bad-sweep": "damaged", "bad-sweep/run": "stopped"}
    for name, text in ((name, text) for name, texts in damage.items() for text in texts):
        folder = save_run(tmp_path / str(len(expected)), steps(2))
        (folder / "logs").mkdir()
        (folder / name).write_text(text)
        expected[folder.name] = "damaged"
    for name in ("a/old", "a/old-finished", "bad-sweep/run"):
        save_run(tmp_path / name, steps(2, reward_mean=lambda _: None))
    (tmp_path / "a/old-finished/final").mkdir()
    (tmp_path / "bad-sweep/sweep.json").write_text("{")
    (tmp_path / "loop").symlink_to(tmp_path / "loop")
    assert states(tmp_path) == expected
    assert "metrics.jsonl, row 1: not valid JSON" in listed(tmp_path)


def test_a_sweep_shows_the_runs_that_have_yet_to_start(tmp_path):
    write_sweep(tmp_path, Sweep(working_directory=".", task="demo", seeds=[0, 1]))
    with hold(tmp_path / "seed=0"):
        assert states(tmp_path) == {"seed=0": "running", "seed=1": "waiting"}


def test_looking_at_a_folder_never_turns_a_run_away(tmp_path):
    done, seen = threading.Event(), set()

    def look():
        while not done.wait(0.0001):
            is_held(tmp_path)

    (watcher := threading.Thread(target=look)).start()
    try:
        for _ in range(2000):
            with hold(tmp_path):
                seen.add(is_held(tmp_path))
    finally:
        done.set()
        watcher.join()
    assert seen == {True} and not is_held(tmp_path)


def test_listing_imports_neither_torch_nor_ray(tmp_path):
    save_run(tmp_path / "runs/a", steps(2))
    code = "import sys; sys.modules.update(torch=None, ray=None); from c3.cli.main import main; main()"
    result = subprocess.run([sys.executable, "-c", code, "runs"], cwd=tmp_path, capture_output=True, text=True)
    assert "runs/a  stopped  2" in result.stdout, result.stderr
