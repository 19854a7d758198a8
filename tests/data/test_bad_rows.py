import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from c3.data.bad_rows import BadRows
from c3.data.readers import read_rows
from c3.errors import InputError
from support.task_files import load_data, sums, write_jsonl


def refusal(tmp_path, name, text, **entry):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError) as caught:
        load_data(tmp_path, {"train_datasets": [{"path": name, **entry}]})
    return caught.value


def test_one_pass_names_rows_that_cannot_be_read_or_judged(tmp_path):
    lines = [json.dumps(row) for row in sums(12)]
    lines[0], lines[6], lines[8] = '{"question": "Cut', '{"question": "x",}', "3"
    lines[3] = lines[4] = lines[10] = '{"question": "Why?", "answer": null}'
    error = refusal(tmp_path, "a.jsonl", "\n".join(lines))
    assert error.row == 1 and "6 rows are bad" in str(error)
    for line in ("rows 4-5, 11, field 'answer': the answer is empty", "row 7: .*trailing comma", "row 9: a row must"):
        assert re.search(f"^  {line}", str(error), re.MULTILINE)


def test_a_table_is_read_past_a_bad_quote_and_a_stray_cell(tmp_path):
    text = 'question,answer\n"a" b,1\nc,2,3\nd,#N/A\ne,5\nf,#REF!\n'
    assert re.findall("^  (rows? [0-9, ]*[0-9])", str(refusal(tmp_path, "a.csv", text)), re.MULTILINE) == [
        *("row 2", "row 3", "rows 4, 6")
    ]
    assert "cannot split" in str(refusal(tmp_path, "a.csv", text, skip_invalid=True))


def test_all_sets_are_checked_and_what_stopped_the_reading_is_told(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [*sums(3), {"question": "Why?"}])
    (tmp_path / "b.jsonl").write_bytes(b'{"answer": "1"}\n' * 3 + b'{"question": "\xe9"}\n')
    with pytest.raises(InputError) as caught:
        load_data(tmp_path, {"train_datasets": ["a.jsonl"], "eval_suites": [{"holdout": 1}, "b.jsonl"]})
    assert re.search(
        r"a.jsonl, row 4.*\n.*b.jsonl, rows 1-3.*\nReading stopped.*line 4 is not UTF-8", str(caught.value)
    )


def test_unreadable_rows_are_skipped_on_request(tmp_path):
    (tmp_path / "a.csv").write_text("question,answer\na,n/a\nb,2\nc,\nTotal,2\n")
    data = load_data(tmp_path, {"train_datasets": [{"path": "a.csv", "skip_invalid": True}]})
    assert [question.id for question in data.train["a"]] == ["a:2"]
    assert data.warnings[0].startswith("3 invalid rows") and "row 5: " in data.warnings[0]


def test_rows_that_were_published_without_a_key_are_left_out_unasked(tmp_path):
    rows = [{"problem": "Why?", "solution": "So.", "source": "x", "answer": answer} for answer in ("proof", "4")]
    write_jsonl(tmp_path / "a.jsonl", rows)
    data = load_data(tmp_path, {"train_datasets": ["a.jsonl"]})
    assert len(data.train["a"]) == 1 and "row 1, field 'answer': it is a proof" in data.warnings[0]


def test_a_caller_adds_its_own_errors_to_the_readers(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": 1}\n{]}\n')
    with pytest.raises(InputError, match=r"row 1: mine\nIn all, 2 rows"), BadRows() as bad:
        for number, _ in list(read_rows(tmp_path / "a.jsonl", bad=bad)):
            bad.add(InputError("mine").at(tmp_path / "a.jsonl", number))


@pytest.mark.parametrize(
    ("name", "text", "columns", "field"),
    [
        ("a.csv", "question,Answer\nWhy?,\n", {}, "Answer"),
        ("a.csv", "question,answer\nWhy?\n", {}, "answer"),
        ("a.csv", f"question,answer,solution\nWhy?, ,{'it is so and ' * 9}\n", {}, "answer"),
        ("a.jsonl", '{"question": "Why?", "label": NaN}', {}, "label"),
        ("a.jsonl", '{"question": "Why?", "answer": ""}', {}, "answer"),
        ("a.jsonl", '{"question": "Why?", "Antwort": " "}', {"answer": "Antwort"}, "Antwort"),
        ("a.jsonl", '{"prompt": "Why?", "reward_model": {"ground_truth": null}}', {}, "reward_model.ground_truth"),
    ],
)
def test_an_empty_answer_is_blamed_on_the_answer(tmp_path, name, text, columns, field):
    error = refusal(tmp_path, name, text, columns=columns)
    assert error.field == field and "empty" in error.message


def test_an_empty_answer_is_not_blamed_for_a_missing_prompt(tmp_path):
    assert "no prompt" in refusal(tmp_path, "a.csv", "Frage,answer\nWhy?,\n").message


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.sets(st.integers(1, 60), min_size=2))
def test_the_rows_named_are_the_rows_added(numbers):
    bad = BadRows()
    for number in sorted(numbers):
        bad.add(InputError(f"'{'x' * number}' is over {number}", row=number, field=f"kwargs[{number}]"))
    spans = [span.split("-") for span in re.fullmatch(r"  rows (.*), field.*", bad.summary())[1].split(", ")]
    assert {n for span in spans for n in range(int(span[0]), int(span[-1]) + 1)} == numbers


def test_the_output_is_bounded_and_counts_every_row():
    bad = BadRows()
    for number in range(1, 4001):
        bad.add(InputError("x" * 1000, row=number, field="f" * (number % 100 + 1)))
    text = str(bad.error())
    assert len(text) < 11_000 and "4,000 rows are bad" in text and "and 3,520 more rows" in text
