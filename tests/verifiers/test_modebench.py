import hashlib
import itertools
import json
import subprocess
import sys

import psutil
import pyarrow.parquet
import pytest
from modebench import api

from c3.errors import InputError
from c3.verifiers.base import Verdict
from c3.verifiers.modebench import ModeBenchVerifier
from c3.verifiers.modebench_metrics import modebench_metrics, rarities
from c3.verifiers.modebench_tasks import GENERATORS, generate, load_split, split_names
from support.reward_server import COUNTDOWN

VERIFIER = ModeBenchVerifier()


def modebench_command(*arguments):
    program = "import sys; from modebench.cli import main; sys.exit(main())"
    return subprocess.run([sys.executable, "-c", program, *map(str, arguments)], check=True, capture_output=True)


def group(*modes):
    return [
        Verdict(float(bool(mode)), "correct" if mode else "incorrect", info={"canonical_key": mode}) for mode in modes
    ]


def test_the_walkthrough_matches_modebench_evaluate(tmp_path):
    folder = tmp_path / "walkthrough"
    modebench_command("walkthrough", "--directory", folder)
    modebench_command("evaluate", folder / "responses.jsonl", "--output", folder / "report.json")
    cells = {cell.domain: cell for cell in api.read_report(folder / "report.json").cells}
    attempts = {result["id"]: result["draws"][0]["attempts"] for result in api.iter_results(folder / "report.json")}
    messages = {task["id"]: task["messages"] for task in map(json.loads, (folder / "tasks.jsonl").open())}
    assert len(cells) == 5
    for row in map(json.loads, (folder / "responses.jsonl").open()):
        VERIFIER.check(row)
        assert VERIFIER.prompt(row, row["problem"]) == messages[row["id"]]
        verdicts = [VERIFIER.verify(row, response) for response in row["responses"]]
        expected = [(attempt["status"], attempt["canonical_key"]) for attempt in attempts[row["id"]]]
        assert [(verdict.status, verdict.info["canonical_key"]) for verdict in verdicts] == expected
        cell = cells[row["domain"]]
        assert modebench_metrics([verdicts]) == {
            "accuracy": cell.accuracy,
            "pass@4": cell.pass_at_k,
            "distinct@4": cell.distinct_at_k,
            "pcmd": cell.pcmd.d_mode,
            "pcmd_prompts": cell.pcmd.defined_prompts,
        }


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"domain": "count_down"}, "domain"),
        ({"level": 2.5}, "level"),
        ({"answer": "{broken"}, "answer"),
        ({"answer": {"verifier": "countdown", "numbers": [2, 3, 4]}}, "answer"),
        ({"domain": "graph_coloring"}, "answer"),
    ],
)
def test_bad_references_are_refused_by_field(change, field):
    with pytest.raises(InputError) as refusal:
        VERIFIER.check({**COUNTDOWN, **change})
    assert refusal.value.field == field


@pytest.mark.parametrize("response", ["x" * 200_000, "\\boxed{" + "2+" * 9000 + "2}"], ids=len)
def test_an_oversized_answer_is_the_answers_fault(response):
    assert VERIFIER.verify(COUNTDOWN, response).reward == 0


def test_the_death_of_modebenchs_own_worker_costs_no_reward():
    VERIFIER.preflight()
    (grader,) = (child for child in psutil.Process().children() if "modebench.verifier_worker" in child.cmdline())
    grader.kill()
    assert VERIFIER.verify({**COUNTDOWN, "answer": json.dumps(COUNTDOWN["answer"])}, "2*3+4").reward == 1


