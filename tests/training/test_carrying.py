"""A response that is long goes on in later steps."""

import json
import random
import string
from collections import Counter
from dataclasses import asdict

import pytest
import torch

from c3.errors import InputError
from c3.mas.pausing import PausingSampler
from c3.mas.rollout import grow_trees
from c3.mas.sampler import Sampling, TokenSampler
from c3.mas.team import Team
from c3.training.job import build_job
from openrlhf.engine.transformers_engine import TransformersEngine
from openrlhf.settings import Settings
from openrlhf.trainer.batch_feed import BatchFeed, Position
from openrlhf.trainer.ppo_trainer_plugins import Group
from support.scripted_team import FunctionScorer, make_question
from support.tiny_model import make_tiny_model, make_tokenizer
from support.training import train, weights, without_timings, write_task


@pytest.fixture(scope="module")
def engines(tiny, tmp_path_factory):
    folders = [tiny, make_tiny_model(tmp_path_factory.mktemp("updated"), seed=1)]
    return [TransformersEngine(str(folder), dtype=torch.float32, device="cpu") for folder in folders]


def grow(engines, sampling, pause_after, samples=6, max_len=256):
    """One tree, with each part from the next engine in turn. Also gives what was judged."""
    scorer, trees, parts = FunctionScorer(lambda request: len(request.response)), [], 0
    while not trees or trees[0].paused:
        own = (make_tokenizer(), {"policy": engines[parts % len(engines)]}, max_len)
        sampler = PausingSampler(*own, pause_after) if pause_after else TokenSampler(*own)
        trees = grow_trees([make_question(1)], Team(), (samples,), sampler, scorer, sampling, 0, paused=trees)
        parts += 1
        assert max(node.tokens for node in trees[0].nodes) <= parts * (pause_after or max_len)
    return trees[0], scorer.requests


