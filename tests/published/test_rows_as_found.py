"""Published rows with the columns that they really carry, and as pandas saves them."""

import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from c3.cli.main import app
from c3.data.columns import clean_row
from c3.data.literals import python_literal
from c3.errors import InputError
from c3.rewards.verl import compute_score
from c3.verifiers import registry
from c3.verifiers.base import VerifierSpec
from c3.verifiers.requests import says_how_to_answer
from support.shapes import all_shapes
from support.shapes_math import chat, verl_row
from support.task_files import load_data, write_jsonl

SUM = {"question": "What is 2 + 5?", "answer": "7"}
LENGTH = {"name": "length", "budget": 9}


@pytest.fixture
def load(tmp_path):
    def load(rows, **environment):
        write_jsonl(tmp_path / "rows.jsonl", rows)
        return load_data(tmp_path, {"train_datasets": ["rows.jsonl"], **environment})

    return load


def first(data):
    return data.train["rows"][0]


def reward(question, response):
    return registry.build_verifier(question.verifiers[0]).verify(question.row, response).reward


def judged(name, row, response):
    return registry.build_verifier(VerifierSpec(name)).verify(row, response).reward


def choices(answers):
    return [{"question": f"Pick {n}.", "choices": list("wxyz"), "answer": one} for n, one in enumerate(answers)]


@pytest.mark.parametrize("from_parquet", [False, True])
def test_verls_rows_are_read_from_a_table_of_pandas(tmp_path, from_parquet):
    prompt = [{"role": "system", "content": "Be kind."}, *chat("Which ocean's largest?")]
    row = verl_row("searchR1_nq", "", {"target": ["Pacific", "the 'South Sea'"]}) | {"prompt": prompt}
    frame = pd.DataFrame([row])
    if from_parquet:  # Lists come back as NumPy's arrays, which print without commas.
        frame.to_parquet(tmp_path / "rows.parquet")
        frame = pd.read_parquet(tmp_path / "rows.parquet")
    frame.to_csv(tmp_path / "rows.csv")
    question = first(load_data(tmp_path, {"train_datasets": ["rows.csv"]}))
    assert question.messages == prompt
    assert [reward(question, f"<answer>{one}</answer>") for one in ("South Sea", "Pacific", "Indian")] == [1, 1, 0]


_TEXT = st.text("a '\"\\\n[]{}(),array dtype=None", max_size=12)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(_TEXT | st.none() | st.dictionaries(_TEXT, _TEXT | st.lists(_TEXT), max_size=2), max_size=4))
def test_what_python_prints_is_read_back(value):
    assert python_literal(repr(value)) == value


def test_a_trainers_chat_and_ground_truth_outrank_columns_left_from_the_source(load):
    row = {"question": "2 + 5?", "answer": "3", "other": "9", **verl_row("math", "2 + 5? Use \\boxed{}.", "7")}
    data = load([row])
    assert (first(data).text, data.warnings) == ("2 + 5? Use \\boxed{}.", [])
    assert [reward(first(data), f"\\boxed{{{n}}}") for n in (7, 3)] == [1, 0]
    mapped = first(load([row], columns={"question": "question", "answer": "other"}))
    assert mapped.text.startswith("2 + 5?\n") and reward(mapped, "\\boxed{9}") == 1


@pytest.mark.parametrize("gold", ['["1/2", "3"]', "['1/2', '3']", "['1/2' '3']"])
def test_a_list_of_math_answers_may_be_text(gold):
    assert [judged("math", {"answer": gold}, f"\\boxed{{{n}}}") for n in (0.5, 3, 4)] == [1, 1, 0]


@pytest.mark.parametrize("source", [["essays"], "['essays']"])
def test_an_unknown_source_in_a_list_is_not_left_to_math(load, source):
    with pytest.raises(InputError, match="no verifier is known for 'essays'"):
        load([{"prompt": "Write a poem.", "ground_truth": ["Roses are red."], "dataset": source}])


def test_numinas_rows_without_an_answer_are_left_out(load):
    cot = {"source": "cn_k12", "problem": "Prove it.", "messages": chat("Prove it.")}
    newer = {"problem": "Find it.", "question_type": "MCQ", "problem_is_valid": "Yes"}
    odd = [cot | {"solution": "The box is full."}, cot | {"solution": "Done. $\\boxed{}$"}]
    odd += [newer | {"answer": "notfound"}, newer | {"solution": "See the figure."}]
    assert len(load([SUM, *odd]).train["rows"]) == 1
    with pytest.raises(InputError, match="the gold answer is empty"):
        load([{"problem": "Prove it.", "solution": "Done. $\\boxed{}$"}])


@pytest.mark.parametrize("blank", ["$\\qquad$", "____", "( )"])
def test_a_blank_to_fill_is_no_request(blank):
    assert not says_how_to_answer(f"Find x. Answer: {blank}")


@pytest.mark.parametrize(
    "extra",
    [{"test": True}, {"test": "SAT"}, {"solutions": ["Add."], "difficulty": 3}, {"final_answer": "7", "error": "none"}],
)
def test_a_math_row_may_have_columns_that_other_sets_use(load, extra):
    assert reward(first(load([SUM | extra])), "\\boxed{7}") == 1


