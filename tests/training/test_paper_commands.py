"""The C3 paper's command lines are accepted as they are, and mean what they mean there."""

import json

import pytest

from c3.errors import InputError
from c3.tasks.loading import load_task
from c3.tasks.settings import resolve_args
from c3.training.job import build_job, plan_lines
from openrlhf.cli.train_ppo_ray import main
from openrlhf.run_folder.metadata import write_run
from openrlhf.settings import flat
from openrlhf.trainer.batch_feed import planned_steps
from openrlhf.trainer.resume import is_finished
from openrlhf.utils.errors import UsageError
from support.paper_commands import NINE, command, write_paper_task
from support.tiny_model import make_tiny_encoder
from support.training import write_task

NOT_THE_RECIPE = ("task", "run_", "logger.", "ckpt.path", "ckpt.output_dir", "train.dynamic_batch_enable")
ONLY_MEMORY = ("micro_batch_size", "max_tokens_per_gpu", "vllm_generate_batch_size")


@pytest.mark.parametrize(("recipe", "method"), NINE)
def test_each_line_passes_a_dry_run(recipe, method, tmp_path, capsys):
    assert main([*command(recipe, method, f"paper_{recipe}", tmp_path / "run"), "--dry_run"]) == 0
    plan = capsys.readouterr().out
    assert "each of 32 prompts x 8 samples" in plan and f"Algorithm    {method}" in plan
    assert ("--packing_samples is ignored" in plan) == (recipe != "long")
    assert ("64 steps of the critic alone" in plan) == (method == "mappo")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("recipe", "method"), NINE)
def test_a_shipped_task_is_its_line(recipe, method, tmp_path):
    bare = write_paper_task(tmp_path, recipe)
    line = flat(resolve_args(load_task(bare), command(recipe, method, bare, tmp_path / "run")))
    shipped = flat(resolve_args(load_task(f"paper_{recipe}"), ["--c3.algorithm", method]))
    unread = {
        "c3": ("critic.", "c3.critic_", "c3.mappo_", "c3.magrpo_", "algo.advantage.estimator"),
        "magrpo": ("critic.", "c3.critic_", "c3.mappo_", "c3.fanout"),
        "mappo": ("c3.magrpo_", "c3.fanout"),
    }
    differing = {name for name in line if line[name] != shipped[name] and not name.endswith(ONLY_MEMORY)}
    assert {name for name in differing if not name.startswith(NOT_THE_RECIPE + unread[method])} == {
        "data.exclude_eval_prompts"
    }


def test_the_long_recipe_has_the_papers_312_steps(tmp_path):
    task = write_paper_task(tmp_path, rows=5100)
    job = build_job(str(task), command("long", "mappo", task, tmp_path / "run"))
    args, epochs = job.args, [job.prompts(0), job.prompts(1)]
    assert (planned_steps(args, len(epochs[0])), args.eval.interval(312), args.data.max_len) == (312, 78, 2560 + 2048)
    assert max(int(question.id.partition(":")[2]) for epoch in epochs for question in epoch) == 5000
    # 512 states make two batches, and the critic goes over them 8 times.
    assert (job.text_critic_updates, job.critic_warmup_steps, args.critic.freezing_steps) == (16, 64, -1)
    assert args.logger.wandb.key is None and args.ckpt.save_on_eval


@pytest.mark.parametrize(("recipe", "method", "rows", "roles"), [("main", "c3", 10, 2), ("a3", "magrpo", 24, 3)])
def test_the_kl_weight_adapts_at_the_papers_pace(recipe, method, rows, roles, tmp_path):
    task = write_paper_task(tmp_path, recipe)
    args = build_job(str(task), command(recipe, method, task, tmp_path / "run")).args
    assert 32 * rows / args.algo.kl.horizon == pytest.approx(128 * 8 * roles / 10000, rel=1e-3)


