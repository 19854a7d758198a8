"""Settings that would surprise their user in episodes of several turns, or beside untrained roles."""

from __future__ import annotations

from c3.mas.team import Team
from c3.tasks.task import Task
from openrlhf.settings import Settings


def episode_warnings(task: Task, args: Settings, team: Team) -> list[str]:
    penalises_length = args.reward.overlong_buffer_len is not None or args.reward.stop_properly_penalty_coef is not None
    rate_varies = args.actor.lr_warmup_ratio > 0 or not args.actor.lr_scheduler.startswith("constant")
    findings = {
        f"length penalties have no effect where '{team.names[-1]}' speaks last: they look at an episode's last "
        "message, and that role is not trained": (
            penalises_length and args.reward.shape_last_message_only and team.roles[-1].agent
        ),
        "the learning rate's schedule counts on every episode using all its turns, so it runs slow when they end "
        "sooner. Leave train.batch_size unset for one update per step": (
            team.is_multi_turn and args.train.batch_size and rate_varies
        ),
        "a team makes one move per round, and mas.rounds is 1, so each game ends after its first move": (
            task.environment.gym and len(team.roles) > 1 and team.rounds == 1
        ),
    }
    return [warning for warning, applies in findings.items() if applies]
