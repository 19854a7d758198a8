import csv
import gzip
import io
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from c3.data import readers
from c3.data.limits import MAX_NESTING
from c3.data.readers import read_rows
from c3.errors import InputError

ROWS = [{"question": 'Café: what is "2, plus 3"?', "answer": "5"}, {"question": "Half\nof 3?", "answer": "1.5"}]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
CSV = 'question,answer\n"Café: what is ""2, plus 3""?",5\n"Half\nof 3?",1.5\n'
SEMICOLONS = CSV.replace('",', '";').replace("n,a", "n;a")
NESTED = [
    {"prompt": "Hi.", "instruction_id_list": ["a", "b"], "kwargs": [{"num_words": 3}, {"keyword": "it's"}]},
    {"prompt": "Bye.", "instruction_id_list": ["c"], "kwargs": [{"keywords": ["x", "y"]}]},
]


def read(tmp_path, name, content, **options):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [row for _, row in read_rows(path, **options)]


SAME = {
    "clean.jsonl": JSONL,
    "bom.jsonl": "\ufeff" + JSONL,
    "joined.jsonl": "".join("\ufeff" + line for line in JSONL.splitlines(keepends=True)),
    "crlf.jsonl": JSONL.replace("\n", "\r\n"),
    "cr.jsonl": JSONL.replace("\n", "\r"),
    "blank.jsonl": "\n" + JSONL.replace("\n", "\n  \n"),
    "utf16.jsonl": JSONL.encode("utf-16"),
    "unmarked16.jsonl": JSONL.encode("utf-16-be"),
    "packed.JSONL.gz": gzip.compress(JSONL.encode()),
    "packed_in_secret.jsonl": gzip.compress(JSONL.encode()),
    "nulls.jsonl": JSONL.replace("{", '{"input": null, "level": NaN, '),
    "case.jsonl": JSONL.replace('"question"', '"Question "'),
    "array.jsonl": json.dumps(ROWS),
    "lines.json": JSONL,
    "indented.json": json.dumps(ROWS, indent=2),
    "jq.json": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
    "no_extension": JSONL,
    "clean.csv": CSV,
    "excel.csv": ("\ufeff" + CSV.replace("\n", "\r\n") + ",\r\n,\r\n"),
    "semicolons.csv": SEMICOLONS,
    "declared.csv": "sep=;\n" + SEMICOLONS,
    "tabs.csv": SEMICOLONS.replace(";", "\t"),
    "unicode_text.txt": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "spaced.csv": 'ANSWER , Question\n5, "Café: what is ""2, plus 3""?"\n1.5, "Half\nof 3?"\n',
    "trailing.csv": CSV.replace("answer\n", "answer,\n").replace("5\n", "5,\n"),
    "exponent.csv": CSV.replace(",5\n", ",5.00E+00\n"),
}


@pytest.mark.parametrize("name", SAME)
def test_every_way_of_saving_gives_the_same_rows(tmp_path, name):
    assert read(tmp_path, name, SAME[name]) == ROWS


