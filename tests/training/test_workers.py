"""Updates by the real workers, on one and on two DeepSpeed ranks. One file, so that their processes start once."""

import json
import math
from contextlib import closing

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from c3.tasks.recipes import RECIPES
from openrlhf.cluster.local_ray import embedded_ray
from openrlhf.engine.protocol import Request
from openrlhf.trainer.ppo_trainer_plugins import Batch
from openrlhf.trainer.ppo_utils.batch_plan import make_row
from openrlhf.trainer.ppo_utils.turn_rows import join_turns
from openrlhf.trainer.sync_check import check_weight_sync
from support import episode_training, recipe_losses, recipe_updates
from support.scripted_team import FunctionScorer, make_question
from support.tiny_model import make_tiny_model
from support.training import weights
from support.turn_trees import tree_rows
from support.user_plugins import recorded_turns
from support.worker_bench import RATE, Bench, assert_same_change, exported, flat_trees, make_tree, setup, take_step

FEATURES = {
    "plain": {},
    "kl_loss_entropy": {"algo__kl__init_coef": 0.3, "algo__kl__use_loss": True, "actor__entropy_coef": 0.05},
    "critic_kl": {"algo__advantage__estimator": "gae", "algo__kl__init_coef": 0.3, "critic__save_value_network": True},
    "lora_steps": {"ds__lora__rank": 2, "train__batch_size": 5, "actor__loss_agg_mode": "seq-mean-token-mean"},
    "zero_3_epochs": {"ds__zero_stage": 3, "train__batch_size": 8, "train__max_epochs": 2},
}


@pytest.fixture(scope="module")
def bench():
    with embedded_ray(num_cpus=1, log_to_driver=False):
        yield Bench()


def cases():
    quick = {("llama", "plain", 1), ("qwen2", "kl_loss_entropy", 1), ("qwen3", "critic_kl", 1)}
    quick |= {("qwen2", "lora_steps", 2), ("qwen3", "zero_3_epochs", 2)}
    grid = [(arch, feature, ranks) for ranks in (1, 2) for arch in ("llama", "qwen2", "qwen3") for feature in FEATURES]
    return [pytest.param(*case, marks=() if case in quick else pytest.mark.slow) for case in grid]


@pytest.mark.parametrize(("arch", "feature", "ranks"), cases())
def test_the_speedups_leave_loss_and_gradient_as_they_are(bench, tmp_path, arch, feature, ranks):
    model, reference = make_tiny_model(tmp_path / "model", arch), make_tiny_model(tmp_path / "other", arch, seed=1)
    results = []
    for name, flags in {"fast": [], "plain": ["--speed.off"]}.items():
        plugin, learner = setup(bench, tmp_path / name, model, ranks, *flags, reference=reference, **FEATURES[feature])
        assert learner.policy.forward_pass.shares_prefix == (name == "fast")
        _, metrics = take_step(plugin, learner, flat_trees())
        groups = filter(None, (learner.policy, learner.critic))
        results.append((metrics, [exported(group, tmp_path / name / str(n)) for n, group in enumerate(groups)]))
    (fast, fast_models), (plain, plain_models) = results
    for key in {
        "policy_loss",
        "actor_grad_norm",
        "kl",
        "entropy_loss",
        "critic_loss",
        "critic_grad_norm",
    } & plain.keys():
        assert fast[key] == pytest.approx(plain[key], rel=1e-3, abs=1e-5), key
    assert plain["rows_trained"] == 14
    assert fast["rows_trained"] == (14 if "kl" in feature else 7)
    for fast_model, plain_model in zip(fast_models, plain_models, strict=True):
        assert_same_change(weights(model), fast_model, plain_model)


