import json

import pytest
from pytest import approx

from c3.report import charts
from c3.report.curves import draw_curves
from c3.report.groups import group_runs
from c3.report.page import render_report
from c3.report.run import load_runs
from c3.report.tables import headline_changes
from c3.verifiers.base import Verdict
from support.saved_run import duo_tree, save_run, steps


def groups_of(folder, *runs):
    """Each run is a seed and its settings."""
    for number, (seed, config) in enumerate(runs):
        settings = {"train.seed": seed, "run_dir": str(number), "logger.wandb.run_name": str(number), **config}
        save_run(folder / f"r{number}", config=settings, seed=seed)
    return {group.name: [run.name for run in group.runs] for group in group_runs(load_runs([folder]))}


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        (
            [(seed, {"lr": lr, "derived": lr * 2}) for seed in (1, 2) for lr in (1, 2)],
            {"lr=1": ["r0", "r2"], "lr=2": ["r1", "r3"]},
        ),
        ([(1, {"lr": 1}), (2, {"lr": 2})], {"r0": ["r0"], "r1": ["r1"]}),
        ([(1, {}), (2, {"actor.adam.betas": [0.9, 0.95]})], {"r0 and 1 more": ["r0", "r1"]}),
        ([(1, {}), (2, {"train.model_dropout": False})], {"r0": ["r0"], "r1": ["r1"]}),
        ([(1, {}), (1, {}), (2, {})], {"r0 and 1 more": ["r0", "r2"], "r1": ["r1"]}),
        ([(1, {"max_steps": 4}), (2, {"max_steps": 8})], {"r0 and 1 more": ["r0", "r1"]}),
        (
            [(seed, {"max_steps": 4 * seed, "actor.lr_scheduler": "cosine"}) for seed in (1, 2)],
            {"r0": ["r0"], "r1": ["r1"]},
        ),
        (
            [(1, {"max_steps": 4}), (1, {"max_steps": 8}), (2, {"max_steps": 8})],
            {"max_steps=4": ["r0"], "max_steps=8": ["r1", "r2"]},
        ),
    ],
)
def test_only_other_seeds_of_one_experiment_share_a_group(tmp_path, runs, expected):
    assert groups_of(tmp_path, *runs) == expected


def test_another_verifier_is_another_experiment(tmp_path):
    for seed, verifier in enumerate(["math", "math", "match"]):
        task = f"environment: {{verifier: {verifier}}}\ntrainer: {{train.seed: {seed}}}\n"
        save_run(tmp_path / "nested" / str(seed), seed=seed, task=task)
    names = [group.name for group in group_runs(load_runs([tmp_path]))]
    assert names == ["environment.verifier=math", "environment.verifier=match"]


@pytest.mark.parametrize(("seeds", "sizes"), [((1, 2, 3, 4), [4]), ((1, 2, 1, 2), [2, 2])])
def test_an_update_of_this_project_parts_runs_only_if_seeds_were_repeated(tmp_path, seeds, sizes):
    for number, seed in enumerate(seeds):
        file = save_run(tmp_path / str(number), seed=seed) / "run.json"
        record = json.loads(file.read_text())
        record["code"]["project"]["source_sha256"] = "old" if number in (0, 3) else "new"
        file.write_text(json.dumps(record))
    groups = group_runs(load_runs([tmp_path]))
    assert [len(group.runs) for group in groups] == sizes and (groups[0].name == "code=old") == (len(sizes) == 2)


def test_seeds_of_uneven_length_are_compared_at_the_last_step_of_all(tmp_path):
    for seed, (length, offset) in enumerate([(5, -1), (10, 0), (10, 1)]):
        save_run(tmp_path / str(seed), steps(length, reward_mean=lambda step, add=offset: step + add), seed=seed)
    groups = group_runs(load_runs([tmp_path]))
    (change,) = headline_changes(groups)["Training reward"]
    assert (change.start, change.step, change.end) == (1, 5, approx((5, 5 - 2.48414, 5 + 2.48414), abs=1e-5))
    chart = draw_curves(groups).learning[0]
    assert [(mark.style, len(mark.points.split())) for mark in chart.marks] == [("band", 20), ("line", 5), ("fewer", 6)]
    assert [dot.value for dot in chart.dots[4:6]] == [5, 6.5]


def test_a_seed_that_has_not_started_is_left_out_of_the_mean(tmp_path):
    save_run(tmp_path / "a", steps(3), seed=1)
    save_run(tmp_path / "b", seed=2)
    page = render_report([tmp_path])
    assert "2 seeds" in page and "0 to 3" in page and "0.500" in page


@pytest.mark.parametrize(("reward", "is_cut"), [(1.0, True), (-1.0, False)])
def test_a_stored_interval_of_a_rate_is_drawn_within_0_and_1(tmp_path, reward, is_cut):
    ends = {"": 0.5, "_low": -0.48, "_high": 1.48}
    rows = [{"step": step, **{f"eval/a/reward_mean{end}": value for end, value in ends.items()}} for step in (0, 1)]
    save_run(tmp_path / "run", rows, evaluations={0: [duo_tree(verdicts=[Verdict(reward, "incorrect")])]})
    (chart,) = draw_curves(group_runs(load_runs([tmp_path]))).learning
    assert ((chart.y_ticks[0], chart.y_ticks[-1]) == ((charts.BOTTOM, 0), (charts.TOP, 1))) == is_cut
