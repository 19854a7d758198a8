"""Which verifier judges a row, what its prompt gains, and which reward decides accuracy."""

import json

import httpx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from c3.cli.main import app
from c3.errors import InputError
from c3.evaluation.rollout_metrics import rollout_metrics
from c3.evaluation.suite_metrics import greedy_metrics, sampled_metrics
from c3.mas.tree import Node, Tree
from c3.rewards.catalog import Catalog
from c3.rewards.combine import combine
from c3.rewards.trl import RewardFunction, math_reward
from c3.rewards.verl import compute_score
from c3.verifiers.base import Verdict, VerifierSpec
from c3.verifiers.math.verifier import REQUEST_FOR_BOX, MathVerifier
from c3.verifiers.requests import says_how_to_answer
from support.reward_server import reward_server
from support.shapes_math import DOUBLE, MIXED_VERL, chat, doubling_tests, numina, olympiad, verl_row
from support.task_files import load_data, sums, write_jsonl

REWARDS = "def right(row, response):\n    return 1\ndef short(row, response):\n    return 1 / (2 + len(response))\n"


@pytest.fixture
def posed(tmp_path):
    (tmp_path / "r.py").write_text(REWARDS)

    def posed(rows, **environment):
        write_jsonl(tmp_path / "rows.jsonl", rows)
        return load_data(tmp_path, {"train_datasets": ["rows.jsonl"], **environment}).train["rows"]

    return posed


def names(question):
    return [spec.name.rpartition("/")[2] for spec in question.verifiers]


def test_an_unknown_source_is_refused_with_the_key_that_maps_it(posed):
    rows = [verl_row("my/puzzles", "Which word?", "moss", ability="logic")]
    with pytest.raises(InputError, match=r"data_sources: \{my/puzzles: VERIFIER\}"):
        posed(rows)
    assert names(posed(rows, data_sources={"my/*": "match"})[0]) == ["match"]
    with pytest.raises(InputError, match="environment.data_sources.my"):
        posed(rows, data_sources={"my": "mach"})


def test_a_task_that_maps_the_answer_of_an_unknown_source_keeps_math(posed):
    rows = [verl_row("my/sums", "Halve 4.", "2", ability="logic")]
    assert names(posed(rows, columns={"answer": "reward_model.ground_truth"})[0]) == ["math"]


def test_the_server_takes_verls_rows():
    rows = [MIXED_VERL.rows[0], verl_row("puzzles", "Halve 14.", "7", ability="logic")]
    with reward_server("--source", "puzzles=math") as server:
        reply = httpx.post(
            f"{server.url}/score", json={"requests": [{"row": row, "response": "#### 7"} for row in rows]}, timeout=60
        )
    assert [verdict["reward"] for verdict in reply.json()["verdicts"]] == [1, 1]


def test_a_users_verifier_on_the_server_gets_the_columns_as_they_were_sent(tmp_path):
    row = {"Answer": "7", "level": "3", "note": None}
    (tmp_path / "r.py").write_text(f"def sees(row, response):\n    return {row!r}.items() <= row.items()\n")
    with reward_server("--verifier", f"{tmp_path}/r.py:sees") as server:
        body = {"requests": [{"row": row, "response": ""}]}
        reply = httpx.post(f"{server.url}/score", json=body, trust_env=False, timeout=60)
    assert reply.json()["verdicts"][0]["reward"] == 1


def test_a_sources_options_stay_with_its_rows(posed):
    rows = [verl_row(source, "Halve 4.", "2") for source in ("aime24", "openai/gsm8k")]
    strict, usual = posed(rows, data_sources={"aime24": {"name": "math", "require_box": True}})
    assert (strict.verifiers[0].options, usual.verifiers[0].options) == ({"require_box": True}, {})


def test_auto_adds_other_rewards_to_each_rows_own(posed):
    questions = posed(MIXED_VERL.rows[::3], verifier=["auto", {"name": "r.py:short", "weight": 0.1}])
    assert list(map(names, questions)) == [[name, "r.py:short"] for name in ("math", "code", "ifeval")]


def test_a_users_own_reward_keeps_every_row(posed):
    assert list(map(names, posed(MIXED_VERL.rows[::3], verifier="r.py:right"))) == [["r.py:right"]] * 3


