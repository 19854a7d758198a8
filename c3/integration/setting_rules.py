"""What the trainer's settings default to, and may be, when a task is given."""

from __future__ import annotations

import contextlib
import io
import math
from collections.abc import Callable, Set
from fnmatch import fnmatchcase
from typing import Any

from openrlhf.cli.train_ppo_ray_tooling import SAVINGS, FlagError
from openrlhf.cli.upstream_train_ppo_ray import validate_args
from openrlhf.utils.errors import UsageError
from openrlhf.utils.flag_values import nested

_DERIVED = (
    *(f"{model}.{count}" for model in ("actor", "ref", "critic") for count in ("num_nodes", "num_gpus_per_node")),
    "actor.gradient_checkpointing_enable",
    "train.colocate_all",
    "train.batch_size",
    "train.micro_batch_size",
    "train.max_tokens_per_gpu",
    "rollout.micro_batch_size",
    "vllm.enable_sleep",
    "vllm.gpu_memory_utilization",
    "ds.enable_sleep",
    "ds.param_dtype",
    "ds.attn_implementation",
    "logger.wandb.run_name",
)
TASK_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(_DERIVED),
    "algo.advantage.estimator": "group_norm",
    "algo.kl.init_coef": 0.0,
    "rollout.batch_size": 8,
    "rollout.n_samples_per_prompt": 8,
    "actor.lr_scheduler": "constant_with_warmup",
    "actor.lr_warmup_ratio": 0.0,
    "critic.lr_scheduler": "constant_with_warmup",
    "critic.lr_warmup_ratio": 0.0,
    "eval.n_samples_per_prompt": 1,
    "ckpt.save_steps": 50,
    "vllm.enable_prefix_caching": True,
}

FULL_TRAINING_RATE, LORA_RATE = 1e-6, 1e-5
"""Upstream's default for `actor.adam.lr`, and ours under LoRA, which learns best at about ten times the rate."""

_NO_TASK = "it works only without --task"
_REFUSED = {
    "data.input_key": "name the column under environment.columns",
    "data.label_key": "name the column under environment.columns",
    "data.input_template": "use environment.system_prompt or a role file",
    "data.prompt_probs": "give each train set a weight",
    "data.prompt_split": "give the train set a split",
    "eval.split": "give the eval suite a split",
    "data.max_samples": "give the train set a limit",
    "ckpt.path": "checkpoints go to checkpoints/ in --run_dir",
    "ckpt.output_dir": "the model goes to final/ in --run_dir",
    "reward.model_name_or_path": "rewards come from verifiers",
    **dict.fromkeys(["ckpt.disable_ds", "ckpt.best_metric_key", "ds.use_universal_ckpt", "use_ms"], _NO_TASK),
    **dict.fromkeys(["train.partial_rollout_enable", "train.colocate_critic_reward", "local_rank"], _NO_TASK),
    **dict.fromkeys(["reward.num_nodes", "reward.num_gpus_per_node", "reward.offload"], _NO_TASK),
    **dict.fromkeys(["data.image_key", "data.max_images_per_prompt", "actor.freeze_visual_encoder"], _NO_TASK),
    **dict.fromkeys(["data.dataloader_num_workers", "ds.load_in_4bit"], _NO_TASK),
}
_RANGES: list[tuple[str, Callable[[float], bool], str]] = [
    (
        "*batch_size *max_len *.num_* *parallel_size *tokens_per_gpu *max_new_tokens *n_samples_per_prompt max_steps "
        "train.max_epochs *queue_size reward.workers ckpt.max_num logger.logging_steps c3.q_updates ds.ring_attn_size "
        "vllm.max_num_*",
        lambda value: value >= 1,
        "at least 1",
    ),
    ("rollout.temperature", lambda value: 0 < value < math.inf, "above 0"),
    ("rollout.top_p", lambda value: 0 < value <= 1, "above 0 and at most 1"),
    ("reward.max_error_rate c3.va_alpha *warmup_ratio *.gamma *.lambd", lambda value: 0 <= value <= 1, "from 0 to 1"),
    ("ds.zero_stage", lambda value: value in range(4), "0, 1, 2 or 3"),
    (
        "*lr algo.kl.init_coef eval.temperature ds.lora.rank train.seed *rollout_steps *warmup_steps *sync_check_steps",
        lambda value: 0 <= value < math.inf,
        "0 or more",
    ),
]


