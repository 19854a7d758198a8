import pytest

from c3.data.readers import read_rows
from c3.errors import InputError
from support.task_files import load_data

MAPPED = {"question": "Frage", "answer": "Antwort"}


def read(tmp_path, text, columns=None, name="a.csv"):
    (tmp_path / name).write_text(text)
    return list(read_rows(tmp_path / name, columns=columns))


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(("header", "columns"), [("question,answer", {}), ("Frage,Antwort", MAPPED)])
@pytest.mark.parametrize(
    "above",
    [
        ["My sums"],
        ["Sums, week 3; easy | draft", ""],
        ["Report,", "Author,Ann", ","],
        ['"Hard" sums', "# exported in May"],
        ['"Two\nlines"'],
        ["Question"],
        ["[draft]"],
        ["", "Note"] * 12,
    ],
)
def test_what_stands_above_the_header_is_skipped_with_a_notice(tmp_path, capsys, above, header, columns, separator):
    table = [line.replace(",", separator) for line in (header, "Why?,1")]
    [(number, row)] = read(tmp_path, "\n".join([*above, *table]), columns)
    assert (number, row["question"], row["answer"]) == (len(above) + 2, "Why?", "1")
    assert f"the column names are in row {len(above) + 1}" in capsys.readouterr().err


def test_the_notice_reaches_a_task(tmp_path):
    (tmp_path / "a.csv").write_text("My sums\nquestion,answer\nWhy?,1\n")
    [warning] = load_data(tmp_path, {"train_datasets": ["a.csv"]}).warnings
    assert "a.csv: the column names are in row 2" in warning and "My sums" in warning


@pytest.mark.parametrize(
    "text", ["prompt,gold\ntext,label\n", ",prompt,gold\n0,text,label\n", "prompt\ntext\n", "a,b\ntext,c\n"]
)
def test_data_that_looks_like_names_stays_data(tmp_path, capsys, text):
    assert [number for number, _ in read(tmp_path, text)] == [2]
    assert not capsys.readouterr().err


@pytest.mark.parametrize(("cell", "cause"), [("#DIV/0!", "error"), ("(12.50)", "negative"), ("1,5", "decimal comma")])
def test_a_mapped_answer_is_guarded_like_a_named_one(tmp_path, cell, cause):
    with pytest.raises(InputError, match=f"row 2, field 'ANTWORT'.*{cause}"):
        read(tmp_path, f"Frage;ANTWORT\nWie?;{cell}\n", MAPPED)


def test_mapped_columns_are_read_like_named_ones(tmp_path):
    text = "Frage;Antwort;answer;out;a, b, c, d, e, f\nWie?;1.25E+03;n/a;;\n"
    [(_, row)] = read(tmp_path, text, MAPPED | {"response": "out"})
    assert (row["answer"], row["response"]) == ("1250", "")
    with pytest.raises(InputError, match="two columns have this name"):
        read(tmp_path, "Frage,ANTWORT,antwort\nWie?,1,2\n", MAPPED)
    [(_, row)] = read(tmp_path, '{"Frage": "Wie?", "Antwort": "1", "examples": [{"a": 1}]}', MAPPED, "a.jsonl")
    assert row["question"] == "Wie?"
