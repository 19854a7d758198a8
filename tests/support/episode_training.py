"""Real multi-turn episodes of the tiny model, and their update written out with each turn as a row of its own."""

import pytest
import torch
from transformers import AutoModelForCausalLM

from support.chat_templates import FOLDER
from support.tiny_model import make_tiny_model
from support.training import weights
from support.worker_bench import RATE, assert_same_change

# A random model could never spell a call, so a whole one is a single token that it often writes.
CALL = '<tool_call>\n{"name": "lookup", "arguments": {"key": "a"}}\n</tool_call>'
TOOL = '''
def lookup(key: str) -> str:
    """Finds a value."""
    return key * 3
'''
TEMPLATES = {"kept": "qwen2_5", "dropped": "qwen3", "team": "qwen3"}
"""Qwen3's drops earlier thinking once the user speaks again, as `retry` and teammates do."""


def episode_case(folder, case, **shape):
    """A model, and the options of `write_task` that play its episodes."""
    template = (FOLDER / f"{TEMPLATES[case]}.jinja").read_text()
    model = make_tiny_model(folder / "model", "qwen3", special=("</think>", CALL), template=template, **shape)
    if shape:
        # A wider model's layers would drown the hidden unit that favours the special tokens.
        wide = AutoModelForCausalLM.from_pretrained(model)
        for layer in wide.base_model.layers:
            layer.self_attn.o_proj.weight.data *= 0.15
            layer.mlp.down_proj.weight.data *= 0.15
        wide.save_pretrained(model)
    (folder / "tools.py").write_text(TOOL)
    options = {
        "environment": {"tools": [f"{folder / 'tools.py'}:lookup", "retry"], "max_turns": 3},
        # With a correction the engine reports its log-probs.
        "algo__advantage__is_correction_level": "token",
        "rollout__batch_size": 2,
        "data__max_len": 2048,
    }
    if case == "team":
        options |= {"roles": "duo", "mas": {"rounds": 2}, "marl_algorithm": "c3", "c3_fanout": "2,1,1,2"}
        options["environment"]["max_turns"] = 2
    return model, options


def assert_has_its_shapes(case, turns):
    """Tools ran, some turns continued the last one's tokens, and only Qwen3's template rewrote any."""
    assert any(turn["results"] for turn in turns)
    assert {turn["extends"] for turn in turns} == ({None, True} if case == "kept" else {None, True, False})


def assert_same_log_probs(turns, tolerance=1e-4):
    for turn in turns:
        assert len(turn["engine"]) == len(turn["tokens"]) > 0
        assert turn["trainer"] == pytest.approx(turn["engine"], abs=tolerance)


def assert_gradient_of_separate_rows(turns, before, after):
    """`after` is one step of `LINEAR_ADAM` from `before`."""
    model, tokens = AutoModelForCausalLM.from_pretrained(before), sum(len(turn["tokens"]) for turn in turns)
    for turn in turns:
        logits = model(torch.tensor([turn["prompt"] + turn["tokens"]])).logits[0, len(turn["prompt"]) - 1 : -1]
        log_probs = logits.log_softmax(-1)[range(len(logits)), turn["tokens"]]
        (log_probs @ torch.tensor(turn["advantages"]) / tokens).backward()
    by_hand = {name: (weight + RATE * weight.grad).detach() for name, weight in model.named_parameters()}
    assert_same_change(weights(before), weights(after), by_hand)
