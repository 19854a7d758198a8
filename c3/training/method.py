"""Settles how a team is trained: the algorithm, the fan-out, the policies and the critic."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from c3.credit.group import GROUP_ESTIMATORS
from c3.data.paths import find_path, resolve_model
from c3.errors import InputError, nearest
from c3.mas.fanout import AUTO, Fanout, independent, resolve_fanout
from c3.mas.roles import Role
from c3.mas.team import Team
from c3.tasks.documents import read_document
from c3.training.recipe_plan import check_team_recipe
from openrlhf.settings import Settings
from openrlhf.trainer.job import PolicySpec
from openrlhf.trainer.ppo_trainer_plugins import SHARED_POLICY

TEAM_ALGORITHMS = ("c3", "magrpo", "mappo")


@dataclass(frozen=True)
class Method:
    algorithm: str
    """One of `TEAM_ALGORITHMS`, or for one agent the name of upstream's estimator."""
    fanout: Fanout
    policies: dict[str, PolicySpec]
    policy_of_role: dict[str, str]
    """Of the trained roles."""
    text_critic_updates: int
    """The optimizer steps a rollout of a critic that reads whole texts, or 0."""
    settings: dict[str, object]
    """The settings that follow from all this, such as the critic's."""
    lone: tuple[str, ...] = ()
    """The decisions that C3 would have nothing to compare with."""
    is_pooled: bool = False
    is_adaptive: bool = False
    """Whether each tree gets a fan-out of its own. `fanout` is then the largest."""

    @property
    def forks(self) -> bool:
        return self.is_adaptive or max(self.fanout[1:], default=1) > 1

    def warnings(self) -> list[str]:
        if self.algorithm != "c3" or self.fanout == independent(self.fanout[0], len(self.fanout)):
            return []
        return [f"{name} has a fan-out of 1, so it has no siblings and C3 gives it no credit" for name in self.lone]


def settle_method(args: Settings, team: Team) -> Method:
    budget, algorithm = args.rollout.n_samples_per_prompt, _algorithm(args, team)
    if budget < 2 and algorithm in (*GROUP_ESTIMATORS, "c3", "magrpo"):
        raise InputError(f"{algorithm} compares samples, so it needs at least 2", field="rollout.n_samples_per_prompt")
    if args.algo.advantage.normalize_each_reward:
        _check_decoupling(args, team, algorithm)
    replay = algorithm == "c3" and not args.c3.no_replay
    is_pooled, is_adaptive = algorithm == "c3" and args.c3.credit_variant == "pooled", replay and args.c3.fanout == AUTO
    if is_adaptive and not is_pooled:
        raise InputError(
            "auto leaves messages without siblings, so it needs c3.credit_variant pooled", field="c3_fanout"
        )
    if is_adaptive and args.rollout.batch_size < 2:
        raise InputError("c3.fanout auto compares questions, so it needs at least 2", field="rollout.batch_size")
    decisions = len(team.decisions) if team.is_multi_turn else 0
    fanout = resolve_fanout(args.c3.fanout, roles=len(team.roles), budget=budget, replay=replay, decisions=decisions)
    rows = most_rows(team, fanout, team.trained)
    templates = {role.name: role.chat.template if role.chat else None for role in team.trained}
    if args.c3.policy_sharing == "per_role":
        if args.train.async_enable:
            raise InputError("async training needs a shared policy", field="c3.policy_sharing")
        policies = {
            role: PolicySpec(model, rows[role], templates[role], team.is_multi_turn)
            for role, model in _models_by_role(args, team).items()
        }
    elif args.c3.models_by_role or args.c3.model_pattern:
        raise InputError("models by role need per_role", field="c3.policy_sharing")
    else:
        template, *others = set(templates.values())
        model = _model(args.actor.model_name_or_path)
        spec = PolicySpec(model, sum(rows.values()), None if others else template, team.is_multi_turn)
        policies = {SHARED_POLICY: spec}
    routes = {role: role if args.c3.policy_sharing == "per_role" else SHARED_POLICY for role in rows}
    updates = _text_critic_updates(args, algorithm, sum(rows.values()))
    critic = _critic_settings(args, algorithm, next(iter(policies.values())).model)
    horizon = _kl_horizon(args, sum(rows.values()) / len(policies), len(team.roles))
    lone = () if is_pooled else _lone(team, fanout)
    return Method(algorithm, fanout, policies, routes, updates, critic | horizon, lone, is_pooled, is_adaptive)


def most_rows(team: Team, fanout: Fanout, roles: Iterable[Role]) -> dict[str, int]:
    """How many messages each of these roles can write in one tree."""
    rows = {role.name: 0 for role in roles}
    for decision, (_, role) in enumerate(team.decisions):
        if role.name in rows:
            rows[role.name] += math.prod(fanout[: decision + 1]) * (team.turn_limit(role) if len(team.roles) > 1 else 1)
    return rows


