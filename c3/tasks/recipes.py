"""The published recipes, each as the settings that its paper gives. They lie under all that the user sets."""

from __future__ import annotations

import math
from collections.abc import Mapping

from openrlhf.settings import Settings, flat
from openrlhf.settings.algorithm import Recipe

_CLIP = "actor.eps_clip_low_high"
_DAPO_BUFFER, _DAPO_LIMIT = 4096, 20480


def _recipe(estimator: str, loss: str, aggregation: str, others: Mapping[str, object]) -> dict[str, object]:
    return {
        "algo.advantage.estimator": estimator,
        "actor.policy_loss_type": loss,
        "actor.loss_agg_mode": aggregation,
        **others,
    }


def _kl_loss(estimator: str) -> dict[str, object]:
    return {"algo.kl.init_coef": 0.001, "algo.kl.use_loss": True, "algo.kl.estimator": estimator}


RECIPES: dict[Recipe, dict[str, object]] = {
    "grpo": _recipe(
        "group_norm",
        "ppo",
        "seq-mean-token-mean",
        {_CLIP: (0.2, 0.2), "rollout.n_samples_per_prompt": 16, **_kl_loss("k3"), "algo.kl.agg_like_policy": True},
    ),
    "dr_grpo": _recipe(
        "dr_grpo", "ppo", "seq-mean-token-sum-norm", {_CLIP: (0.2, 0.2), "rollout.n_samples_per_prompt": 8}
    ),
    "dapo": _recipe(
        "group_norm",
        "ppo",
        "token-mean",
        {
            _CLIP: (0.2, 0.28),
            "rollout.n_samples_per_prompt": 16,
            "train.updates_per_step": 16,
            "algo.dynamic_filtering_enable": True,
            # A group then has only to differ, whatever the rewards' scale.
            "algo.dynamic_filtering_range": (-math.inf, math.inf),
            "algo.mask_truncated": True,
            "reward.overlong_buffer_len": _DAPO_BUFFER / _DAPO_LIMIT,
        },
    ),
    "gspo": _recipe("group_norm", "gspo", "seq-mean-token-mean", {_CLIP: (3e-4, 4e-4), "train.updates_per_step": 4}),
    "cispo": _recipe(
        "group_norm",
        "cispo",
        "token-mean",
        {_CLIP: (1.0, 4.0), "rollout.n_samples_per_prompt": 16, "train.updates_per_step": 16},
    ),
    "rloo": _recipe("rloo", "rloo", "seq-mean-token-sum", {"algo.kl.init_coef": 0.03}),
    "reinforce_pp": _recipe("reinforce_baseline", "ppo", "token-mean", {_CLIP: (0.2, 0.2), **_kl_loss("k2")}),
}

RIVALS = {
    _CLIP: "actor.eps_clip",
    "train.updates_per_step": "train.batch_size",
    "algo.kl.estimator": "algo.kl.use_loss",
}
"""Settings of a recipe, each with another by which a user overrides it without naming it."""


def recipe_settings(args: Settings) -> dict[str, object]:
    """What the run's recipe asks for, if it has one."""
    wanted = dict(RECIPES[args.recipe]) if args.recipe else {}
    if args.recipe == "dapo" and (limit := args.rollout.max_new_tokens):
        wanted["reward.overlong_buffer_len"] = float(min(_DAPO_BUFFER, limit * _DAPO_BUFFER // _DAPO_LIMIT))
    if args.c3.algorithm == "c3":
        wanted.pop("rollout.n_samples_per_prompt", None)  # It must be the fan-out's product.
    return wanted


def recipe_layer(args: Settings, chosen: Mapping[str, object]) -> dict[str, object]:
    """The recipe's settings that are left standing beside those that the user has `chosen`."""
    wanted = recipe_settings(args)
    outbid = {name for name, rival in RIVALS.items() if chosen.get(rival) not in (None, wanted.get(rival))}
    return {name: value for name, value in wanted.items() if name not in chosen and name not in outbid}


def in_effect(args: Settings) -> dict[str, object]:
    """The recipe's settings that the run has."""
    actual = flat(args)
    return {name: value for name, value in recipe_settings(args).items() if actual[name] == value}
