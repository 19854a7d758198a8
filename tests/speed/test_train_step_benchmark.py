import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.tiny_model import make_tiny_model

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "train_step.py"
LEARNING = SCRIPT.with_name("learning.py")


@pytest.mark.slow
@pytest.mark.skipif(importlib.util.find_spec("trl") is None, reason="needs TRL")
def test_every_side_runs_and_is_reported(tmp_path):
    options = ["--workloads", "signal", "--steps", "3", "--rounds", "1", "--model", str(make_tiny_model(tmp_path))]
    lines = subprocess.check_output([sys.executable, SCRIPT, *options], text=True).splitlines()
    rows = [line.strip("| ").split(" | ") for line in lines if "(n=2)" in line]
    assert [row[0] for row in rows] == ["ours", "ours, speedups off", "TRL"]
    assert all(row[-1] == "100%" for row in rows)


@pytest.mark.slow
@pytest.mark.skipif(importlib.util.find_spec("trl") is None, reason="needs TRL")
def test_the_learning_benchmark_stops_each_side_at_the_accuracy_and_keeps_its_runs(tmp_path):
    options = ["--model", make_tiny_model(tmp_path / "model"), "--output", tmp_path / "runs", "--seeds", "1"]
    options += ["--rates", "1e-3", "--accuracy", "0", "--steps", "1000", "--sides", "carrying", "trl"]
    first, again = (subprocess.check_output([sys.executable, LEARNING, *options], text=True) for _ in range(2))
    rows = [line.strip("| ").split(" | ") for line in again.splitlines()[-2:]]
    assert [(row[0], row[-1]) for row in rows] == [("carrying", "1"), ("trl", "1")]
    assert first.endswith(again) and "seed 0" in first and "seed 0" not in again
    assert len(json.loads((tmp_path / "runs" / "trl-0.001-0.json").read_text())["metrics"]) < 100
