import json

import pytest
from typer.testing import CliRunner

from c3.cli.main import app
from c3.data.generators import GENERATORS
from c3.data.public import PUBLIC_SETS
from c3.data.readers import read_rows
from c3.data.task_data import load_task_data
from c3.errors import InputError
from c3.tasks.loading import load_task, task_schema
from c3.tasks.settings import resolve_args
from support.task_files import load_data, sums, write_jsonl


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def c3(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(("rows", "held_out"), [(1, 0), (2, 1), (7, 1), (50, 10), (400, 32)])
def test_init_writes_a_task_whose_batch_and_holdout_fit_the_data(tmp_path, monkeypatch, rows, held_out):
    lines = [f"{row['question']};{row['answer']}\r\n" for row in sums(rows)]
    (tmp_path / "my: sums #1.csv").write_text("\ufeffQuestion;Answer\r\n" + "".join(lines))
    assert "judged by math" in c3("init", "my: sums #1.csv", "--out", "tasks/sums.yaml")
    monkeypatch.chdir("/")
    task = load_task(tmp_path / "tasks/sums.yaml")
    data = load_task_data(task)
    assert (len(data.eval.get("heldout", [])), len(data.epoch(0, 0)), data.warnings) == (held_out, rows - held_out, [])
    assert resolve_args(task).rollout.batch_size == min(8, rows - held_out)


def test_init_says_which_flag_maps_a_column_and_then_keeps_the_mapping(tmp_path):
    (tmp_path / "a.csv").write_text("Frage,Lösung\nWie viel ist 1 + 1?,2\n", encoding="utf-8")
    with pytest.raises(InputError, match=r"a\.csv, row 2.*Frage, Lösung.*--column prompt=NAME"):
        c3("init", "a.csv")
    with pytest.raises(InputError, match="--column answer=NAME"):
        c3("init", "a.csv", "--column", "prompt=Frage")
    assert not (tmp_path / "task.yaml").exists()
    c3("init", "a.csv", "--column", "prompt=Frage", "--column", "answer=Lösung")
    [question] = load_task_data(load_task("task.yaml")).train["a"]
    assert (question.text.splitlines()[0], question.row["answer"]) == ("Wie viel ist 1 + 1?", "2")


def test_init_takes_mixed_rows_or_a_users_verifier_and_replaces_nothing_unasked(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [*sums(1), {"text": "Write f.", "test_list": ["assert f()"]}])
    (tmp_path / "mine.py").write_text("def judge(row, response):\n    return 1.0\n")
    c3("init", "a.jsonl", "-o", "out/t.yaml")
    assert {spec.name for spec in load_task_data(load_task("out/t.yaml")).verifiers} == {"math", "code"}
    with pytest.raises(InputError, match="--force"):
        c3("init", "a.jsonl", "-o", "out/t.yaml")
    c3("init", "a.jsonl", "-o", "out/t.yaml", "--force", "--verifier", "mine.py:judge")
    assert load_task("out/t.yaml").environment.verifier == "../mine.py:judge"


def test_generate_writes_the_rows_that_a_task_generates(tmp_path):
    flags = [
        "instructions",
        "--count",
        "9",
        "--seed",
        "3",
        "--option",
        "kinds=title,keyword",
        "--option",
        "min_words=5",
    ]
    c3("data", "generate", *flags, "--out", "sets/a.jsonl")
    entry = {
        "generate": "instructions",
        "count": 9,
        "seed": 3,
        "options": {"kinds": ["title", "keyword"], "min_words": 5},
    }
    expected = [question.row for question in load_data(tmp_path, {"train_datasets": [entry]}).train["instructions"]]
    assert [row for _, row in read_rows("sets/a.jsonl")] == expected
    assert list(map(json.loads, c3("data", "generate", *flags).splitlines())) == expected
    with pytest.raises(InputError, match="--force"):
        c3("data", "generate", *flags, "--out", "sets/a.jsonl")


def test_list_names_every_set_and_fetch_refuses_others():
    assert {*GENERATORS, *PUBLIC_SETS} <= set(c3("data", "list").split())
    with pytest.raises(InputError, match="Did you mean 'gsm8k'"):
        c3("data", "fetch", "gsm")


def test_schema_prints_the_schema():
    assert json.loads(c3("data", "schema")) == task_schema()