def test_a_set_without_an_index_0_may_count_from_1(load, tmp_path):
    assert "answer_as: number" in load(choices([1, 2, 3])).warnings[0]
    assert not load(choices([1, 2, 0])).warnings
    many = choices([1, 2, 3, 4] * 12)
    with pytest.raises(InputError, match="none of 36 is 0"):
        load([], train_datasets=[{"path": str(write_jsonl(tmp_path / "many.jsonl", many)), "skip_invalid": True}])
    assert not load(many, verifier={"name": "choice", "answer_as": "number"}).warnings


def test_init_names_and_takes_the_option_for_counting_from_1(tmp_path):
    command = ["init", str(write_jsonl(tmp_path / "rows.jsonl", choices([1, 4]))), "-o", str(tmp_path / "t.yaml")]
    refused = CliRunner().invoke(app, command)
    assert "--verifier choice --option answer_as=number" in f"{refused.output}{refused.exception}"
    assert CliRunner().invoke(app, [*command, "--verifier", "choice", "--option", "answer_as=number"]).exit_code == 0
    assert json.dumps({"name": "choice", "answer_as": "number"}) in (tmp_path / "t.yaml").read_text()


def test_words_that_fall_to_math_get_a_warning(load):
    rows = [{"question": f"Capital {n}?", "answer": name} for n, name in enumerate(["Paris", "Buenos Aires"])]
    assert "Name match" in load(rows).warnings[0]
    assert not load(rows, verifier="math").warnings


@pytest.mark.parametrize(
    ("after", "paid"),
    [
        ("Answer: None of the above", 0),
        ("**Answer: E**", 0),
        ("\\boxed{\\text{None}}", 0),
        ("If x were 0, the answer would be none.", 1),
        ("The answer is all about heat.", 1),
        ("Answer: none\nAnswer: B", 1),
    ],
)
def test_a_later_answer_that_is_no_option_takes_the_choice_back(after, paid):
    assert judged("choice", choices([1])[0], f"Answer: B\n{after}") == paid


def test_gpqas_options_may_be_the_labels_of_the_questions_own_list(load):
    wrong = {f"Incorrect Answer {n}": letter for n, letter in enumerate("ABC", 1)}
    rows = [{"Question": f"{n}?\nA. ice\nB. fog\nC. dew\nD. fire", "Correct Answer": "D", **wrong} for n in range(3)]
    for question in load(rows).train["rows"]:
        assert question.text.count("\nA. ") == 1 and reward(question, "Answer: D") == 1


@pytest.mark.parametrize("heading", ["**Final Answer**", "### Final Answer"])
def test_a_short_answer_may_follow_a_heading(heading):
    assert judged("match", {"golden_answers": ["Pacific"]}, f"It is large.\n\n{heading}\n\nPacific") == 1


@pytest.mark.parametrize(("name", "options"), [("match", ["six", "seven"]), ("math", "['six', 'seven']")])
def test_an_options_index_is_no_gold_answer(load, name, options):
    with pytest.raises(InputError, match=f"{name} would not show the options"):
        load([{"question": "2 + 5?", "choices": options, "answer": 1}], verifier=name)


def test_format_asks_for_the_tags_that_the_prompt_lacks(load):
    question = first(load([SUM], verifier=["math", "format"]))
    assert all(part in question.text for part in ("\\boxed", "<think>", "<answer>"))
    response = "<think>Add.</think>\n<answer>It is \\boxed{7}.</answer>"
    assert [judged(name, SUM, response) for name in ("math", "format")] == [1, 1]
    told = first(load([SUM], verifier=["math", "format"], system_prompt="Use <think> and <answer> tags."))
    assert told.messages[-1]["content"] == SUM["question"]
    own = {"name": "format", "instruction": "End in <answer> tags."}
    assert first(load([SUM], verifier=["math", own])).text == "What is 2 + 5?\n\nEnd in <answer> tags."
    assert "<think>" not in first(load([SUM], verifier=["math", own | {"instruction": ""}])).text


@pytest.mark.parametrize(
    ("verifier", "mark"),
    [({"name": "math", "require_box": True}, "\\boxed"), ({"name": "match", "require_tags": True}, "<answer>")],
)
def test_a_required_mark_is_asked_for_whatever_the_prompt_says(load, verifier, mark):
    rows = [verl_row("math", 'Halve 8. End with "Answer: X".', "4"), SUM | {"question": '2 + 5? End with "Answer: X".'}]
    assert [one.text.count(mark) for one in load(rows, verifier=verifier).train["rows"]] == [1, 1]


def test_accuracy_from_may_name_what_auto_stands_for(load):
    assert first(load([SUM], verifier=[LENGTH, "auto"], accuracy_from="math")).verifiers[0].name == "math"


def test_a_source_that_maps_no_row_gets_a_warning(load):
    rows = [verl_row("math", "Halve 8.", "4")]
    assert "'maht'" in load(rows, data_sources={"maht": "match"}).warnings[0]
    assert not load(rows, data_sources={"math": "match"}).warnings


def test_compute_score_takes_auto_and_refuses_tests_as_a_math_answer():
    assert compute_score("math", "\\boxed{7}", "7", verifier=["auto", LENGTH]) == {"score": 2, "acc": 1}
    with pytest.raises(InputError, match="made for code"):
        compute_score("taco", "7", '{"inputs": ["1"], "outputs": ["7"]}', verifier="math")


def test_screening_by_column_names_misses_no_verifier():
    for row in (clean_row(row, {}, ()) for shape in all_shapes() for row in shape.rows):
        asked = [name for name in registry._DETECTED if registry.built_in_class(name).matches(row)]
        assert registry.matching_verifiers(row) == asked
