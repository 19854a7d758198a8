"""Reports the settings that a run was given and that do nothing in its mode."""

from __future__ import annotations

from collections.abc import Mapping
from fnmatch import fnmatchcase

from c3.tasks.recipes import in_effect
from c3.tasks.reward_settings import RewardSettings
from c3.tasks.setting_rules import LORA_RATE
from c3.training.method import TEAM_ALGORITHMS, Method, has_q_critic
from openrlhf.settings import Settings, flat

Rule = tuple[str, object, str]
"""Patterns of settings, whether they are idle, and why."""


def mode_warnings(
    config: Mapping[str, object], defaults: Mapping[str, object], args: Settings, method: Method
) -> list[str]:
    """`config` holds the settings as they were given, and `args` as the method has settled them."""
    # What a recipe set was not asked for one by one, and an override may well leave some of it idle.
    warnings = _idle(
        config, {**defaults, **in_effect(args)}, _method_rules(config, args, method) + _general_rules(args)
    )
    if method.algorithm == "c3" and (args.c3.credit_variant, args.c3.baseline_mode) == ("value_assisted", "full_mean"):
        warnings.append(
            "c3.credit_variant value_assisted has no effect on which sibling is favoured: with c3.baseline_mode "
            "full_mean, the Q critic shifts all of them alike. Use loo, or reward_only to save training the critic."
        )
    if args.ds.lora.rank and args.actor.optim == "adam" and 0 < args.actor.adam.lr <= Settings().actor.adam.lr:
        warnings.append(f"actor.adam.lr {args.actor.adam.lr:g} is low for LoRA, whose default is {LORA_RATE:g}")
    return warnings


def placement_warnings(config: Mapping[str, object], defaults: Mapping[str, object], args: Settings) -> list[str]:
    """`args` holds the device and the engine by now."""
    settled = flat(args)
    overruled = [name for name in ("train.colocate_all", "vllm.enable_sleep", "ds.enable_sleep") if config[name]]
    only_vllm = "vllm.max_num_* vllm.enforce_eager vllm.gpu_memory_utilization vllm.enable_prefix_caching"
    rules: list[Rule] = [
        (only_vllm, args.rollout.engine != "vllm", "the engine is not vLLM"),
        ("vllm.sync_*", args.vllm.sync_backend == "object_store", "weights go through Ray's object store"),
        *((name, not settled[name], "this device, engine or layout has no use for it") for name in overruled),
    ]
    return _idle(config, defaults, rules)


def _method_rules(config: Mapping[str, object], args: Settings, method: Method) -> list[Rule]:
    algorithm, options = method.algorithm, args.c3
    has_q = has_q_critic(args, algorithm)
    no_critic = f"{algorithm} has no critic here"
    critic = "critic.adam.* critic.muon.* critic.optim critic.*lr_* critic.max_norm critic.value_clip critic.num_*"
    standardises = not args.algo.advantage.no_std_norm
    return [
        ("c3.fanout c3.credit_variant c3.baseline_mode c3.no_replay", algorithm != "c3", f"{algorithm} is not C3"),
        ("c3.share_thinking", algorithm not in TEAM_ALGORITHMS, "there is no team"),
        ("algo.advantage.estimator", algorithm in TEAM_ALGORITHMS, f"{algorithm} gives a team its credit"),
        ("c3.magrpo_*", algorithm != "magrpo", f"{algorithm} is not MAGRPO"),
        ("c3.mappo_*", algorithm != "mappo", f"{algorithm} is not MAPPO"),
        ("c3.baseline_mode", method.is_pooled, "pooled credit has its own baseline"),
        ("c3.q_*", not has_q, "there is no Q critic"),
        ("c3.va_alpha", not has_q or options.credit_variant != "value_assisted", "the credit is not value_assisted"),
        (
            f"{critic} critic.model_name_or_path critic.save_value_network c3.critic_warmup_steps "
            "reward.normalize_enable",
            not args.critic.model_name_or_path,
            no_critic,
        ),
        ("critic.adam.lr", has_q and config["critic.adam.lr"] != options.q_lr, "the Q critic's rate is c3.q_lr"),
        (
            "c3.baseline_mode",
            standardises and options.credit_variant != "value_assisted",
            "both baselines give the same credit once it is standardised; see algo.advantage.no_std_norm",
        ),
        ("algo.advantage.gamma", algorithm not in ("gae", "reinforce", "mappo"), f"{algorithm} does not discount"),
        ("algo.advantage.std_scope", algorithm != "group_norm", f"{algorithm} is not group_norm"),
        ("algo.advantage.lambd", algorithm not in ("gae", "mappo"), no_critic),
        (
            "algo.advantage.no_std_norm",
            algorithm not in ("gae", "reinforce", "reinforce_baseline", *TEAM_ALGORITHMS),
            f"{algorithm} fixes its own scaling; dr_grpo is GRPO without it",
        ),
    ]


