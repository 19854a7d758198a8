"""The flags that tasks add to the trainer's, under their own names and the C3 paper's."""

from __future__ import annotations

from argparse import ArgumentParser
from typing import Any

from openrlhf.cli.train_ppo_ray_tooling import json_mapping


def add_task_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("tasks").add_argument
    add("--task", "--c3_task", help="a task file, or the name of a packaged task such as demo")
    add("--data.overlong_prompts", choices=["drop", "error"], default="drop", help="prompts with no room to respond")
    add("--data.chat_template", "--chat_template", help="a file with the chat template to use instead of the model's")
    add(
        "--data.chat_template_kwargs", "--chat_template_kwargs", type=json_mapping, help="the chat template's arguments"
    )
    add("--rollout.stop", "--stop", nargs="+", help="strings that end a response, and stay in it")
    add(
        "--algo.mask_truncated", "--mask_truncated", action="store_true", help="leave cut-off responses out of the loss"
    )
    add(
        "--rollout.admission",
        choices=["auto", "repeatable", "free"],
        default="auto",
        help="when turns that waited for a tool join the batch: repeatable admits them in waves, so a seeded run "
        "repeats; free admits each at once; auto is repeatable for synchronous runs on a CPU",
    )
    add("--reward.workers", type=int, help="verifier processes (default: the cluster's cores, at most 32)")
    add("--reward.runtime_env", help="a YAML or JSON file with a Ray runtime environment for the verifiers")
    add("--reward.max_error_rate", type=float, default=0.25, help="save and stop beyond this share of error verdicts")
    add("--reward.patience", type=float, default=30, help="seconds to retry reward servers that are all down")
    add("--eval.only", "--eval_only", action="store_true", help="evaluate the initial model and exit")
    add("--eval.at_start", "--eval_at_start", action="store_true", default=True, help="evaluate at step 0 (default)")
    add("--eval.dump_path", "--eval_dump_path", help="the folder for evaluation answers (default: eval/ in the run)")
    add("--logger.rollout_steps", "--dump_rollouts_every", type=int, default=1, help="steps between saved rollouts")

    group = parser.add_argument_group("teams")

    def team(name: str, papers_name: str, help: str, **options: Any) -> None:
        group.add_argument(f"--c3.{name}", f"--{papers_name}", help=help, **options)

    algorithms = ["auto", "c3", "magrpo", "mappo"]
    team(
        "algorithm",
        "marl_algorithm",
        "auto: MAGRPO for a team, or MAPPO at a budget of 1",
        choices=algorithms,
        default="auto",
    )
    team(
        "policy_sharing",
        "policy_sharing_mode",
        "one model, or one a role",
        choices=["shared", "per_role"],
        default="shared",
    )
    team("models_by_role", "pretrain_by_role_json", 'JSON such as {"actor": "org/model"}, or a file of it')
    team("model_pattern", "pretrain_by_role_pattern", "a model name with {role} in it")
    team("share_thinking", "share_thinking", "teammates and critics read a role's thinking too", action="store_true")
    team("fanout", "c3_fanout", "alternatives a role, such as 2,4", metavar="LIST")
    variants = ["reward_only", "value_assisted", "value_only"]
    team("credit_variant", "c3_credit_variant", "how the Q critic enters", choices=variants, default="reward_only")
    team("va_alpha", "c3_va_alpha", "the share of Q in value_assisted's baseline", type=float, default=1.0)
    team("baseline_mode", "c3_baseline_mode", "the siblings' baseline", choices=["loo", "full_mean"], default="loo")
    team("no_replay", "c3_no_replay", "the ablation with independent episodes", action="store_true")
    team("q_model", "q_critic_pretrain", "the Q critic's model (default: the policy's)")
    team("q_lr", "q_critic_learning_rate", "the Q critic's learning rate", type=float, default=5e-5)
    team("q_batch_size", "q_critic_train_batch_size", "examples in a Q critic's update", type=int, default=512)
    team("q_loss", "c3_critic_loss_type", "the Q critic's loss", choices=["bce", "mse"], default="bce")
    team("q_max_len", "critic_ctx_limit", "the last tokens that the Q critic reads", type=int, default=2560)
    team("q_updates", "critic_train_steps_per_iter", "the Q critic's updates a step", type=int, default=8)
    team("critic_warmup_steps", "critic_warmup_steps", "first steps in which only a critic learns", type=int, default=0)
    team(
        "magrpo_baseline", "magrpo_baseline", "MAGRPO's baseline", choices=["group_mean", "rloo"], default="group_mean"
    )
    units = ["joint_action", "per_role"]
    team("magrpo_unit", "magrpo_adv_unit", "whose KL a MAGRPO return holds", choices=units, default="joint_action")
    scopes = ["global", "group", "group_role", "episode", "episode_role"]
    team("mappo_scope", "mappo_normalize_scope", "where MAPPO standardises", choices=scopes, default="global")
    team("mappo_max_len", "mappo_state_max_len", "the last tokens that MAPPO's critic reads", type=int, default=2560)
    team("mappo_no_token_normalize", "mappo_no_token_normalize", "do not divide by length", action="store_true")
