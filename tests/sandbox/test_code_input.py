"""Rows, options and responses as they come."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c3.errors import InputError
from c3.verifiers.code import CodeVerifier
from c3.verifiers.code.extract import extract_code
from c3.verifiers.code.stdio import same_lines
from support.code_rows import DOUBLE, TWICE_ROW, codeforces_row, fenced, ioi_row, stairs_rows, stdio_row

CONFIG = "graders/grader_config.json"


@pytest.mark.parametrize(
    ("row", "field"),
    [
        ({"question": "No tests."}, "test_list"),
        ({"test_list": []}, "test_list"),
        ({"test_list": ["assert f(1) =="]}, "test_list"),
        ({"test_list": ["f(1) == 2"]}, "test_list"),
        ({"test_list": ["assert 1 == 1"]}, "test_list"),
        ({"test_list": [7]}, "test_list.0"),
        ({"test": "def check(f):\n    assert f()"}, "entry_point"),
        ({"test": "def verify_f():\n    assert f()"}, "test"),
        ({"test": "import pytest\nX = 1\ndef verify_f():\n    assert f() == X"}, "test"),
        ({"test": "def check(f): assert f()", "entry_point": "f); exit("}, "entry_point"),
        ({**TWICE_ROW, "time_limit": 0}, "time_limit"),
        ({**TWICE_ROW, "time_limit": float("nan")}, "time_limit"),
        ({**TWICE_ROW, "memory_limit": "a lot"}, "memory_limit"),
        ({"verification_info": "{"}, "verification_info"),
        (stdio_row([]), "verification_info.test_cases"),
        (stdio_row([("1", None)]), "verification_info.test_cases.0.output"),
        (stdio_row(language="cobol"), "verification_info.language"),
        (codeforces_row(language=None), "language"),
        (codeforces_row(interaction_format="Ask."), "interaction_format"),
        (ioi_row({"../grader.cpp": "x"}, [["", ""]]), "grader_files"),
        (ioi_row({CONFIG: '{"task_type": "OutputOnly"}'}, [["", ""]]), "grader_files"),
        (ioi_row({CONFIG: '{"task_type": "Communication"}'}, [["", ""]]), "grader_files"),
        (ioi_row({}, [["", ""]], test_names=["a", "b"]), "test_cases"),
        (ioi_row({}, [["", ""]], test_cases=None), "test_cases"),
    ],
)
def test_a_bad_row_names_its_field(row, field):
    with pytest.raises(InputError) as caught:
        CodeVerifier().check(row)
    assert caught.value.field == field


@pytest.mark.parametrize(
    "option",
    [{"provider": "docker"}, {"num_parallel": 0}, {"isolation": "off"}, {"scoring_mode": "best"}, {"time_limit": -1}],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        CodeVerifier(**option)


def test_a_router_url_needs_its_provider():
    with pytest.raises(InputError, match="provider: morph"):
        CodeVerifier(morph_router_url="127.0.0.1:1")


def test_enforce_same_language():
    verifier = CodeVerifier(enforce_same_language=True)
    verifier.check(TWICE_ROW)
    verifier.check(stdio_row())
    with pytest.raises(InputError, match="in cpp and an earlier one in python"):
        verifier.check(stdio_row(language="cpp"))


def test_rows_from_a_table_of_mixed_kinds():
    rows = [stdio_row(), TWICE_ROW, codeforces_row(), stairs_rows()[0]]
    blank = {name: None for row in rows for name in row}
    verifier = CodeVerifier()
    for row in rows:
        cells = {name: value if isinstance(value, str) else json.dumps(value) for name, value in row.items()}
        assert verifier.deadline({**blank, **cells}) == verifier.deadline(row)
    assert not CodeVerifier.matches({**blank, "test": "a column that holds no code"})


def test_opting_out_of_isolation_judges_the_same():
    verifier = CodeVerifier(isolation="none")
    assert verifier.verify(stdio_row(), DOUBLE).reward == 1
    assert verifier.verify(TWICE_ROW, fenced("def twice(n): return n * n")).reward == 1 / 3
    verifier.close()


@pytest.mark.parametrize(
    ("response", "code"),
    [
        ("```py\na()\n```\nprints\n```\n1\n```", "a()\n"),
        ("```python\na()\n```\n```text\nb()\n```", "a()\n"),
        ("```\na()\n```", "a()\n"),
        ("So: ```python\na()```", "a()\n"),
        ("1. Run\n   ```python\n   if a:\n       b()\n   ```", "if a:\n    b()\n"),
        ("````python\nprint('''\n```\n''')\n````", "print('''\n```\n''')\n"),
        ("```python\na()\n```\n```python\nb(", "a()\n"),
        ("```python\na()", "a()\n"),
        ("```python\ndef f(): pass\n```\nUse it:\n```python\nf()\n```", "def f(): pass\n"),
        ("def f(): pass", "def f(): pass"),
        ("```cpp\nint main() {}\n```", None),
        ("```python\n\n```", None),
        ("Answer: 4", None),
        ("I do not know.", None),
        pytest.param("(" * 5000, None, id="deep"),
    ],
)
def test_extraction(response, code):
    assert extract_code(response, "python", ["f"]) == code


@given(st.text(st.sampled_from("`\n\r\0 (python#=\ud800")))
def test_any_response_gives_code_or_none(response):
    code = extract_code(response, "python", ["f"])
    assert code is None or code.strip()


@given(st.lists(st.integers().map(b"%d".__mod__), min_size=1), st.sampled_from([b"\n", b"\r\n", b" \n"]))
def test_every_line_counts_and_white_space_around_it_does_not(lines, ending):
    expected = b"\n".join(lines)
    assert same_lines(ending + ending.join(lines) + ending, expected)
    assert not same_lines(b"\n".join(lines[:-1]), expected)
    assert not same_lines(expected + b"\n0", expected)
