"""Prompts that gave no signal are drawn less often."""

import json
import random
from collections import Counter
from dataclasses import asdict

import pytest

from openrlhf.settings import Settings
from openrlhf.trainer.batch_feed import BatchFeed, Position
from openrlhf.trainer.ppo_trainer_plugins import Group
from support.training import train, without_timings, write_task

SCORES = {"mixed": [0.0, 1.0], "easy": [1.0, 1.0], "hard": [0.0, 0.0], "faulty": [None, 0.0]}


def feed(position=None, scores=SCORES, steps=300, skips=True, filters=False, count=10):
    args = Settings.model_validate(
        {
            "max_steps": steps,
            "rollout": {"batch_size": 4, "skip_prompts_without_signal": skips},
            "algo": {"dynamic_filtering_enable": filters},
        }
    )

    def prompts(epoch):
        return random.Random(epoch).sample(
            [f"{kind} {n}" for kind in scores for n in range(count)], len(scores) * count
        )

    def sample(unfinished, drawn, seed):
        return [Group([], [], scores[prompt.split()[0]], (prompt, seed)) for prompt in drawn]

    return iter(BatchFeed(args, prompts, sample, position or Position()).next, None)


def kinds(batches):
    return Counter(group.source[0].split()[0] for batch, _ in batches for group in batch.groups + batch.discarded)


@pytest.mark.parametrize("filters", [False, True])
def test_prompts_without_signal_fall_to_an_eighth_and_a_verifiers_fault_counts_for_nothing(filters):
    batches = list(feed(filters=filters))[100:]
    drawn = kinds(batches)
    assert drawn["faulty"] == pytest.approx(drawn["mixed"], abs=10)
    assert (drawn["easy"] + drawn["hard"]) / 2 == pytest.approx(drawn["mixed"] / 8, rel=0.25)
    assert sum(batch.metrics["prompts_skipped"] for batch, _ in batches) > drawn["mixed"]


def test_it_is_off_by_default():
    assert not Settings().rollout.skip_prompts_without_signal
    assert set(kinds(feed(skips=False)).values()) == {300}


def test_a_prompt_that_gives_signal_again_is_drawn_in_every_epoch():
    *_, (_, position) = feed(steps=50)
    assert position.without_signal
    *_, (_, position) = feed(position, dict.fromkeys(SCORES, [0.0, 1.0]), steps=600)
    assert not position.without_signal


@pytest.mark.parametrize("filters", [False, True])
def test_a_resumed_run_draws_the_same_prompts(filters):
    whole = list(feed(steps=60, filters=filters))
    saved = Position(**json.loads(json.dumps(asdict(whole[29][1]))))
    assert list(feed(saved, steps=60, filters=filters)) == whole[30:]


def test_an_epoch_that_skipped_prompts_does_not_show_that_none_can_pass():
    history = {"mixed 0": 3, "hard 0": 1}
    batches = feed(
        Position(epoch=1, without_signal=history), {"mixed": [0, 1], "hard": [0, 0]}, 1, filters=True, count=1
    )
    ((batch, position),) = batches
    assert position.epoch > 1 and batch.groups[0].source[0] == "mixed 0"


@pytest.mark.slow
def test_a_run_keeps_the_history_in_its_checkpoints(tmp_path, tiny):
    verifier = "def letters(row, response):\n    return len(response) / 12 if '1' in row['prompt'] else 0.5\n"
    task = write_task(tmp_path, tiny, verifier=verifier, rollout__skip_prompts_without_signal=True)
    flags = ["--actor.lr_scheduler", "constant", "--max_steps"]
    whole = train(task, tmp_path / "whole", *flags, 8)
    train(task, tmp_path / "parts", *flags, 4)
    parts = train(task, tmp_path / "parts", *flags, 8)
    assert sum(row.get("prompts_skipped", 0) for row in whole.metrics[5:]) > 4
    assert without_timings(parts.metrics[5:]) == without_timings(whole.metrics[5:])
