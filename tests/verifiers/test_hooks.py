"""A user's verifier declares columns, metrics and a group reward, as the built-in ones do."""

import re

import pytest
from pytest import approx

from c3.data.question import Question
from c3.errors import InputError
from c3.evaluation.rollout_metrics import rollout_metrics
from c3.evaluation.suite_metrics import greedy_metrics, sampled_metrics
from c3.evaluation.verifier_metrics import judged_group, with_verifier_metrics
from c3.mas.tree import Node, Tree
from c3.verifiers.base import Verdict, VerifierSpec
from c3.verifiers.hooks import has_group_rewards, instructions_followed, saved_columns, with_group_rewards
from c3.verifiers.registry import build_verifier
from support.fork_checkout import ROOT
from support.tiny_model import make_tiny_model
from support.training import train, write_task

DOCUMENTED = re.search(r"```python\n(from [^`]*class Brief[^`]*)```", (ROOT / "docs/verifiers.md").read_text())[1]
ECHO = """
from c3.verifiers.groups import Share

class Echo(Brief):
    @classmethod
    def metrics(cls, groups, phase):
        return {"asked": len(groups), **eval(groups[0].row["metrics"])}

    def group_rewards(self, group):
        return group.row["added"]
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("hooks") / "brief.py"
    path.write_text(DOCUMENTED + ECHO)
    return path


def tree(specs, responses=("a", "bcd"), verdicts=None, **row):
    verdicts = verdicts or [Verdict(1.0, "correct")] * len(responses)
    pairs = enumerate(zip(responses, verdicts, strict=True))
    nodes = [Node(number, None, 0, "actor", True, text=text, verdict=verdict) for number, (text, verdict) in pairs]
    return Tree(Question("set:1", "set", [{"role": "user", "content": "Say."}], row, tuple(specs)), nodes)


def test_the_documented_verifier(file):
    specs = [VerifierSpec("math"), VerifierSpec(f"{file}:Brief")]
    trees = [tree(specs), tree(specs, ("abc", "abcde")), tree([VerifierSpec("math")], ("", "")), tree([], ("", ""))]
    assert tree(specs, topic="sea").to_json()["question"]["topic"] == "sea"
    assert with_verifier_metrics({}, trees, "training") == {"brief/shortest": 2}
    sampled = sampled_metrics(trees, 2)
    assert sampled["brief/shortest_low"] < sampled["brief/shortest"] == 2 < sampled["brief/shortest_high"]
    assert with_group_rewards(specs, judged_group(trees[0])) == approx([1.1, 1])
    assert with_group_rewards(specs, judged_group(trees[0]), 3) == approx([1.3, 1])
    assert instructions_followed({}, build_verifier(specs[1]).verify({}, "x" * 201).info) == [("brief", False)]
    assert list(map(has_group_rewards, specs)) == [False, True]


def test_an_error_gets_no_group_reward(file):
    specs = [VerifierSpec(f"{file}:Brief")]
    group = judged_group(tree(specs, ("a", "b"), [Verdict.error("down"), Verdict(0.0, "incorrect")]))
    assert with_group_rewards(specs, group) == [None, 0.1]


def test_modebench_adds_its_bonus_only_when_the_task_asks():
    specs = [VerifierSpec("modebench")]
    verdicts = [Verdict(1.0, "correct", info={"canonical_key": key}) for key in "aab"]
    group = judged_group(tree(specs, "xyz", verdicts))
    assert with_group_rewards(specs, group) is None
    assert with_group_rewards(specs, group, 0.5) == [1.25, 1.25, 1.5]
    logged = rollout_metrics([tree(specs, "xyz", verdicts)])
    assert (logged["modebench/distinct@3"], logged["modebench/pcmd"], logged["reward_mean"]) == approx((2, 2 / 3, 1))


def test_two_options_of_one_verifier_are_counted_together():
    strict, loose = VerifierSpec("ifeval"), VerifierSpec("ifeval", {"mode": "loose"}, label="loose")
    row = {"instruction_id_list": '["punctuation:no_comma"]'}  # As a CSV cell holds it.
    verdicts = [build_verifier(strict).verify(row, response) for response in ("a", "a, b")]
    trees = [tree([strict, loose], "x", verdicts[:1], **row), tree([loose], "x", verdicts[1:], **row)]
    assert greedy_metrics(trees)["strict_instruction"] == 0.5
    columns = saved_columns([strict], row)
    assert instructions_followed(columns, verdicts[1].info) == [("punctuation:no_comma", False)]


def test_a_figure_neither_replaces_ours_nor_stands_for_nothing(file):
    declared = "{'accuracy': Mean([0, 0.5]), 'none': Mean([]), 'untried': Share([0], [0]), 'half': Share([1], [2])}"
    got = greedy_metrics([tree([VerifierSpec(f"{file}:Echo")], "a", metrics=declared)])
    assert (got["accuracy"], got["accuracy_high"], got["asked"], got["half"]) == (1, 1, 1, 0.5)
    assert not {"none", "untried"} & got.keys()


@pytest.mark.parametrize("figure", ["float('nan')", "'high'", "Mean([None])"])
def test_a_metric_that_is_no_number_is_refused(file, figure):
    with pytest.raises(InputError, match="Echo gave .* as a metric 'bad'"):
        greedy_metrics([tree([VerifierSpec(f"{file}:Echo")], "a", metrics=f"{{'bad': {figure}}}")])


@pytest.mark.parametrize("added", [[1], [1, float("inf")], [1, None]])
def test_group_rewards_that_do_not_fit_are_refused(file, added):
    specs = [VerifierSpec(f"{file}:Echo")]
    with pytest.raises(InputError, match="Echo gave .*group reward"):
        with_group_rewards(specs, judged_group(tree(specs, added=added)))


@pytest.mark.slow
def test_a_run_logs_saves_and_trains_on_what_its_verifier_declares(tmp_path):
    model, environment = make_tiny_model(tmp_path / "model"), {"verifier": "verifier.py:Brief"}
    run = train(write_task(tmp_path, model, verifier=DOCUMENTED, environment=environment), tmp_path / "run")
    assert "eval/heldout/brief/shortest" in run.metrics[0]
    trees = run.trees(1)
    lengths = [[len(node["text"]) for node in saved["nodes"]] for saved in trees]
    assert run.metrics[1]["brief/shortest"] == approx(sum(map(min, lengths)) / len(lengths))
    assert run.metrics[1]["reward_mean"] == 1 and "topic" in trees[0]["question"]
    # Every verdict is the same, so only the group reward can give credit.
    for saved, own in zip(trees, lengths, strict=True):
        assert [node["credit"] > 0 for node in saved["nodes"]] == [min(own) == length < max(own) for length in own]
    assert any(min(own) < max(own) for own in lengths)
