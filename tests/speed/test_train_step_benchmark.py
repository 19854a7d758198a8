import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

from support.tiny_model import make_tiny_model

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "train_step.py"


@pytest.mark.slow
@pytest.mark.skipif(importlib.util.find_spec("trl") is None, reason="needs TRL")
def test_every_side_runs_and_is_reported(tmp_path):
    options = ["--workloads", "signal", "--steps", "3", "--rounds", "1", "--model", str(make_tiny_model(tmp_path))]
    lines = subprocess.check_output([sys.executable, SCRIPT, *options], text=True).splitlines()
    rows = [line.strip("| ").split(" | ") for line in lines if "(n=2)" in line]
    assert [row[0] for row in rows] == ["ours", "ours, speedups off", "TRL"]
    assert all(row[-1] == "100%" for row in rows)