REFUSED = {
    "empty.jsonl": ("\n", "no rows"),
    "header.csv": ("question,answer\n", "no rows"),
    "broken.jsonl": (JSONL + '\n{"question": "x",}\n', "row 4: not valid JSON at line 4.*trailing comma"),
    "cut.jsonl": (JSONL + '{"question": ', "row 3.*ends in the middle"),
    "latex.jsonl": ('{"answer": "\\sqrt{2}"}\n', "backslash"),
    "comment.json": ("// mine\n[]", "no comments; remove this one$"),
    "fence.csv": ("```csv\n" + CSV + "```\n", "code fence"),
    "twice.jsonl": ('{"answer": 1, "answer": 2}\n', "'answer' appears twice"),
    "case.jsonl": ('{"answer": 1, "Answer": 2}\n', "field 'answer': two columns"),
    "twice.csv": ("question,answer,answer\na,1,2\n", "two columns are named 'answer'"),
    "scalar.jsonl": (JSONL + "3\n", "row 3: a row must be an object"),
    "latin.csv": (CSV.encode("latin-1"), "line 2 is not UTF-8"),
    "cut.jsonl.gz": (gzip.compress(JSONL.encode())[:-12], "gzip"),
    "book.xlsx": (b"PK\x03\x04" + bytes(40), "Excel"),
    "pointer.jsonl": ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "false.parquet": (JSONL, "Parquet"),
    "header_below.csv": ("a,1\n" * 4 + CSV, "row 5: this looks like the column names, but data stands above"),
    "comma.csv": ("question,answer\nOne, two?,3\n", "row 2: cell 3 has no column name"),
    "quote.csv": ('question,answer\n"Open,1\nShut,2\n', "row 2: cannot split"),
    "total.csv": (CSV + "Total,6.5\n", "row 4.*totals"),
    "error.csv": (CSV + "Why?,#DIV/0!\n", "row 4, field 'answer'.*spreadsheet's error"),
    "missing.csv": (CSV + "Why?,n/a\n", "row 4, field 'answer'.*missing value"),
    "accounts.csv": (CSV + "Why?,(12.50)\n", "row 4, field 'answer'.*negative number"),
    "decimal.csv": (SEMICOLONS.replace("1.5", "1,5"), "row 3, field 'answer'.*decimal comma"),
    "numpy.csv": ("prompt,test_list\nx,['a' ... 'b']\n", "field 'test_list': it should hold JSON text"),
    "deep.jsonl": ('{"a": ' + "[" * MAX_NESTING + "1" + "]" * MAX_NESTING + "}\n", "row 1.*nested more than"),
    "deeper.jsonl": ('{"a": ' + "[" * 100_000 + "]" * 100_000 + "}\n", "row 1.*nested more than"),
    "digits.jsonl": ('{"a": ' + "1" * 5000 + "}\n", "too many digits"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, name):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=message) as refusal:
        read(tmp_path, name, content)
    assert refusal.value.file == str(tmp_path / name)


def test_a_row_over_the_size_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "MAX_ROW_CHARS", 100)
    with pytest.raises(InputError, match=r"row 3.*more than 100 characters"):
        read(tmp_path, "big.jsonl", JSONL + json.dumps({"question": "x" * 100}))


def test_rows_are_numbered_as_an_editor_or_a_spreadsheet_shows_them(tmp_path):
    (tmp_path / "a.jsonl").write_text("\n" + JSONL)
    (tmp_path / "a.csv").write_text(CSV)
    assert [number for number, _ in read_rows(tmp_path / "a.jsonl")] == [2, 3]
    assert [number for number, _ in read_rows(tmp_path / "a.csv")] == [2, 3]


@pytest.mark.parametrize("as_text", [json.dumps, repr])
def test_nested_fields_stored_as_text_are_decoded(tmp_path, as_text):
    table = io.StringIO()
    writer = csv.DictWriter(table, NESTED[0])
    writer.writeheader()
    writer.writerows(
        {key: value if key == "prompt" else as_text(value) for key, value in row.items()} for row in NESTED
    )
    assert read(tmp_path, "nested.csv", table.getvalue()) == NESTED


def test_text_that_looks_like_json_stays_text_unless_asked(tmp_path):
    row = {"question": "[1, 2]", "answer": "[1, 2]", "response": '{"a": null}', "myField": '{"a": null}'}
    assert read(tmp_path, "a.jsonl", json.dumps(row)) == [row]
    assert read(tmp_path, "a.jsonl", json.dumps(row), json_columns=["myField"]) == [row | {"myField": {"a": None}}]


def test_an_empty_cell_is_missing_but_an_empty_response_is_a_response(tmp_path):
    rows = read(tmp_path, "a.csv", "question,answer,response,time_limit\nWhy?,,,2.0\n")
    assert rows == [{"question": "Why?", "response": "", "time_limit": 2}]


