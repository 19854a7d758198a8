"""The C3 paper's command lines train, with only the models, the data and the sizes replaced."""

import json
import math
import subprocess

import pytest

from c3.reproduce.replay import list_differences
from openrlhf.run_folder.metadata import read_run
from support.paper_commands import command, write_paper_task
from support.tiny_model import make_tiny_encoder
from support.training import COMMAND, finish, read_lines, weights

pytestmark = pytest.mark.slow
SIZES = ["--vllm_generate_batch_size", "2", "--train_batch_size", "16", "--generate_max_len", "12"]


def launch(line, run_dir):
    with subprocess.Popen([*COMMAND, *line], text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            run = finish(process, run_dir)
        finally:
            process.kill()
    assert weights(run_dir / "final_hf") and "plain forward pass" not in run.stdout
    return run


def two_steps(folder, recipe, method, model, *flags, roles=None):
    """Of five prompts, the last fills no step."""
    task = write_paper_task(folder, recipe, rows=5, roles=roles)
    line = [*command(recipe, method, task, folder / "run", model), *SIZES, "--train_epochs", "1", *map(str, flags)]
    run = launch(line, folder / "run")
    assert [row["step"] for row in run.metrics] == [0, 1, 2]
    assert all(row["actor_grad_norm"] > 0 and "eval/test/accuracy" in row for row in run.metrics[1:])
    assert [row["questions"] for row in read_lines(run.folder / "budget_ledger.jsonl")] == [2, 2]
    return run, line


def test_c3_with_three_roles(tmp_path, tiny):
    run, line = two_steps(tmp_path, "a3", "c3", tiny)
    assert [len(tree["nodes"]) for tree in run.trees(1)] == [2 + 4 + 8] * 2
    assert sorted(path.name for path in (run.folder / "checkpoints").glob("step_*")) == ["step_000001", "step_000002"]
    assert [each for each in list_differences(read_run(run.folder)) if each.startswith("config")] == []
    assert "This run has finished" in launch(line, run.folder).stdout


def test_magrpo_with_ten_roles(tmp_path, tiny):
    names = [f"{role}_{number}" for number in range(1, 6) for role in ("reasoner", "actor")]
    roles = [{"role": name, "prompt": "Go on.", "depends_on": names[:n][-1:]} for n, name in enumerate(names)]
    (tmp_path / "ten.json").write_text(json.dumps(roles))
    run, _ = two_steps(tmp_path, "main", "magrpo", tiny, roles=tmp_path / "ten.json")
    credits = [node["credit"] for tree in run.trees(1) for node in tree["nodes"] for _ in range(node["tokens"])]
    assert len(run.trees(1)[0]["nodes"]) == 80
    assert sum(credits) == pytest.approx(0, abs=1e-3)
    assert sum(credit**2 for credit in credits) == pytest.approx(len(credits), rel=1e-3)


def test_mappo_with_an_encoder_that_warms_up_first(tmp_path, tiny):
    critic = ["--critic_pretrain", make_tiny_encoder(tmp_path / "encoder"), "--critic_warmup_steps", 3]
    run, line = two_steps(tmp_path, "long", "mappo", tiny, *critic)
    warmup = read_lines(run.folder / "critic_warmup.jsonl")
    assert [row["step"] for row in warmup] == [1, 2, 3] and warmup[-1]["values"] > warmup[0]["values"] + 0.03
    # Five steps of 16 updates, of which three raise the rate. The fifth step begins with the 65th.
    cosine = 0.5 * (1 + math.cos(math.pi * (64 - 3) / (80 - 3)))
    assert run.metrics[-1]["critic_lr"] == pytest.approx(5e-5 * (0.1 + 0.9 * cosine))
    longer = launch([*line, "--train_epochs", "2"], run.folder)
    assert longer.metrics[-1]["step"] == 4 and "warm-up 1/3" not in longer.stdout
