"""The verdict of an episode: its roles' answers, judged while generation goes on, and what its environment paid."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import fmean

from c3.data.question import Question
from c3.environments.base import Ending
from c3.mas.sampler import Prompt, Sample
from c3.mas.team import Team
from c3.mas.tree import Node
from c3.rewards.scorer import Scorer, ScoreRequest
from c3.verifiers.base import FILTER_SCORE, Verdict
from c3.verifiers.special_tokens import with_special_tokens, with_token_count
from c3.verifiers.thinking import split_thinking

EPISODE_MESSAGES = "episode_messages"
"""The key in a row of the judged role's whole conversation, where that may have several turns."""
ENVIRONMENT_REWARD = "environment"
"""The label, among a verdict's rewards, of all that the environment paid."""
_SCORING_THREADS = 512  # they only wait for the scorer, which sets the real limit


@dataclass(frozen=True)
class Said:
    node: Node
    prompt: Prompt
    sample: Sample


@dataclass(frozen=True)
class Played:
    """An episode that has ended, and whose answers are being judged."""

    leaf: Node
    answers: Mapping[str, Said]
    earned: Ending | None


class Judge:
    """Scores each message once, however many episodes share it. Messages that end together go in one batch."""

    def __init__(self, scorer: Scorer, team: Team) -> None:
        self._scorer, self._team = scorer, team
        self._threads = ThreadPoolExecutor(_SCORING_THREADS, thread_name_prefix="score")
        self._asked: dict[int, tuple[asyncio.Task[list[Verdict]], int]] = {}
        self._batch: list[ScoreRequest] = []

    def begin(self, question: Question, leaf: Node, said: Mapping[str, Said], earned: Ending | None) -> Played:
        answers = {role: said[role] for role in self._team.judged if role in said and question.verifiers}
        for answer in answers.values():
            self._ask(question, answer)
        return Played(leaf, answers, earned)

    async def verdict(self, question: Question, answer: Said) -> Verdict:
        job, index = self._ask(question, answer)
        return (await job)[index]

    async def outcome(self, question: Question, played: Played) -> Verdict:
        if not question.verifiers:
            return _with_earnings(None, played.earned or Ending())
        silent = Verdict(0.0, "malformed", "the episode ended before this role spoke")
        verdicts = {role: await self.verdict(question, answer) for role, answer in played.answers.items()}
        verdict = episode_verdict(dict.fromkeys(self._team.judged, silent) | verdicts, self._team.reward_mode)
        return verdict if played.earned is None else _with_earnings(verdict, played.earned)

    def was_asked(self, node: Node) -> bool:
        return id(node) in self._asked

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _ask(self, question: Question, answer: Said) -> tuple[asyncio.Task[list[Verdict]], int]:
        if id(answer.node) not in self._asked:
            if not self._batch:
                self._job = asyncio.create_task(self._score_batch())
            self._asked[id(answer.node)] = self._job, len(self._batch)
            self._batch.append(self._request(question, answer))
        return self._asked[id(answer.node)]

    async def _score_batch(self) -> list[Verdict]:
        batch, self._batch = self._batch, []
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._scorer.score, batch)

    def _request(self, question: Question, answer: Said) -> ScoreRequest:
        text, prompt = answer.sample.text, answer.prompt
        row = with_special_tokens(question.row, answer.sample.special_tokens)
        row = with_token_count(row, answer.sample.tokens, question.verifiers)
        if self._team.is_multi_turn:
            row = {**row, EPISODE_MESSAGES: [*prompt.messages, {"role": "assistant", "content": text}]}
        if self._team.cleans_math:
            # Cleaning would remove tags, so the thinking is spared.
            parts = split_thinking(text, prompt.text)
            text = parts.head + self._team.clean(parts.answer)
        return ScoreRequest(question.verifiers, row, text, prompt.text)


def _with_earnings(verdict: Verdict | None, earned: Ending) -> Verdict:
    """A verifier says what is correct. Without one, an episode is correct if it earned 1 or more."""
    verdict = verdict or Verdict(0.0, "correct" if earned.reward >= 1 else "incorrect")
    if verdict.reward is None:
        return verdict
    info = {**verdict.info, "rewards": {**verdict.info.get("rewards", {}), ENVIRONMENT_REWARD: earned.reward}}
    if earned.logs:
        info["extra_logs"] = {**info.get("extra_logs", {}), **earned.logs}
    if earned.score is not None or FILTER_SCORE in info:
        info[FILTER_SCORE] = (verdict.score or 0.0) + (earned.reward if earned.score is None else earned.score)
    return Verdict(verdict.reward + earned.reward, verdict.status, verdict.detail, info)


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
