"""MBPP+ rewords problems of MBPP's train split, and keeps their `task_id`."""

import json

import pytest

from c3.data import sources
from c3.data.overlap import without_eval_prompts
from c3.data.question import Question
from c3.data.task_data import load_task_data
from c3.errors import InputError
from c3.tasks.loading import load_task
from support.task_files import load_data, write_jsonl


def problem(task_id, function, column="text", wording="Write"):
    code, test = f"def {function}(n):\n    return n", f"assert {function}(1) == 1"
    return {"task_id": task_id, column: f"{wording} {function}.", "code": code, "test_list": [test]}


TRAIN = [problem(601, "first"), problem(602, "second"), problem(603, "third")]
PLUS = [problem(11, "other", "prompt"), problem(602, "second", "prompt", "Please write")]


@pytest.fixture
def hub(monkeypatch):
    sets = {
        ("google-research-datasets/mbpp", "train"): TRAIN,
        ("google-research-datasets/mbpp", "test"): [problem(11, "other")],
        ("evalplus/mbppplus", "test"): PLUS,
    }
    monkeypatch.setattr(sources, "hub_rows", lambda hub_id, split, options: iter(sets[hub_id, split]))
    return sets


def test_the_papers_task_trains_on_no_problem_of_mbpp_plus(hub):
    data = load_task_data(load_task("paper_code"))
    assert [question.row["task_id"] for question in data.train["MBPP-train"]] == [601, 603]
    assert [file["rows"] for file in data.files] == [2, 1, 2] and not data.warnings


def test_a_reworded_problem_is_found_by_its_number_when_a_role_has_private_columns():
    train, suite = (
        [Question(str(n), "set", [{"role": "user", "content": str(row)}], row, ()) for n, row in enumerate(rows)]
        for rows in (TRAIN, PLUS)
    )
    kept, _ = without_eval_prompts({"train": train}, {"plus": suite}, private=["test_list"])
    assert [question.row["task_id"] for question in kept["train"]] == [601, 603]


def test_ids_that_cannot_be_compared_are_refused(hub):
    hub["evalplus/mbppplus", "test"] = [{**PLUS[1], "task_id": "Mbpp/602"}]
    with pytest.raises(InputError, match="evalplus/mbppplus.*task_id"):
        load_task_data(load_task("paper_code"))


def test_a_reworded_problem_is_reported_but_not_a_mere_number(tmp_path):
    write_jsonl(tmp_path / "train.jsonl", TRAIN)
    write_jsonl(tmp_path / "plus.jsonl", [*PLUS, problem(603, "unrelated"), problem(7, "first", wording="Make")])
    (warning,) = load_data(tmp_path, {"train_datasets": "train.jsonl", "eval_suites": "plus.jsonl"}).warnings
    assert warning.startswith("1 of the 4 prompts") and "plus:2, which is train:2" in warning


def test_the_papers_task_trains_on_no_statement_of_mbpps_test_split(hub, shared):
    rows = list(map(json.loads, (shared / "data" / "code" / "mbpp.jsonl").read_text().splitlines()))
    hub["google-research-datasets/mbpp", "train"] = [row for row in rows if row["task_id"] > 600]
    hub["google-research-datasets/mbpp", "test"] = [row for row in rows if 10 < row["task_id"] <= 510]
    hub["evalplus/mbppplus", "test"] = PLUS[:1]
    data = load_task_data(load_task("paper_code"))
    trained, tested = (
        {each.row["text"] for each in rows} for rows in (data.train["MBPP-train"], data.eval["MBPP-test"])
    )
    assert trained.isdisjoint(tested)
    assert any(line.startswith("3 of the 374 prompts") for line in data.warnings), data.warnings


@pytest.mark.parametrize("task", ["paper_math", "paper_main", "paper_a3", "paper_long"])
def test_the_math_tasks_train_on_no_problem_of_their_suites(hub, task):
    def sums(*numbers):
        return [{"problem": f"What is {n} + 1?", "answer": str(n + 1)} for n in numbers]

    hub["DigitalLearningGmbH/MATH-lighteval", "train"], hub["HuggingFaceH4/MATH-500", "test"] = sums(1, 2), sums(2)
    hub["weitianwen/cmath", "validation"], hub["weitianwen/cmath", "test"] = sums(3, 4), sums(4)
    hub["openai/gsm8k", "test"] = sums(5)
    trained = {each.row["answer"] for rows in load_task_data(load_task(task)).train.values() for each in rows}
    assert "2" in trained and trained <= {"2", "4"}
