"""What a recipe sets, what overrides it, and what a run says and keeps of it."""

import json
import math
import random
from types import SimpleNamespace

import pytest

from c3.errors import InputError
from c3.reproduce.replay import replay_flags
from c3.tasks.loading import load_task
from c3.tasks.recipes import RECIPES, in_effect
from c3.tasks.recorded_settings import defaults_of_run
from c3.tasks.settings import normalize_settings, resolve_args
from c3.training.job import build_job, plan_lines
from openrlhf.cli.train_ppo_ray import main
from openrlhf.settings import flat
from openrlhf.trainer.batch_feed import BatchFeed, Position
from openrlhf.trainer.ppo_utils.batch_plan import make_row, optimizer_batches
from support.training import Pause, finish, plugin, same_weights, started, train, write_task


def task_file(folder, recipe, model="model", **options):
    """With the recipe at the top, and no number of samples of its own."""
    path = write_task(folder, model, **options)
    text = path.read_text().replace("  rollout.n_samples_per_prompt: 4\n", "")
    path.write_text(f"recipe: {recipe}\n{text}" if recipe else text)
    return path


def settings(folder, recipe, *flags, **options):
    return resolve_args(load_task(task_file(folder, recipe, **options)), flags)


def warnings_of(path, *flags):
    return build_job(str(path), ["--dry_run", *flags]).plugins[0].data.warnings


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_is_its_settings_and_nothing_else(tmp_path, recipe):
    by_key, by_flag = settings(tmp_path, recipe), settings(tmp_path, None, "--recipe", recipe)
    own = in_effect(by_key)
    assert own.keys() == RECIPES[recipe].keys() == normalize_settings(own, "recipe").keys()
    spelt_out = settings(tmp_path, None, **json.loads(json.dumps(own)))
    assert flat(by_key) == flat(by_flag) == flat(spelt_out) | {"recipe": recipe}
    assert warnings_of(task_file(tmp_path, recipe)) == []


def test_flags_lie_over_the_task_and_the_task_over_any_recipe(tmp_path):
    own = {"actor__eps_clip_low_high": [0.1, 0.3], "mask_truncated": False}
    args = settings(tmp_path, "gspo", "--recipe=dapo", "--dynamic_filtering", "false", **own)
    assert (args.recipe, args.actor.policy_loss_type, args.rollout.n_samples_per_prompt) == ("dapo", "ppo", 16)
    assert args.actor.eps_clip_low_high == (0.1, 0.3)
    assert not args.algo.mask_truncated and not args.algo.dynamic_filtering_enable


@pytest.mark.parametrize(
    ("recipe", "flags", "name", "value"),
    [
        ("dapo", "--eps_clip 0.1", "actor.eps_clip_low_high", (0.1, 0.1)),
        ("gspo", "--train.batch_size 8", "train.updates_per_step", 1),
        ("grpo", "--use_kl_loss false", "algo.kl.estimator", "k1"),
        ("reinforce_pp", "--use_kl_loss", "algo.kl.estimator", "k2"),
        ("rloo", "--use_kl_loss", "algo.kl.estimator", "k3"),
        ("dapo", "--marl_algorithm c3", "rollout.n_samples_per_prompt", 8),
    ],
)
def test_a_setting_is_also_overridden_by_another_way_to_say_it(tmp_path, recipe, flags, name, value):
    assert flat(settings(tmp_path, recipe, *flags.split()))[name] == value


@pytest.mark.parametrize(("limit", "buffer"), [(20480, 4096), (32768, 4096), (32, 6), (3, 0), (None, 0.2)])
def test_dapos_buffer_follows_the_length_limit(tmp_path, limit, buffer):
    args = settings(tmp_path, "dapo", rollout__max_new_tokens=limit, data__max_len=40000)
    assert args.reward.overlong_buffer_len == buffer


