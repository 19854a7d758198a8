"""Given an episode so far, who speaks next and what they see."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from c3.data.question import Question
from c3.environments.base import Environments, Start, Step, ToolSchema
from c3.errors import InputError
from c3.mas.judging import Said
from c3.mas.prompts import opening_prompt, role_prompt, started
from c3.mas.roles import Role
from c3.mas.sampler import Prompt, Sample, Sampler, Sampling
from c3.mas.team import Team
from c3.mas.tree import End, Node
from c3.verifiers.thinking import split_thinking, without_markup

_ENVIRONMENT = "(environment)"  # no role can have this name


@dataclass(frozen=True)
class State:
    """An episode at one turn. Its alternatives share it, so it is never changed."""

    question: Question
    """With what the environment showed at the start."""
    role: Role
    prompt: Prompt
    sampling: Sampling
    slot: int = 0
    """Counts the times that a role was given the floor."""
    turn: int = 0
    """Counts this role's messages since then."""
    context: str = ""
    context_cut: bool = False
    path: tuple[int, ...] = ()
    nodes: tuple[Node, ...] = ()
    said: Mapping[str, Said] = field(default_factory=dict)
    """Each role's latest message."""
    heard: tuple[tuple[str, str], ...] = ()
    """Who said what to the whole team, in order. A role's calls and their results stay its own."""
    answer: str = ""
    """The latest message without its thinking."""
    shown: str = ""
    """The part of the question that the environment wrote."""


