"""What `c3 sweep` makes of its options and of its folder, before anything trains."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c3.errors import InputError
from c3.sweep.options import Options, settle_sweep
from c3.sweep.plan import cells, label_of, write_sweep
from c3.tasks.loading import load_task
from c3.tasks.settings import resolve_args
from openrlhf.settings import flat
from openrlhf.utils.errors import UsageError
from support.training import plugin, write_task

KEY = "0123456789abcdef"


@pytest.fixture
def settle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_task(tmp_path, "model", plugins=[plugin("EveryHook")], train__seed=7)

    def settled(*axes, task="tiny.yaml", seeds=None, flags=(), address=None, jobs=None, save=False):
        sweep = settle_sweep(tmp_path / "sweep", Options(task, axes, seeds, flags, address, jobs, None, None))
        if save:
            write_sweep(tmp_path / "sweep", sweep)
        return cells(sweep, tmp_path / "sweep")

    return settled


def names(grid):
    return [cell.name for cell in grid]


def test_a_grid_takes_every_combination_at_one_seed_before_the_next(settle):
    assert names(settle("actor.adam.lr=1e-5,0.001", "algo.kl.use_loss=true,false", seeds="1, 0"))[:5] == [
        "actor.adam.lr=1e-05_algo.kl.use_loss=true_seed=1",
        "actor.adam.lr=1e-05_algo.kl.use_loss=false_seed=1",
        "actor.adam.lr=0.001_algo.kl.use_loss=true_seed=1",
        "actor.adam.lr=0.001_algo.kl.use_loss=false_seed=1",
        "actor.adam.lr=1e-05_algo.kl.use_loss=true_seed=0",
    ]
    assert names(settle()) == ["seed=7"]


@pytest.mark.parametrize(
    ("axis", "name", "values"),
    [
        ("reward.clip_range=[-1,1],[0,2]", "reward.clip_range", [(-1, 1), (0, 2)]),
        ("c3.fanout=[2,4],'4,2'", "c3.fanout", ["2,4", "4,2"]),
        ("chat_template_kwargs={a: true, b: 1},null", "data.chat_template_kwargs", [{"a": True, "b": 1}, None]),
        ("recipe=null,rloo", "recipe", [None, "rloo"]),
        ("pretrain=org/a,other/a,runs/x@50", "actor.model_name_or_path", ["org/a", "other/a", "runs/x@50"]),
        ("rollout.stop='--x; $(y)',007", "rollout.stop", [("--x; $(y)",), ("007",)]),
        ("demo.bonus=-1,1", "demo.bonus", [-1, 1]),
    ],
)
def test_each_run_gets_its_value_and_a_folder_of_its_own(settle, axis, name, values):
    grid = settle(axis)
    assert [flat(resolve_args(load_task("tiny.yaml"), cell.argv))[name] for cell in grid] == values
    assert len(set(names(grid))) == len(values) and {cell.folder.parent.name for cell in grid} == {"sweep"}


def test_tasks_can_be_compared(settle, tmp_path):
    write_task(tmp_path / "other", "model")
    grid = settle("task=tiny.yaml,other/tiny.yaml", task=None, save=True)
    assert [cell.settings for cell in grid] == [("--task=tiny.yaml",), ("--task=other/tiny.yaml",)]
    assert settle(task=None) == grid


@given(st.text(), st.text())
def test_labels_are_short_file_names_that_keep_values_apart(first, second):
    assert (label_of(first) == label_of(second)) == (first == second)
    assert len(label_of(first).encode()) < 50 and not set(label_of(first)) & set("/\0@,= *[")


def test_the_folder_remembers_and_old_runs_keep_their_names(settle, tmp_path, monkeypatch):
    first = settle("actor.adam.lr=1e-5", "recipe=rloo", seeds="0", flags=["--max_steps", "3"], save=True)
    monkeypatch.chdir("/")
    assert settle(task=None) == first and Path.cwd() == tmp_path
    wider = settle("recipe=rloo", "actor_learning_rate=0.1,0.00001", task=None, seeds="0,1")
    assert len(wider) == 4 and first[0].folder in [cell.folder for cell in wider]
    with pytest.raises(InputError, match="this sweep varies actor.adam.lr, recipe"):
        settle("rollout.top_p=0.5")


@pytest.mark.parametrize(
    ("axes", "options", "message"),
    [
        (["actor.adam.rate=1"], {}, "Did you mean 'actor.adam.lr'"),
        (["actor.adam.lr=1e-5,fast"], {}, "expected a number, got 'fast'"),
        (["actor.adam.lr=1e-5,0.00001"], {}, "the value 1e-05 twice"),
        (["actor.adam.lr=1", "actor_learning_rate=2"], {}, "gives actor.adam.lr twice"),
        (["actor.adam.lr"], {}, "takes KEY=VALUE,VALUE"),
        (["reward.clip_range=[0,1"], {}, "cannot be read"),
        (["actor.adam.lr=1]: [2"], {}, "cannot be read"),
        (["rollout.top_p=1,2"], {}, "rollout.top_p=2.0: .*at most 1"),
        (["data.max_len=99,50", "rollout.max_new_tokens=9,60"], {}, "max_len=50_rollout.max_new_tokens=60: .*room"),
        (["train.seed=1,2"], {}, "use --seeds"),
        ([], {"flags": ["--run-dir", "x"]}, "does not take run_dir"),
        (["max_steps=1,2"], {"flags": ["--max_steps", "3"]}, "leave max_steps out"),
        ([], {"flags": ["--eval.dump_path", "/answers"]}, "overwrite each other's answers"),
        ([], {"seeds": "0,0"}, "a seed twice"),
        ([], {"seeds": "-1"}, "whole numbers"),
        ([], {"task": None}, "needs --task"),
        ([], {"jobs": 2}, "need --address"),
        ([], {"address": "127.0.0.1:6379"}, "a Ray job server's"),
        ([f"logger.wandb.key={KEY}"], {}, "holds a secret"),
        ([], {"flags": ["--logger.wandb.key", KEY], "address": "http://127.0.0.1:1"}, "hold a secret"),
    ],
)
def test_a_mistake_in_any_cell_is_refused_and_nothing_is_written(settle, tmp_path, axes, options, message):
    with pytest.raises((InputError, UsageError), match=message) as raised:
        settle(*axes, **options)
    assert KEY not in str(raised.value) and not (tmp_path / "sweep").exists()


def test_secrets_are_not_saved_and_are_asked_for_again(settle, tmp_path):
    flags = ["--logger.wandb.key", KEY, f"--reward.remote_url=http://me:{KEY[::-1]}@127.0.0.1:1"]
    grid = settle(flags=flags, save=True)
    saved = (tmp_path / "sweep/sweep.json").read_text()
    assert KEY in grid[0].argv and KEY not in saved and KEY[::-1] not in saved
    with pytest.raises(InputError, match="give the flags again"):
        settle()
    assert settle(flags=flags) == grid


def test_a_folder_of_other_things_or_of_a_newer_release_is_left_alone(settle, tmp_path):
    (tmp_path / "sweep").mkdir()
    (tmp_path / "sweep/run.json").write_text("{}")
    with pytest.raises(InputError, match="name a new or empty folder"):
        settle()
    (tmp_path / "sweep/sweep.json").write_text(json.dumps({"version": 2, "working_directory": "."}))
    with pytest.raises(InputError, match="sweep.json, field 'version'"):
        settle()
