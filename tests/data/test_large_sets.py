"""Large sets at a small scale: batches are a few rows, so that workers and packing come into play."""

import gzip
import json
import os
import pickle
import pty
import signal
import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest

from c3.data import arrow_rows, batches, checking, limits, parallel
from c3.data.check_records import FOLDER, CheckRecords
from c3.data.packing import PackedQuestion
from c3.data.task_data import load_task_data
from c3.errors import InputError, SetupError
from c3.tasks.loading import load_task
from support.task_files import load_data, sums, write_jsonl, write_task

NO_COMMA = {"prompt": "Say hi.", "instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
COUNTING = """
import os, time
from c3.verifiers.base import Verifier

class Counting(Verifier):
    def __init__(self, words=None, pause=0, dies_at=None):
        self.pause, self.dies_at = pause, dies_at

    def check(self, row):
        with open(os.path.join(os.path.dirname(__file__), "checked"), "a") as file:
            print(os.getpid(), file=file)
        time.sleep(self.pause)
        if row["answer"] == self.dies_at:
            os._exit(1)

    def verify(self, row, response): ...
"""


def scale_down(monkeypatch):
    for module in (batches, arrow_rows):
        monkeypatch.setattr(module, "BATCH_ROWS", 4)
    monkeypatch.setattr(checking, "PLAIN_ROWS", 6)
    monkeypatch.setattr(parallel, "SERIAL_ITEMS", 2)
    monkeypatch.setattr(parallel, "usable_cores", lambda: 2)


def facts(data):
    sets = {**data.train, **data.eval}
    questions = [(q.id, q.source, q.messages, q.row, q.verifiers) for rows in sets.values() for q in rows]
    return questions, data.files, data.warnings


def checkers(folder):
    """The process of each check since the last call."""
    log = folder / "checked"
    pids = log.read_text().split() if log.exists() else []
    log.unlink(missing_ok=True)
    return pids


def verl_rows(count):
    return [
        {
            "data_source": "math_dapo",
            "prompt": [{"role": "user", "content": f"What is {n} + 1?"}],
            "reward_model": {"style": "rule", "ground_truth": str(n + 1)},
            "extra_info": {"index": n, "note": "x" if n % 2 else None},
        }
        for n in range(count)
    ]


def write_parquet(path, rows):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path, row_group_size=7)


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv", "a.parquet"])
def test_workers_give_what_one_process_gives(tmp_path, monkeypatch, name):
    rows = [*sums(30), {"question": "Why?", "answer": None}, NO_COMMA, *sums(9), sums(1)[0] | {"note": "x" * 40_000}]
    write_jsonl(tmp_path / "a.jsonl", rows)
    (tmp_path / "a.json").write_text(json.dumps(rows))
    (tmp_path / "a.csv").write_text("Sums\nquestion,answer\n" + "".join(f"Half of {2 * n}?,{n}\n" for n in range(40)))
    if name == "a.parquet":
        write_parquet(tmp_path / name, verl_rows(40))
    write_jsonl(tmp_path / "b.jsonl", sums(3, 20))
    environment = {
        "train_datasets": [{"path": name, "skip_invalid": True}],
        "eval_suites": [{"holdout": 5}, "b.jsonl"],
        "system_prompt": "Be brief.",
    }
    alone = load_data(tmp_path, environment)
    scale_down(monkeypatch)
    together = load_data(tmp_path, environment)
    assert facts(together) == facts(alone)
    question = together.train["a"][20]
    assert isinstance(question, PackedQuestion) and pickle.loads(pickle.dumps(question)) == question
    changed = replace(question, messages=[{"role": "user", "content": "New."}])
    assert (changed.text, changed.row) == ("New.", question.row)


def test_workers_name_every_bad_row_and_stop_at_the_limit(tmp_path, monkeypatch):
    scale_down(monkeypatch)
    lines = [json.dumps(row).encode() for row in sums(40)]
    lines[1] = lines[22] = lines[37] = b"{]}"
    (tmp_path / "a.jsonl").write_bytes(b"\n".join([*lines, b"\xff"]))
    with pytest.raises(InputError, match=r"rows 2, 23, 38: .*\nReading stopped early.*line 41"):
        load_data(tmp_path, {"train_datasets": ["a.jsonl"]})
    data = load_data(tmp_path, {"train_datasets": [{"path": "a.jsonl", "limit": 39, "skip_invalid": True}]})
    assert len(data.train["a"]) == 36


def test_a_users_verifier_checks_in_the_workers_and_a_dead_one_is_reported(tmp_path, monkeypatch):
    scale_down(monkeypatch)
    (tmp_path / "mine.py").write_text(COUNTING)
    write_jsonl(tmp_path / "a.jsonl", sums(40))
    load_data(tmp_path, {"train_datasets": ["a.jsonl"], "verifier": "mine.py:Counting"})
    pids = checkers(tmp_path)
    assert len(pids) == 40 and len(set(pids)) > 1
    with pytest.raises(SetupError, match="died"):
        load_data(tmp_path, {"train_datasets": ["a.jsonl"], "verifier": {"name": "mine.py:Counting", "dies_at": "30"}})