def test_dapo_keeps_the_groups_that_differ_on_any_scale(tmp_path):
    kept = [[1, -1, -1, -1], [1, -1, 1, -1], [10, 0, 0, 0], [0, 1, None, 0]]
    dropped = [[0.5] * 4, [-1] * 4, [1] * 4, [1, None, None, None]]
    feed = BatchFeed(
        settings(tmp_path, "dapo"),
        lambda epoch: dropped + kept,
        lambda _, prompts, seed: [SimpleNamespace(scores=each, is_finished=True) for each in prompts],
        Position(),
    )
    assert [group.scores for group in feed.next()[0].groups] == kept


@pytest.mark.parametrize("seed", range(30))
def test_updates_take_whole_groups_in_even_numbers(seed):
    draws = random.Random(seed)
    groups, updates = draws.randint(1, 20), draws.randint(1, 16)
    rows = [
        make_row([group, 1], [2] * draws.randint(1, 4)) for group in range(groups) for _ in range(draws.randint(1, 4))
    ]
    batches = optimizer_batches(rows, None, 1, seed, updates)
    counts = [len({int(row.sequences[0, 0]) for row in batch}) for batch in batches]
    assert len(batches) == min(groups, updates) and sum(counts) == groups and max(counts) - min(counts) <= 1
    assert sorted(id(row) for batch in batches for row in batch) == sorted(map(id, rows))


def test_a_dry_run_says_what_the_recipe_changed_and_what_was_overridden(tmp_path):
    task = task_file(tmp_path, "dapo", "org/absent", actor__eps_clip=0.1)
    lines = [line.strip() for line in plan_lines(build_job(str(task), ["--dry_run", "--mask_truncated", "false"]))]
    assert "Updates      4 per step" in lines
    assert lines[lines.index("Recipe       dapo") + 1 :][:7] == [
        "rollout.n_samples_per_prompt: 8 -> 16",
        "train.updates_per_step: 1 -> 16",
        "algo.dynamic_filtering_enable: false -> true",
        "algo.dynamic_filtering_range: 0 1 -> -inf inf",
        "reward.overlong_buffer_len: unset -> 2",
        "overridden: actor.eps_clip_low_high is 0.1 0.1, not the recipe's 0.2 0.28, as actor.eps_clip is 0.1",
        "overridden: algo.mask_truncated is false, not the recipe's true",
    ]


def test_an_override_draws_a_warning_only_if_it_leaves_the_recipe_nothing_to_clip(tmp_path):
    assert warnings_of(task_file(tmp_path, "grpo"), "--init_kl_coef=0") == []
    assert warnings_of(task_file(tmp_path, "dapo"), "--dynamic_filtering=false", "--overlong_buffer_len=0") == []
    task = task_file(tmp_path, "gspo")
    assert warnings_of(task, "--train.batch_size=8") == []
    for flag in ("--train.batch_size=32", "--train.updates_per_step=1", "--rollout.batch_size=1"):
        assert "gspo's clipping has no effect" in warnings_of(task, flag)[0]


