"""Checkpoints of the real workers, loaded on other ranks and at other ZeRO stages."""

import itertools

import pytest
import torch

from openrlhf.cluster.local_ray import embedded_ray
from openrlhf.trainer.ppo_utils.batch_plan import make_row
from openrlhf.workers.saved_shards import WEIGHT, piece_of, shard_piece
from support.tiny_model import make_tiny_model
from support.training import weights
from support.worker_bench import Bench, flat_trees, setup, take_step

# Momentum dominates the next update, which would be far off without the moments, their count or the schedule.
ADAM = {
    f"{model}__{name}": value
    for model in ("actor", "critic")
    for name, value in {"adam__lr": 1e-2, "adam__eps": 1e-3, "lr_scheduler": "linear"}.items()
}
CRITIC = {"algo__advantage__estimator": "gae", "critic__save_value_network": True}
FEATURES = {
    "full": ({}, [(1, 2), (2, 2), (3, 3), (2, 1), (1, 0), (2, 0), (2, 3), (1, 3), (1, 2)]),
    "lora_critic": ({"ds__lora__rank": 2, **CRITIC}, [(1, 2), (2, 3), (1, 0), (2, 1)]),
    "average": ({"train__enable_ema": True, "train__ema_beta": 0.5}, [(1, 2), (2, 3), (1, 3), (2, 2)]),
    "bf16": ({"ds__param_dtype": "bf16"}, [(1, 2), (2, 0), (2, 3), (2, 1)]),
    "bf16_fp32_gradients": ({"ds__param_dtype": "bf16", "ds__grad_accum_dtype": "fp32"}, [(1, 2), (2, 1), (1, 1)]),
}


@pytest.fixture(scope="module")
def bench():
    with embedded_ray(num_cpus=1, log_to_driver=False):
        yield Bench()


def state_of(learner, folder):
    learner.policy.run("export", folder)
    values = {}
    if learner.critic:
        row = make_row([5, 6, 7], [8, 9, 10, 11])
        learner.critic.annotate([row], "values")
        values["critic"] = row.values
    return {name: weight.float() for name, weight in weights(folder).items()} | values


def distance(first, second, names):
    return float(torch.cat([(first[name] - second[name]).flatten() for name in names]).norm())


@pytest.mark.slow
@pytest.mark.parametrize("feature", FEATURES)
def test_the_next_update_is_the_same_on_other_ranks_and_at_another_stage(bench, tmp_path, feature):
    options, layouts = FEATURES[feature]
    model, folders = make_tiny_model(tmp_path / "model", "qwen2"), (tmp_path / str(n) for n in itertools.count())

    def start(ranks, stage, seed):
        plugin, learner = setup(bench, tmp_path, model, ranks, ds__zero_stage=stage, seed=seed, **ADAM, **options)
        groups = {"policy": learner.policy} | ({"critic": learner.critic} if learner.critic else {})
        return plugin, learner, groups

    plugin, learner, groups = start(*layouts[0], seed=0)
    take_step(plugin, learner, flat_trees()[:1])
    for step, layout in enumerate(layouts[1:], 1):
        saved = next(folders)
        for name, group in groups.items():
            group.run("save_state", saved / name)
        before, trees = state_of(learner, next(folders)), flat_trees()[3 * (step % 2) :][:1]
        take_step(plugin, learner, trees)
        expected = state_of(learner, next(folders))

        # Another seed draws another adapter and another head for the critic.
        plugin, learner, groups = start(*layout, seed=step)
        for name, group in groups.items():
            group.run("load_state", saved / name)
        torch.testing.assert_close(state_of(learner, next(folders)), before, rtol=0, atol=1e-6)
        take_step(plugin, learner, trees)
        after = state_of(learner, next(folders))
        for names in filter(None, (before.keys() - {"critic"}, before.keys() & {"critic"})):
            error = distance(after, expected, names) / distance(before, expected, names)
            print(feature, layout, f"{error:.1e}")
            assert error < (0.05 if "bf16" in feature else 1e-3), layout


@pytest.mark.parametrize(("old", "new"), [(1, 3), (3, 2), (4, 7)])
def test_padded_shards_are_split_anew_without_losing_an_element(old, new):
    weight = torch.arange(1.0, 11.0)
    padded = torch.nn.functional.pad(weight, (0, -len(weight) % old))
    sources = [shard_piece(shard, rank) for rank, shard in enumerate(padded.chunk(old))]
    shards, whole = torch.zeros(new, -(-len(weight) // new)), torch.zeros(2, 5)
    for rank, shard in enumerate(shards):
        shard_piece(shard, rank).fill(sources)
    piece_of({WEIGHT: whole}).fill([shard_piece(shard, rank) for rank, shard in enumerate(shards)])
    assert whole.flatten().equal(weight) and not shards.flatten()[len(weight) :].any()
