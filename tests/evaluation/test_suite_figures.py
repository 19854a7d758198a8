import itertools
import json
import math
import random

import pytest
from pytest import approx

from c3.errors import InputError
from c3.evaluation.rollout_metrics import rollout_metrics
from c3.evaluation.statistics import average, pass_at_k, proportion
from c3.evaluation.suites import evaluate
from c3.mas.rollout import grow_trees
from c3.mas.sampler import Sampling
from c3.mas.team import Team
from c3.verifiers.base import Verdict
from support.scripted_team import FunctionScorer, ScriptedSampler, make_question, make_team, verdict_of


def by_index(turn, index, rng):
    return "greedy" if turn.sampling.temperature == 0 else str(index)


def figures(rows, judge=None, sampler=None, team=None, **options):
    """Each row holds the verdict of its greedy answer, and those of its samples."""

    def as_the_row_says(request):
        return request.row["greedy"] if request.response == "greedy" else request.row["sampled"][int(request.response)]

    suites = {"set": [make_question(number, **row) for number, row in enumerate(rows)]}
    sampler, scorer = sampler or ScriptedSampler(by_index), FunctionScorer(judge or as_the_row_says)
    metrics = evaluate(suites, team or Team(), sampler, scorer, sampling=Sampling(), **options)
    return {key.removeprefix("eval/set/"): value for key, value in metrics.items()}


def test_pass_at_k_is_unbiased():
    chance = 0.3
    for k in range(1, 7):
        expected = sum(math.comb(6, c) * chance**c * (1 - chance) ** (6 - c) * pass_at_k(6, c, k) for c in range(7))
        assert expected == approx(1 - (1 - chance) ** k)


def test_one_trial_a_question_gives_wilson_s_interval():
    assert proportion([1] * 8 + [0] * 2) == approx((0.8, 0.4902, 0.9433), abs=1e-4)
    assert proportion([0] * 10) == approx((0, 0, 0.2775), abs=1e-4)
    assert average([0.5]).named("x") == {"x": 0.5}


def test_intervals_cover_when_a_question_s_trials_are_correlated():
    rng, covered = random.Random(0), 0
    for _ in range(500):
        chances = [rng.betavariate(0.3, 0.7) for _ in range(60)]
        _, low, high = proportion([sum(rng.random() < chance for _ in range(4)) for chance in chances], [4] * 60)
        covered += low <= 0.3 <= high
    assert 0.92 < covered / 500 < 0.98


def test_errors_are_counted_and_partial_credit_is_not_a_pass():
    rows = [
        {"greedy": 1, "sampled": [1, 0, 0, 0]},
        {"greedy": 0.5, "sampled": [0.9, 0.9, 0.9, 0.9]},
        {"greedy": None, "sampled": [1, 1, None, 0]},
    ]
    got = figures(rows, n=4)
    assert (got["questions"], got["errors"], got["accuracy"], got["reward_mean"]) == (3, 2, 0.5, 0.75)
    assert [got[f"pass@{k}"] for k in (1, 2, 4)] == approx([(1 / 4 + 2 / 3) / 3, (1 / 2 + 1) / 3, 1 / 2])
    assert got["pass@2_low"] < got["pass@2"] < got["pass@2_high"]


def test_a_suite_of_errors_has_no_score():
    got = figures([{"greedy": None, "sampled": [None, None]}], n=2)
    assert got["errors"] == 3
    assert not {"accuracy", "reward_mean", "pass@1"} & got.keys()


def test_ifeval_s_four_figures():
    rows = [
        {"instruction_id_list": ["a"], "greedy": verdict_of(1, strict=[True], loose=[True])},
        {"instruction_id_list": ["a", "b"], "greedy": verdict_of(0.5, strict=[True, False], loose=[True, True])},
        {"instruction_id_list": ["a", "b"], "greedy": verdict_of(0, strict=[False, False], loose=[True, False])},
        {"instruction_id_list": ["a"], "greedy": Verdict(0, "timeout")},
        {"instruction_id_list": ["a"], "greedy": None},
    ]
    got = figures([{**row, "verifier": "ifeval"} for row in rows])
    names = ("strict_prompt", "strict_instruction", "loose_prompt", "loose_instruction")
    assert [got[name] for name in names] == approx([1 / 4, 2 / 6, 2 / 4, 4 / 6])
    assert "pass@1" not in got


def test_modebench_s_diversity():
    def modes(keys):
        sampled = [verdict_of(int(key is not None), canonical_key=key) for key in keys]
        return {"verifier": "modebench", "greedy": 0, "sampled": sampled}

    got = figures([modes("abc"), modes("aaa"), modes(["a", None, None])], n=3)
    assert (got["distinct@3"], got["pcmd"], got["pcmd_prompts"]) == approx((5 / 3, 0.5, 2))
    assert got["distinct@3_low"] < got["distinct@3"]


