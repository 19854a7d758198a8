"""Flags, their aliases, and the layers of a task's settings."""

import csv
import subprocess
import sys

import pytest

from c3.errors import InputError
from c3.tasks.loading import load_task
from c3.tasks.settings import resolve_args, trainer_flags
from c3.training.job import build_job, plan_lines
from openrlhf.cli import upstream_train_ppo_ray
from openrlhf.cli.train_ppo_ray import main
from openrlhf.cli.train_ppo_ray_tooling import FlagError
from openrlhf.utils.errors import UsageError
from support.training import write_task


def read(line):
    return trainer_flags().from_command_line(line.split())


def test_upstreams_flags_read_as_upstream_reads_them():
    line = (
        "--actor.adam.betas 0.8 0.9 --reward.clip_range -3 3 --train.async_enable --ds.zero_stage=3 --eval.steps -1 "
        "--actor.muon.no_nesterov --ds.lora.target_modules q_proj v_proj --algo.advantage.est rloo --ckpt.max_mem 1e3"
    )
    theirs = vars(upstream_train_ppo_ray.build_parser().parse_args(line.split()))
    ours = read(line)
    assert len(ours) == 9 and ours == {name: theirs[name] for name in ours}


def test_old_flags_set_the_new_ones():
    assert read("--max_norm 2 --bf16 --async_train --actor_learning_rate 1e-5") == {
        "actor.max_norm": 2,
        "critic.max_norm": 2,
        "ds.param_dtype": "bf16",
        "train.async_enable": True,
        "actor.adam.lr": 1e-5,
    }


def test_every_old_flag_is_an_alias_or_says_that_it_has_none(shared):
    with (shared / "design" / "flags.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["old"]]
    rows = [row | {"new": "--data.prompt_max_len"} if row["old"] == "--prompt_max_len" else row for row in rows]
    assert len(rows) > 100
    for row in rows:
        if not row["new"]:
            with pytest.raises(FlagError, match="has no equivalent"):
                read(row["old"])
            continue
        action = trainer_flags().actions[row["new"].split()[0][2:]]
        count = 0 if "switch" in row["note"] else 1 if action.nargs in (None, "+", "*") else action.nargs
        value = next(iter(action.choices or "1"))
        assert {f"--{name}" for name in read(row["old"] + f" {value}" * count)} == set(row["new"].split())


def test_flags_override_a_preset_which_overrides_the_task(tmp_path):
    task = load_task(write_task(tmp_path, "model", ds__zero_stage=1, ds__lora__rank=4, async_train=True, seed=7))
    args = resolve_args(task, ["--preset", "one_gpu", "--lora_rank", "8", "--train.async_enable", "false"])
    assert (args.train.seed, args.ds.zero_stage, args.ds.lora.rank, args.train.async_enable) == (7, 2, 8, False)


def test_a_task_overrides_the_preset_that_it_names(tmp_path):
    args = resolve_args(load_task(write_task(tmp_path, "model", preset="one_gpu", ds__lora__rank=4)))
    assert (args.ds.lora.rank, args.device) == (4, "cuda")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rollout.batchsize 3", "Did you mean 'rollout.batch_size'"),
        ("--rollout.batch_size 2.5", "expected a whole number"),
        ("--rollout.batch_size 0", "at least 1"),
        ("--temperature 0", "above 0"),
        ("--ds.param_dtype int8", "expected one of"),
        ("--ckpt.output_dir out", "final/ in --run_dir"),
        ("--data.max_len 12", "room for a prompt"),
        ("--n_samples_per_prompt 1", "needs at least 2"),
        ("--marl_algorithm c3 --c3_fanout 3", "product is 3"),
        ("--policy_sharing_mode per_role --async_train", "shared policy"),
        ("--plugin no_such_module:Plugin", "cannot be imported"),
        ("--preset nine_gpus", "one_gpu"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(tmp_path, flags, message):
    with pytest.raises((InputError, UsageError), match=message):
        build_job(str(write_task(tmp_path, "model")), flags.split())


def test_a_mistake_in_a_task_is_reported_without_torch_or_a_traceback(tmp_path):
    task = write_task(tmp_path, "model", actor__adam__lrr=1)
    program = (
        "import sys; from openrlhf.cli.train_ppo_ray import main; print(main(sys.argv[1:]), 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program, "--task", task], capture_output=True, text=True)
    assert done.stdout == "2 False\n"
    assert done.stderr == f"error: {task}, field 'actor.adam.lrr': unknown setting. Did you mean 'actor.adam.lr'?\n"


def test_a_tasks_flag_needs_a_task(capsys):
    assert main(["--pretrain", "model", "--max_steps", "3"]) == 2
    assert "--max_steps: this flag needs --task" in capsys.readouterr().err


def test_a_dry_run_counts_long_prompts_and_writes_nothing(tmp_path, tiny):
    task = write_task(tmp_path, tiny, environment={"eval_suites": []}, data__max_len=64)
    with (tmp_path / "prompts.jsonl").open("a") as file:
        file.write('{"prompt": "%s"}\n' % ("long " * 20))
    flags = ["--dry_run", "--run_dir", str(tmp_path / "run")]
    plan = "\n".join(plan_lines(build_job(str(task), flags)))
    assert "1 of 11 prompts of 'train' leave no room" in plan and "train (10 rows)" in plan
    assert not (tmp_path / "run").exists()
    with pytest.raises(InputError, match="first train:11"):
        plan_lines(build_job(str(task), [*flags, "--data.overlong_prompts", "error"]))


@pytest.mark.parametrize("name", ["paper_math", "paper_code", "duo", "demo"])
def test_shipped_tasks_pass_a_dry_run(name, capsys):
    assert main(["--task", name, "--dry_run"]) == 0
    assert "Algorithm" in capsys.readouterr().out