@pytest.mark.parametrize(
    ("row", "verifier", "message"),
    [
        (MIXED_VERL.rows[3], "math", "rows of 'taco' are made for code, not math"),
        ({"question": "2+5?", "choices": ["six", "seven"], "answer": 1}, "math", "Use the verifier choice"),
        ({"question": "Add.", "unit_tests": "f(1)", "solution": "f = abs"}, None, "math or code could judge it"),
        ({**verl_row("hiyouga/geometry3k", "Find x.", "3"), "images": ["a.png"]}, None, "needs images"),
    ],
)
def test_math_never_judges_a_row_that_it_merely_accepts(posed, row, verifier, message):
    with pytest.raises(InputError, match=message):
        posed([row], **({"verifier": verifier} if verifier else {}))


def test_the_commands_name_their_own_flag_and_take_it(tmp_path):
    row = {**verl_row("puzzles", "Halve 4.", "2", ability="logic"), "response": "\\boxed{2}"}
    file, task = str(write_jsonl(tmp_path / "rows.jsonl", [row])), tmp_path / "task.yaml"
    for command in (["score", file], ["init", file, "-o", str(task)]):
        with pytest.raises(InputError, match="--source puzzles=VERIFIER"):
            CliRunner().invoke(app, command, catch_exceptions=False)
    CliRunner().invoke(app, [*command, "--source", "puzzles=math"], catch_exceptions=False)
    assert 'data_sources: {"puzzles": "math"}' in task.read_text()
    assert Catalog(data_sources={"puzzles": "math"}).for_row(row) == (VerifierSpec("math"),)


def test_init_gives_words_to_match_and_says_so(tmp_path):
    rows = [{"question": f"Name city {n}.", "answer": city} for n, city in enumerate(["Oslo", "New York", "Lima"])]
    arguments = ["init", str(write_jsonl(tmp_path / "rows.jsonl", rows)), "-o", str(tmp_path / "task.yaml")]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert "judged by match" in result.stdout and "--verifier math" in result.stderr


def test_rows_that_were_published_without_a_key_are_left_out_with_a_notice(tmp_path):
    proof = {**numina("Prove it.", "1"), "solution": "It is plain."}
    unfound = {"problem": "Find it.", "solution": "Hard.", "answer": "notfound", "question_type": "MCQ"}
    write_jsonl(tmp_path / "rows.jsonl", [numina("Halve 4.", "2"), proof, unfound, {"problem": "Add.", "tests": "[]"}])
    data = load_data(tmp_path, {"train_datasets": ["rows.jsonl"]})
    assert len(data.train["rows"]) == 1
    assert "3 rows" in data.warnings[0] and "no boxed answer" in data.warnings[0]


@pytest.mark.parametrize(
    "request_",
    [
        'Output the final answer after "####".',
        "Put #### before the result, as in #### 42",
        "The last line of your response should be of the form Answer: $Answer",
        "End with 'Final answer: X'.",
        "Put it in <answer></answer> tags.",
        "Reply with only the number.",
        "Give just the final answer.",
        "Answer with a single number only.",
    ],
)
def test_a_prompt_that_says_how_to_answer_gets_no_second_request(posed, request_):
    row = {"question": f"Halve 4. {request_}", "answer": 2}
    assert posed([row])[0].text == row["question"]
    assert REQUEST_FOR_BOX not in posed(sums(1), system_prompt=request_)[0].text


@pytest.mark.parametrize(
    "question",
    [
        "Express your answer as a common fraction.",
        "#### Problem 3\nHalve 4.",
        "Give your answer in degrees.",
        "Q: 1+1?\nAnswer:",
    ],
)
def test_a_word_about_the_value_is_no_such_request(question):
    assert not says_how_to_answer(question)


def test_a_task_replaces_or_drops_the_request(posed):
    rows = [*sums(1), {"messages": [{"role": "system", "content": "Be brief."}, *chat("Halve 4.")], "answer": 2}]
    replaced = posed(rows, verifier={"name": "math", "instruction": "Antworte kurz."})
    assert [one.messages[-1]["content"] for one in replaced] == [
        f"{question}\n\nAntworte kurz." for question in ("What is 0 + 1?", "Halve 4.")
    ]
    assert posed(rows, verifier={"name": "math", "instruction": ""})[0].text == "What is 0 + 1?"


