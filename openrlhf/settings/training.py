"""The settings of the loop, its checkpoints and its logs."""

from __future__ import annotations

import math
from typing import Literal

from openrlhf.settings.fields import COUNT, NO_TASK, NOT_NEGATIVE, Section, setting


class Train(Section, frozen=True):
    seed: int = setting(42, "seeds the order of prompts, sampling and updates", NOT_NEGATIVE, old="seed")
    num_episodes: int = setting(1, "passes over the prompts", COUNT, old="num_episodes train_epochs")
    earlier_lengths: tuple[str, ...] = setting(
        (),
        "through each STEP, the schedules are those of a run of LENGTH steps; c3 reproduce sets it for an extended run",
        metavar="STEP:LENGTH",
    )
    max_epochs: int = setting(1, "passes over each step's rows", COUNT, old="max_epochs")
    batch_size: int | None = setting(None, "rows in an update; unset, all of a step's", COUNT, old="train_batch_size")
    updates_per_step: int = setting(
        1, "updates that a step's prompts are divided among, unless batch_size is set; at most one per prompt", COUNT
    )
    micro_batch_size: int | None = setting(None, "the most rows in a pass", COUNT, old="micro_train_batch_size")
    max_tokens_per_gpu: int | None = setting(
        None, "the most tokens in a pass; unset, derived", COUNT, old="train_max_tokens_per_gpu"
    )
    dynamic_batch_enable: bool = setting(False, "size passes by tokens, as a task always does", old="use_dynamic_batch")
    async_enable: bool = setting(False, "generate the next steps during this one's update", old="async_train")
    async_queue_size: int = setting(1, "how many steps generation may run ahead", COUNT)
    colocate_all: bool | None = setting(
        None, "all models and engines share the same GPUs; unset, derived", old="colocate_all_models"
    )
    colocate_actor_ref: bool = setting(False, "the reference shares the policy's GPUs", old="colocate_actor_ref")
    enable_ema: bool = setting(False, "export a moving average of the weights", old="enable_ema")
    ema_beta: float = setting(0.992, "how much of the moving average an update keeps", old="ema_beta")
    model_dropout: bool = setting(False, "keep the dropout of the model's config on in updates")
    full_determinism_enable: bool = setting(False, "use only kernels that repeat exactly", old="full_determinism")
    agent_func_path: str | None = setting(None, "an OpenRLHF agent file that runs each episode", old="agent_func_path")

    colocate_critic_reward: bool = setting(
        False, "the reward model shares the critic's GPUs", old="colocate_critic_reward", refused=NO_TASK
    )
    partial_rollout_enable: bool = setting(False, "swap weights in the middle of async responses", refused=NO_TASK)


class Checkpoints(Section, frozen=True):
    save_steps: int = setting(50, "steps between checkpoints; -1 is never", old="save_steps")
    save_on_eval: bool = setting(False, "also save a checkpoint after each evaluation", alias="save_on_eval")
    max_num: int = setting(3, "how many checkpoints are kept", COUNT, old="max_ckpt_num")
    max_mem: float = setting(math.inf, "the gigabytes that checkpoints may fill", old="max_ckpt_mem")
    save_hf: bool = setting(False, "add a model that transformers loads to each checkpoint", old="save_hf_ckpt")
    best_metric_key: str = setting(
        "", "also keep the checkpoint that is best by this metric, such as eval/SUITE/accuracy; none stops that"
    )
    best_metric_mode: Literal["max", "min"] = setting("max", "whether the highest or the lowest value is best")
    load_enable: bool = setting(
        False, "resume from the newest checkpoint, as a task always does", old="load_checkpoint"
    )
    path: str = setting(
        "./ckpt/checkpoints_ppo_ray",
        "the folder for checkpoints; with a task, only the run folder",
        old="ckpt_path",
        in_files=False,
    )
    output_dir: str = setting(
        "./ckpt",
        "the folder for the trained model; with a task, a link to final/ beside it",
        old="save_path",
        in_files=False,
    )

    disable_ds: bool = setting(False, "leave DeepSpeed's state out of them", old="disable_ds_ckpt", refused=NO_TASK)


class Wandb(Section, frozen=True):
    enable: bool = setting(False, "log to W&B with the key in WANDB_API_KEY")
    key: str | None = setting(None, "log to W&B with this key; 0 turns W&B off", old="use_wandb", secret=True)
    org: str | None = setting(None, "the user or team that owns the project", old="wandb_org")
    project: str = setting("openrlhf_train_ppo", "the project that the run joins", old="wandb_project")
    group: str | None = setting(None, "the group that the run joins", old="wandb_group")
    run_name: str | None = setting(None, "the run's name; unset, its folder's", old="wandb_run_name")


class Logger(Section, frozen=True):
    logging_steps: int = setting(1, "steps between the points sent to W&B and TensorBoard", COUNT, old="logging_steps")
    rollout_steps: int = setting(
        1, "steps between saved rollouts; 0 is never", NOT_NEGATIVE, alias="dump_rollouts_every"
    )
    tensorboard_dir: str | None = setting(None, "write TensorBoard's events to this folder", old="use_tensorboard")
    wandb: Wandb = Wandb()
