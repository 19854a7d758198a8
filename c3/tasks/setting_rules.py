"""What the trainer's settings may be when a task is given, and how some follow from others."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Mapping, Set

from openrlhf.cli.train_ppo_ray_tooling import FlagError
from openrlhf.cli.upstream_train_ppo_ray import validate_args
from openrlhf.settings import Settings, flat, updated
from openrlhf.settings.catalog import ENTRIES
from openrlhf.settings.values import from_flags
from openrlhf.utils.errors import UsageError
from openrlhf.utils.flag_values import upstream_namespace

LORA_RATE = 1e-5
"""`actor.adam.lr` under LoRA, which learns best at about ten times the rate of full training."""


def check_setting(name: str, value: object) -> None:
    """Every setting takes effect or is refused. A plugin checks its own."""
    if (entry := ENTRIES.get(name)) is None:
        return
    if entry.usage.refused:
        raise FlagError(name, f"a task does not take this setting: {entry.usage.refused}")
    if name == "data.apply_chat_template" and not value:
        raise FlagError(name, "a task always uses the model's chat template, if it has one")
    if name == "rollout.stop" and isinstance(value, list) and "" in value:
        raise FlagError(name, "a stop string cannot be empty")
    if not entry.is_in_range(value):
        raise FlagError(name, f"it must be {entry.usage.within.words}, not {value}")


def total_length(*layers: Mapping[str, object]) -> dict[str, object]:
    """`data.max_len` from `data.prompt_max_len`, unless the same layer or a later one sets it."""
    chosen = {name: value for layer in layers for name, value in layer.items()}
    deciding = next((layer for layer in reversed(layers) if layer.keys() & {"data.max_len", "data.prompt_max_len"}), {})
    args = from_flags(chosen)
    if "data.max_len" in deciding or args.data.prompt_max_len is None:
        return {}
    if args.rollout.max_new_tokens is None:
        raise FlagError("data.prompt_max_len", "it needs rollout.max_new_tokens (--generate_max_len) beside it")
    return {"data.max_len": args.data.prompt_max_len + args.rollout.max_new_tokens}


def complete(args: Settings, chosen: Set[str]) -> Settings:
    """Settle the settings that depend on others. `chosen` names those that the user gave."""
    if (args.rollout.max_new_tokens or 1) >= args.data.max_len:
        raise FlagError("data.max_len", "it must leave room for a prompt beside rollout.max_new_tokens")
    if args.train.enable_ema and args.ds.lora.rank:
        raise FlagError("train.enable_ema", "upstream's moving average does not work with LoRA")
    if not 0 <= (args.reward.overlong_buffer_len or 0) <= args.longest_response:
        raise FlagError(
            "reward.overlong_buffer_len", f"it must be from 0 to the limit of {args.longest_response} tokens"
        )
    if not (args.reward.stop_properly_penalty_coef or 0) <= 1:
        raise FlagError("reward.stop_properly_penalty_coef", "it must be at most 1, or being cut off would pay")
    implied: dict[str, object] = {}
    if args.speed.off:
        implied |= dict.fromkeys(flat(args.speed, "speed."), True)
    if args.logger.wandb.key == "0":
        implied |= {"logger.wandb.key": None, "logger.wandb.enable": False}
    if args.plan_for:
        implied["dry_run"] = True
    if args.eval.only:
        implied["max_steps"] = 0
    if args.rollout.vllm_generate_batch_size and not args.algo.dynamic_filtering_enable:
        # As in the C3 paper, where rollout.batch_size is only the target of filtering.
        implied["rollout.batch_size"] = args.rollout.vllm_generate_batch_size
    if args.ds.lora.target_modules == ("all-linear",):
        implied["ds.lora.target_modules"] = "all-linear"
    if args.ds.lora.rank and "actor.adam.lr" not in chosen:
        implied["actor.adam.lr"] = LORA_RATE
    if args.ds.packing_samples or args.ds.ring_attn_size > 1:
        implied["ds.packing_samples"] = True
        implied["ds.attn_implementation"] = args.ds.attn_implementation or "flash_attention_2"
    if args.rollout.carry_after_tokens and "algo.advantage.is_correction_level" not in chosen:
        if args.actor.policy_loss_type == "gspo":
            raise FlagError(
                "rollout.carry_after_tokens",
                "GSPO would clip the responses that it corrects. Choose another loss, or set "
                "algo.advantage.is_correction_level: off to train on carried tokens as they are",
            )
        implied["algo.advantage.is_correction_level"] = "token"
    if args.algo.kl.use_loss and "algo.kl.estimator" not in chosen:
        implied["algo.kl.estimator"] = "k3"
    return _checked_by_upstream(updated(args, implied))


def _checked_by_upstream(args: Settings) -> Settings:
    """Upstream's own checks, with stand-ins for what placement and batch planning settle later."""
    stand_ins = {
        **dict.fromkeys(["actor.num_nodes", "rollout.micro_batch_size", "vllm.num_engines"], 1),
        "actor.num_gpus_per_node": 0,
        "rollout.n_samples_per_prompt": 2,
        "rollout.vllm_generate_batch_size": None,
        "reward.remote_url": "verifiers",
        "train.dynamic_batch_enable": False,
    }
    checked = upstream_namespace(args, stand_ins)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            validate_args(checked)
    except AssertionError as error:
        raise UsageError(str(error)) from None
    completed = {
        "actor.eps_clip_low_high": checked.actor.eps_clip_low_high,
        "algo.advantage.is_correction_threshold": checked.algo.advantage.is_correction_threshold,
    }
    return updated(args, completed)
