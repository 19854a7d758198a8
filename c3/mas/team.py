"""A team: who speaks, in what order and how often, and whose answer is judged."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from c3.errors import InputError
from c3.mas.chat import load_chat
from c3.mas.cleaning import clean_math
from c3.mas.role_files import load_roles
from c3.mas.roles import Role
from c3.tasks.task import Task

if TYPE_CHECKING:
    from c3.mas.tree import Node
    from openrlhf.settings import Settings


@dataclass(frozen=True)
class Team:
    roles: tuple[Role, ...] = (Role("policy"),)
    """In speaking order."""
    reward_mode: str | None = None
    """`strict`, `vote_binary` or `avg_per_answer`. None judges the last answer."""
    cleans_math: bool = False
    rounds: int = 1
    max_turns: int = 1
    """For a role that sets none. It is 1 where nothing could reply to a message."""
    max_episode_tokens: int | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(role.name for role in self.roles)

    @property
    def trained(self) -> tuple[Role, ...]:
        return tuple(role for role in self.roles if role.agent is None)

    @property
    def judged(self) -> tuple[str, ...]:
        """The roles whose last messages go to the verifier, and whose messages are an environment's moves."""
        answering = tuple(role.name for role in self.roles if role.with_answer) or self.names[-1:]
        if self.reward_mode is None:
            return answering[-1:]
        return answering[:1] if self.reward_mode == "strict" else answering

    @property
    def is_multi_turn(self) -> bool:
        return self.most_messages > len(self.roles)

    @property
    def most_messages(self) -> int:
        """In one episode."""
        return self.rounds * sum(map(self.turn_limit, self.roles))

    @property
    def decisions(self) -> list[tuple[str, Role]]:
        """Where a tree can branch, by name: one agent's turns, or each time that a role gets the floor."""
        if not self.is_multi_turn:
            return [(role.name, role) for role in self.roles]
        if len(self.roles) == 1:
            return [(f"turn {turn + 1}", self.roles[0]) for turn in range(self.most_messages)]
        suffixes = [f", round {number + 1}" for number in range(self.rounds)] if self.rounds > 1 else [""]
        return [(role.name + suffix, role) for suffix in suffixes for role in self.roles]

    @property
    def untrained_decisions(self) -> set[int]:
        return {index for index, (_, role) in enumerate(self.decisions) if role.agent}

    def decision(self, slot: int, turn: int) -> int | None:
        """The index in `decisions` of a role's `turn` in the team's `slot`, if it is one."""
        return turn if len(self.roles) == 1 else None if turn else slot

    def slot(self, node: Node) -> int:
        """How many times a role had been given the floor before this message's role was."""
        return node.round * len(self.roles) + self.names.index(node.role)

    def last_decision(self, node: Node) -> int:
        """The index in `decisions` of this message, or of the one with which its role took the floor."""
        return node.turn if len(self.roles) == 1 else self.slot(node)

    def turn_limit(self, role: Role) -> int:
        return role.max_turns or self.max_turns

    def clean(self, text: str) -> str:
        """A message as teammates and the verifier read it."""
        return clean_math(text, self.names) if self.cleans_math else text

    def under(self, args: Settings) -> Team:
        """With the task's settings for whatever its roles leave open."""
        try:
            chat = load_chat(args.data.chat_template, args.data.chat_template_kwargs, Path(args.task).parent)
        except InputError as error:
            raise error.at(args.task) from None
        roles = (
            replace(
                role,
                # The task's template is for the task's model.
                chat=role.chat if role.agent and role.agent.model else role.chat.over(chat) if role.chat else chat,
                stop=tuple((args.rollout.stop or ()) if role.stop is None else role.stop) or None,
                mask_truncated=args.algo.mask_truncated if role.mask_truncated is None else role.mask_truncated,
                share_thinking=(args.c3.share_thinking if role.share_thinking is None else role.share_thinking) or None,
            )
            for role in self.roles
        )
        return replace(self, roles=tuple(roles))


def load_team(task: Task, *, alone: bool = False, has_agent_file: bool = False) -> Team:
    """The task's team. Without a role file, or with `alone`, it is one role, `policy`."""
    environment = task.environment
    is_math = environment.env_name == "MathEnv"
    has_mode = not alone and (is_math or "reward_mode" in environment.model_fields_set)
    roles = Team().roles if task.roles_path is None or alone else load_roles(task.roles_path)
    reward_mode = environment.reward_mode if has_mode else None
    judged = Team(roles, reward_mode).judged
    for role in (role for role in roles if role.retries and role.name not in judged):
        message = f"retry has no effect for '{role.name}', as its messages are not judged"
        raise InputError(message, file=task.roles_path, field="tools")
    if environment.tools:
        roles = tuple(replace(role, tools=tuple(environment.tools)) if role.tools is None else role for role in roles)
    gets_replies = has_agent_file or environment.poses_prompts or any(role.tools for role in roles)
    if not gets_replies and ("max_turns" in environment.given() or any(role.max_turns for role in roles)):
        message = "it has no effect, as there is no tool or environment to reply to a message"
        raise InputError(message, file=task.path, field="max_turns")
    if len(roles) == 1 and task.rounds > 1 and not alone:
        message = "rounds are for two or more roles; one agent's limit is environment.max_turns"
        raise InputError(message, file=task.path, field="mas.rounds")
    return Team(
        roles,
        reward_mode,
        cleans_math=is_math,
        rounds=1 if alone else task.rounds,
        max_turns=environment.max_turns if gets_replies else 1,
        max_episode_tokens=environment.max_episode_tokens,
    )