@pytest.mark.parametrize(
    ("ranks", "flags"),
    [
        (1, []),
        pytest.param(1, ["--speed.off"], marks=pytest.mark.slow),
        pytest.param(2, ["--ds.lora.rank=2", "--algo.kl.use_loss"], marks=pytest.mark.slow),
    ],
)
def test_every_pass_uses_the_temperature_at_which_a_row_was_sampled(bench, tmp_path, ranks, flags):
    model, has_lora = make_tiny_model(tmp_path / "model"), "--ds.lora.rank=2" in flags
    settings = {
        "rollout__temperature": 0.8,
        "algo__kl__init_coef": 0.1,
        "algo__advantage__is_correction_level": "token",
    }
    reference = None if has_lora else model
    _, learner = setup(bench, tmp_path, model, ranks, *flags, reference=reference, with_engine=True, **settings)
    # One prompt for all, so that nothing but their temperatures keeps rows out of one pass.
    prompt, temperatures = [5, 6, 7], [0.5, None, 1.7, 0.5]
    learner.engine.submit(
        [Request(n, prompt, 2, 5, each or 0.8, seed=n, log_probs=True) for n, each in enumerate(temperatures)]
    )
    samples = [sample for ended in iter(learner.engine.collect, []) for sample in ended]
    rows = [make_row(prompt, s.token_ids, s.truncated, s.log_probs, temperatures[s.request_id]) for s in samples]
    assert len(rows) == 8

    learner.annotate(rows)
    learner.policy.annotate(rows, "action_log_probs")
    for row in rows:
        torch.testing.assert_close(row.action_log_probs, row.rollout_log_probs, rtol=0, atol=1e-4)
        torch.testing.assert_close(row.base_action_log_probs, row.rollout_log_probs, rtol=0, atol=1e-4)
        row.advantages = row.action_mask.float()
    metrics = learner.update(rows, 1, seed=3)
    assert metrics["ppo_kl"] == pytest.approx(0, abs=1e-5) and metrics["vllm_kl"] == pytest.approx(0, abs=1e-5)
    assert metrics["engine_gap"] == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_the_engines_gap_is_a_mean_over_the_rows_that_got_a_pass(bench, tmp_path, tiny, ranks):
    _, learner = setup(bench, tmp_path, tiny, ranks)
    rows = [make_row([5, 6, first], [7, 8]) for first in range(9, 13)]
    learner.policy.annotate(rows, "action_log_probs")
    for row, advantage, shift in zip(rows, [1, -1, 0, 0], [0.25, -0.75, 9, 9], strict=True):
        row.advantages, row.rollout_log_probs = row.action_mask * float(advantage), row.action_log_probs + shift
    assert learner.update(rows, 1, seed=3)["engine_gap"] == pytest.approx(0.5, abs=1e-4)
    rows[1].rollout_log_probs = None  # As in a row that a plugin wrote.
    assert learner.update(rows, 2, seed=3)["rows_trained"] == 2


TURN_CASES = {
    "packed_critic_kl": ("qwen3", 1, FEATURES["critic_kl"]),
    "upstreams_pass": ("gemma2", 1, FEATURES["kl_loss_entropy"]),
    "row_means": ("llama", 1, {"actor__loss_agg_mode": "seq-mean-token-mean"}),
    "gspo": ("llama", 1, {"actor__policy_loss_type": "gspo"}),
    "row_gate": ("llama", 1, {"algo__advantage__is_correction_level": "seq"}),
    "zero_3_epochs": ("qwen2", 2, FEATURES["zero_3_epochs"]),
}


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=pytest.mark.slow if "zero_3" in case else ()) for case in TURN_CASES]
)
def test_turns_that_are_trained_together_give_the_gradient_of_separate_rows(bench, tmp_path, case):
    arch, ranks, options = TURN_CASES[case]
    model, reference = make_tiny_model(tmp_path / "model", arch), make_tiny_model(tmp_path / "other", arch, seed=1)
    results = []
    for name, flags in {"together": [], "apart": ["--speed.off"]}.items():
        _, learner = setup(bench, tmp_path / name, model, ranks, *flags, reference=reference, **options)
        rows = tree_rows(0) + tree_rows(1, rewrites=False, tokens=99)
        learner.annotate(rows)
        learner.policy.annotate(rows, "rollout_log_probs")
        for number, row in enumerate(rows):
            row.rollout_log_probs = row.rollout_log_probs + row.action_mask * (number % 3) * 0.6
        learner.spread_rewards(rows, [number % 4 - 1.0 for number in range(len(rows))])
        learner.update(rows, 1, seed=3)
        groups = filter(None, (learner.policy, learner.critic))
        models = [exported(group, tmp_path / name / str(n)) for n, group in enumerate(groups)]
        results.append(([(row.kl, row.values, row.advantages) for row in rows], models))
    (together, together_models), (apart, apart_models) = results
    torch.testing.assert_close(together, apart, rtol=0, atol=1e-4)
    for first, second in zip(together_models, apart_models, strict=True):
        assert_same_change(weights(model), first, second)


