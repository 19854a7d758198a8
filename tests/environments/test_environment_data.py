"""The rows of a task whose environment gives the prompts or the rewards."""

import json

import pytest

from c3.cli.probe import probe
from c3.data.task_data import load_task_data
from c3.errors import InputError
from support.episodes_by_hand import task_with


def seeds(sets):
    return [question.row["episode_seed"] for questions in sets.values() for question in questions]


def rows_file(folder, rows):
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return ["rows.jsonl"]


def test_a_game_needs_no_data(tmp_path):
    data = load_task_data(task_with(tmp_path, gym="game:Any-v0"))
    assert (len(set(seeds(data.train))), len(set(seeds(data.eval)))) == (4096, 64)
    assert not data.warnings and not data.verifiers
    assert data.epoch(0, 0)[0].messages == [{"role": "user", "content": ""}]


@pytest.mark.parametrize(("train_seed", "eval_seed"), [(0, 0), (1, 0), (-3, 2**40)])
def test_no_episode_is_both_trained_on_and_evaluated(tmp_path, train_seed, eval_seed):
    sets = {"train_datasets": {"episodes": 50, "seed": train_seed}, "eval_suites": {"episodes": 50, "seed": eval_seed}}
    data = load_task_data(task_with(tmp_path, environment_factory="own.py:Class", **sets))
    both = seeds(data.train) + seeds(data.eval)
    assert len(set(both)) == 100 and all(0 <= seed < 2**32 for seed in both)


def test_rows_that_differ_only_in_what_the_environment_reads_can_be_held_out(tmp_path):
    rows = rows_file(tmp_path, [{"prompt": "Play.", "answer": str(number)} for number in range(10)])
    task = task_with(tmp_path, environment_factory="own.py:Class", train_datasets=rows, eval_suites={"holdout": 3})
    data = load_task_data(task)
    assert (len(data.train["rows"]), len(data.eval["heldout"]), data.verifiers, data.warnings) == (7, 3, [], [])


def test_a_verifier_that_the_task_names_still_judges(tmp_path):
    rows = rows_file(tmp_path, [{"answer": "1"}])
    data = load_task_data(task_with(tmp_path, gym="own.py:Game", verifier="math", train_datasets=rows))
    assert [spec.name for spec in data.verifiers] == ["math"]


def test_rows_for_an_agent_file_need_a_prompt_but_no_answer(tmp_path):
    task = task_with(tmp_path, train_datasets=rows_file(tmp_path, [{"prompt": "Play."}]))
    assert load_task_data(task, agent_file="agent.py").train["rows"][0].verifiers == ()
    rows_file(tmp_path, [{"label": "1"}])
    with pytest.raises(InputError, match="row 1: it has no prompt"):
        load_task_data(task, agent_file="agent.py")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"train_datasets": {"episodes": 5}}, "needs 'gym' or 'environment_factory'"),
        ({"gym": "a", "environment_factory": "b"}, "cannot stand beside"),
        ({"gym_options": {"a": 1}}, "no effect without 'gym'"),
        ({"reward_funcs": ["a:b"], "reward_weights": [1, 2]}, "one number for each"),
        ({"sandbox": {"provder": "e2b"}}, "Did you mean 'provider'"),
        ({"environment_factory": ["a.py:B"]}, "environment_factory': it should be"),
    ],
)
def test_keys_that_could_not_work_are_refused(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        task_with(tmp_path, **keys)


def test_probe_says_why_it_cannot_test_an_environment(tmp_path):
    with pytest.raises(InputError, match="has to be played"):
        probe(str(task_with(tmp_path, gym="game:Any-v0").path))
