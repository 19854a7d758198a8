import json
import subprocess
import sys

import pytest

from c3.errors import InputError
from c3.rewards.catalog import Catalog
from support.reward_server import COUNTDOWN, NO_COMMA


def score(*arguments, rows=None, flags=()):
    text = "".join(json.dumps(row) + "\n" for row in rows or ())
    command = [sys.executable, *flags, "-m", "c3.cli", "score", *map(str, arguments)]
    result = subprocess.run(command, input=text, text=True, capture_output=True, check=False)
    return result, [json.loads(line) for line in result.stdout.splitlines()]


def test_mixed_rows_in_order_without_torch():
    rows = [{**NO_COMMA, "response": "Hi, you\nTea", "note": 1}, {**COUNTDOWN, "response": "2*3"}]
    result, verdicts = score("-", "--option", "mode=loose", rows=rows, flags=["-X", "importtime"])
    assert result.returncode == 0
    assert verdicts[0] == {"reward": 1, "status": "correct", "detail": "", "info": {"strict": [False], "loose": [True]}}
    assert verdicts[1]["status"] == "incorrect"
    assert "2 rows: 1 correct, 1 incorrect; mean reward 0.5000" in result.stderr
    assert "c3.rewards.pool" in result.stderr
    assert " torch" not in result.stderr


def test_a_spreadsheet_with_its_own_column_name(tmp_path):
    (tmp_path / "rows.csv").write_text('\ufeffQuestion,Answer,output\r\nq,"1,250",It is 1250.\r\nq,3,\r\n')
    result, verdicts = score(tmp_path / "rows.csv", "--column", "response=output")
    assert [verdict["status"] for verdict in verdicts] == ["correct", "malformed"], result.stderr


@pytest.mark.parametrize(
    ("row", "field"),
    [
        ({"answer": " ", "response": "1"}, "answer"),
        ({"answer": 1}, "response"),
        ({"prompt": "Hi", "response": "1"}, "verifier"),
        ({"verifier": "os:system", "response": "1"}, "verifier"),
    ],
)
def test_bad_input_exits_2_before_any_verdict(tmp_path, row, field):
    file = tmp_path / "rows.jsonl"
    file.write_text(json.dumps({**NO_COMMA, "response": ""}) + "\n" + json.dumps(row) + "\n")
    result, verdicts = score(file)
    assert (result.returncode, verdicts) == (2, [])
    assert f"{file}, row 2, field '{field}'" in result.stderr


def test_a_fault_exits_3_and_prints_stay_out_of_the_results(tmp_path):
    (tmp_path / "mine.py").write_text(
        "print('hi')\ndef f(row, response):\n    print('hi')\n    return 1 / len(response)"
    )
    result, verdicts = score("-", "--verifier", f"{tmp_path}/mine.py:f", rows=[{"response": "ab"}, {"response": ""}])
    assert result.returncode == 3
    assert [(verdict["reward"], verdict["status"]) for verdict in verdicts] == [(0.5, "incorrect"), (None, "error")]
    assert "ZeroDivisionError" in result.stderr


def test_options_reach_the_verifiers_that_have_them():
    catalog = Catalog(["ifeval", '{"name": "math", "weight": 2}'], {"all_or_nothing": "true", "math.backend": "simple"})
    assert [(spec.options, spec.weight) for spec in catalog.for_row({})] == [
        ({"all_or_nothing": True}, 1),
        ({"backend": "simple"}, 2),
    ]
    with pytest.raises(InputError, match="Did you mean 'mode'"):
        Catalog(["ifeval"], {"mod": "loose"})


@pytest.mark.parametrize("name", ["text", "code", "thinking", "math", "programs"])
def test_the_shared_cases(shared, name):
    result, verdicts = score(shared / f"cases/{name}.jsonl")
    rows = [json.loads(line) for line in (shared / f"cases/{name}.jsonl").open()]
    assert result.returncode == 0 and rows
    wrong = {
        row["name"]: verdict
        for row, verdict in zip(rows, verdicts, strict=True)
        if {key: verdict[key] for key in row["expect"]} != pytest.approx(row["expect"])
    }
    assert wrong == {}