@pytest.mark.parametrize("algorithm", ["auto", "c3", "mappo"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_team_takes_a_recipe_unless_both_make_the_advantages(tmp_path, recipe, algorithm):
    task = task_file(tmp_path, recipe, roles="duo", marl_algorithm=algorithm)
    if recipe in ("dapo", "gspo", "cispo") or (recipe, algorithm) == ("grpo", "auto"):
        assert warnings_of(task) == []
    else:
        with pytest.raises(InputError, match=f"field 'recipe': {recipe} sets how one agent's advantages are made"):
            warnings_of(task)


@pytest.mark.parametrize(
    ("recipe", "flags", "message"),
    [
        ("dapo2", "", "field 'recipe': expected one of grpo, dr_grpo, dapo"),
        ("dapo", "--overlong_buffer_len 13", "from 0 to the limit of 12 tokens"),
        (None, "--reward.stop_properly_penalty_coef 2", "at most 1"),
        (None, "--gdpo --advantage_estimator reinforce --n_samples_per_prompt 1", "must be at least 2"),
        (None, "--gdpo --advantage_estimator gae", "critic could not predict"),
    ],
)
def test_a_mistake_in_a_recipes_settings_is_named(tmp_path, recipe, flags, message):
    with pytest.raises(InputError, match=message):
        warnings_of(task_file(tmp_path, recipe), *flags.split())


def test_our_losses_need_a_task(capsys):
    assert main(["--pretrain", "model", "--actor.policy_loss_type", "cispo"]) == 2
    assert "cispo needs --task" in capsys.readouterr().err


def test_a_saved_run_keeps_the_recipe_as_it_was(tmp_path, monkeypatch):
    path = task_file(tmp_path, "dapo")
    job = build_job(str(path), ["--task", str(path)])
    saved = json.loads(json.dumps(job.describe({})))
    assert saved["config"]["recipe"] == "dapo" and saved["config"]["algo.dynamic_filtering_range"][1] == math.inf
    assert replay_flags(saved, tmp_path / "again") == ["--task", str(path), "--run_dir", str(tmp_path / "again")]
    monkeypatch.setitem(RECIPES["dapo"], "actor.eps_clip_low_high", (0.3, 0.3))
    resumed = resolve_args(load_task(path), [], defaults_of_run(saved, []))
    replayed = resolve_args(load_task(path), replay_flags(saved, tmp_path / "again"))
    assert resumed.actor == replayed.actor == job.args.actor


def test_a_run_from_before_goes_on_shaping_only_the_last_message(tmp_path):
    task = load_task(task_file(tmp_path, None))
    assert not resolve_args(task).reward.shape_last_message_only
    assert resolve_args(task, [], defaults_of_run({"command": [], "config": {}}, [])).reward.shape_last_message_only


def test_a_whole_number_in_quotes_is_a_count(tmp_path):
    sets = {
        "train_datasets": [
            {"path": "prompts.jsonl", "limit": "3"},
            {"generate": "arithmetic", "count": "3", "seed": "3"},
        ],
        "eval_suites": [{"holdout": "3"}],
    }
    keys = dict.fromkeys(["max_turns", "max_episode_tokens", "max_result_chars", "tool_concurrency", "mix_seed"], "3")
    environment = sets | keys | {"episode_length": "1", "sandbox": {"memory_mb": "3"}}
    path = write_task(tmp_path, "model", roles="duo", mas={"rounds": "3"}, environment=environment, max_steps="3")
    path.write_text(f'version: "1"\n{path.read_text()}')
    task = load_task(path)
    read, (file, generated) = task.environment, task.environment.train_datasets
    numbers = [file.limit, generated.count, generated.seed, read.eval_suites[0].holdout, read.sandbox.memory_mb]
    assert {*numbers, task.rounds, task.settings["max_steps"], *(getattr(read, key) for key in keys)} == {3}


@pytest.mark.slow
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_trains_for_three_steps_across_a_resume(tmp_path, tiny, recipe):
    task = task_file(tmp_path, recipe, tiny, max_steps=3, plugins=[plugin("Interrupts")])
    pause = Pause(tmp_path, 2)
    with started(task, tmp_path / "run", env=pause.env) as process:
        pause.reach(process)
        process.terminate()
        pause.release()
        finish(process, tmp_path / "run", expect=75)
    run = train(task, tmp_path / "run")
    assert "Resuming from step 2" in run.stdout and " stays " not in run.stdout
    assert [row["step"] for row in run.metrics] == [0, 1, 2, 3]
    assert all(math.isfinite(value) for row in run.metrics for value in row.values())
    assert all((abs(row["ppo_kl"]) > 1e-5) == (recipe in ("dapo", "gspo", "cispo")) for row in run.metrics[1:])
    assert not same_weights(run.folder / "final", tiny)
