"""Says what a recipe did to a run's settings, and refuses one that the team's algorithm would undo."""

from __future__ import annotations

from c3.errors import InputError
from c3.tasks.recipes import RIVALS, in_effect, recipe_settings
from openrlhf.settings import Settings, flat

_ESTIMATOR = "algo.advantage.estimator"


def check_team_recipe(args: Settings, algorithm: str) -> None:
    """A team's algorithm makes the advantages, so it takes only a recipe that is about something else."""
    is_grpo_undone = args.recipe == "grpo" and algorithm != "magrpo"
    if is_grpo_undone or in_effect(args).get(_ESTIMATOR, "group_norm") != "group_norm":
        raise InputError(
            f"{args.recipe} sets how one agent's advantages are made, but here the team algorithm {algorithm} makes "
            "them. Remove the recipe, or use dapo, gspo or cispo, which suit any team; grpo suits magrpo",
            field="recipe",
        )


def recipe_lines(args: Settings, team_algorithm: str | None) -> list[str]:
    """For the plan: each setting that the recipe changed, and each in which it was overridden."""
    if args.recipe is None:
        return []
    actual = flat(args)
    usual = flat(Settings()) | {"actor.eps_clip_low_high": (Settings().actor.eps_clip,) * 2}
    changed, overridden = [], []
    for name, value in recipe_settings(args).items():
        if name == _ESTIMATOR and team_algorithm:
            overridden.append(f"overridden: {team_algorithm} makes the advantages, not the recipe's {value}")
        elif actual[name] != value:
            rival = RIVALS.get(name)
            is_rivals = rival and actual[rival] != recipe_settings(args).get(rival, usual[rival])
            cause = f", as {rival} is {_shown(actual[rival])}" if rival and is_rivals else ""
            overridden.append(f"overridden: {name} is {_shown(actual[name])}, not the recipe's {_shown(value)}{cause}")
        elif value != usual[name]:
            changed.append(f"{name}: {_shown(usual[name])} -> {_shown(value)}")
    return [f"{'Recipe':<12} {args.recipe}", *(f"{'':<12}   {line}" for line in changed + overridden)]


def recipe_warnings(args: Settings) -> list[str]:
    train = args.train
    rows = args.rollout.batch_size * args.rollout.n_samples_per_prompt
    is_one_update = train.batch_size >= rows if train.batch_size else args.updates_per_step == 1
    if "train.updates_per_step" in recipe_settings(args) and is_one_update and train.max_epochs == 1:
        return [f"with one update per step every probability ratio is 1, so {args.recipe}'s clipping has no effect"]
    return []


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return " ".join(map(_shown, value))
    if isinstance(value, float):
        return f"{value:g}"
    return "unset" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
