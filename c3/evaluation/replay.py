"""Freezes each decision's context, samples alternatives, and replays them to diagnose a team's credit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from c3.credit.components import Evidence, Judged
from c3.credit.critics import state_text
from c3.data.question import Question
from c3.evaluation.diagnostics import Bucket, Candidate, advantages, fidelity, influence, variance
from c3.mas.fanout import Fanout
from c3.mas.rollout import NO_SERVICES, Services, grow_trees
from c3.mas.sampler import Sampler, Sampling
from c3.mas.seeds import derive_seed
from c3.mas.team import Team
from c3.mas.tree import Node, Tree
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
    services: Services = NO_SERVICES

    def diagnose(self, questions: Sequence[Question]) -> dict[str, dict[str, float | None]]:
        """The figures of each trained decision that a greedy episode reaches. One that cannot be measured is None."""
        greedy = Sampling(self.sampling.max_new_tokens, temperature=0.0)
        lines = self._grow(questions, (1,), greedy, 0, ())
        figures = {}
        as_read = {question.id: question for question in questions}
        for decision, (name, role) in enumerate(self.team.decisions):
            reached = [(line, node) for line in lines for node in line.nodes if self._decision(node) == decision]
            if role.agent is None and (reached or not self.team.is_multi_turn):
                buckets, errors = self._buckets([as_read[line.question.id] for line, _ in reached], reached, decision)
                figures[name] = {"contexts": len(buckets), "verifier_errors": errors} | self._figures(buckets)
                if self.team.is_multi_turn:
                    figures[name]["calls_mean"] = fmean(len(node.calls) for _, node in reached)
                    failed = [result.status != "ok" for _, node in reached for result in node.results]
                    figures[name]["call_failure_rate"] = fmean(failed) if failed else None
        return figures

    def evidence(self, questions: Sequence[Question]) -> Evidence:
        """What remains of the reward's variance at each decision, from the contexts that training would sample."""
        trees = self._grow(questions, (self.candidates,), self.sampling, derive_seed(self.seed, "evidence"), ())
        evidence = Evidence.none(len(self.team.decisions)).after([Judged.of(t, self.team, t.rewards) for t in trees])
        lines = [(question, tree.path(tree.leaves[0])) for question, tree in zip(questions, trees, strict=True)]
        for decision in range(1, len(self.team.decisions)):
            reached = [(asked, line[: n.depth]) for asked, line in lines for n in line if self._decision(n) == decision]
            asked, contexts = [question for question, _ in reached], [context for _, context in reached]
            returns = [tree.rewards for tree in self._continue(asked, contexts, decision, self.candidates, "evidence")]
            evidence = evidence.with_replays(decision, returns + [[]] * (len(questions) - len(reached)))
        return evidence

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
        if buckets := [bucket for bucket in buckets if all(each.replies for each in bucket.candidates)]:
            replies = [[each.replies for each in bucket.candidates] for bucket in buckets]
            returns = [[each.replayed_returns for each in bucket.candidates] for bucket in buckets]
            figures["influence"], figures["influence_raw"] = influence(replies, self.seed)
            figures["influence_on_reward"], _ = influence(returns, self.seed)
        return figures

    def _buckets(
        self, questions: Sequence[Question], reached: Sequence[tuple[Tree, Node]], decision: int
    ) -> tuple[list[Bucket], int]:
        """The contexts that gave two or more judged candidates, and how many episodes the verifier failed on."""
        contexts = [line.nodes[: node.depth] for line, node in reached]
        drawn = self._continue(questions, contexts, decision, self.candidates, "candidates")
        spare = self._continue(questions, contexts, decision, self.candidates, "value")
        returns: dict[tuple[int, str], list[float]] = {}
        messages: dict[tuple[int, str], Node] = {}
        for index, tree in enumerate(drawn):
            for nodes, reward in _episodes(tree, len(contexts[index])):
                returns.setdefault((index, nodes[0].text), []).append(reward)
                messages[index, nodes[0].text] = nodes[0]

        found: list[list[Candidate]] = [[] for _ in questions]
        for (index, _), rewards in (item for item in returns.items() if messages[item[0]].is_leaf):
            # Nothing follows a last message, so a replay could only repeat its verdict.
            found[index].append(Candidate(rewards, rewards, []))
        followed = [key for key in returns if not messages[key].is_leaf]
        given = [[*contexts[index], messages[index, text]] for index, text in followed]
        replayed = self._continue([questions[index] for index, _ in followed], given, decision, self.replays, "replays")
        for (index, text), tree in zip(followed, replayed, strict=True):
            if episodes := _episodes(tree.as_shared(), len(contexts[index])):
                replies = [reply for nodes, _ in episodes for reply in self._reply(nodes)]
                found[index].append(Candidate(returns[index, text], [reward for _, reward in episodes], replies))

        buckets = [
            Bucket(
                candidates,
                fmean(reward for _, reward in episodes),
                self.critic(state_text(line.as_shared(), node)) if self.critic else None,
            )
            for (line, node), candidates, tree in zip(reached, found, spare, strict=True)
            if len(candidates) > 1 and (episodes := _episodes(tree, node.depth))
        ]
        return buckets, sum(tree.rewards.count(None) for tree in (*drawn, *spare, *replayed))

    def _continue(
        self, questions: Sequence[Question], given: Sequence[list[Node]], decision: int, n: int, purpose: str
    ) -> list[Tree]:
        """`n` independent episodes from each given transcript. Each replays it, so no environment is forked."""
        return self._grow(questions, (n,), self.sampling, derive_seed(self.seed, decision, purpose), given)

    def _grow(
        self, questions: Sequence[Question], fanout: Fanout, sampling: Sampling, seed: int, given: Sequence[list[Node]]
    ) -> list[Tree]:
        return grow_trees(
            questions,
            self.team,
            fanout,
            self.sampler,
            self.scorer,
            sampling,
            seed,
            self.services,
            given=given,
            environment_seed=self.seed,
        )

    def _decision(self, node: Node) -> int | None:
        return self.team.decision(self.team.slot(node), node.turn)

    def _reply(self, nodes: Sequence[Node]) -> list[str]:
        """The cleaned text of the first later message whose writer has seen the first of `nodes`, if there is one."""
        first, roles = nodes[0], {role.name: role for role in self.team.roles}

        def has_seen(node: Node) -> bool:
            role = roles[node.role]
            return node.role == first.role or (role.hears(first.role) if node.round else first.role in role.ancestors)

        return [self.team.clean(node.text).strip() for node in filter(has_seen, nodes[1:])][:1]


def _episodes(tree: Tree, depth: int) -> list[tuple[list[Node], float]]:
    """The messages from `depth` on, and the reward, of each judged episode that got that far."""
    pairs = zip(tree.leaves, tree.rewards, strict=True)
    return [(tree.path(leaf)[depth:], reward) for leaf, reward in pairs if reward is not None and leaf.depth >= depth]
