"""The workloads of `train_step.py`: their prompts, rewards and task files."""

from __future__ import annotations

import asyncio
import itertools
import json
import random
import sys
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
SAMPLES, MAX_NEW_TOKENS = 8, 32
LEARNING_RATE = 1e-8
"""Too small to change the answers, or each side's policy would drift to other lengths and so to other work."""
ACCURACY = "eval/heldout/accuracy"
INSTRUCTIONS = ["no_comma", "lowercase", "quotation", "keyword", "one_sentence", "highlight"]
ANSWER_LENGTHS = {"easy": range(40, 130), "fair": range(130, 200), "hard": range(200, 300), "long": range(400, 950)}
"""Of `reasoning`, by its prompts' last words. The median is 200, and a ninth of the answers are above 700."""
QUERY_WORDS, TOOL_WORDS, TOOL_SECONDS = 21, 50, 0.05
_WINDOW = {"sliding_window": 64}
FAMILIES: dict[str, dict[str, int]] = {
    "mistral": _WINDOW,
    "gemma3_text": _WINDOW | {"query_pre_attn_scalar": 64},
    "phi3": {},
    "olmo2": {},
    "smollm3": {},
    "qwen3_moe": {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 192},
    "qwen3_5_text": {
        "linear_num_key_heads": 4,
        "linear_num_value_heads": 8,
        "linear_key_head_dim": 64,
        "linear_value_head_dim": 64,
    },
}
"""What each adds to the shape of SmolLM2-135M."""
TRL_SIDES = ("trl", "trl-batching", "trl-vllm")


@dataclass(frozen=True)
class Workload:
    title: str
    sides: tuple[str, ...] = ("ours", "off", *TRL_SIDES)
    real_rewards: bool = False
    prompts: int = 8
    prompt_tokens: int | None = None
    tree: bool = False
    tiny: bool = False
    steps: int = 6
    trl_micro_batch: int = 16
    model: str | None = None
    """A kind that `train_step_models.py` makes."""
    max_new_tokens: int = MAX_NEW_TOKENS
    turns: int = 1


WORKLOADS = {
    "real": Workload("W, real rewards", real_rewards=True),
    "signal": Workload("W, every group with signal"),
    "long": Workload("512-token prompts, every group with signal", prompt_tokens=512, steps=3, trl_micro_batch=4),
    "tree": Workload("A C3 tree of 2 by 4, every group with signal", sides=("ours", "off"), tree=True, steps=4),
    "scale": Workload("Ten times the prompts, every group with signal", sides=("ours",), prompts=80, steps=3),
    "flat": Workload("A tiny model for many steps", sides=("ours",), tiny=True, steps=200),
    "reasoning": Workload(
        "Long answers of uneven length",
        prompts=4,
        prompt_tokens=100,
        steps=2,
        trl_micro_batch=2,
        model="reasoning",
        max_new_tokens=1024,
    ),
    "turns": Workload("Four turns with a tool", steps=2, trl_micro_batch=4, model="turns", turns=4),
    **{family: Workload(f"W on a random {family}", steps=3, model=family) for family in FAMILIES},
}


@dataclass(frozen=True)
class Prepared:
    """A workload's files are in `folder`."""

    folder: Path
    model: str
    dtype: str
    steps: int
    prompt_tokens: float
    layer_weights: int
    head_weights: int


def arbitrary_reward(row: Mapping[str, Any], response: str) -> float:
    """Differs between any two responses, so no group can be skipped."""
    return zlib.crc32(response.encode(errors="replace")) / 2**32


def random_reward(row: Mapping[str, Any], response: str) -> float:
    """For episodes whose last message is only a call."""
    return random.random()


async def lookup(query: str) -> str:
    """Finds notes.

    Args:
        query: What to look for.
    """
    await asyncio.sleep(TOOL_SECONDS)
    return ",".join(f" {word}" for word in random.Random(query).choices(query.split(), k=TOOL_WORDS))


def prepare(workload: Workload, model: str, steps: int, folder: Path) -> Prepared:
    """Write the prompts, which both trainers read in order, and our task file."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from openrlhf.cluster.device import default_dtype_name

    folder.mkdir(parents=True)
    if workload.tiny:
        sys.path.append(str(ROOT / "tests"))
        from support.tiny_model import make_tiny_model

        model = str(make_tiny_model(folder / "model"))
    elif workload.model:
        from train_step_models import make_model

        make_model(workload.model, model, folder / "model")
        model = str(folder / "model")
    tokenizer, network = AutoTokenizer.from_pretrained(model), AutoModelForCausalLM.from_pretrained(model)
    rows = _rows(workload, steps, tokenizer)
    (folder / "prompts.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    dtype = default_dtype_name()
    (folder / "task.json").write_text(json.dumps(_task(workload, model, dtype, steps), indent=2))
    matrices = [module.weight for module in network.base_model.modules() if isinstance(module, torch.nn.Linear)]
    prompt_tokens = fmean(_length(tokenizer, row["prompt"]) for row in rows)
    head_weights = network.get_output_embeddings().weight.numel()
    return Prepared(folder, model, dtype, steps, prompt_tokens, sum(map(torch.numel, matrices)), head_weights)


def _rows(workload: Workload, steps: int, tokenizer: Any) -> list[dict[str, Any]]:
    from c3.data.generators.instructions import InstructionOptions, instruction_rows
    from c3.data.generators.topics import TOPICS

    rng = random.Random(0)
    rows = list(instruction_rows(workload.prompts * steps, 0, "train", InstructionOptions(kinds=INSTRUCTIONS)))
    for row, cue in zip(rows, itertools.cycle(ANSWER_LENGTHS), strict=False):
        ending = f"This one is {cue}" if workload.model == "reasoning" else "Keep it short, and make it easy to read."
        request = row["prompt"] = f"{row['prompt']} {ending}"
        # Each prompt has notes of its own, so that prompts share no more than their chat template.
        notes: list[str] = []
        while _length(tokenizer, str(row["prompt"])) < (workload.prompt_tokens or 0):
            notes.append(rng.choice(TOPICS))
            row["prompt"] = f"Earlier topics: {', '.join(notes)}.\n\n{request}"
    return rows


def _length(tokenizer: Any, prompt: str) -> int:
    messages = [{"role": "user", "content": prompt}]
    return len(tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"])


def _task(workload: Workload, model: str, dtype: str, steps: int) -> dict[str, Any]:
    task: dict[str, Any] = {
        "model": model,
        "environment": {
            "verifier": {"name": "ifeval"} if workload.real_rewards else f"{Path(__file__).resolve()}:arbitrary_reward",
            "train_datasets": [{"name": "prompts", "path": "prompts.jsonl"}],
            "reshuffle_each_epoch": False,
        },
        "trainer": {
            "max_steps": steps,
            "ckpt.save_steps": -1,
            "rollout.batch_size": workload.prompts,
            "rollout.n_samples_per_prompt": SAMPLES,
            "rollout.max_new_tokens": workload.max_new_tokens,
            "actor.adam.lr": LEARNING_RATE,
            "data.max_len": max(1024, 2 * workload.max_new_tokens),
            "ds.param_dtype": dtype,
        },
    }
    if workload.turns > 1:
        task["environment"] |= {
            "verifier": f"{Path(__file__).resolve()}:random_reward",
            "tools": [f"{Path(__file__).resolve()}:lookup"],
            "max_turns": workload.turns,
        }
    if workload.tree:
        task["mas"] = {"roles_path": str(ROOT / "configs" / "roles" / "duo.json")}
        task["c3"] = {"marl_algorithm": "c3", "c3_fanout": "2,4"}
    return task