class Schedule:
    """Roles speak in order, round after round. One keeps the floor for as long as its messages get replies."""

    def __init__(
        self,
        team: Team,
        question: Question,
        samplers: Mapping[str, Sampler],
        sampling: Sampling,
        environments: Environments | None,
    ) -> None:
        self.team, self.question, self.samplers = team, question, samplers
        self.sampling, self.environments = sampling, environments

    def first(self, start: Start | None = None) -> State:
        role, sampling = self.team.roles[0], self._sampling(self.team.roles[0], ())
        shown = start.observation if start else ""
        if start is not None and start.joins == "raw":
            question, prompt = self.question, self.samplers[role.name].raw_prompt(start.observation)
        else:
            question, tools = started(self.question, start), self._tools(role)
            prompt = opening_prompt(role, question, {}, self.samplers[role.name], sampling, tools, shown).prompt
        return self._with_room(State(question, role, prompt, sampling, shown=shown))

    def after(self, state: State, place: int, sample: Sample) -> State:
        """The same turn, once `sample` is its message."""
        role, prompt = state.role, state.prompt
        parts = split_thinking(sample.text, prompt.text, sample.special_tokens)
        node = Node(0, None, len(state.nodes), role.name, False, state.context, state.context_cut, prompt.messages)
        node.round, node.turn, node.thinking_cut = state.slot // len(self.team.roles), state.turn, parts.cut_off
        node.text, node.truncated, node.tokens = sample.text, sample.truncated, sample.tokens
        node.prompt_ids, node.token_ids, node.log_probs = prompt.ids, sample.token_ids, sample.log_probs
        node.raw_text, node.special_tokens = sample.raw_text, sample.special_tokens
        if self._tools(role):
            node.calls = list(self.samplers[role.name].calls(prompt, sample))
            # A call of gpt-oss ends its turn with no final answer.
            node.thinking_cut &= not node.calls
        if len(self.team.roles) > 1:
            # A special token that is spelled out in ordinary ones would be read as markup too.
            text = "" if node.calls else node.text if role.share_thinking else parts.answer
            node.shared = without_markup(text, prompt.markup)
        said = {**state.said, role.name: Said(node, prompt, sample)}
        return replace(state, path=(*state.path, place), nodes=(*state.nodes, node), said=said, answer=parts.answer)

    def next(self, state: State, step: Step) -> State | End:
        """The next turn, or why there is none."""
        team, role, node = self.team, state.role, state.nodes[-1]
        if step.done:
            return "environment_limit" if step.truncated else "environment"
        # In a team, a move is the role's whole part in the round, and everyone sees what came of it.
        is_move = len(team.roles) > 1 and self.environments is not None and self.environments.takes_every_message
        has_reply = bool(step.results) or (step.observation is not None and not is_move)
        is_cut = (has_reply or bool(node.calls)) and state.turn + 1 >= team.turn_limit(role)
        if has_reply and not is_cut:
            following = self._reply(state, step)
        elif any(text in state.answer for text in role.stop_when):
            return "stop_when"
        elif state.slot + 1 == team.rounds * len(team.roles):
            return "max_turns" if is_cut else _last_word(state, team)
        else:
            node.end = "max_turns" if is_cut else None
            following = self._hand_over(state, step)
        if following.sampling.max_new_tokens == 0:
            return "max_episode_tokens"
        return following if following.prompt.room > 0 else "max_len"

    def _reply(self, state: State, step: Step) -> State:
        sampler, sample = self.samplers[state.role.name], state.said[state.role.name].sample
        if step.raw:
            prompt = sampler.extend_raw(state.prompt, sample, step.observation or "")
        else:
            prompt = sampler.extend(state.prompt, sample, step.results, step.observation)
        sampling = self._sampling(state.role, state.nodes)
        return replace(state, prompt=prompt, sampling=sampling, turn=state.turn + 1, context="", context_cut=False)

    def _hand_over(self, state: State, step: Step) -> State:
        team, slot = self.team, state.slot + 1
        role = team.roles[slot % len(team.roles)]
        sampler, sampling = self.samplers[role.name], self._sampling(role, state.nodes)
        heard = (*state.heard, (state.role.name, team.clean(state.nodes[-1].shared_text)))
        heard += () if step.observation is None else ((_ENVIRONMENT, step.observation),)
        state = replace(state, role=role, sampling=sampling, slot=slot, turn=0, heard=heard)
        if earlier := state.said.get(role.name):
            context = _news(role, heard)
            prompt = sampler.extend(earlier.prompt, earlier.sample, (), context)
            return replace(state, prompt=prompt, context=context, context_cut=False)
        # The reader's markup may not be the writer's, and cleaning may have joined the halves of a token.
        shares_tokenizer = sampler is self.samplers[state.nodes[-1].role]
        markup = (state.prompt if shares_tokenizer else role_prompt(role, state.question, {}, sampler)).markup
        outputs = {name: without_markup(text, markup) for name, text in heard}
        opening = opening_prompt(role, state.question, outputs, sampler, sampling, self._tools(role), state.shown)
        return self._with_room(
            replace(state, prompt=opening.prompt, context=opening.context, context_cut=opening.context_cut)
        )

    def _with_room(self, state: State) -> State:
        """A question that leaves no room is the user's mistake. What an environment adds to it may be anything."""
        if state.prompt.room < 1 and not state.shown:
            name = state.role.name
            raise InputError(f"question {self.question.id} leaves role '{name}' no room to respond; raise max_len")
        return state

    def _sampling(self, role: Role, nodes: tuple[Node, ...]) -> Sampling:
        sampling = role.sampling(self.sampling)
        if self.team.max_episode_tokens is None:
            return sampling
        left = max(self.team.max_episode_tokens - sum(node.tokens for node in nodes), 0)
        return replace(sampling, max_new_tokens=min(sampling.max_new_tokens or left, left))

    def _tools(self, role: Role) -> tuple[ToolSchema, ...]:
        return () if self.environments is None else self.environments.tools(self.question, role.name)


def _last_word(state: State, team: Team) -> End:
    """Whether the last message was complete, and if not, which limit cut it."""
    if not state.nodes[-1].truncated:
        return "answered"
    if state.nodes[-1].tokens >= state.prompt.room:
        return "max_len"
    is_spent = team.max_episode_tokens and sum(node.tokens for node in state.nodes) >= team.max_episode_tokens
    return "max_episode_tokens" if is_spent else "max_new_tokens"


def _news(role: Role, heard: tuple[tuple[str, str], ...]) -> str:
    """All that a role has not been shown yet. Its first prompt held only its ancestors' messages."""
    own = [index for index, (speaker, _) in enumerate(heard) if speaker == role.name]
    unseen = [each for each in heard[: own[0]] if each[0] not in role.ancestors] if len(own) == 1 else []
    news = [(name, text) for name, text in (*unseen, *heard[own[-1] :]) if name == _ENVIRONMENT or role.hears(name)]
    return "\n\n".join(f"{name}:\n{text.strip()}" for name, text in news) or "It is your turn again."