def test_other_lines_keep_our_meanings(tmp_path):
    team, alone = load_task(write_paper_task(tmp_path)), load_task(write_task(tmp_path, "model"))
    flags = "--rollout_batch_size 128 --marl_algorithm mappo --critic_train_steps_per_iter 2 --packing_samples".split()
    for args in (resolve_args(team, flags), resolve_args(alone, [*flags, "--prompt_max_len", "100"])):
        assert (args.rollout.batch_size, args.c3.mappo_critic_passes, args.c3.q_updates) == (128, 1, 2)
        assert args.ds.packing_samples and not (args.c3.warmup_first or args.rollout.drop_last)


@pytest.mark.parametrize(
    ("flags", "prompts"),
    [("--vllm_generate_batch_size 4", 4), ("--rollout.batch_size 6", 6), ("--dynamic_filtering", 128)],
)
def test_the_size_of_a_step_can_be_changed(flags, prompts, tmp_path):
    line = command("main", "c3", "paper_main", tmp_path / "run")
    assert resolve_args(load_task("paper_main"), [*line, *flags.split()]).rollout.batch_size == prompts


@pytest.mark.parametrize(
    ("task", "flags", "length"),
    [
        ("paper_math", "--prompt_max_len 100 --generate_max_len 20", 120),
        ("paper_main", "--rollout.max_new_tokens 20", 2580),
        ("paper_main", "--data.max_len 600", 600),
    ],
)
def test_the_later_of_the_two_limits_decides(task, flags, length):
    assert resolve_args(load_task(task), flags.split()).data.max_len == length


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--prompt_max_len 9", "needs rollout.max_new_tokens"),
        ("--eval_every_ratio 5", "from 0 to 1"),
        ("--ckpt_path elsewhere", "can only name that run folder"),
        ("--save_path elsewhere/final_hf", "final/ in --run_dir"),
        ("--save_path ./checkpoints", "is taken"),
        ("--save_path ./train.jsonl", "is taken"),
        ("--save_path ./mine", "is taken"),
        ("--advantage_estimator rloo", "it is for one agent"),
    ],
)
def test_a_mistake_is_named(flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    with pytest.raises((InputError, UsageError), match=message):
        build_job(str(write_paper_task(tmp_path)), ["--pretrain", "model", "--run_dir", ".", *flags.split()])


def test_an_encoder_is_only_a_critic_of_whole_texts(tmp_path, tiny):
    encoder = make_tiny_encoder(tmp_path / "encoder")
    flags = ["--plan_for", "2x80GB", "--critic_pretrain", str(encoder), "--lora_rank", "2", "--bf16"]
    team = str(write_task(tmp_path / "team", tiny, roles="duo", marl_algorithm="mappo"))
    assert any("value.critic weights" in line for line in plan_lines(build_job(team, flags)))
    with pytest.raises(UsageError, match="is an encoder"):
        plan_lines(build_job(str(write_task(tmp_path, tiny, advantage_estimator="gae")), flags))


def test_a_run_keeps_its_rows_when_its_task_starts_to_exclude_some(tmp_path, tiny):
    run, suites = tmp_path / "run", {"eval_suites": [{"name": "first", "path": "prompts.jsonl", "limit": 2}]}
    record = build_job(str(write_task(tmp_path, tiny, environment=suites)), ["--run_dir", str(run)]).describe({})
    del record["config"]["data.exclude_eval_prompts"]
    run.mkdir()
    write_run(run, record)
    (run / "metrics.jsonl").write_text(json.dumps({"step": 0}) + "\n")
    task = str(write_task(tmp_path, tiny, environment=suites, data__exclude_eval_prompts=True))
    resumed = build_job(task, ["--run_dir", str(run)])
    assert not is_finished(resumed) and len(resumed.prompts(0)) == 10
    assert any("data.exclude_eval_prompts stays false" in line for line in resumed.plugins[0].data.warnings)
    assert len(build_job(task, ["--run_dir", str(tmp_path / "new")]).prompts(0)) == 8
