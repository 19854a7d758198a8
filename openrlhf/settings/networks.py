"""The settings of the policy, the critic and the reference."""

from __future__ import annotations

from typing import Literal

from openrlhf.settings.fields import COUNT, NO_TASK, NOT_NEGATIVE, SHARE, Section, setting

Aggregation = Literal["token-mean", "seq-mean-token-mean", "seq-mean-token-sum", "seq-mean-token-sum-norm"]


class Ranks(Section, frozen=True):
    num_nodes: int | None = setting(None, "nodes that hold its ranks; unset, derived", COUNT, old="{model}_num_nodes")
    num_gpus_per_node: int | None = setting(
        None, "its ranks on each node; unset, derived", COUNT, old="{model}_num_gpus_per_node"
    )


class Adam(Section, frozen=True):
    betas: tuple[float, float] = setting((0.9, 0.95), "decay rates of Adam's two moments", old="adam_betas")
    eps: float = setting(1e-8, "what Adam adds to its denominator")
    weight_decay: float = setting(0.0, "decoupled decay of the weights", old="l2")


class ActorAdam(Adam, frozen=True):
    lr: float = setting(1e-6, "the peak learning rate; under LoRA, 1e-5", NOT_NEGATIVE, old="actor_learning_rate")


class CriticAdam(Adam, frozen=True):
    lr: float = setting(9e-6, "the peak learning rate", NOT_NEGATIVE, old="critic_learning_rate")


class Muon(Section, frozen=True):
    lr: float = setting(0.02, "the learning rate of the matrices, which Muon updates", NOT_NEGATIVE)
    momentum: float = setting(0.95, "the decay rate of Muon's momentum")
    ns_steps: int = setting(5, "iterations that orthogonalise an update; DeepSpeed may ignore it")
    nesterov: bool = setting(True, "look ahead along the momentum; DeepSpeed may ignore it", negation="no_nesterov")


class Trained(Ranks, frozen=True):
    optim: Literal["adam", "muon"] = setting("adam", "the optimizer; Muon leaves all but matrices to Adam")
    muon: Muon = Muon()
    lr_scheduler: str = setting("constant_with_warmup", "a schedule that transformers knows", old="lr_scheduler")
    lr_warmup_ratio: float = setting(0.0, "the share of updates in which the rate rises", SHARE, old="lr_warmup_ratio")
    min_lr_ratio: float = setting(0.1, "where a schedule with a floor ends, as a share of the peak")
    max_norm: float = setting(1.0, "longer gradients are scaled down to this norm", old="max_norm")


class Actor(Trained, frozen=True):
    model_name_or_path: str | None = setting(None, "the model to train: a Hub id or a folder", old="pretrain")
    adam: ActorAdam = ActorAdam()
    policy_loss_type: Literal["ppo", "gspo", "cispo", "rloo"] = setting(
        "ppo",
        "a clipped probability ratio for each token (ppo), their geometric mean (gspo) or product (rloo) over a "
        "response, or each as a weight without a gradient (cispo)",
        old="policy_loss_type",
    )
    loss_agg_mode: Aggregation = setting(
        "token-mean",
        "the loss is a mean over tokens, over responses' means, or over episodes' sums, which -norm divides by the "
        "length limit",
    )
    eps_clip: float = setting(0.2, "how far the probability ratio may move from 1", old="eps_clip")
    eps_clip_low_high: tuple[float, float] | None = setting(
        None, "how far down and how far up, in place of eps_clip", old="eps_clip_low_high"
    )
    dual_clip: float | None = setting(None, "the largest ratio under a negative advantage", old="dual_clip")
    entropy_coef: float | None = setting(
        None, "the weight of an entropy bonus; at 0 the entropy is just measured", old="entropy_loss_coef"
    )
    aux_loss_coef: float = setting(0.0, "the weight of the loss that evens out experts' load", old="aux_loss_coef")
    gradient_checkpointing_enable: bool | None = setting(
        None, "recompute activations to save memory; unset, derived", old="gradient_checkpointing"
    )
    gradient_checkpointing_reentrant: bool = setting(
        False, "recompute activations by torch's older, reentrant method", old="gradient_checkpointing_use_reentrant"
    )
    freeze_visual_encoder: bool = setting(False, "leave the image encoder untrained", refused=NO_TASK)

    @property
    def sums_tokens(self) -> bool:
        return self.loss_agg_mode.startswith("seq-mean-token-sum")


class Critic(Trained, frozen=True):
    model_name_or_path: str | None = setting(
        None, "the model that the critic starts from; unset, the policy's", old="critic_pretrain"
    )
    adam: CriticAdam = CriticAdam()
    value_clip: float = setting(0.5, "how far a value may move from its old estimate", old="value_clip")
    freezing_steps: int = setting(
        -1, "the policy waits for the critic through this step, counted from 0", old="freezing_actor_steps"
    )
    save_value_network: bool = setting(False, "export the critic beside the policy", old="save_value_network")


class Reference(Ranks, frozen=True):
    offload: bool = setting(False, "keep its weights in host memory, under ZeRO-3", old="ref_reward_offload")