def test_each_token_keeps_the_log_prob_of_the_weights_that_drew_it_and_each_response_is_judged_once(engines):
    tree, judged = grow(engines, Sampling(11, log_probs=True), 4, samples=12)
    assert {node.truncated for node in tree.nodes} == {True, False}
    assert tree.verifier_calls == len(judged) == len(tree.leaves) == 12
    assert tree.rewards == [len(node.text) for node in tree.nodes]
    for node in tree.nodes:
        assert node.tokens == 11 or not node.truncated
        forced = [engine.prompt_log_probs(node.prompt_ids + node.token_ids)[-node.tokens :] for engine in engines]
        assert node.log_probs == pytest.approx([forced[n // 4 % 2][n] for n in range(node.tokens)], abs=1e-4)


@pytest.fixture(scope="module")
def speller(tmp_path_factory):
    """Its greedy response is a row of assorted letters."""
    folder = make_tiny_model(tmp_path_factory.mktemp("speller"), writes_text=False, tie_word_embeddings=False)
    engine, head = TransformersEngine(folder, dtype=torch.float32, device="cpu"), weights(folder)["lm_head.weight"]
    is_letter = torch.isin(torch.arange(len(head)), torch.tensor(make_tokenizer().encode(string.ascii_letters)))
    engine.load_weights([("lm_head.weight", head * is_letter[:, None])])
    return engine


@pytest.mark.parametrize("pause_after", [1, 2, 3, 50])
def test_a_pause_changes_no_greedy_response_wherever_it_cuts_a_stop_string(speller, pause_after):
    (whole,) = grow([speller], Sampling(9, temperature=0), None, samples=1)[0].nodes
    stop = make_tokenizer().decode(whole.token_ids[1:5])
    for sampling, max_len in [
        (Sampling(9, temperature=0, stop=(stop,), log_probs=True), 256),
        (Sampling(temperature=0), len(whole.prompt_ids) + 6),
    ]:
        (plain,), (paused,) = (grow([speller], sampling, n, 1, max_len)[0].nodes for n in (None, pause_after))
        assert (plain.tokens, plain.truncated) == ((5, False) if sampling.stop else (6, True))
        assert (paused.to_json(), paused.token_ids) == (plain.to_json(), plain.token_ids)
        assert paused.log_probs == pytest.approx(plain.log_probs, abs=1e-4)


def test_the_parts_of_a_response_draw_independently_even_under_one_seed(engines):
    tree, _ = grow(engines[:1], Sampling(6, temperature=1e4), 2, samples=8)
    assert not any(node.token_ids[2:4] == node.token_ids[4:] for node in tree.nodes if node.tokens == 6)


def feed(parts, position=None, filters=False):
    """Prompt `n` ends in its `parts[n]`th draw. A group's source is its epoch, its prompt and its draws so far."""
    args = Settings.model_validate(
        {
            "train": {"num_episodes": 2},
            "rollout": {"batch_size": 3, "carry_after_tokens": 8},
            "algo": {"dynamic_filtering_enable": filters},
        }
    )

    def sample(unfinished, prompts, seed):
        assert [group.source[:2] for group in unfinished] == prompts[: len(unfinished)]
        draws = [group.source[2] + 1 for group in unfinished] + [1] * (len(prompts) - len(unfinished))
        return [
            Group([], [], [0.0, float(n % 3 > 0)], (epoch, n, count), is_finished=count == parts[n])
            for (epoch, n), count in zip(prompts, draws, strict=True)
        ]

    made = BatchFeed(args, lambda epoch: [(epoch, n) for n in range(len(parts))], sample, position or Position())
    return list(iter(made.next, None))


def ended(batches):
    groups = [(batch, group) for batch, _ in batches for group in batch.groups + batch.discarded]
    assert all(group.is_finished for _, group in groups)
    assert all(group.source[0] == batch.epoch for batch, _ in batches for group in batch.groups)
    return Counter(group.source[:2] for _, group in groups)


@pytest.mark.parametrize("seed", range(20))
def test_every_prompt_is_trained_on_once_in_each_epoch_wherever_the_run_is_resumed(seed):
    rng = random.Random(seed)
    parts = rng.choices([1, 1, 2, 5], k=rng.randint(7, 20))
    whole, everything = feed(parts), Counter((epoch, n) for epoch in range(2) for n in range(len(parts)))
    assert ended(whole) == everything
    assert [batch.metrics["prompts_carried"] for batch, _ in whole] == [len(after.carried) for _, after in whole]
    cut = rng.randrange(len(whole))
    saved = Position(**json.loads(json.dumps(asdict(whole[cut][1]))))
    assert ended(whole[: cut + 1] + feed(parts, saved)) == everything
    filtered = feed(parts, filters=True)
    assert set(ended(filtered).values()) == {1}
    kept = {group.source[:2] for batch, _ in filtered for group in batch.groups}
    assert kept == {(epoch, n) for epoch, n in everything if n % 3}


def test_it_turns_on_the_importance_correction_unless_that_is_set(tmp_path, tiny):
    task = str(write_task(tmp_path, tiny, rollout__carry_after_tokens=4))
    levels = [
        build_job(task, ["--dry_run", *flags]).args.algo.advantage.is_correction_level
        for flags in ([], ["--algo.advantage.is_correction_level", "off"])
    ]
    assert levels == ["token", "off"]


def test_gspo_is_refused_until_the_correction_is_chosen(tmp_path, tiny):
    task = str(write_task(tmp_path, tiny, rollout__carry_after_tokens=4, actor__policy_loss_type="gspo"))
    with pytest.raises(InputError, match="carry_after_tokens.*GSPO would clip"):
        build_job(task, ["--dry_run"])
    job = build_job(task, ["--dry_run", "--algo.advantage.is_correction_level", "off"])
    assert job.args.rollout.carry_after_tokens == 4


def test_a_team_is_refused(tmp_path, tiny):
    with pytest.raises(InputError, match="carry_after_tokens.*single response"):
        build_job(str(write_task(tmp_path, tiny, roles="duo", rollout__carry_after_tokens=4)), ["--dry_run"])


def check_run(task, folder):
    run = train(task, folder)
    steps = run.metrics[1:]
    trees = [tree for row in steps for tree in run.trees(row["step"])]
    assert len({tree["question"]["id"] for tree in trees}) == len(trees) == 24
    assert all(len(tree["nodes"]) == 4 and all(node["verdict"] for node in tree["nodes"]) for tree in trees)
    assert max(node["tokens"] for tree in trees for node in tree["nodes"]) == 12
    assert steps[0]["prompts_carried"] > 0 == steps[-1]["prompts_carried"]
    # Only tokens that were drawn before an update differ from the trainer's.
    assert steps[0]["engine_gap"] < 1e-4 < 1e-3 < max(row["engine_gap"] for row in steps)
    assert all("is_filter_ratio" in row for row in steps)
    return run


@pytest.mark.slow
def test_a_run_trains_on_whole_responses_and_repeats(tmp_path, tiny):
    task = write_task(tmp_path, tiny, rows=26, rollout__carry_after_tokens=5)
    first, second = (check_run(task, tmp_path / name) for name in ("first", "second"))
    assert without_timings(first.metrics) == without_timings(second.metrics)


@pytest.mark.vllm
def test_vllm_continues_responses(tmp_path):
    model = make_tiny_model(tmp_path / "model", hidden_size=128, num_attention_heads=2, head_dim=64)
    settings = {"rollout__carry_after_tokens": 5, "rollout__engine": "vllm", "data__max_len": 512}
    check_run(write_task(tmp_path, model, rows=26, **settings), tmp_path / "run")
