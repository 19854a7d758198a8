import json
import random

import pytest
from pytest import approx
from typer.testing import CliRunner

from c3.cli.compare import app
from c3.errors import InputError
from c3.evaluation.answers import write_answers
from c3.evaluation.paired import paired_test
from c3.report.comparison import report_comparisons
from c3.report.groups import group_runs
from c3.report.run import load_runs
from c3.verifiers.base import Verdict
from c3.verifiers.gold import LONGEST_GOLD
from support.saved_run import answer_tree, save_run, steps

VERDICTS = {"1": Verdict(1.0, "correct"), "0": Verdict(0.0, "incorrect"), "e": Verdict.error("down")}


def answers(marks, **options):
    return [answer_tree(number, [VERDICTS[mark]], **options) for number, mark in enumerate(marks)]


def eval_folder(folder, greedy, sampled=(), **options):
    trees = {("greedy", tree.question.id): tree for tree in answers(greedy, **options)}
    for number, marks in enumerate(sampled):
        trees["sampled", str(number)] = answer_tree(number, [VERDICTS[mark] for mark in marks])
    folder.mkdir()
    write_answers(folder / "answers.jsonl", trees)
    return folder


def compare(*arguments, status=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def test_yes_or_no_gets_mcnemar_s_exact_test():
    test = paired_test([(0, 1)] * 9 + [(1, 0)] + [(1, 1)] * 20)
    assert (test.better, test.worse, test.p_value, test.reading) == (9, 1, 22 / 1024, "higher")
    assert paired_test([(0, 1)] * 3000 + [(1, 0)] * 3000).p_value == 1


def test_graded_rewards_get_student_s_test():
    """Cushny and Peebles' hours of sleep, from Student's paper."""
    first = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0]
    second = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]
    test = paired_test(list(zip(first, second, strict=True)))
    assert (*test.difference, test.p_value) == approx((1.58, 0.7001142, 2.4598858, 0.00283289))


def test_no_change_proves_no_equality():
    _, low, high = paired_test([(1, 1)] * 10).difference
    assert low < -0.2 and high > 0.2
    assert paired_test([(0.3, 0.1 + 0.2)]).difference == (0, None, None)


@pytest.mark.parametrize(("gain", "loss"), [(0.1, 0.1), (0.15, 0.02)])
def test_the_interval_of_a_difference_covers(gain, loss):
    rng, kinds = random.Random(0), [(0, 1), (1, 0), (1, 1)]
    tests = [paired_test(rng.choices(kinds, [gain, loss, 1 - gain - loss], k=30)) for _ in range(1000)]
    assert 935 < sum(test.difference.low <= gain - loss <= test.difference.high for test in tests) < 995


def test_an_error_is_left_out_and_never_wrong(tmp_path):
    before = eval_folder(tmp_path / "a", "11e01", ["0e", "10", "ee"])
    after = eval_folder(tmp_path / "b", "e01111", ["11", "00", "11"], text="\x1b[2JIt is \ud83d")
    lines = compare(before, after, "-o", tmp_path / "page.html")
    assert lines[2].endswith("in these words: 1")
    assert lines[5].startswith("accuracy 3 0.667 0.667 +0.000") and lines[5].endswith("1 1 1.000 within chance")
    assert lines[6].startswith("pass@1 2 0.250 0.500 +0.250")
    assert lines[10:12] == ["sums:1 Question 1", "gold 4"]
    assert lines[12:14] == ["A pass@1 0.50; correct, 1: It is 4.", "B pass@1 0.00; incorrect, 0: [2JIt is"]
    assert lines[14:-1:4] == ["sums:3 Question 3", "sums:0 Question 0"] and lines[-2].startswith(
        "B pass@1 1.00; error:"
    )
    assert "Question 3" in (tmp_path / "page.html").read_text()
    assert compare(before, eval_folder(tmp_path / "c", "eeeee"), status=1)[-1].endswith("no verdict: 5")


def test_a_run_stands_for_its_latest_step_or_alone_for_its_first_and_latest(tmp_path):
    run = save_run(tmp_path / "a@b", steps(9), evaluations={0: answers("00"), 5: answers("01"), 9: answers("11")})
    assert compare(run)[:2] == [f"A: {run}@0", f"B: {run}@9"]
    assert compare(f"{run}@5", run)[4].startswith("accuracy 2 0.500 1.000")
    for arguments, message in [
        ([f"{run}@7", run], "no evaluation of step '7', only of 0, 5, 9"),
        ([f"{run}@best", run], "saved no model yet"),
        ([f"{run}@9", run], "both sides"),
        ([tmp_path, run], "expected a run folder"),
        ([save_run(tmp_path / "bare"), run], "saved no evaluation"),
        ([eval_folder(tmp_path / "other", "11", question="Another?"), run], "share no question"),
    ]:
        with pytest.raises(InputError, match=message):
            compare(*arguments)


def test_a_report_pairs_equal_seeds_at_a_step_that_both_have_ended(tmp_path):
    for lr, seed, length in [(1, 1, 9), (1, 2, 9), (2, 1, 8), (2, 2, 9)]:
        evaluations = {5: answers("01"), 9: answers("11")}
        save_run(tmp_path / f"{lr}-{seed}", steps(length), evaluations=evaluations, config={"lr": lr}, seed=seed)
    found = [f"{one.before} {one.after}" for one in report_comparisons(group_runs(load_runs([tmp_path])))]
    assert found == ["1-1@5 2-1@5", "1-2@9 2-2@9", "1-1@5 1-1@9", "1-2@5 1-2@9", "2-2@5 2-2@9"]


@pytest.mark.parametrize(
    ("verifier", "row", "gold"),
    [
        ("math", {"solution": "So it is \\boxed{\\frac12}."}, "\\frac12"),
        ("match", {"golden_answers": ["Paris", "City of Light"]}, "Paris | City of Light"),
        ("choice", {"question": "Which?", "choices": ["red", "blue"], "answer": "B"}, "B. blue"),
        ("match", {"answer": "x" * 10**6}, "x" * LONGEST_GOLD + "…"),
        ("code", {"ground_truth": json.dumps({"inputs": ["1" * 10**6], "outputs": ["1"]})}, None),
        ("operator:eq", {"label": 0}, "0"),
        ("operator:eq", {"label": {"inputs": ["1" * 10**6]}}, "{'inputs': ['111111111111...1111111111111']}"),
    ],
    ids=range(7),
)
def test_a_saved_tree_holds_a_short_gold_answer_and_no_tests(verifier, row, gold):
    saved = answer_tree(1, [VERDICTS["1"]], specs=[verifier], **row)
    assert saved.to_json()["question"].get("gold") == gold and len(json.dumps(saved.to_json())) < 1000