def _lone(team: Team, fanout: Fanout) -> tuple[str, ...]:
    """In a multi-turn episode, a decision that is not branched shares the credit of an earlier one that is."""
    return tuple(
        name if team.is_multi_turn else f"role '{name}'"
        for index, (name, role) in enumerate(team.decisions[: len(fanout)])
        if role.agent is None and math.prod(fanout[0 if team.is_multi_turn else index : index + 1]) == 1
    )


def _algorithm(args: Settings, team: Team) -> str:
    estimator = args.algo.advantage.estimator
    if args.c3.algorithm == "auto" and len(team.roles) == 1:
        return estimator
    automatic = "magrpo" if args.rollout.n_samples_per_prompt > 1 else "mappo"
    algorithm = automatic if args.c3.algorithm == "auto" else args.c3.algorithm
    check_team_recipe(args, algorithm)
    # The C3 paper's command lines name `reinforce`, which has no baseline for a team's to contradict.
    if estimator not in (Settings().algo.advantage.estimator, "reinforce"):
        raise InputError("it is for one agent; choose a team's with c3.algorithm", field="algo.advantage.estimator")
    return algorithm


def _check_decoupling(args: Settings, team: Team, algorithm: str) -> None:
    field = "algo.advantage.normalize_each_reward"
    if args.rollout.n_samples_per_prompt < 2:
        raise InputError("it compares samples, so rollout.n_samples_per_prompt must be at least 2", field=field)
    if algorithm in ("gae", "mappo") or has_q_critic(args, algorithm):
        raise InputError(f"{algorithm}'s critic could not predict rewards that are relative to a group", field=field)
    if len(team.judged) > 1:
        raise InputError(f"reward_mode {team.reward_mode} merges several roles' rewards before that", field=field)


def has_q_critic(args: Settings, algorithm: str) -> bool:
    return algorithm == "c3" and args.c3.credit_variant in ("value_assisted", "value_only")


def _critic_settings(args: Settings, algorithm: str, policy_model: str) -> dict[str, object]:
    model = args.critic.model_name_or_path or policy_model
    frozen_steps = 0 if args.c3.warmup_first and algorithm != "gae" else args.c3.critic_warmup_steps
    warmup = {"critic.freezing_steps": frozen_steps - 1} if frozen_steps else {}
    if has_q_critic(args, algorithm):
        return {"critic.model_name_or_path": args.c3.q_model or model, "critic.adam.lr": args.c3.q_lr, **warmup}
    if algorithm in ("mappo", "gae"):
        return {"critic.model_name_or_path": model, **warmup}
    return {"critic.model_name_or_path": None}


def _kl_horizon(args: Settings, rows_per_prompt: float, roles: int) -> dict[str, object]:
    """The weight moves by a step's rows over the horizon, so a shorter horizon stands for more rows."""
    if not args.c3.kl_batch_size:
        return {}
    counted = args.c3.kl_batch_size * args.rollout.n_samples_per_prompt * roles
    return {
        "algo.kl.horizon": max(1, round(args.algo.kl.horizon * args.rollout.batch_size * rows_per_prompt / counted))
    }


def _text_critic_updates(args: Settings, algorithm: str, rows_per_prompt: int) -> int:
    if algorithm == "mappo":
        rows = args.rollout.batch_size * rows_per_prompt
        return math.ceil(rows / (args.train.batch_size or rows)) * args.train.max_epochs * args.c3.mappo_critic_passes
    return args.c3.q_updates if has_q_critic(args, algorithm) else 0


def _models_by_role(args: Settings, team: Team) -> dict[str, str]:
    folder, field = Path(args.task).parent, "c3.models_by_role"
    text = args.c3.models_by_role or "{}"
    file = None if text.lstrip().startswith("{") else find_path(text, folder)
    try:
        named = read_document(file) if file else json.loads(text)
    except json.JSONDecodeError:
        raise InputError(f"'{text}' is neither a file nor JSON", field=field) from None
    if not isinstance(named, dict) or not all(isinstance(model, str) for model in named.values()):
        raise InputError("expected a mapping from role to model", field=field)
    trained = [role.name for role in team.trained]
    for role in named.keys() - set(trained):
        raise InputError(f"there is no trained role '{role}'. {nearest(role, trained)}", field=field)
    fallback = args.c3.model_pattern or args.actor.model_name_or_path
    models = {role: named.get(role) or _model(fallback).replace("{role}", role) for role in trained}
    return {role: resolve_model(model, folder) for role, model in models.items()}


def _model(name: str | None) -> str:
    if not name:
        raise InputError("name a model, here or with --actor.model_name_or_path", field="model")
    return name
