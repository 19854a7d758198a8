"""Grows rollout trees. One agent is a team of one, and one message an episode, so this is the only rollout path."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from c3.data.question import Question
from c3.environments.base import Environments
from c3.mas.dispatch import Admission, Dispatcher
from c3.mas.episode import GrowingTree, Rollout
from c3.mas.fanout import Fanout
from c3.mas.judging import Judge
from c3.mas.prompts import has_room
from c3.mas.sampler import Sampler, Sampling
from c3.mas.seeds import derive_seed
from c3.mas.team import Team
from c3.mas.tree import Node, Tree
from c3.rewards.scorer import Scorer


@dataclass(frozen=True)
class Services:
    """What episodes use beside the policy and the verifiers."""

    environments: Environments | None = None
    samplers: Mapping[str, Sampler] = field(default_factory=dict)
    """Those of the frozen and served roles."""
    repeatable: bool = True
    """Whether the same seed must give the same samples, however long a tool takes."""

    def fit(self, question: Question, team: Team, sampling: Sampling) -> bool:
        """Whether each untrained role has room to answer it."""
        roles = (role for role in team.roles if role.name in self.samplers)
        return all(has_room(role, question, self.samplers[role.name], sampling, self.environments) for role in roles)


NO_SERVICES = Services()


def grow_trees(
    questions: Sequence[Question],
    team: Team,
    fanout: Fanout,
    sampler: Sampler,
    scorer: Scorer,
    sampling: Sampling,
    seed: int,
    services: Services = NO_SERVICES,
    *,
    given: Sequence[Sequence[Node]] = (),
    environment_seed: int | None = None,
    fanouts: Sequence[Fanout] = (),
    paused: Sequence[Tree] = (),
) -> list[Tree]:
    """One judged tree a question, in order. `fanout` holds the alternatives at each decision, and 1 beyond its end.

    A tree's draws depend on `seed` and its question's id, not on the rest of the batch, so give each step its own
    seed. `given` replays: for each question, the first messages of all its episodes. `fanouts` gives each question a
    fan-out of its own. `paused` holds the trees of the first questions, as a `PausingSampler` left them.
    """
    fanouts = fanouts or [fanout] * len(questions)
    samplers = dict.fromkeys(team.names, sampler) | dict(services.samplers)
    waits = services.environments is not None or services.samplers or any(role.retries for role in team.roles)
    admission: Admission = "lockstep" if not waits else "waves" if services.repeatable else "free"

    # Not the coroutine's result, which `asyncio.run` would render as text when it restores the handler of Ctrl-C.
    grown: list[Tree] = []

    async def grow(judge: Judge) -> None:
        rollout = Rollout(team, fanouts, samplers, sampling, services.environments, Dispatcher(admission), judge)
        repeats: Counter[str] = Counter()
        trees = []
        for index, question in enumerate(questions):
            own_seed = derive_seed(seed, question.id, repeats[question.id])
            repeats[question.id] += 1
            trees.append(GrowingTree(rollout, index, question, own_seed, given[index] if given else ()))
            start_seed = derive_seed(seed if environment_seed is None else environment_seed, question.id, "start")
            is_begun = index < len(paused)
            rollout.dispatcher.spawn(trees[-1].resume(paused[index]) if is_begun else trees[-1].start(start_seed))
        try:
            await rollout.dispatcher.run()
        finally:
            await asyncio.gather(*(each.close() for tree in trees for each in tree.open_environments))
        grown.extend([await _judged(tree, judge) for tree in trees])

    with closing(Judge(scorer, team)) as judge:
        asyncio.run(grow(judge))
    return grown


async def _judged(tree: GrowingTree, judge: Judge) -> Tree:
    for played in tree.played:
        played.leaf.verdict = await judge.outcome(tree.question, played)
    paths = sorted(tree.nodes, key=lambda path: (len(path), path))
    ids = {path: number for number, path in enumerate(paths)}
    for path, node in tree.nodes.items():
        node.id, node.parent = ids[path], ids.get(path[:-1])
    nodes = [tree.nodes[path] for path in paths]
    calls = tree.earlier_verifier_calls + sum(map(judge.was_asked, nodes))
    return Tree(tree.posed, nodes, verifier_calls=calls, fanout=tree.fanout)
