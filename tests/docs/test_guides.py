"""Follows each guide as a reader would, in an empty folder, with the files and commands that its Markdown holds.

A block after "Save this as `NAME`:" is written to that file. An `sh` block is run, and must succeed unless its lead
says that it "exits with status N". The lines of a `text` block must be among those that the last command printed.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.markdown import ROOT, blocks
from support.tiny_model import make_tiny_model
from support.training import PATIENCE, read_lines, weights

GUIDES = ROOT / "docs" / "guides"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 2


def cache_tiny_model(cache, phrases):
    """The tiny model stands in the Hub's cache under the guides' name. It writes each phrase as one token."""
    repository, commit = cache / f"models--{SMALL_MODEL.replace('/', '--')}", "0" * 40
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(commit)
    model = make_tiny_model(repository / "snapshots" / commit, special=phrases)
    tokenizer = json.loads((model / "tokenizer.json").read_text())
    for token in tokenizer["added_tokens"]:
        token["special"] = token["content"] not in phrases  # Verifiers pass over special tokens.
    (model / "tokenizer.json").write_text(json.dumps(tokenizer))
    return model


def follow(guide, tmp_path, phrases):
    """Gives the reader's folder, and the model that training began from."""
    folder, model = tmp_path / "work", cache_tiny_model(tmp_path / "hub", phrases)
    folder.mkdir()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "HF_HUB_CACHE": str(tmp_path / "hub"), "PATH": path}
    printed = []
    for block in blocks((GUIDES / guide).read_text()):
        if saved := re.search(r"[Ss]ave this as `([^`]+)`:$", block.lead):
            (folder / saved[1]).write_text(block.text)
        elif block.language == "sh":
            script = re.sub(r"--max_steps \d+", f"--max_steps {STEPS}", block.text)
            done = subprocess.run(
                ["bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True, timeout=PATIENCE
            )
            status = re.search(r"exits with status (\d+):$", block.lead)
            assert done.returncode == (int(status[1]) if status else 0), script + done.stdout + done.stderr
            printed = done.stdout.splitlines()
        else:
            assert block.language == "text", f"this block is neither saved nor run:\n{block.text}"
            shown, rest = block.text.splitlines(), iter(printed)
            assert all(line in rest for line in shown), "\n".join(["expected:", *shown, "printed:", *printed])
    return folder, model


def trained_steps(run, model):
    """The metrics of each step, of a run that finished, changed the model, was evaluated and has a report."""
    first, *steps = read_lines(run / "metrics.jsonl")
    assert [row["step"] for row in steps] == list(range(1, STEPS + 1))
    assert "eval/heldout/accuracy" in first.keys() & steps[-1].keys()
    assert all(row["verifier_error_rate"] == 0 for row in steps)
    trained = weights(run / "final")
    assert any(not weight.equal(trained[name]) for name, weight in weights(model).items())
    assert "heldout" in (run / "report.html").read_text()
    return steps


@pytest.mark.slow
def test_own_data(tmp_path):
    answers = [f"\\boxed{{{number}}}" for number in (19, 9, 24)]
    folder, model = follow("own-data.md", tmp_path, answers)
    steps = trained_steps(folder / "runs" / "first", model)
    assert any(row["accuracy"] > 0 for row in steps)
    (scores,) = folder.glob("evals/*/metrics.json")
    metrics = json.loads(scores.read_text())["metrics"]
    assert metrics["eval/heldout/questions"] == 2
    assert metrics["eval/heldout/accuracy"] == steps[-1]["eval/heldout/accuracy"]


@pytest.mark.slow
def test_own_reward(tmp_path):
    folder, model = follow("own-reward.md", tmp_path, [f" order {number} " for number in (4821, 1975, 7340, 6118)])
    steps = trained_steps(folder / "runs" / "orders", model)
    assert any(row["reward/order"] > 0 for row in steps)
    for row in steps:
        assert row["reward_mean"] == pytest.approx(row["reward/order"] + 0.1 * row["reward/length"])


@pytest.mark.slow
def test_agent_with_a_tool(tmp_path):
    answers = [f"\\boxed{{{count}}}" for count in (100, 137, 174)]
    calls = ['<call>stock(item="cables")</call>', '<call>stock(item="moss")</call>']
    folder, model = follow("agent-with-a-tool.md", tmp_path, answers + calls)
    run = folder / "runs" / "stock"
    steps = trained_steps(run, model)
    assert all(row["episode/calls_mean"] > 0 and "tools/failure_rate" in row for row in steps)
    nodes = [node for tree in read_lines(run / "rollouts" / "step_000001.jsonl") for node in tree["nodes"]]
    results = {result["content"] for node in nodes for result in node.get("results", [])}
    assert "174" in results
    assert any("there is no item called 'moss'" in result for result in results)


def test_every_guide_is_followed():
    source = Path(__file__).read_text()
    assert {guide.name for guide in GUIDES.iterdir()} == set(re.findall(r'follow\("([\w.-]+)"', source))
