"""The command lines of the C3 paper's release 0.3.0, and a task like its own, which holds no trainer settings."""

import json

import yaml

from support.training import LETTERS, ROLES

SHARED = (
    "--policy_sharing_mode shared --actor_learning_rate 1e-6 --lr_scheduler cosine_with_min_lr --lr_warmup_ratio 0.03 "
    "--train_batch_size 256 --rollout_batch_size 128 --max_epochs 1 --eps_clip 0.2 --init_kl_coef 0.01 --kl_target 0.1 "
    "--kl_estimator k3 --prompt_max_len 2560 --temperature 0.7 --top_p 0.8 --top_k 20 --l2 0.0 --max_norm 1.0 "
    "--n_samples_per_prompt 8 --bf16 --eval_temperature 0.7"
)
FIVE_SEEDS = (
    "--micro_train_batch_size 64 --micro_rollout_batch_size 32 --train_epochs 5 --generate_max_len 512 "
    "--eval_every_ratio 0.05 --eval_n_samples_per_prompt 1 --use_kl_loss --packing_samples --use_dynamic_batch "
    "--train_max_tokens_per_gpu 32768 --rollout_max_tokens_per_gpu 32768"
)
LONG = (
    "--micro_train_batch_size 4 --micro_rollout_batch_size 8 --train_epochs 2 --max_samples 5000 "
    "--generate_max_len 2048 --eval_every_ratio 0.25 --eval_n_samples_per_prompt 4 --save_steps 250 --max_ckpt_num 3"
)
METHODS = {
    "c3": "--c3_credit_variant reward_only --c3_baseline_mode loo --c3_fanout {fanout}",
    "magrpo": "--magrpo_baseline group_mean --magrpo_adv_unit joint_action",
    "mappo": "--critic_pretrain jhu-clsp/mmBERT-base --critic_learning_rate 5e-5 --mappo_normalize_scope global "
    "--mappo_state_max_len 2560 --critic_warmup_steps 64",
}
WITH_FIVE_SEEDS = {
    "c3": "--advantage_estimator reinforce",
    "magrpo": "--magrpo_token_normalize",
    "mappo": "--critic_train_steps_per_iter 1",
}
WITH_LONG = {
    "c3": "",
    "magrpo": "--logprob_micro_batch_size 4",
    "mappo": "--critic_train_steps_per_iter 8 --logprob_micro_batch_size 4",
}
NINE = [(recipe, method) for recipe in ("main", "a3", "long") for method in METHODS]


def command(recipe, method, task, run_dir, model="Qwen/Qwen3-4B-Instruct-2507"):
    own = f"{LONG} {WITH_LONG[method]}" if recipe == "long" else f"{FIVE_SEEDS} {WITH_FIVE_SEEDS[method]}"
    flags = f"{SHARED} {METHODS[method].format(fanout='2,2,2' if recipe == 'a3' else '2,4')} {own}".split()
    first = ["--c3_task", task, "--marl_algorithm", method, "--pretrain", model, "--seed", 0]
    folders = ["--run_dir", run_dir, "--ckpt_path", run_dir, "--save_path", run_dir / "final_hf"]
    names = ["--run_id", "paper", "--wandb_run_name", "paper", "--use_wandb", 0]
    return list(map(str, [*first, *flags, *folders, *names]))


def write_paper_task(folder, recipe="main", rows=70, roles=None):
    """A random model gets no sum right, so a verifier of letters judges it."""
    (folder / "verifier.py").write_text(LETTERS)
    for name, numbers in (("train", range(rows)), ("test", (-1, -2))):
        lines = (json.dumps({"input": f"What is {n} + 1?", "answer": str(n + 1)}) + "\n" for n in numbers)
        (folder / f"{name}.jsonl").write_text("".join(lines))
    environment = {
        "env_name": "MathEnv",
        "reshuffle_each_epoch": True,
        "train_datasets": [{"name": "train", "path": "train.jsonl", "verifier": "verifier.py:letters"}],
        "eval_suites": [{"name": "test", "path": "test.jsonl"}],
    }
    roles = roles or ROLES / ("math_trio.json" if recipe == "a3" else "math_duo.json")
    (folder / "paper.yaml").write_text(yaml.safe_dump({"environment": environment, "mas": {"roles_path": str(roles)}}))
    return folder / "paper.yaml"
