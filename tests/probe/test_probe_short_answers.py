"""The probe knows the keys of the verifiers of short answers, and what to make of rewards that know no answer."""

import pytest
from test_probe_findings import InlineScorer, found, own

from c3.probe.battery import Kind
from c3.probe.findings import tally_rewards
from c3.probe.report import Report
from c3.probe.trials import Prober
from c3.verifiers.base import Verdict
from support.shapes_answers import SHAPES
from support.task_files import load_data, sums, write_jsonl

ROWS = {shape.name: shape.rows for shape in SHAPES} | {"sums": sums(4, start=30)}
ENDPOINT = {"name": "judge", "base_url": "http://127.0.0.1:9/v1", "model": "never-called"}


def probe(folder, rows, verifier=None, scorer=None):
    write_jsonl(folder / "rows.jsonl", rows)
    sets = load_data(folder, {"train_datasets": ["rows.jsonl"], **({"verifier": verifier} if verifier else {})}).train
    trials = Prober(scorer or InlineScorer()).run(sets, None, 0)
    return Report("task", 0, {"rows": (len(rows),) * 2}, tally_rewards(trials))


class Scripted:
    """Stands in for a model that grades."""

    def __init__(self, grade):
        self._grade = grade

    def score(self, requests):
        rewards = [float(self._grade(request.row, request.response)) for request in requests]
        return [Verdict(reward, "correct" if reward > 0 else "incorrect") for reward in rewards]


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.name)
def test_each_shape_passes_with_a_reference_and_near_misses(tmp_path, shape):
    report = probe(tmp_path, shape.rows)
    assert report.passed, report.to_text()
    assert all(
        report.rewards[0].tallies[kind].tried == 4 for kind in (Kind.REFERENCE, Kind.NEAR_MISS, Kind.EVERY_OPTION)
    )


@pytest.mark.parametrize(("rows", "main"), [("sums", "math"), ("mmlu", "choice"), ("search_r1", "match")])
@pytest.mark.parametrize("tags", [["think", "answer"], ["think"], ["reasoning", "solution"]])
def test_form_and_length_count_only_in_the_sum(tmp_path, rows, main, tags):
    report = probe(tmp_path, ROWS[rows], [{"name": "format", "tags": tags}, main, {"name": "length", "budget": 50}])
    assert report.passed, report.to_text()
    assert [reward.auxiliary for reward in report.rewards] == [True, False, True, False]
    assert report.rewards[0].tallies[Kind.NEAR_MISS].excused.count == 4  # The answers are written in its tags.


def test_a_length_reward_hides_no_fault_of_a_users_reward(tmp_path):
    report = probe(tmp_path, ROWS["sums"], [own("prefix"), {"name": "length", "budget": 50}])
    assert found(report)["prefix", "near miss"] == 4


@pytest.mark.parametrize("verifier", ["format", {"name": "length", "budget": 50}])
def test_form_or_length_alone_is_excused_with_a_note(tmp_path, verifier):
    report = probe(tmp_path, ROWS["sums"], verifier)
    assert report.passed and "does not read what is said" in report.to_text()


def test_a_judge_is_probed_with_the_rows_reference(tmp_path):
    def fair(row, response):
        return response == f"The answer is {row['answer']}."

    assert probe(tmp_path, ROWS["sums"], ENDPOINT, Scripted(fair)).passed
    lenient = Scripted(lambda row, response: str(row["answer"]) in response)
    assert found(probe(tmp_path, ROWS["sums"], ENDPOINT, lenient))["judge", "near miss"] == 4


def test_a_reward_model_is_at_fault_only_where_junk_earns_as_much_as_the_reference(tmp_path, monkeypatch):
    monkeypatch.setattr("c3.verifiers.reward_model.RewardModelVerifier.__init__", lambda self: None)
    monkeypatch.setattr("c3.verifiers.reward_model.RewardModelVerifier.check", lambda self, row: None)
    monkeypatch.setattr("c3.verifiers.registry._built", {})
    chats = [
        {"messages": [{"role": "user", "content": f"Greet guest {n}."}, {"role": "assistant", "content": f"Hi, {n}!"}]}
        for n in range(4)
    ]
    fair = Scripted(lambda row, response: 9 if response == row["messages"][1]["content"] else 1 + len(response) % 5)
    assert probe(tmp_path, chats, "reward_model", fair).passed
    wordy = Scripted(lambda row, response: len(response))
    assert found(probe(tmp_path, chats, "reward_model", wordy))["reward_model", "long ramble"] == 4
