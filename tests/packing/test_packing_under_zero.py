import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.families import make_family
from support.tiny_model import make_tiny_model

TESTS = Path(__file__).parents[1]


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_updates_equal_upstreams_at_every_zero_stage(tmp_path, ranks):
    for arch in ("llama", "qwen2", "qwen3"):
        make_tiny_model(tmp_path / arch, arch)
    for family in ("gemma3_text", "qwen3_5_text"):
        make_family(tmp_path / family, family)
    make_tiny_model(tmp_path / "gpt_oss", "gpt_oss", num_local_experts=2, num_experts_per_tok=2)
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(TESTS), str(TESTS.parent)]),
        "OMP_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "DS_ACCELERATOR": "cpu",
    }
    command = [sys.executable, "-m", "support.zero_ranks", str(tmp_path)]
    processes = [subprocess.Popen([*command, str(rank), str(ranks)], env=environment) for rank in range(ranks)]
    try:
        assert [process.wait(timeout=600) for process in processes] == [0] * ranks
    finally:
        for process in processes:
            process.kill()
            process.wait()