def test_columns_map_other_names_and_nested_fields(tmp_path):
    content = json.dumps({"FRAGE": "Wie?", "reward_model": {"ground_truth": "7"}})
    [row] = read(tmp_path, "a.jsonl", content, columns={"prompt": "Frage", "answer": "reward_model.ground_truth"})
    assert (row["prompt"], row["answer"]) == ("Wie?", "7")
    with pytest.raises(InputError, match=r"field 'FRAG'.*with a value: FRAGE"):
        read(tmp_path, "a.jsonl", content, columns={"prompt": "FRAG"})


def test_an_empty_mapped_cell_does_not_fall_back_on_the_column_it_replaces(tmp_path):
    with pytest.raises(InputError, match="row 3, field 'final': it is missing or empty"):
        read(tmp_path, "a.csv", "question,answer,final\na,draft,1\nb,draft,\n", columns={"answer": "final"})


def test_meta_adds_columns_but_displaces_neither_prompt_nor_answer(tmp_path):
    meta = {"test_list": ["assert f()"], "answer": "other", "input": "other"}
    [row] = read(tmp_path, "a.jsonl", json.dumps({"prompt": "Hi", "label": "1", "meta": json.dumps(meta)}))
    assert row == {"prompt": "Hi", "label": "1", "meta": meta, "test_list": ["assert f()"]}


def test_arrow_formats_lose_their_null_padding(tmp_path):
    import datasets
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(NESTED), tmp_path / "a.parquet")
    dataset = datasets.Dataset.from_list(NESTED)
    dataset.save_to_disk(tmp_path / "one")
    datasets.DatasetDict(train=dataset.select([0]), test=dataset.select([1])).save_to_disk(tmp_path / "two")

    def rows(name, **options):
        return [row for _, row in read_rows(tmp_path / name, **options)]

    assert rows("a.parquet") == rows("one") == rows("two") + rows("two", split="test") == NESTED
    with pytest.raises(InputError, match="no split 'dev'; it has train, test"):
        rows("two", split="dev")


def test_parquet_columns_of_json_are_decoded(tmp_path):
    import datasets

    features = datasets.Features(
        prompt=datasets.Value("string"),
        instruction_id_list=datasets.List(datasets.Value("string")),
        kwargs=datasets.List(datasets.Json()),
    )
    datasets.Dataset.from_list(NESTED, features=features).to_parquet(tmp_path / "a.parquet")
    assert [row for _, row in read_rows(tmp_path / "a.parquet")] == NESTED


def test_a_dash_reads_standard_input():
    code = "import json; from c3.data.readers import read_rows; print(json.dumps([r for _, r in read_rows('-')]))"
    output = subprocess.run([sys.executable, "-c", code], input=CSV.encode(), capture_output=True, check=True).stdout
    assert json.loads(output) == ROWS


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=6),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]),
)
def test_the_shortest_text_is_read_as_it_was_written(tmp_path_factory, text, encoding):
    content = json.dumps({"q": text}, ensure_ascii=False).encode(encoding)
    assert read(tmp_path_factory.mktemp("short"), "a.jsonl", content) == [{"q": text}]


cells = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r\ufeff"), max_size=12).map("x{}".format)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.fixed_dictionaries({"question": cells, "note": cells}), min_size=1), st.sampled_from(",;\t|"))
def test_any_text_survives_any_separator(tmp_path_factory, rows, separator):
    table = io.StringIO()
    writer = csv.DictWriter(table, ["question", "note"], delimiter=separator)
    writer.writeheader()
    writer.writerows(rows)
    assert read(tmp_path_factory.mktemp("table"), "a.csv", table.getvalue()) == rows


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.one_of(st.binary(max_size=40), st.text('{}[]":,;\n\t\\ a1', max_size=30).map(str.encode)),
    st.sampled_from(["a.csv", "a.jsonl", "a"]),
)
def test_any_bytes_give_rows_or_an_error_that_names_the_file(tmp_path_factory, content, name):
    try:
        assert read(tmp_path_factory.mktemp("noise"), name, content)
    except InputError as error:
        assert error.file.endswith(name)
