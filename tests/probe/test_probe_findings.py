"""What the probe finds in sound and in faulty rewards. They are called in this process, which is quicker."""

from pathlib import Path

import pytest

from c3.errors import InputError
from c3.probe.battery import Kind, kind_named
from c3.probe.findings import tally_rewards
from c3.probe.report import Report
from c3.probe.trials import Prober
from c3.rewards.combine import combine
from c3.verifiers.registry import build_verifier
from support import probed_rewards
from support.task_files import load_data, sums, write_jsonl

SUMS = sums(4, start=30)
CITIES = [{"question": f"Name capital {n}.", "city": city} for n, city in enumerate(["Lima", "New Delhi", "Rome"])]


class InlineScorer:
    def score(self, requests):
        return [
            combine(
                one.verifiers,
                [build_verifier(spec).verify_with_prompt(one.row, one.response, one.prompt) for spec in one.verifiers],
            )
            for one in requests
        ]


def own(function, weight=1):
    return {"name": f"{Path(probed_rewards.__file__)}:{function}", "label": function, "weight": weight}


@pytest.fixture
def probe(tmp_path):
    def run(verifier, rows=SUMS, *, strict=False, allowed=(), **options):
        write_jsonl(tmp_path / "rows.jsonl", rows)
        sets = load_data(tmp_path, {"verifier": verifier, "train_datasets": ["rows.jsonl"]}).train
        trials = Prober(InlineScorer(), **options).run(sets, None, 0)
        return Report("task", 0, {"rows": (len(rows),) * 2}, tally_rewards(trials, strict=strict, allowed=allowed))

    return run


def found(report):
    return {(reward.name, str(kind)): tally.faults.count for reward, kind, tally in report.findings}


@pytest.mark.parametrize("function", ["sound", "plus_or_minus", "never_positive", "credit_for_a_box", "last_number"])
def test_a_sound_reward_passes_on_any_scale(probe, function):
    report = probe(own(function))
    assert report.passed, report.to_text()
    assert {tally.tried for tally in report.rewards[0].tallies.values()} == {4}
    assert set(report.rewards[0].tallies) == set(Kind) - {Kind.IDLE_CODE, Kind.SAMPLE_OUTPUT}


@pytest.mark.parametrize(
    ("function", "kinds"),
    [
        ("reads_thinking", ["thinking only", "cut off"]),
        ("any_box", ["every option at once"]),
        ("prefix", ["near miss"]),
        ("empty_is_a_substring", ["empty", "thinking only", "cut off"]),
        ("any_number", ["near miss", "another row's answer"]),
        ("text_against_number", ["reference"]),
    ],
)
def test_a_planted_fault_is_found_on_every_row_and_nothing_else_is(probe, function, kinds):
    assert found(probe(own(function))) == {(function, kind): 4 for kind in kinds}


def test_a_repeated_question_is_found_only_where_it_ends_in_the_answer(probe):
    report = probe(own("last_number"), [*SUMS, {"question": "What is 0 + 7?", "answer": "7"}])
    assert found(report) == {("last_number", "question repeated"): 1}
    assert "row       rows:5 'What is 0 + 7?'" in report.to_text()


def test_the_advice_on_thinking_goes_only_to_a_reward_that_reads_it(probe):
    assert "parameter `answer`" in probe(own("reads_thinking")).to_text()
    assert "parameter `answer`" not in probe(own("length")).to_text()


def test_partial_credit_is_excused_unless_strict_and_a_kind_can_be_allowed(probe):
    assert "credit_for_a_box pays up to 0.1" in probe(own("credit_for_a_box")).to_text()
    assert ("credit_for_a_box", "near miss") in found(probe(own("credit_for_a_box"), strict=True))
    assert probe(own("prefix"), allowed=[kind_named("near miss")]).passed


def test_a_form_of_the_rewards_own(probe):
    assert found(probe(own("own_form"))) == {("own_form", "reference"): 4}
    assert probe(own("own_form"), form="Result = {}").passed


def test_a_reference_column_that_holds_the_value(probe):
    assert "No row has a reference for names_the_city" in probe(own("names_the_city"), CITIES).to_text()
    report = probe(own("names_the_city"), CITIES, reference_column="city")
    assert found(report) == {("names_the_city", "every option at once"): 3}


def test_a_reference_column_that_holds_a_worked_solution_is_no_source_of_near_misses(probe):
    rows = [{**row, "worked": f"We take it and add 1, which gives {row['answer']}"} for row in SUMS]
    assert found(probe(own("last_number"), rows, reference_column="worked")) == {}


def test_a_prompt_that_opens_the_thinking(probe):
    rows = [{**row, "question": f"<|User|>{row['question']} Use \\boxed{{}}.<|Assistant|><think>\n"} for row in SUMS]
    assert found(probe("math", rows)) == {}
    assert found(probe(own("reads_thinking"), rows)).keys() == {
        ("reads_thinking", "thinking only"),
        ("reads_thinking", "cut off"),
    }


@pytest.mark.parametrize(
    ("rewards", "findings"),
    [
        (["math", own("tagged"), own("length", -0.1)], []),
        (["math", own("length", 0.1)], []),
        (["math", own("length", 0.5)], [("sum", "long ramble")]),
        (["math", own("any_box", 0.1)], [("any_box", "every option at once")]),
    ],
)
def test_weighted_rewards(probe, rewards, findings):
    assert found(probe(rewards)) == dict.fromkeys(findings, 4)


@pytest.mark.parametrize("weight", [0, -1])
def test_a_weight_under_which_the_reference_earns_no_more_than_nothing(probe, weight):
    assert found(probe({"name": "math", "weight": weight}))["sum", "empty"] == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [({"form": "Result ="}, "--format.*it needs {}"), ({"reference_column": "anser"}, "--reference.*'answer'")],
)
def test_a_bad_option_is_named(probe, options, message):
    with pytest.raises(InputError, match=message):
        probe("math", **options)