def candidate_answers(answer):
    if answer["verifier"] == "graph_coloring":
        return map("".join, itertools.product("123", repeat=3))
    if answer["verifier"] == "countdown":
        return (
            shape.format(a, first, b, second, c)
            for a, b, c in itertools.permutations(answer["numbers"])
            for first, second in itertools.product("+-*/", repeat=2)
            for shape in ("({}{}{}){}{}", "{}{}({}{}{})")
        )
    divisors = {n: [d for d in range(2, n) if n % d == 0] for n in answer["cases"]}
    return ["lambda n: " + "".join(f"{d[i]} if n == {n} else " for n, d in divisors.items()) + "0" for i in (0, -1)]


@pytest.mark.parametrize("domain", GENERATORS)
def test_generated_problems_are_seeded_distinct_and_have_several_modes(domain):
    rows = generate(domain, 300, seed=1)
    assert rows == generate(domain, 300, seed=1) != generate(domain, 300, seed=2)
    problems = {row["problem"] for row in rows}
    assert len(problems) == 300
    assert problems.isdisjoint(row["problem"] for row in generate(domain, 300, seed=1, split="test"))
    for row in rows[:8]:
        VERIFIER.check(row)
        verdicts = [VERIFIER.verify(row, rf"\boxed{{{answer}}}") for answer in candidate_answers(row["answer"])]
        assert len({verdict.info["canonical_key"] for verdict in verdicts} - {None}) >= 2, row


def test_frozen_splits_are_those_of_the_package_and_never_half_load(tmp_path, monkeypatch):
    from modebench.dataset_cache import discover

    assert set(split_names()) == {record["config_name"] for record in discover()}
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(InputError, match="level1_countdown"):
        load_split("level1_countdwn")
    with pytest.raises(InputError, match="not cached"):
        load_split("level1_countdown", offline=True)
    with pytest.raises(InputError, match="manifest"):
        load_split("level1_countdown", data_root=tmp_path)


def test_a_split_is_read_from_a_folder(tmp_path, monkeypatch):
    # The published files are not at hand, so a split made here takes their place in the package's list of hashes.
    parquet = tmp_path / "data" / "eval.parquet"
    parquet.parent.mkdir()
    table = pyarrow.table({"problem": [COUNTDOWN["problem"]], "answer": [json.dumps(COUNTDOWN["answer"])]})
    pyarrow.parquet.write_table(table, parquet)
    record = {"config_name": "level1_countdown", "split": "eval", "domain": "countdown", "level": 1, "rows": 1}
    record |= {"data_file": "data/eval.parquet", "parquet_sha256": hashlib.sha256(parquet.read_bytes()).hexdigest()}
    for name in ("frozen_splits.json", "data/manifest.json"):
        (tmp_path / name).write_text(json.dumps({"schema": "modebench-portable-data-v1", "splits": [record]}))
    monkeypatch.setattr("modebench.data.files", lambda package: tmp_path)
    for folder in (tmp_path, tmp_path / "data"):
        assert load_split("level1_countdown", data_root=folder) == [{**COUNTDOWN, "id": "level1_countdown/eval/0"}]
    parquet.write_bytes(b"changed")
    with pytest.raises(InputError, match="hash mismatch"):
        load_split("level1_countdown", data_root=tmp_path)


def test_metrics_leave_out_errors_and_other_verifiers():
    groups = [group("a", "a", "b", None), group("a", None, None, None), group(None, None, None, None)]
    ignored = [[*group("a", "b", "c"), Verdict.error("down")], [Verdict(1.0, "correct")] * 4]
    expected = {"accuracy": 1 / 3, "pass@4": 2 / 3, "distinct@4": 1, "pcmd": 2 / 3, "pcmd_prompts": 1}
    assert modebench_metrics(groups + ignored) == pytest.approx(expected)
    assert modebench_metrics(ignored) == {}


def test_rarer_modes_earn_more():
    verdicts = [*group("a", "a", "b", None), Verdict.error("down")]
    assert rarities(verdicts) == [0.5, 0.5, 1, 0, 0]
    assert rarities(group("a", "a", None)) == [0, 0, 0]
    assert rarities(group("a", None)) == [0, 0]