@given(st.integers(-(10**6), 10**6), st.integers(-30, 30))
def test_a_stated_tolerance_is_the_only_one(thousandths, off):
    row, answer = olympiad("How far?", f"{thousandths / 1000:.3f}", error="1e-2"), f"{(thousandths + off) / 1000:.3f}"
    assert MathVerifier().verify(row, f"\\boxed{{{answer}}}").reward == (abs(off) <= 10)
    assert MathVerifier().verify({**row, "error": None}, f"\\boxed{{{answer}}}").reward == (off == 0)


def test_alternatives_do_not_pay_a_hedge_between_them():
    row = {"problem": "Find it.", "answer": ["3", "5"]}
    assert [MathVerifier().verify(row, text).reward for text in ("\\boxed{5}", "\\boxed{3} or \\boxed{5}")] == [1, 0]


def judged(question, *parts):
    verdict = combine(question.verifiers, [Verdict(part, "correct" if part >= 1 else "incorrect") for part in parts])
    return Tree(question, [Node(id=0, parent=None, role="solver", depth=0, is_leaf=True, text="a", verdict=verdict)])


@pytest.mark.parametrize(("decider", "accuracy"), [({}, 1), ({"accuracy_from": "short"}, 0)])
def test_one_reward_decides_accuracy_and_each_is_logged(posed, decider, accuracy):
    verifier = [{"name": "r.py:right", "label": "right"}, {"name": "r.py:short", "label": "short", "weight": 0.1}]
    (question,) = posed(sums(1), verifier=verifier, **decider)
    trees = [judged(question, *({"right": 1, "short": 0.25}[spec.label] for spec in question.verifiers))]
    for metrics in (greedy_metrics(trees), rollout_metrics(trees)):
        assert [metrics[key] for key in ("accuracy", "reward/right", "reward/short")] == [accuracy, 1, 0.25]
        assert metrics["reward_mean"] == pytest.approx(1.025)
    assert sampled_metrics(trees, 1)["sampled_reward/short"] == 0.25
    with pytest.raises(InputError, match="accuracy_from.*Did you mean 'short'"):
        posed(sums(1), verifier=verifier, accuracy_from="shrot")


def test_each_source_has_its_metrics(posed):
    trees = [
        judged(question, reward) for question, reward in zip(posed(MIXED_VERL.rows[::3]), (1, 0, 0.5), strict=True)
    ]
    for metrics in (greedy_metrics(trees), rollout_metrics(trees)):
        sources = ("openai_gsm8k", "taco", "ifeval")
        assert [metrics[f"source/{source}/reward_mean"] for source in sources] == [1, 0, 0.5]
        assert [metrics[f"source/{source}/accuracy"] for source in sources] == [1, 0, 0]


def test_compute_score_takes_verls_arguments():
    def score(source, response, truth, **options):
        return compute_score(data_source=source, solution_str=response, ground_truth=truth, extra_info=None, **options)

    assert score("openai/gsm8k", "#### 7", "7") == {"score": 1, "acc": 1}
    assert score("math_dapo", "Answer: 7", "7", thinking_opened=True) == {"score": 0, "acc": 0}
    assert score("taco", DOUBLE, doubling_tests())["score"] == 1
    assert score("searchR1_nq", "<answer>Oslo</answer>", {"target": np.array(["oslo"], dtype=object)})["score"] == 1
    assert score("deepscaler", "\\boxed{7}", "7", data_sources={"deep*": "math"})["score"] == 1
    with pytest.raises(InputError, match="no verifier is known for 'deepscaler'"):
        score("deepscaler", "\\boxed{7}", "7")


def test_trls_functions_follow_the_source():
    rows = json.loads(json.dumps(MIXED_VERL.rows[::3]))
    columns = {name: [row[name] for row in rows] for name in ("data_source", "reward_model")}
    assert math_reward(MIXED_VERL.right[::3], **columns) == [1, None, None]
    assert RewardFunction("auto")(MIXED_VERL.right[::3], **columns) == [1, 1, 1]