@pytest.mark.parametrize("case", ["kept", "dropped"])
def test_sampled_episodes_have_the_engines_log_probs_and_the_gradient_of_separate_rows(bench, tmp_path, case):
    model, options = episode_training.episode_case(tmp_path, case)
    plugin, learner = setup(bench, tmp_path, model, 1, with_engine=True, **options)
    plugin.scorer = FunctionScorer(lambda request: len(request.response) % 5 / 10)
    with closing(plugin):
        batch = Batch(1, 0, plugin.rollouts([], [make_question(number) for number in range(2)], seed=0))
    rows = [row for group in batch.groups for row in group.rows]
    learner.annotate(rows)
    plugin.advantages(batch)
    turns = recorded_turns(batch.groups, learner)
    learner.update(rows, 1, seed=3)
    learner.policy.run("export", tmp_path / "out")
    episode_training.assert_has_its_shapes(case, turns)
    episode_training.assert_same_log_probs(turns)
    episode_training.assert_gradient_of_separate_rows(turns, model, tmp_path / "out")
    assert len(join_turns(rows)) == sum(not turn["extends"] for turn in turns) < len(rows)


@pytest.fixture(scope="module")
def policy_and_reference(tiny, tmp_path_factory):
    return tiny, make_tiny_model(tmp_path_factory.mktemp("reference"), seed=1)


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_has_the_loss_and_gradient_of_its_paper_and_of_trl(
    bench, tmp_path, policy_and_reference, recipe, ranks
):
    update = recipe_updates.Update(bench, tmp_path, policy_and_reference, recipe, ranks, recipe_updates.single_turns())
    assert 0 < update.metrics["ppo_clip_ratio"] < 1
    update.assert_follows(recipe_losses.by_formula(recipe, update.responses))
    if recipe in recipe_losses.TRL_OPTIONS:
        update.assert_follows(recipe_losses.by_trl(recipe, update.responses))


@pytest.mark.parametrize(
    ("recipe", "ranks"),
    [
        ("dr_grpo", 1),
        *(pytest.param(each, 2, marks=pytest.mark.slow) for each in ("dr_grpo", "dapo", "cispo", "reinforce_pp")),
    ],
)
def test_a_recipe_takes_an_episodes_turns_as_one_response(bench, tmp_path, policy_and_reference, recipe, ranks):
    update = recipe_updates.Update(bench, tmp_path, policy_and_reference, recipe, ranks, recipe_updates.episodes())
    update.assert_follows(recipe_losses.by_formula(recipe, update.responses))


def test_rloo_on_the_policy_is_reinforce_over_whole_episodes(bench, tmp_path, policy_and_reference):
    update = recipe_updates.Update(bench, tmp_path, policy_and_reference, "rloo", 1, recipe_updates.episodes(), drift=0)
    pairs = list(zip(update.responses, recipe_losses.advantages("rloo", update.responses), strict=True))
    update.assert_has_gradient_of(-sum(advantage * each.new.sum() for each, advantage in pairs) / len(pairs))


def test_a_frozen_roles_prefixes_do_not_reach_the_next_batch(bench, tmp_path, tiny):
    roles = [{"role": "a", "prompt": "Ask.", "frozen": True}, {"role": "b", "prompt": "Answer.", "depends_on": ["a"]}]
    (tmp_path / "roles.json").write_text(json.dumps(roles))
    plugin, _ = setup(bench, tmp_path, tiny, 1, with_engine=True, roles=tmp_path / "roles", mas={"rounds": 2})
    plugin.scorer = FunctionScorer(lambda request: 0)
    prefixes, held = plugin.services.samplers["a"].engines["a"]._decoder._prefixes, []
    with closing(plugin):
        for number in (1, 2, 1):
            plugin.rollouts([], [make_question(number)], seed=0)
            held.append(prefixes.tokens)
    assert held[0] == held[2] > 0


def test_the_worked_example_reaches_the_right_tokens_across_two_ranks(bench, tmp_path, tiny):
    options = {"roles": "duo", "marl_algorithm": "c3", "rollout__n_samples_per_prompt": 8}
    plugin, learner = setup(bench, tmp_path, tiny, 2, **options)
    trees = [make_tree(number, (2, 4), ["reasoner", "actor"], [1, 1, 0, 1, 0, 0, 1, 0]) for number in range(3)]
    rows, _ = take_step(plugin, learner, trees)

    high, low = 3**0.5, 3**-0.5
    expected = [1, -1, low, low, -high, low, -low, -low, high, -low] * 3
    nodes = [node for tree in trees for node in tree.nodes]
    for row, node, credit in zip(rows, nodes, expected, strict=True):
        assert row.sequences[0].tolist() == node.prompt_ids + node.token_ids
        assert row.advantages[0].tolist() == pytest.approx([0] * (len(node.prompt_ids) - 1) + [credit] * node.tokens)
        assert (row.labels[0].node, row.labels[0].parent, row.labels[0].role) == (node.id, node.parent, node.role)

    # What the two ranks did with their shuffled rows, against the same update written out in plain torch.
    model, objective = AutoModelForCausalLM.from_pretrained(tiny), 0
    for node, credit in zip(nodes, expected, strict=True):
        logits = model(torch.tensor([node.prompt_ids + node.token_ids])).logits[0, len(node.prompt_ids) - 1 : -1]
        objective += credit * logits.log_softmax(-1)[range(node.tokens), node.token_ids].sum()
    (objective / sum(node.tokens for node in nodes)).backward()
    by_hand = {name: (weight + RATE * weight.grad).detach() for name, weight in model.named_parameters()}
    assert_same_change(weights(tiny), exported(learner.policy, tmp_path / "out"), by_hand)


