"""`c3 diagnose`'s advice, from replays of teams whose rewards are known."""

import pytest

from c3.evaluation.advice import advise
from c3.evaluation.replay import Replayer
from c3.mas.sampler import Sampling
from c3.mas.team import Team
from support.scripted_team import FunctionScorer, ScriptedSampler, make_question, make_team


def advice_for(team, write):
    scorer = FunctionScorer(lambda request: float(request.response.endswith("1")))
    replayer = Replayer(team, ScriptedSampler(write), scorer, Sampling(), "magrpo", 6, 2, seed=0)
    evidence = replayer.evidence([make_question(number) for number in range(30)])
    return advise(evidence, team, 8)


def test_a_long_plan_that_changes_nothing_is_written_once(tmp_path):
    advice = advice_for(
        make_team(tmp_path), lambda turn, _, rng: "x" * 200 * (turn.role == "reasoner") + rng.choice("01")
    )
    assert advice.settings == {"c3.algorithm": "c3", "c3.credit_variant": "pooled", "c3.fanout": "auto"}
    assert advice.fanout == (1, 8) and advice.relative_tokens < 0.5
    assert "actor causes 9" in advice.reason and "with 0% of the tokens" in advice.reason


def test_a_plan_that_decides_everything_is_not_worth_branching_after(tmp_path):
    def write(turn, index, rng):
        return rng.choice("01") * 50 if turn.role == "reasoner" else turn.prompt.text[-1]

    advice = advice_for(make_team(tmp_path), write)
    assert advice.settings == {"c3.algorithm": "magrpo"} and advice.fanout[0] >= 4
    assert "reasoner causes 9" in advice.reason


@pytest.mark.parametrize(
    ("replies", "settings", "reason"), [("0", {}, "anything to learn"), ("01", {"c3.algorithm": "auto"}, "one message")]
)
def test_no_signal_or_no_team_needs_no_fanout(replies, settings, reason):
    advice = advice_for(Team(), lambda turn, index, rng: rng.choice(replies))
    assert (advice.settings, advice.fanout) == (settings, None) and reason in advice.reason
