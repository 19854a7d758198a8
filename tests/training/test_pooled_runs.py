"""Pooled credit through the real trainer, and the comparison's own loop beside it."""

import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from c3.errors import InputError
from c3.training.job import build_job
from support.training import read_lines, same_weights, train, weights, without_timings, write_task

POOLED = {"roles": "duo", "marl_algorithm": "c3", "c3_credit_variant": "pooled", "c3_fanout": "auto"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"c3_credit_variant": "reward_only"}, "needs c3.credit_variant pooled"),
        ({"rollout__batch_size": 1}, "at least 2"),
    ],
)
def test_an_automatic_fanout_is_refused_where_a_message_would_have_no_baseline(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        build_job(str(write_task(tmp_path, "org/model", **POOLED | change)), ["--dry_run"])


@pytest.mark.slow
def test_trees_branch_differently_and_a_continued_run_ends_as_one_left_alone(tmp_path, tiny):
    task = write_task(tmp_path, tiny, rows=18, rollout__batch_size=8, algo__kl__init_coef=0.05, **POOLED)
    alone = train(task, tmp_path / "alone", "--max_steps", 4)
    train(task, tmp_path / "continued", "--max_steps", 2)
    continued = train(task, tmp_path / "continued", "--max_steps", 4)
    assert same_weights(alone.folder / "final", continued.folder / "final")
    assert without_timings(alone.metrics)[3:] == without_timings(continued.metrics)[3:]
    assert 0 < alone.metrics[-1]["signal/reasoner"] < alone.metrics[-1]["signal/actor"] < 1

    trees = [tree["nodes"] for step in range(1, 5) for tree in alone.trees(step)]
    plans = Counter(sum(node["depth"] == 0 for node in nodes) for nodes in trees)
    assert len(plans) > 1 and all(node["credit"] for nodes in trees for node in nodes)
    ledger = read_lines(alone.folder / "budget_ledger.jsonl")
    assert {(line["verifier_calls"], math.prod(line["fanout"])) for line in ledger} == {(32, 4)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "method"), [("scout", "MAGRPO"), ("scout", "MAPPO"), ("relay", "C3"), ("parcels", "Pooled")]
)
def test_the_comparison_s_loop_reaches_the_trainer_s_weights(tmp_path, name, method):
    from compare_credit_loop import local_run
    from compare_credit_studies import STUDIES
    from compare_credit_warmup import warm_up

    study = replace(STUDIES[name], warm_up=(150, 16, 5e-3), questions=4)
    warm_up(study, tmp_path / "model")
    flags = [*study.flags(method, 1e-4, seed=3), "--pretrain", str(tmp_path / "model"), "--max_steps", "3"]
    flags += ["--ds.param_dtype", "fp32"]
    trained = weights(train(name, tmp_path / "run", *flags).folder / "final")
    with local_run(name, flags) as run:
        for _ in range(3):
            run.step()
    before, ours = weights(tmp_path / "model"), run.model.state_dict()
    update, gap = (math.hypot(*((trained[key] - other[key]).norm() for key in trained)) for other in (before, ours))
    assert gap < 0.005 * update


@pytest.mark.slow
def test_the_comparison_tunes_on_other_seeds_and_continues(tmp_path, capsys):
    from compare_credit import compare
    from compare_credit_report import plot, tables
    from compare_credit_studies import STUDIES

    study = replace(STUDIES["scout"], warm_up=(60, 8, 5e-3), tokens=1500, rates=(1e-4, 1e-3), episodes=8, evaluations=2)

    def compared(study=study):
        with ThreadPoolExecutor(1) as pool:
            return compare(pool, {"small": study}, ["MAGRPO", "Pooled"], 2, tmp_path)

    first = compared()
    (lost,) = tmp_path.glob("small/pooled-*-1.json")
    lost.unlink()
    capsys.readouterr()
    again = compared()
    assert [line for line in capsys.readouterr().out.splitlines() if ".json" in line] == [f"1/1 {lost}"]
    assert len(list(tmp_path.glob("small/*.json"))) == 2 * (2 * 2 + 2)
    assert tables(again) == tables(first) and len(tables(first).splitlines()) == 4
    plot(again, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(SystemExit, match="other settings"):
        compared(replace(study, tokens=2000))