def check_setting(name: str, value: Any) -> None:
    """Every setting takes effect or is refused."""
    if name in _REFUSED:
        raise FlagError(name, f"a task does not take this setting: {_REFUSED[name]}")
    if name == "data.apply_chat_template" and not value:
        raise FlagError(name, "a task always uses the model's chat template, if it has one")
    if name == "rollout.stop" and "" in (value or ()):
        raise FlagError(name, "a stop string cannot be empty")
    for patterns, holds, expected in _RANGES:
        applies = isinstance(value, int | float) and any(fnmatchcase(name, pattern) for pattern in patterns.split())
        if applies and not holds(value):
            raise FlagError(name, f"it must be {expected}, not {value}")


def complete(settings: dict[str, Any], chosen: Set[str]) -> dict[str, Any]:
    """Settle the settings that depend on others. `chosen` names those that the user gave."""
    settings = dict(settings)
    if (settings["rollout.max_new_tokens"] or 1) >= settings["data.max_len"]:
        raise FlagError("data.max_len", "it must leave room for a prompt beside rollout.max_new_tokens")
    if settings["speed.off"]:
        settings |= {f"speed.no_{saving}": True for saving in SAVINGS}
    if settings["plan_for"]:
        settings["dry_run"] = True
    if settings["eval.only"]:
        settings["max_steps"] = 0
    if settings["rollout.vllm_generate_batch_size"] and not settings["algo.dynamic_filtering_enable"]:
        # As in the C3 paper, where rollout.batch_size is only the target of filtering.
        settings["rollout.batch_size"] = settings["rollout.vllm_generate_batch_size"]
    if settings["ds.lora.target_modules"] == ["all-linear"]:
        settings["ds.lora.target_modules"] = "all-linear"
    if settings["ds.lora.rank"] and "actor.adam.lr" not in chosen:
        settings["actor.adam.lr"] = LORA_RATE
    if settings["train.enable_ema"] and settings["ds.lora.rank"]:
        raise FlagError("train.enable_ema", "upstream's moving average does not work with LoRA")
    if settings["ds.packing_samples"] or settings["ds.ring_attn_size"] > 1:
        settings["ds.packing_samples"] = True
        settings["ds.attn_implementation"] = settings["ds.attn_implementation"] or "flash_attention_2"
    if settings["algo.kl.use_loss"] and "algo.kl.estimator" not in chosen:
        settings["algo.kl.estimator"] = "k3"
    return settings | _checked_by_upstream(settings)


def _checked_by_upstream(settings: dict[str, Any]) -> dict[str, Any]:
    """Upstream's own checks, with stand-ins for what placement and batch planning settle later."""
    stand_ins = {
        **dict.fromkeys(["actor.num_nodes", "rollout.micro_batch_size", "vllm.num_engines"], 1),
        "actor.num_gpus_per_node": 0,
        "rollout.n_samples_per_prompt": 2,
        "rollout.vllm_generate_batch_size": None,
        "reward.remote_url": "verifiers",
        "train.dynamic_batch_enable": False,
        "algo.advantage.is_correction_threshold": list(settings["algo.advantage.is_correction_threshold"]),
    }
    args = nested(settings | stand_ins)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            validate_args(args)
    except AssertionError as error:
        raise UsageError(str(error)) from None
    return {
        "actor.eps_clip_low_high": list(args.actor.eps_clip_low_high),
        "algo.advantage.is_correction_threshold": args.algo.advantage.is_correction_threshold,
    }
