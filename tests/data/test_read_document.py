import pytest

from c3.errors import InputError
from c3.tasks.documents import read_document


def read(tmp_path, text, name="a.yaml", encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return read_document(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-6", 1e-6),
        ("5E+2", 500.0),
        ("-.5", -0.5),
        ("10_000", 10000),
        ("TRUE", True),
        ("~", None),
        ("'1e-6'", "1e-6"),
        ("no", "no"),
        ("010", "010"),
        ("0x1f", "0x1f"),
        (".nan", ".nan"),
        ("|\n \n  x", "\nx\n"),
        ("1:30", "1:30"),
        ("2024-01-02", "2024-01-02"),
        ("2,4", "2,4"),
    ],
)
def test_scalars_mean_what_they_look_like(tmp_path, text, value):
    read_value = read(tmp_path, f"key: {text}\n")["key"]
    assert (read_value, type(read_value)) == (value, type(value))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("name", "text"), [("a.YAML", "---\r\nk: é  # note\r\n\r\n"), ("a.JSON", '{\r\n\t"k": "é"}')])
def test_marks_and_line_ends_change_nothing(tmp_path, name, text, encoding):
    assert read(tmp_path, text, name, encoding) == {"k": "é"}


def test_a_merged_key_may_be_overridden(tmp_path):
    document = read(tmp_path, "a: &a {x: 1, y: 2}\nb: &b {<<: *a, y: 3}\nc: {<<: *b, x: 4}\n")
    assert (document["b"], document["c"]) == ({"x": 1, "y": 3}, {"x": 4, "y": 3})


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(28))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "a:\n  lr: 1\n  lr: 2\n", "'lr' appears twice, on lines 2 and 3"),
        ("a.json", '{"lr": 1, "lr": 2}', "'lr' appears twice"),
        ("a.yaml", "a:\n\tb: 1\n", "line 2.*not a tab"),
        ("a.yaml", "a: 1\nb:\xa02\n", "line 2 has a no-break"),
        ("a.yaml", "a: Note: this\n", "line 1.*in quotes"),
        ("a.yaml", "a: [1, 2\n", "not valid YAML at line 2"),
        ("a.yaml", "a: \x00\n", "not valid YAML"),
        ("a.yaml", "a: !!int x\n", "tag"),
        ("a.yaml", "# nothing\n", "empty"),
        ("a.json", "", "empty"),
        ("a.json", "[1,\n]", "line 2.*trailing comma"),
        ("a.yaml", "```yaml\na: 1\n```\n", "code fence"),
        ("a.yaml", "a: !!python/object/apply:os.getcwd []\n", "tag"),
        ("a.yaml", "a: &a [*a]\n", "nested more than"),
        pytest.param("a.yaml", "[" * 600 + "]" * 600, "nested more than", id="deep"),
        pytest.param("a.yaml", BOMB, "limit", id="aliases"),
        pytest.param("a.yaml", "# padding\n" * 110_000, "limit", id="large"),
    ],
)
def test_a_bad_document_is_refused_with_its_name_and_the_cause(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(tmp_path, text, name)
    assert refusal.value.file == str(tmp_path / name)
