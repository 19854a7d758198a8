"""An offline W&B run, read back from its file."""

import json
import os
import subprocess
import sys

PROGRAM = """
import json, pathlib, struct
from wandb.proto.wandb_internal_pb2 import Record
from openrlhf.trainer.trackers import Trackers
from openrlhf.settings import Settings

trackers = Trackers(Settings(logger={"wandb": {"enable": True}}), pathlib.Path.cwd(), "run")
trackers.log(3, {"reward_mean": 0.5, "eval/test/accuracy": 0.25})
trackers.close()

(file,) = pathlib.Path().glob("wandb/offline-run-*/*.wandb")
log, axes, logged = file.read_bytes()[7:], {}, []
while log:  # a checksum, a length, a kind and a record
    (size,) = struct.unpack_from("<H", log, 4)
    record, log = Record.FromString(log[7 : 7 + size]), log[7 + size :]
    axes[record.metric.glob_name] = record.metric.step_metric
    logged.append({item.key or ".".join(item.nested_key): item.value_json for item in record.history.item})
print(json.dumps([axes, logged]))
"""


def test_wandb_plots_each_curve_against_a_step_that_is_logged_with_it(tmp_path):
    environment = {**os.environ, "WANDB_MODE": "offline", "HOME": str(tmp_path)}
    run = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    axes, logged = json.loads(run.stdout.splitlines()[-1])
    for pattern, curve in {"train/*": "train/reward_mean", "eval/*": "eval/test/accuracy"}.items():
        assert [row.get(axes[pattern]) for row in logged if curve in row] == ["3"]
    # W&B adds a curve's axis to each row that lacks it.
    assert not any("eval/epoch" in row for row in logged)
