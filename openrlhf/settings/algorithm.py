"""The settings of advantages, the KL term and teams."""

from __future__ import annotations

from typing import Literal

from openrlhf.settings.fields import COUNT, NOT_NEGATIVE, SHARE, Section, setting

Estimator = Literal["gae", "reinforce", "rloo", "reinforce_baseline", "group_norm", "dr_grpo", "flash_reinforce"]
Recipe = Literal["grpo", "dr_grpo", "dapo", "gspo", "cispo", "rloo", "reinforce_pp"]


class Advantage(Section, frozen=True):
    estimator: Estimator = setting(
        "group_norm", "how one agent's rewards become advantages; group_norm is GRPO", old="advantage_estimator"
    )
    gamma: float = setting(1.0, "the discount", SHARE, old="gamma")
    lambd: float = setting(1.0, "how far GAE trusts later rewards over the critic", SHARE, old="lambd")
    no_std_norm: bool = setting(False, "centre advantages, but leave their scale", old="no_advantage_std_norm")
    std_scope: Literal["group", "batch"] = setting(
        "group", "whose rewards give the deviation that group_norm divides by: a prompt's, or the whole step's"
    )
    normalize_each_reward: bool = setting(
        False, "normalise each reward in its group before the weighted sum, as GDPO does", alias="gdpo"
    )
    is_correction_level: Literal["off", "token", "seq"] = setting(
        "off", "correct for the gap between the engine's and the trainer's log-probs, by token or by response"
    )
    is_correction_mode: Literal["mask", "clip"] = setting(
        "mask", "whether what lies beyond the threshold is left out, or has its weight capped"
    )
    is_correction_gating: Literal["ratio", "binary_kl", "tv"] = setting(
        "ratio", "the measure of the engine's gap that the threshold applies to"
    )
    is_correction_threshold: tuple[float, ...] = setting(
        (0.5, 5.0), "the lowest and highest accepted measure, or just the highest", old="vllm_is_truncated_threshold"
    )


class KL(Section, frozen=True):
    init_coef: float = setting(
        0.0, "the weight of the KL from the initial model; at 0 no reference loads", NOT_NEGATIVE, old="init_kl_coef"
    )
    use_loss: bool = setting(False, "add the KL to the loss, instead of taking it from rewards", old="use_kl_loss")
    estimator: Literal["k1", "k2", "k3"] = setting(
        "k1", "how the KL is estimated; under use_loss, k3", old="kl_estimator"
    )
    unbiased_gradient: bool = setting(False, "give the KL in the loss its exact gradient, whatever the estimator")
    agg_like_policy: bool = setting(False, "average the KL in the loss as the policy's loss is, not over all tokens")
    target: float | None = setting(None, "adapt the weight until the KL is this", old="kl_target")
    horizon: int = setting(10000, "the rows over which the weight adapts", old="kl_horizon")


class Algo(Section, frozen=True):
    advantage: Advantage = Advantage()
    kl: KL = KL()
    mask_truncated: bool = setting(False, "leave cut-off responses out of the loss", alias="mask_truncated")
    dynamic_filtering_enable: bool = setting(
        False, "replace prompts whose mean score is outside the range", old="dynamic_filtering"
    )
    dynamic_filtering_range: tuple[float, float] = setting(
        (0.0, 1.0), "a kept prompt's mean score lies strictly between these", old="dynamic_filtering_reward_range"
    )


class Teams(Section, frozen=True):
    algorithm: Literal["auto", "c3", "magrpo", "mappo"] = setting(
        "auto", "auto is MAGRPO for a team, or MAPPO at a budget of 1", alias="marl_algorithm"
    )
    policy_sharing: Literal["shared", "per_role"] = setting(
        "shared", "one model, or one per role", alias="policy_sharing_mode"
    )
    models_by_role: str | None = setting(
        None, 'JSON such as {"actor": "org/model"}, or a file of it', alias="pretrain_by_role_json"
    )
    model_pattern: str | None = setting(None, "a model name with {role} in it", alias="pretrain_by_role_pattern")
    share_thinking: bool = setting(False, "teammates and critics read a role's thinking too", alias="share_thinking")
    fanout: str | None = setting(
        None,
        "alternatives per role, such as 2,4; auto follows pooled credit's measurements",
        alias="c3_fanout",
        metavar="LIST",
    )
    credit_variant: Literal["reward_only", "value_assisted", "value_only", "pooled"] = setting(
        "reward_only",
        "the baseline: siblings, a Q critic, or pooled over siblings, question and batch",
        alias="c3_credit_variant",
    )
    va_alpha: float = setting(1.0, "the share of Q in value_assisted's baseline", SHARE, alias="c3_va_alpha")
    baseline_mode: Literal["loo", "full_mean"] = setting("loo", "the siblings' baseline", alias="c3_baseline_mode")
    no_replay: bool = setting(False, "the ablation with independent episodes", alias="c3_no_replay")
    q_model: str | None = setting(None, "the Q critic's model; unset, the policy's", alias="q_critic_pretrain")
    q_lr: float = setting(5e-5, "the Q critic's learning rate", NOT_NEGATIVE, alias="q_critic_learning_rate")
    q_batch_size: int = setting(512, "examples in a Q critic's update", COUNT, alias="q_critic_train_batch_size")
    q_loss: Literal["bce", "mse"] = setting("bce", "the Q critic's loss", alias="c3_critic_loss_type")
    q_max_len: int = setting(2560, "the last tokens that the Q critic reads", COUNT, alias="critic_ctx_limit")
    q_updates: int = setting(8, "the Q critic's updates per step", COUNT, alias="critic_train_steps_per_iter")
    critic_warmup_steps: int = setting(
        0, "first steps in which only a critic learns", NOT_NEGATIVE, alias="critic_warmup_steps"
    )
    warmup_first: bool = setting(False, "the critic's warm-up comes before step 1, and uses up no steps or prompts")
    kl_batch_size: int | None = setting(
        None, "algo.kl.target adapts as fast as if a step had this many prompts, and no shared messages", COUNT
    )
    magrpo_baseline: Literal["group_mean", "rloo"] = setting("group_mean", "MAGRPO's baseline", alias="magrpo_baseline")
    magrpo_unit: Literal["joint_action", "per_role"] = setting(
        "joint_action", "whose KL a MAGRPO return holds", alias="magrpo_adv_unit"
    )
    magrpo_token_normalize: bool = setting(
        False, "standardise once more, over the step's response tokens", alias="magrpo_token_normalize"
    )
    mappo_critic_passes: int = setting(1, "passes of MAPPO's critic for each of train.max_epochs", COUNT)
    mappo_scope: Literal["global", "group", "group_role", "episode", "episode_role"] = setting(
        "global", "where MAPPO standardises", alias="mappo_normalize_scope"
    )
    mappo_max_len: int = setting(2560, "the last tokens that MAPPO's critic reads", COUNT, alias="mappo_state_max_len")
    mappo_no_token_normalize: bool = setting(False, "do not divide by length", alias="mappo_no_token_normalize")