def test_rewards_of_one_one_and_an_error_move_nothing(bench, tmp_path, tiny):
    plugin, learner = setup(bench, tmp_path, tiny, 1)
    rows, metrics = take_step(plugin, learner, [make_tree(0, (3,), ["policy"], [1, 1, None])])
    assert not rows[0].advantages.any() and not rows[1].advantages.any() and rows[2].advantages is None
    assert metrics["actor_grad_norm"] == 0


def test_a_model_that_cannot_be_packed_falls_back_with_a_reason(bench, tmp_path):
    model = make_tiny_model(tmp_path / "model", "gemma2", tie_word_embeddings=True)
    plugin, learner = setup(bench, tmp_path, model, 1)
    assert "final_logit_softcapping" in learner.policy.forward_pass.fallback_reason
    assert take_step(plugin, learner, flat_trees())[1]["actor_grad_norm"] > 0


def nan_reference(rows):
    rows[0].base_action_log_probs[0, -1] = math.nan


def huge_advantage(rows):
    rows[0].advantages *= 1e30


def nan_advantage(rows):
    rows[0].advantages[0, -1] = math.nan


@pytest.mark.parametrize(
    ("stage", "dtype", "ranks", "flags"),
    [
        (2, "fp32", 1, []),
        (2, "bf16", 2, []),
        (3, "fp32", 2, []),
        (0, "fp32", 1, []),
        (1, "bf16", 1, ["--ds.grad_accum_dtype", "fp32"]),
        pytest.param(1, "fp32", 2, [], marks=pytest.mark.slow),
        pytest.param(3, "bf16", 1, [], marks=pytest.mark.slow),
    ],
)
def test_an_update_that_is_not_finite_leaves_no_trace(bench, tmp_path, tiny, stage, dtype, ranks, flags):
    options = {"ds__zero_stage": stage, "ds__param_dtype": dtype, "algo__kl__init_coef": 0.1, "algo__kl__use_loss": 1}
    options |= {"actor__lr_scheduler": "linear", "actor__lr_warmup_ratio": 0}
    faults = {nan_reference: "actor_loss", huge_advantage: "actor_gradient", nan_advantage: "advantage"}
    results = []
    for spoilers in (faults, {}):
        plugin, learner = setup(bench, tmp_path, tiny, ranks, *flags, reference=tiny, **options)
        for spoil, fault in spoilers.items():
            metrics = take_step(plugin, learner, flat_trees(), spoil)[1]
            assert [key for key in metrics if "nonfinite" in key] == [f"nonfinite/{fault}"]
        assert not any("nonfinite" in key for key in take_step(plugin, learner, flat_trees())[1])
        results.append(exported(learner.policy, tmp_path / str(len(results))))
    assert_same_change(weights(tiny), *results)


@pytest.mark.parametrize(
    "lora", [{}, {"ds__lora__rank": 2}, {"ds__lora__rank": 2, "ds__lora__sync": "merged"}], ids=str
)
def test_zero_3_passes_a_sync_check_and_saves_after_an_update(bench, tmp_path, tiny, lora):
    plugin, learner = setup(bench, tmp_path, tiny, 2, with_engine=True, ds__zero_stage=3, **lora)
    for _ in range(2):
        take_step(plugin, learner, flat_trees())
    before = exported(learner.policy, tmp_path / "before")
    assert check_weight_sync(learner) < 1e-5
    learner.policy.annotate(take_step(plugin, learner, flat_trees(), nan_advantage)[0], "action_log_probs")
    after = exported(learner.policy, tmp_path / "after")
    assert all(before[name].equal(after[name]) for name in before)


