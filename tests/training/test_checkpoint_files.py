import errno
import json
import math

import pytest

from openrlhf.run_folder.files import StepFile, locate_run
from openrlhf.trainer.checkpoints import Checkpoints
from openrlhf.utils.errors import RunError, UsageError


def write_weights(folder):
    (folder / "weights").write_bytes(b"x" * 100)


def names(checkpoints):
    return sorted(path.name for path in checkpoints.folder.iterdir())


def test_only_the_newest_are_kept(tmp_path):
    checkpoints = Checkpoints(tmp_path, 2, math.inf)
    for step in (1, 2, 3):
        checkpoints.save(step, {"step": step}, write_weights)
    assert names(checkpoints) == ["step_000002", "step_000003"]
    assert checkpoints.newest(pytest.fail)[1] == {"step": 3}


def test_a_full_disk_spoils_no_earlier_checkpoint(tmp_path):
    def fill_disk(folder):
        write_weights(folder)
        with open("/dev/full", "wb", buffering=0) as full:
            full.write(b"x")

    checkpoints = Checkpoints(tmp_path, 1, math.inf)
    checkpoints.save(1, {"step": 1}, write_weights)
    with pytest.raises(RunError, match="No space left") as failure:
        checkpoints.save(2, {"step": 2}, fill_disk)
    assert failure.value.__cause__.errno == errno.ENOSPC
    assert names(checkpoints) == ["step_000001"]
    assert checkpoints.newest(pytest.fail)[1] == {"step": 1}


@pytest.mark.parametrize("damaged", ["weights", "state.json"])
def test_a_torn_checkpoint_is_skipped_and_then_replaced(tmp_path, damaged):
    checkpoints, warnings = Checkpoints(tmp_path, 3, math.inf), []
    checkpoints.save(1, {"step": 1}, write_weights)
    (checkpoints.save(2, {"step": 2}, write_weights) / damaged).write_text("{")
    assert checkpoints.newest(warnings.append)[1] == {"step": 1}
    assert damaged in warnings[0]
    checkpoints.save(2, {"step": 2}, write_weights)
    assert checkpoints.newest(pytest.fail)[1] == {"step": 2}


def test_a_newer_format_is_refused(tmp_path):
    checkpoints = Checkpoints(tmp_path, 3, math.inf)
    (checkpoints.save(1, {}, write_weights) / "state.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(UsageError, match="format version 2"):
        checkpoints.newest(pytest.fail)


def test_a_step_file_forgets_later_steps_and_a_torn_line(tmp_path):
    file = StepFile(tmp_path / "metrics.jsonl")
    for step in range(3):
        file.append({"step": step, "loss": math.nan})
    with file.path.open("a") as torn:
        torn.write('{"step": 3, "lo')
    file.keep_through(1)
    file.append({"step": 2})
    assert file.rows() == [{"step": 0, "loss": None}, {"step": 1, "loss": None}, {"step": 2}]


def test_a_run_never_lands_in_rays_copy_of_the_working_directory(tmp_path, monkeypatch):
    copy = tmp_path / "runtime_resources" / "working_dir_files" / "_ray_pkg_1"
    copy.mkdir(parents=True)
    monkeypatch.chdir(copy)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert locate_run("runs/a", None, "task") == tmp_path / "home" / "openrlhf-c3" / "runs" / "a"
    assert locate_run("/shared/a", None, "task").as_posix() == "/shared/a"


@pytest.mark.parametrize(("name", "old", "new"), [("weights", "xx", "xy"), ("state.json", '"step": 2', '"step": 7')])
def test_a_checkpoint_that_changed_at_the_same_size_is_skipped(tmp_path, name, old, new):
    checkpoints, warnings = Checkpoints(tmp_path, 3, math.inf), []
    checkpoints.save(1, {"step": 1}, write_weights)
    file = checkpoints.save(2, {"step": 2}, write_weights) / name
    file.write_text(file.read_text().replace(old, new, 1))
    assert checkpoints.newest(warnings.append)[1] == {"step": 1}
    assert "damaged" in warnings[0] and name in warnings[0]