def _general_rules(args: Settings) -> list[Rule]:
    kl, loss = args.algo.kl, args.actor.policy_loss_type
    return [
        ("algo.kl.* ref.* train.colocate_actor_ref", not kl.init_coef, "algo.kl.init_coef is 0"),
        ("ref.* train.colocate_actor_ref", args.ds.lora.rank, "under LoRA the reference is the policy's own base"),
        ("algo.kl.horizon c3.kl_batch_size", not kl.target, "algo.kl.target is not set"),
        ("eval.steps", args.eval.every_ratio, "eval.every_ratio is set"),
        (
            "data.prompt_max_len",
            args.data.prompt_max_len != args.data.max_len - (args.rollout.max_new_tokens or 0),
            "data.max_len is set",
        ),
        (
            "algo.kl.unbiased_gradient algo.kl.agg_like_policy",
            not kl.use_loss,
            "the KL is not in the loss (algo.kl.use_loss)",
        ),
        ("actor.dual_clip", loss in ("cispo", "rloo"), f"the loss is {loss}"),
        ("train.updates_per_step", args.train.batch_size, "train.batch_size sets the size of an update"),
        ("algo.advantage.is_correction_*", args.algo.advantage.is_correction_level == "off", "the level is off"),
        (
            "rollout.carry_after_tokens",
            (args.rollout.carry_after_tokens or 0) >= args.longest_response,
            f"no response is longer than {args.longest_response} tokens",
        ),
        ("algo.dynamic_filtering_range", not args.algo.dynamic_filtering_enable, "filtering is off"),
        ("ds.lora.*", not args.ds.lora.rank, "ds.lora.rank is 0"),
        ("actor.muon.*", args.actor.optim != "muon", "actor.optim is not muon"),
        ("actor.min_lr_ratio", "min_lr" not in args.actor.lr_scheduler, "actor.lr_scheduler has no floor"),
        ("actor.lr_warmup_ratio", args.actor.lr_scheduler == "constant", "use constant_with_warmup"),
        ("ckpt.best_metric_mode", not args.ckpt.best_metric_key, "ckpt.best_metric_key is not set"),
        ("train.ema_beta", not args.train.enable_ema, "train.enable_ema is off"),
        ("train.async_queue_size", not args.train.async_enable, "train.async_enable is off"),
        (
            "reward.overlong_penalty_factor",
            args.reward.overlong_buffer_len is None,
            "reward.overlong_buffer_len is unset",
        ),
        ("reward.patience", not RewardSettings.of(args).server_urls, "there is no reward server"),
    ]


def _idle(config: Mapping[str, object], defaults: Mapping[str, object], rules: list[Rule]) -> list[str]:
    reasons: dict[str, str] = {}
    for patterns, is_idle, reason in rules:
        for name, value in config.items() if is_idle else ():
            if _listed(value) != _listed(defaults[name]) and any(fnmatchcase(name, each) for each in patterns.split()):
                reasons.setdefault(name, reason)
    return [f"{name} has no effect: {reason}" for name, reason in reasons.items()]


def _listed(value: object) -> object:
    return list(value) if isinstance(value, tuple) else value
