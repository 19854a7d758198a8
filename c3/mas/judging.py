"""The verdict of an episode in which several roles answer."""

from __future__ import annotations

from collections.abc import Mapping
from statistics import fmean

from c3.verifiers.base import FILTER_SCORE, Verdict


def episode_verdict(answers: Mapping[str, Verdict], reward_mode: str | None) -> Verdict:
    """Combine the judged roles' verdicts. One `error` makes the episode an error, since its reward is unknown."""
    rewards = {role: verdict.reward for role, verdict in answers.items() if verdict.reward is not None}
    for verdict in answers.values():
        if verdict.reward is None:
            return verdict
    correct = [verdict for verdict in answers.values() if verdict.status == "correct"]
    wrong = [verdict for verdict in answers.values() if verdict.status != "correct"]
    if reward_mode == "vote_binary":
        won = len(correct) > len(wrong)
        reward = float(won)
    else:
        won = not wrong
        reward = fmean(rewards.values())
    # The last answer on the deciding side lends its details, so that metrics which read `info` still work.
    deciding = (correct if won else wrong)[-1]
    info = {**deciding.info, "answers": rewards} if len(answers) > 1 else deciding.info
    if any(FILTER_SCORE in verdict.info for verdict in answers.values()):
        mean = fmean(verdict.score or 0.0 for verdict in answers.values())
        info = {**info, FILTER_SCORE: reward if reward_mode == "vote_binary" else mean}
    return Verdict(reward, deciding.status, deciding.detail, info)
