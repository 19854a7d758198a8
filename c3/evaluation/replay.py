"""Freezes each role's context, samples alternatives, and replays them to diagnose a team's credit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from c3.credit.critics import state_text
from c3.data.question import Question
from c3.evaluation.diagnostics import Bucket, Candidate, advantages, fidelity, influence, variance
from c3.mas.rollout import derive_seed, grow_trees
from c3.mas.sampler import Sampler, Sampling
from c3.mas.team import Team
from c3.mas.tree import Tree
from c3.rewards.scorer import Scorer


@dataclass(frozen=True)
class Replayer:
    team: Team
    sampler: Sampler
    scorer: Scorer
    sampling: Sampling
    algorithm: str
    candidates: int
    replays: int
    seed: int
    critic: Callable[[str], float] | None = None

    def diagnose(self, questions: Sequence[Question]) -> dict[str, dict[str, Any]]:
        """The figures of each role. A figure that cannot be measured is None."""
        greedy = Sampling(self.sampling.max_new_tokens, temperature=0.0)
        lines = grow_trees(questions, self.team, (1,) * len(self.team.roles), self.sampler, self.scorer, greedy, 0)
        figures = {}
        for depth, role in enumerate(self.team.names):
            buckets, errors = self._buckets(lines, depth)
            figures[role] = {"contexts": len(buckets), "verifier_errors": errors} | self._figures(buckets)
        return figures

    def _figures(self, buckets: Sequence[Bucket]) -> dict[str, float | None]:
        figures: dict[str, float | None] = dict.fromkeys(
            ("fidelity", "variance", "influence", "influence_raw", "influence_on_reward")
        )
        if not buckets:
            return figures
        credits = [advantages(bucket, leave_one_out=self.algorithm in ("c3", "rloo")) for bucket in buckets]
        # MAPPO's baseline is constant within a context, so only its fidelity depends on the critic.
        figures["variance"] = variance(credits)
        figures["fidelity"] = None if self.algorithm == "mappo" and not self.critic else fidelity(buckets, credits)
        if buckets[0].candidates[0].replies:
            replies = [[each.replies for each in bucket.candidates] for bucket in buckets]
            returns = [[each.replayed_returns for each in bucket.candidates] for bucket in buckets]
            figures["influence"], figures["influence_raw"] = influence(replies, self.seed)
            figures["influence_on_reward"], _ = influence(returns, self.seed)
        return figures

    def _buckets(self, lines: Sequence[Tree], depth: int) -> tuple[list[Bucket], int]:
        """The contexts that gave two or more judged candidates, and how many episodes the verifier failed on."""
        questions = [line.question for line in lines]
        contexts = [[node.text for node in line.nodes[:depth]] for line in lines]
        drawn = self._continue(questions, contexts, self.candidates, "candidates")
        spare = self._continue(questions, contexts, self.candidates, "value")
        returns: dict[tuple[int, str], list[float]] = {}
        for index, tree in enumerate(drawn):
            for messages, reward in _episodes(tree):
                returns.setdefault((index, messages[depth]), []).append(reward)

        found: list[list[Candidate]] = [[] for _ in questions]
        replayed: list[Tree] = []
        if depth + 1 == len(self.team.roles):
            # Nothing follows the last message, so a replay could only repeat its verdict.
            for (index, _), rewards in returns.items():
                found[index].append(Candidate(rewards, rewards, []))
        else:
            given = [[*contexts[index], text] for index, text in returns]
            replayed = self._continue([questions[index] for index, _ in returns], given, self.replays, "replays")
            for ((index, _), rewards), tree in zip(returns.items(), replayed, strict=True):
                if episodes := _episodes(tree.as_shared()):
                    replies = [reply for messages, _ in episodes for reply in self._reply(messages, depth)]
                    found[index].append(Candidate(rewards, [reward for _, reward in episodes], replies))

        buckets = [
            Bucket(
                candidates,
                fmean(reward for _, reward in episodes),
                self.critic(state_text(line.as_shared(), line.nodes[depth])) if self.critic else None,
            )
            for line, candidates, episodes in zip(lines, found, map(_episodes, spare), strict=True)
            if len(candidates) > 1 and episodes
        ]
        return buckets, sum(tree.rewards.count(None) for tree in (*drawn, *spare, *replayed))

    def _continue(self, questions: Sequence[Question], given: Sequence[list[str]], n: int, purpose: str) -> list[Tree]:
        """`n` independent episodes from each given transcript."""
        depth = len(given[0]) if given else 0
        fanout = tuple(n if index == depth else 1 for index in range(len(self.team.roles)))
        seed = derive_seed(self.seed, depth, purpose)
        return grow_trees(questions, self.team, fanout, self.sampler, self.scorer, self.sampling, seed, given=given)

    def _reply(self, messages: Sequence[str], depth: int) -> list[str]:
        """The cleaned message of the first role that sees role `depth`, if any does."""
        name = self.team.names[depth]
        seen_by = [text for role, text in zip(self.team.roles, messages, strict=True) if name in role.ancestors]
        return [self.team.clean(text).strip() for text in seen_by[:1]]


def _episodes(tree: Tree) -> list[tuple[list[str], float]]:
    pairs = zip(tree.leaves, tree.rewards, strict=True)
    return [([node.text for node in tree.path(leaf)], reward) for leaf, reward in pairs if reward is not None]