@pytest.mark.parametrize(("stage", "ranks"), [(2, 1), (3, 2)])
def test_under_lora_the_adapter_switched_off_is_the_reference(bench, tmp_path, tiny, stage, ranks):
    options = {"ds__lora__rank": 2, "ds__zero_stage": stage, "algo__kl__init_coef": 0.1}
    plugin, learner = setup(bench, tmp_path, tiny, ranks, **options)
    take_step(plugin, learner, flat_trees())
    rows, metrics = take_step(plugin, learner, flat_trees())
    assert learner.reference is None and metrics["kl"] != 0
    base = AutoModelForCausalLM.from_pretrained(tiny)
    for row in rows:
        expected = base(row.sequences).logits[:, :-1].log_softmax(-1).gather(2, row.sequences[:, 1:, None])[..., 0]
        torch.testing.assert_close(row.base_action_log_probs * row.action_mask, expected * row.action_mask)
    assert max(float((row.action_log_probs - row.base_action_log_probs).abs().max()) for row in rows) > 1e-3


def test_an_adapter_on_a_tied_head_is_exported_as_it_was_trained(bench, tmp_path, tiny):
    targets = {"ds__lora__rank": 4, "ds__lora__target_modules": ["q_proj", "lm_head"]}
    plugin, learner = setup(bench, tmp_path, tiny, 1, with_engine=True, **targets)
    take_step(plugin, learner, flat_trees())
    assert check_weight_sync(learner) < 1e-5
    learner.policy.run("export", tmp_path / "out")
    tokens, base = torch.arange(3, 40)[None], AutoModelForCausalLM.from_pretrained(tiny)
    start = base(tokens).logits
    merged = AutoModelForCausalLM.from_pretrained(tmp_path / "out")(tokens).logits
    assert (merged - start).abs().max() > 1e-2
    torch.testing.assert_close(merged, PeftModel.from_pretrained(base, tmp_path / "out" / "adapter")(tokens).logits)
    trained = learner.policy.run("prompt_log_probs", tokens[0].tolist())[0]
    assert merged[0].log_softmax(-1)[range(36), tokens[0, 1:]].tolist() == pytest.approx(trained, abs=1e-5)


@pytest.mark.parametrize("flags", [[], ["--speed.off"], ["--train.model_dropout"]], ids=str)
def test_a_models_dropout_is_off_in_updates_unless_it_is_asked_for(bench, tmp_path, flags):
    model = make_tiny_model(tmp_path / "model", attention_dropout=0.5)
    still = {"actor__adam__lr": 0, "algo__kl__init_coef": 0.01, "algo__kl__use_loss": True, "train__batch_size": 8}
    plugin, learner = setup(bench, tmp_path, model, 1, *flags, reference=model, **still)
    metrics = take_step(plugin, learner, flat_trees())[1]
    drift = max(abs(metrics[key]) for key in ("kl", "ppo_kl", "ppo_clip_ratio"))
    assert drift > 1e-4 if "--train.model_dropout" in flags else drift < 1e-6
    learner.policy.run("export", tmp_path / "out")
    assert AutoModelForCausalLM.from_pretrained(tmp_path / "out").config.attention_dropout == 0.5


@pytest.mark.parametrize(("stage", "ranks"), [(2, 1), (3, 2)])
def test_a_lora_checkpoint_holds_no_base_weights_and_resumes_exactly(bench, tmp_path, tiny, stage, ranks):
    options = {"ds__lora__rank": 2, "ds__zero_stage": stage, "actor__gradient_checkpointing_enable": True}
    plugin, learner = setup(bench, tmp_path, tiny, ranks, **options)
    take_step(plugin, learner, flat_trees())
    learner.policy.run("save_state", tmp_path / "saved" / "policy")
    take_step(plugin, learner, flat_trees())
    alone = exported(learner.policy, tmp_path / "alone")

    saved = [torch.load(file, weights_only=False) for file in (tmp_path / "saved").rglob("*model_states.pt")]
    assert saved and all("lora_" in name or "lm_head" in name for state in saved for name in state["module"])
    assert not any(state["frozen_param_fragments"] for state in saved)
    plugin, learner = setup(bench, tmp_path, tiny, ranks, **options)
    learner.policy.run("load_state", tmp_path / "saved" / "policy")
    take_step(plugin, learner, flat_trees())
    torch.testing.assert_close(exported(learner.policy, tmp_path / "resumed"), alone, rtol=0, atol=0)


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_zero_3_in_bf16_keeps_the_rotary_frequencies_that_the_engine_has(bench, tmp_path, tiny, lora_rank):
    _, learner = setup(bench, tmp_path, tiny, 1, ds__zero_stage=3, ds__param_dtype="bf16", ds__lora__rank=lora_rank)
    expected = list(AutoModelForCausalLM.from_pretrained(tiny, dtype=torch.bfloat16).buffers())
    assert not expected[0].equal(expected[0].bfloat16().float())
    torch.testing.assert_close(learner.policy.run("buffers")[0], expected, rtol=0, atol=0)
