"""Grows rollout trees. One agent is a tree of one role, so this is the only rollout path."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from c3.data.question import Question
from c3.errors import InputError
from c3.mas.fanout import Fanout, rows_by_depth, tree_shape
from c3.mas.judging import episode_verdict
from c3.mas.prompts import Posed, pose
from c3.mas.sampler import Prompt, Refusal, Sample, Sampler, Sampling, Turn
from c3.mas.team import Team
from c3.mas.tree import REFUSED, Node, Tree
from c3.rewards.scorer import Scorer, ScoreRequest
from c3.verifiers.base import Verdict
from c3.verifiers.special_tokens import with_special_tokens
from c3.verifiers.thinking import split_thinking, without_markup
from openrlhf.trainer.batch_feed import step_seed

_SCORING_THREADS = 32  # they only wait for the scorer, which sets the real limit


def grow_trees(
    questions: Sequence[Question],
    team: Team,
    fanout: Fanout,
    sampler: Sampler,
    scorer: Scorer,
    sampling: Sampling,
    seed: int,
    *,
    given: Sequence[Sequence[str]] = (),
) -> list[Tree]:
    """One judged tree a question, in order.

    A subtree starts as soon as its parent ends, and answers are scored while generation goes on. A tree's draws
    depend on `seed` and its question's id, not on the rest of the batch, so give each step its own seed.
    `given` replays: for each question, the messages of the first roles, whose fan-out must be 1.
    """
    if len(fanout) != len(team.roles):
        raise ValueError(f"the fan-out {fanout} does not match the roles {team.names}")
    forest = _Forest(questions, team, fanout, sampler, sampling, seed)
    scoring: list[tuple[list[tuple[int, int]], Future[list[Verdict]]]] = []
    threads = ThreadPoolExecutor(_SCORING_THREADS, thread_name_prefix="score")

    def advance(samples: Sequence[Sample]) -> list[Turn]:
        turns, answers = forest.write(samples)
        if answers:
            scoring.append((list(answers), threads.submit(scorer.score, list(answers.values()))))
        return turns

    try:
        turns = [forest.open_turn(index, None) for index in range(len(questions))]
        for texts in zip(*given, strict=True):
            turns = advance([_replayed(turn, text) for turn, text in zip(turns, texts, strict=True)])
        sampler.submit(turns)
        while forest.unwritten:
            samples = sorted(sampler.collect(), key=lambda sample: (sample.turn_id, sample.index))
            if not samples:
                raise RuntimeError(f"the sampler went idle with {forest.unwritten} messages unwritten")
            sampler.submit(advance(samples))
        forest.judge({key: verdict for keys, job in scoring for key, verdict in zip(keys, job.result(), strict=True)})
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
    return forest.trees


def derive_seed(*parts: object) -> int:
    """A seed that every engine accepts, the same in every process."""
    return step_seed(*parts) >> 1


def _replayed(turn: Turn, text: str) -> Sample:
    held = sorted(token for token in turn.prompt.markup if token in text)
    return Sample(turn.id, 0, text, False, 0, special_tokens=tuple(held))


@dataclass(frozen=True)
class _OpenTurn:
    tree: int
    siblings: list[Node]
    posed: Posed


class _Forest:
    """The trees of one call, laid out in full and written in as samples arrive."""

    def __init__(
        self, questions: Sequence[Question], team: Team, fanout: Fanout, sampler: Sampler, sampling: Sampling, seed: int
    ) -> None:
        self.team, self.sampler, self.sampling = team, sampler, sampling
        depths = [depth for depth, rows in enumerate(rows_by_depth(fanout)) for _ in range(rows)]
        shape = list(enumerate(zip(tree_shape(fanout), depths, strict=True)))
        self.trees: list[Tree] = []
        self.seeds: list[int] = []
        self.turns: list[_OpenTurn] = []
        self.refusals: dict[tuple[int, int], Refusal] = {}
        self.unwritten = len(questions) * len(shape)
        repeats: Counter[str] = Counter()
        for question in questions:
            nodes = [Node(i, parent, d, team.roles[d].name, d == len(fanout) - 1) for i, (parent, d) in shape]
            self.trees.append(Tree(question, nodes))
            self.seeds.append(derive_seed(seed, question.id, repeats[question.id]))
            repeats[question.id] += 1

    def open_turn(self, index: int, parent: Node | None) -> Turn:
        tree = self.trees[index]
        parent_id, earlier = (None, []) if parent is None else (parent.id, tree.path(parent))
        role = self.team.roles[len(earlier)]
        outputs = {node.role: self._as_read(node) for node in earlier}
        posed = pose(role, tree.question, outputs, self.sampler, self.sampling)
        if posed.prompt.room < 1:
            raise InputError(f"question {tree.question.id} leaves role '{role.name}' no room to respond; raise max_len")
        siblings = [node for node in tree.nodes if node.parent == parent_id]
        self.turns.append(_OpenTurn(index, siblings, posed))
        seed = derive_seed(self.seeds[index], parent_id)
        sampling = replace(self.sampling, stop=role.stop) if role.stop else self.sampling
        return Turn(len(self.turns) - 1, role.name, posed.prompt, len(siblings), sampling, seed)

    def write(self, samples: Sequence[Sample]) -> tuple[list[Turn], dict[tuple[int, int], ScoreRequest]]:
        """Fill in nodes. Gives the turns that can now start, and the answers to score by tree and node."""
        turns, answers = [], {}
        self.unwritten -= len(samples)
        for sample in samples:
            turn = self.turns[sample.turn_id]
            node, prompt, question = turn.siblings[sample.index], turn.posed.prompt, self.trees[turn.tree].question
            node.context, node.context_cut = turn.posed.context, turn.posed.context_cut
            node.messages, node.prompt_ids = prompt.messages, prompt.ids
            node.text, node.truncated, node.tokens = sample.text, sample.truncated, sample.tokens
            node.token_ids, node.log_probs = sample.token_ids, sample.log_probs
            if sample.refusal:
                self._abandon(turn.tree, node, sample.refusal)
                continue
            self._share(node, prompt, sample)
            if node.role in self.team.judged:
                row = with_special_tokens(question.row, sample.special_tokens)
                response = self._cleaned(node.text, prompt)
                answers[turn.tree, node.id] = ScoreRequest(question.verifiers, row, response, prompt.text)
            if not node.is_leaf:
                turns.append(self.open_turn(turn.tree, node))
        return turns, answers

    def _share(self, node: Node, prompt: Prompt, sample: Sample) -> None:
        parts = split_thinking(node.text, prompt.text, sample.special_tokens)
        node.thinking_cut = parts.cut_off
        if len(self.team.roles) > 1:
            # A special token that is spelled out in ordinary ones would be read as markup too.
            text = node.text if self.team.roles[node.depth].share_thinking else parts.answer
            node.shared = without_markup(text, prompt.markup)

    def _as_read(self, node: Node) -> str:
        if not self.team.cleans_math:
            return node.shared_text
        # What cleaning takes out may have parted the halves of a token.
        return without_markup(self.team.clean(node.shared_text), self.turns[0].posed.prompt.markup)

    def _cleaned(self, text: str, prompt: Prompt) -> str:
        """Cleaning would remove tags, so the thinking is spared."""
        if not self.team.cleans_math:
            return text
        parts = split_thinking(text, prompt.text)
        return parts.head + self.team.clean(parts.answer)

    def _abandon(self, index: int, node: Node, refusal: Refusal) -> None:
        """No message follows one that was refused."""
        tree = self.trees[index]
        lost = [other.id for other in tree.nodes if any(step is node for step in tree.path(other))]
        self.refusals |= {(index, number): refusal for number in lost}
        self.unwritten -= len(lost) - 1

    def judge(self, verdicts: Mapping[tuple[int, int], Verdict]) -> None:
        judged = self.team.judged
        for index, tree in enumerate(self.trees):
            tree.verifier_calls = sum(node.role in judged for node in tree.nodes)
            for leaf in tree.leaves:
                if refusal := self.refusals.get((index, leaf.id)):
                    leaf.verdict = Verdict(None, "error", refusal.detail, {REFUSED: refusal.kind})
                    continue
                answers = {node.role: verdicts[index, node.id] for node in tree.path(leaf) if node.role in judged}
                leaf.verdict = episode_verdict(answers, self.team.reward_mode)
