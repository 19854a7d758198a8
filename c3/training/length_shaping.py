"""DAPO's overlong penalty and ProRL's penalty for being cut off, over every trained message of an episode."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from c3.mas.team import Team
from c3.mas.tree import Tree
from openrlhf.settings import Settings
from openrlhf.trainer.ppo_trainer_plugins import UNTRAINED, Group

if TYPE_CHECKING:
    from openrlhf.trainer.ppo_utils.experience import Experience


@dataclass(frozen=True)
class Shaping:
    """An episode's reward is multiplied by `scale`, and then `shift` is added."""

    scale: float = 1.0
    shift: float = 0.0


def shape_lengths(group: Group, team: Team, args: Settings) -> list[Shaping]:
    """Change each episode's reward in place, and say how."""
    tree: Tree = group.source
    shapings = list(_shapings(group, team, args))
    for leaf, shaping in zip(tree.leaves, shapings, strict=True):
        if shaping != Shaping() and (reward := group.rows[leaf.id].rewards) is not None:
            reward.mul_(shaping.scale).add_(shaping.shift)
    return shapings


def _shapings(group: Group, team: Team, args: Settings) -> Iterator[Shaping]:
    tree: Tree = group.source
    last_only, coef = args.reward.shape_last_message_only, args.reward.stop_properly_penalty_coef
    limits = {} if last_only else {role.name: role.max_new_tokens for role in team.roles}
    for leaf in tree.leaves:
        nodes = [node for node in ([leaf] if last_only else tree.path(leaf)) if group.policies[node.id] != UNTRAINED]
        penalty = sum(_overlong(group.rows[node.id], limits.get(node.role), args) for node in nodes)
        if coef is None or not any(group.rows[node.id].truncated.item() for node in nodes):
            yield Shaping(1.0, -penalty)
        else:
            yield Shaping(0.0, coef) if coef < 0 else Shaping(coef, -penalty * coef)


def _overlong(row: Experience, role_limit: int | None, args: Settings) -> float:
    """It rises from 0 where the buffer begins to the whole factor at the message's limit."""
    if not (buffer := args.reward.overlong_buffer_len):
        return 0.0
    length, limit = int(row.response_length), role_limit or args.longest_response
    if buffer < 1:
        limit = min(limit, args.data.max_len - (row.sequences.shape[1] - length))
        buffer *= limit
    elif limit < args.longest_response:
        buffer *= limit / args.longest_response  # Else a brief role could be penalised from its first token.
    return min(max(length - (limit - buffer), 0), buffer) / buffer * args.reward.overlong_penalty_factor