def test_a_team_is_sampled_as_independent_episodes(tmp_path):
    sampler = ScriptedSampler(by_index)
    figures([{}], judge=lambda request: 1, sampler=sampler, team=make_team(tmp_path), n=3)
    sampled = [(turn.role, turn.n) for turn in sampler.turns if turn.sampling.temperature]
    assert sampled == [("reasoner", 3), *[("actor", 1)] * 3]


def test_resuming_redoes_only_what_is_missing_torn_or_an_error(tmp_path):
    answers = tmp_path / "answers.jsonl"
    rows = [{"greedy": reward, "sampled": [reward, 0]} for reward in (1, 0, 1, 1)]
    whole = figures(rows, n=2, answers=answers)
    figures([{**rows[0], "greedy": None}, *rows[1:]], n=2, answers=answers, batch_size=3)
    answers.write_bytes(answers.read_bytes()[:-20])

    sampler = ScriptedSampler(by_index)
    assert figures(rows, sampler=sampler, n=2, answers=answers, resume=True) == whole
    assert [(turn.prompt.text, turn.n) for turn in sampler.turns] == [("Q0", 1), ("Q3", 2)]
    saved = [json.loads(line) for line in answers.read_text().splitlines()]
    expected = itertools.product(("greedy", "sampled"), (f"set:{number}" for number in range(4)))
    assert sorted((line["mode"], line["question"]["id"]) for line in saved) == list(expected)


@pytest.mark.parametrize(("old", "new"), [('"version": 2', '"version": 3'), ('"nodes"', '"knots"'), ("{", "")])
def test_a_damaged_or_newer_file_is_refused_and_left_alone(tmp_path, old, new):
    answers = tmp_path / "answers.jsonl"
    figures([{"greedy": 1}], answers=answers)
    answers.write_text(damaged := answers.read_text().replace(old, new))
    with pytest.raises(InputError, match="answers.jsonl, row 1"):
        figures([{"greedy": 1}], answers=answers, resume=True)
    assert answers.read_text() == damaged


def test_rollout_metrics(tmp_path):
    questions = [make_question(1, source="a", rewards=[1, 0]), make_question(2, source="b", rewards=[0.4, None])]
    sampler = ScriptedSampler(lambda turn, index, rng: "same" if turn.role == "reasoner" else str(index))
    scorer = FunctionScorer(lambda r: verdict_of(r.row["rewards"][int(r.response)], rewards={"format": 0.25}))
    trees = grow_trees(questions, make_team(tmp_path), (2, 2), sampler, scorer, Sampling(), 0)
    trees[0].nodes[2].credit, trees[0].nodes[0].truncated = -0.5, True
    expected = {
        "reward_mean": 2.8 / 6,
        "reward_std": math.sqrt(2.32 / 6 - (2.8 / 6) ** 2),
        "reward/format": 0.25,
        "source/a/reward_mean": 0.5,
        "source/b/reward_mean": 0.4,
        "verifier_error_rate": 0.25,
        "verdicts/correct": 2,
        "verdicts/timeout": 0,
        "verdicts/error": 2,
        "groups_without_signal": 0.5,
        "distinct_response_rate": 0.5,
        "response_length_mean": 2,
        "truncated_rate": 1 / 12,
        "role/reasoner/groups_without_signal": 1,
        "role/reasoner/truncated_rate": 0.25,
        "role/reasoner/distinct_response_rate": 0.5,
        "role/actor/groups_without_signal": 0.5,
        "role/actor/distinct_response_rate": 1,
        "role/actor/credit_abs_mean": 0.5,
    }
    metrics = rollout_metrics(trees)
    assert {key: metrics[key] for key in expected} == approx(expected)
    assert "role/reasoner/credit_abs_mean" not in metrics and "entropy" not in metrics


def test_entropy_is_per_token_and_only_rewarded_answers_are_measured():
    texts = [["no", "it is 4", "it is 4 I think"], ["it is 5", "wrong again", "?"], ["a", "b", "c"]]
    rewards = [[0, 1, 1], [0.5, 0, None], [0.1, 0.1, 0.1]]
    questions = [
        make_question(number, rewards=dict(zip(texts[number], rewards[number], strict=True))) for number in range(3)
    ]
    sampler = ScriptedSampler(lambda turn, index, rng: texts[int(turn.prompt.text[1:])][index])
    scorer = FunctionScorer(lambda request: request.row["rewards"][request.response])
    trees = grow_trees(questions, Team(), (3,), sampler, scorer, Sampling(), 0)
    for node in (node for tree in trees for node in tree.nodes):
        node.tokens = len(node.text.split())
    trees[0].nodes[0].log_probs, trees[1].nodes[0].log_probs = [-5.0], [-1.0, -1.0, -1.0]
    metrics = rollout_metrics(trees)
    names = ("entropy", "rewarded_length_mean", "rewarded_similarity")
    assert [metrics[name] for name in names] == approx([2, 11 / 3, 2 / 6])