def test_a_terminal_shows_progress_and_workers_end_with_their_parent(tmp_path):
    (tmp_path / "mine.py").write_text(COUNTING)
    write_jsonl(tmp_path / "a.jsonl", sums(2000))
    task = write_task(
        tmp_path, {"train_datasets": ["a.jsonl"], "verifier": {"name": "mine.py:Counting", "pause": 0.05}}
    )
    code = (
        "from c3.data import batches, parallel, task_data; from c3.tasks.loading import load_task\n"
        "batches.BATCH_ROWS, parallel.SERIAL_ITEMS, parallel.usable_cores = 4, 1, lambda: 2\n"
        f"task_data.load_task_data(load_task({str(task)!r}))"
    )
    screen, terminal = pty.openpty()
    with psutil.Popen([sys.executable, "-c", code], stderr=terminal, stdin=subprocess.DEVNULL) as process:
        os.close(terminal)
        try:
            shown = b""
            while b"Checking a" not in shown:
                shown += os.read(screen, 1000)
            while not process.children():
                time.sleep(0.05)
        finally:
            process.send_signal(signal.SIGKILL)
    with pytest.raises(OSError):  # The terminal closes with the last process that holds it.
        while os.read(screen, 1000):
            pass
    os.close(screen)


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts a run, and gives its data and how many rows it checked."""
    scale_down(monkeypatch)
    (tmp_path / "mine.py").write_text(f"{COUNTING}\ndef later():\n    import neighbour\n")
    for name in ("neighbour.py", "words.txt"):
        (tmp_path / name).write_text("")
    (tmp_path / "run").mkdir()
    write_jsonl(tmp_path / "a.jsonl", [*sums(20), {"answer": "1"}])

    def start(**keys):
        environment = {
            "train_datasets": [{"path": "a.jsonl", "skip_invalid": True}],
            "eval_suites": [{"holdout": 2}],
            "verifier": {"name": "mine.py:Counting", "words": "words.txt"},
        }
        task = load_task(write_task(tmp_path, environment | keys))
        records = CheckRecords(tmp_path / "run", task)
        data = load_task_data(task, records=records)
        records.save()
        return facts(data), len(checkers(tmp_path))

    return start


def test_a_resumed_run_checks_nothing_again_unless_its_record_is_damaged(tmp_path, start):
    first, checks = start()
    assert checks and first[2] and start() == start() == (first, 0)
    [record] = (tmp_path / "run" / FOLDER).iterdir()
    whole = record.read_bytes()
    for damaged in (whole[:-30], whole.replace(b"What is 9", b"What is 8"), b""):
        record.write_bytes(damaged)
        assert start() == (first, checks)


@pytest.mark.parametrize("changed", ["a.jsonl", "mine.py", "neighbour.py", "words.txt", "task", "package", "variable"])
def test_whatever_could_change_a_check_repeats_it(tmp_path, monkeypatch, start, changed):
    _, checks = start()
    if changed == "package":
        (tmp_path / "site/other-2.0.dist-info").mkdir(parents=True)
        monkeypatch.syspath_prepend(tmp_path / "site")
    elif changed == "variable":
        monkeypatch.setenv("CF_TESTS_FOLDER", str(tmp_path))
    elif changed != "task":
        (tmp_path / changed).write_text((tmp_path / changed).read_text() + "\n")
    assert start(**({"system_prompt": "Hi."} if changed == "task" else {}))[1] == checks
    assert len(list((tmp_path / "run" / FOLDER).iterdir())) == 1


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.csv", "a.parquet"])
@pytest.mark.parametrize(("limit", "value", "message"), [("MAX_ROWS", 30, "30 rows"), ("MAX_FILE_BYTES", 3000, "GiB")])
def test_a_file_over_a_limit_is_refused_before_a_row_is_checked(tmp_path, monkeypatch, name, limit, value, message):
    rows = [{"question": "Why? " * 30, "answer": "1"}] * 40
    text = write_jsonl(tmp_path / "a.jsonl", rows).read_bytes()
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(text))
    (tmp_path / "a.csv").write_text("question,answer\n" + f"{rows[0]['question']},1\n" * 40)
    if name == "a.parquet":
        write_parquet(tmp_path / name, rows)
    (tmp_path / "mine.py").write_text(COUNTING)
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"{name}: .*{message}, which is the limit"):
        load_data(tmp_path, {"train_datasets": [name], "verifier": "mine.py:Counting"})
    assert not checkers(tmp_path)


def test_lines_are_not_rows_and_limit_takes_the_start_of_a_longer_file(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 30)
    (tmp_path / "a.csv").write_text("question,answer\n" + '"Why\nso?",1\n' * 30)
    write_jsonl(tmp_path / "b.jsonl", sums(40))
    data = load_data(tmp_path, {"train_datasets": ["a.csv", {"path": "b.jsonl", "limit": "30"}]})
    assert [len(questions) for questions in data.train.values()] == [30, 30]


def test_a_generators_count_is_limited_and_may_be_text(tmp_path):
    with pytest.raises(InputError, match=r"train_datasets\[0\].count'.*more than 1,000,000"):
        load_data(tmp_path, {"train_datasets": [{"generate": "countdown", "count": 10**9}]})
    entry = {"generate": "arithmetic", "count": "3", "options": {"max_number": "30"}}
    assert len(load_data(tmp_path, {"train_datasets": [entry]}).train["arithmetic"]) == 3
