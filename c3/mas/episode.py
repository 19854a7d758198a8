"""An episode as a coroutine: sample a decision's alternatives, step an environment for each, and go on."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from c3.data.question import Question
from c3.environments.base import Action, Ending, Environment, Environments, Start, Step, ToolCall
from c3.errors import ProviderError
from c3.mas.dispatch import Dispatcher
from c3.mas.fanout import Fanout
from c3.mas.judging import Judge, Played
from c3.mas.sampler import Sample, Sampler, Sampling, Turn
from c3.mas.schedule import Schedule, State
from c3.mas.seeds import derive_seed
from c3.mas.team import Team
from c3.mas.tree import REFUSED, End, Node, Tree
from c3.verifiers.base import Verdict
from c3.verifiers.feedback import feedback

_LIMITS: dict[str, End] = {"too_long": "max_len", "blocked": "blocked"}


@dataclass(frozen=True)
class Rollout:
    """What the episodes of one batch share."""

    team: Team
    fanouts: Sequence[Fanout]
    """One a question."""
    samplers: Mapping[str, Sampler]
    sampling: Sampling
    environments: Environments | None
    dispatcher: Dispatcher
    judge: Judge
    turn_ids: itertools.count[int] = field(default_factory=itertools.count)


class GrowingTree:
    """The episodes of one question. A node's path holds its place among its siblings, and its ancestors' places."""

    def __init__(self, rollout: Rollout, index: int, question: Question, seed: int, given: Sequence[Node]) -> None:
        self.rollout, self.index, self.question, self.seed, self.given = rollout, index, question, seed, given
        self.fanout = rollout.fanouts[index]
        self.schedule = Schedule(rollout.team, question, rollout.samplers, rollout.sampling, rollout.environments)
        self.nodes: dict[tuple[int, ...], Node] = {}
        self.posed = question
        """With what the environment showed at the start, if that was the same for all episodes."""
        self.played: list[Played] = []
        self.open_environments: list[Environment] = []
        self.earlier_verifier_calls = 0

    async def resume(self, earlier: Tree) -> None:
        """Go on with a tree of single messages. Those that have ended keep their verdicts."""
        self.nodes = {(node.id,): node for node in earlier.leaves}
        self.fanout, self.earlier_verifier_calls = earlier.fanout, earlier.verifier_calls
        state = self.schedule.first()
        for node in earlier.paused:
            self._decide(state, {node.id: None}, node)

    async def start(self, environment_seed: int) -> None:
        """First decisions need no fork: each gets an environment of its own, and equal starts share one prompt."""
        count, environments = self._alternatives(0), self.rollout.environments
        if environments is None:
            self._decide(self.schedule.first(), dict.fromkeys(range(count)))
            return
        opened = [environments.open(self.question, environment_seed) for _ in range(count)]
        self.open_environments += opened
        prompt = self.schedule.first().prompt.text
        starts = await asyncio.gather(*(_reset(each, prompt) for each in opened))
        for start in dict.fromkeys(starts):
            own: dict[int, Environment | None] = {
                place: opened[place] for place in range(count) if starts[place] == start
            }
            state = self.schedule.first(None if isinstance(start, ProviderError) else start)
            if isinstance(start, ProviderError):
                self._lose(state, list(own), str(start))
            elif state.prompt.room < 1:
                self._lose(state, list(own), "the environment's first observation fills data.max_len")
            elif len(own) == count:
                self.posed = state.question
                self._decide(state, own)
            else:
                self._decide(replace(state, context=state.shown), own)

    def _alternatives(self, decision: int | None) -> int:
        return 1 if decision is None or decision >= len(self.fanout) else self.fanout[decision]

    def _decide(self, state: State, environments: Mapping[int, Environment | None], begun: Node | None = None) -> None:
        """Sample one alternative for each environment, which is given by its place among the siblings."""
        rollout, first, is_long = self.rollout, min(environments), self.rollout.team.is_multi_turn
        seed = derive_seed(self.seed, (*state.path, first) if state.path or first else None)
        turn = Turn(
            next(rollout.turn_ids),
            state.role.name,
            state.prompt,
            len(environments),
            state.sampling,
            derive_seed(seed, begun.tokens) if begun else seed,  # One part must not repeat another's draws.
            affinity=self.index if is_long else None,
            keep_cache=is_long and len(state.nodes) + 1 < rollout.team.most_messages,
            is_prompted_by_model=bool(state.nodes),
            begun=begun,
        )
        draws: Sequence[Awaitable[Sample]]
        if len(state.path) < len(self.given):
            draws = [_replayed(turn, self.given[len(state.path)]) for _ in environments]
        else:
            draws = rollout.dispatcher.sample(rollout.samplers[turn.role], turn, (self.index, *state.path, first))
        for (place, environment), draw in zip(environments.items(), draws, strict=True):
            rollout.dispatcher.spawn(self._follow(state, place, environment, draw))

    async def _follow(self, state: State, place: int, environment: Environment | None, draw: Awaitable[Sample]) -> None:
        sample = await draw
        state = self.schedule.after(state, place, sample)
        node = self.nodes[state.path] = state.nodes[-1]
        if sample.is_paused:
            return
        refusal = sample.refusal
        # Earlier messages can cause these refusals, and a policy must not be able to turn its 0 into an `error`.
        is_limit = refusal and refusal.kind in _LIMITS and node.depth and (state.role.agent or node.turn or node.round)
        if refusal and not is_limit:
            _fail(node, Verdict(None, "error", refusal.detail, {REFUSED: refusal.kind}))
        else:
            try:
                if refusal:
                    following: State | End = _LIMITS[refusal.kind]
                else:
                    following = self.schedule.next(state, await self._step(state, environment))
                if isinstance(following, State):
                    await self._branch(following, environment)
                    return
                await self._finish(state, following, environment)
            except ProviderError as fault:
                _fail(node, Verdict.error(str(fault)))
        if environment is not None:
            await environment.close()

    async def _step(self, state: State, environment: Environment | None) -> Step:
        team, role, node = self.rollout.team, state.role, state.nodes[-1]
        has_turns_left, answers = state.turn + 1 < team.turn_limit(role), role.name in team.judged
        environments, step = self.rollout.environments, Step()
        if environment is not None and environments is not None:
            calls = tuple(node.calls) if has_turns_left else ()
            # An environment that only keeps a record hears a call that is not run. A game must not take it for a move.
            if calls or (answers and not (node.calls and environments.takes_every_message)):
                step = await environment.step(_action(state, calls))
        if role.retries and answers and has_turns_left and not (node.calls or step.done):
            verdict = await self.rollout.judge.verdict(self.question, state.said[role.name])
            if verdict.status not in ("correct", "error"):
                step = replace(step, observation=feedback(verdict))
        node.results, node.observation, node.reward = list(step.results), step.observation, step.reward
        return step

    async def _branch(self, state: State, environment: Environment | None) -> None:
        count = self._alternatives(self.rollout.team.decision(state.slot, state.turn))
        forks = dict.fromkeys(range(count), environment)
        if environment is not None:
            for place in range(1, count):
                forks[place] = fork = await environment.fork()
                self.open_environments.append(fork)
        self._decide(state, forks)

    async def _finish(self, state: State, end: End, environment: Environment | None) -> None:
        environments, leaf = self.rollout.environments, state.nodes[-1]
        ending = Ending() if environment is None else await environment.finish()
        leaf.is_leaf, leaf.end = True, end
        if environments is not None and (environments.gives_rewards or ending != Ending()):
            earned = replace(ending, reward=ending.reward + sum(node.reward for node in state.nodes))
        else:
            earned = None
        self.played.append(self.rollout.judge.begin(self.question, leaf, state.said, earned))

    def _lose(self, state: State, places: Sequence[int], cause: str) -> None:
        """An episode that could not start is an empty message with an `error`."""
        for place in places:
            node = self.nodes[place,] = Node(0, None, 0, state.role.name, True)
            _fail(node, Verdict.error(cause))


def _action(state: State, calls: tuple[ToolCall, ...]) -> Action:
    sampling, node, room = state.sampling, state.nodes[-1], state.prompt.room
    settings = {"temperature": sampling.temperature, "top_p": sampling.top_p, "top_k": sampling.top_k}
    settings["max_tokens"] = min(sampling.max_new_tokens or room, room)
    return Action(node.role, state.answer, node.raw_text or node.text, calls, state.prompt.text, settings)


def _fail(node: Node, verdict: Verdict) -> None:
    node.is_leaf, node.end, node.verdict = True, "error", verdict


async def _reset(environment: Environment, prompt: str) -> Start | ProviderError:
    try:
        return await environment.reset(prompt)
    except ProviderError as fault:
        return fault


async def _replayed(turn: Turn, node: Node) -> Sample:
    sample = Sample(turn.id, 0, node.text, node.truncated, node.tokens, node.token_ids)
    return replace(sample, special_tokens=node.special_tokens, raw_text=node.raw_text)
