"""A default checkpoint is exported, evaluated and trained further, by the commands that a user types."""

import json
import subprocess
import sys

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from transformers import AutoModelForCausalLM

from support.tiny_model import make_tiny_model
from support.training import PATIENCE, train, write_task

pytestmark = pytest.mark.slow

# The tiny model's greedy answer is empty.
SCORES = ("eval/heldout/sampled_reward_mean", "eval/heldout/response_length_mean")


def c3(*words):
    command = [sys.executable, "-m", "c3.cli", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr


def scores(metrics):
    return [metrics[key] for key in SCORES]


@torch.no_grad()
def logits(folder, kind=AutoModelForCausalLM):
    return kind.from_pretrained(folder)(torch.arange(10, 30)[None]).logits


@pytest.mark.parametrize("rank", [0, 2], ids=["full", "lora"])
def test_a_checkpoint_is_exported_evaluated_and_trained_further(tmp_path, rank):
    model, out = make_tiny_model(tmp_path / "model"), tmp_path / "out"
    settings = {"ckpt__save_steps": 2, "eval__steps": 2, "eval__n_samples_per_prompt": 16, "eval__temperature": 1.0}
    task = write_task(tmp_path, model, ds__lora__rank=rank, actor__adam__lr=0.01, **settings)
    run = train(task, tmp_path / "run", "--max_steps", 3)
    step, in_training = f"{run.folder}@2", scores(run.metrics[2])
    assert scores(run.metrics[0]) != in_training != scores(run.metrics[3])

    c3("export", step, "--out", out)
    assert (out / "adapter_config.json").is_file() == bool(rank) and "| Step 2 |" in (out / "README.md").read_text()
    if rank:
        c3("export", step, "--out", tmp_path / "merged", "--merge")
        for kind in (AutoModelForCausalLM, AutoPeftModelForCausalLM):
            torch.testing.assert_close(logits(out, kind), logits(tmp_path / "merged"), rtol=0, atol=1e-4)
        assert not any(bytes(tmp_path) in file.read_bytes() for file in tmp_path.glob("merged/**/*.*"))
    for number, name in enumerate((step, out)):
        c3("eval", "--task", task, "--model", name, "--dtype", "fp32", "-o", folder := tmp_path / f"eval{number}")
        assert scores(json.loads((folder / "metrics.json").read_text())["metrics"]) == pytest.approx(in_training)

    child = train(task, tmp_path / "child", "--from", step, "--max_steps", 1)
    assert scores(child.metrics[0]) == pytest.approx(in_training)
    moved = child.folder.rename(tmp_path / "moved")
    (moved / "final").rename(tmp_path / "final")
    c3("export", f"{moved}@1", "--out", tmp_path / "further", "--merge")
    torch.testing.assert_close(logits(tmp_path / "further"), logits(tmp_path / "final"), rtol=0, atol=0)
    assert "step 2 of the run `run`" in (tmp_path / "further" / "README.md").read_text()
