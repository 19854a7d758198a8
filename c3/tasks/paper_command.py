"""Reads a command line of the C3 paper's code as that code does, where its flags mean something else here.

Such a line is known by `--prompt_max_len` beside a team. Every line of the paper's has it, and OpenRLHF has no teams.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from c3.tasks.task import Task
from openrlhf.cli.train_ppo_ray_tooling import split_flags
from openrlhf.settings import Settings
from openrlhf.settings.values import from_flags

_PROMPTS_PER_STEP = 32
_CRITIC_PASSES = 8
_HABITS = {"rollout.drop_last": True, "c3.warmup_first": True}
"""What the paper's trainer does without being asked."""


def is_paper_command(task: Task, argv: Sequence[str]) -> bool:
    return task.roles_path is not None and "prompt_max_len" in _spellings(argv)


def as_the_paper_means(
    given: Mapping[str, object], stored: Mapping[str, object], argv: Sequence[str]
) -> dict[str, object]:
    """The `given` flags in our terms. What a task has `stored`, or a flag sets by our name, keeps our meaning."""
    spelled, flags = _spellings(argv), dict(given)
    args = from_flags({**stored, **given})
    defaults: dict[str, object] = dict(_HABITS)
    is_papers_batch = "rollout_batch_size" in spelled and "rollout.batch_size" not in spelled
    if is_papers_batch or "rollout.batch_size" not in {**stored, **given}:
        defaults["rollout.vllm_generate_batch_size"] = _PROMPTS_PER_STEP
    if is_papers_batch and args.algo.kl.target:
        flags.setdefault("c3.kl_batch_size", args.rollout.batch_size)
    if args.eval.every_ratio:
        defaults["ckpt.save_on_eval"] = True
    if args.c3.algorithm == "mappo" or (args.c3.algorithm == "auto" and args.rollout.n_samples_per_prompt == 1):
        defaults["c3.mappo_critic_passes"] = _CRITIC_PASSES
        if "critic_train_steps_per_iter" in spelled:
            flags.setdefault("c3.mappo_critic_passes", flags.pop("c3.q_updates"))
    if _ignores_packing(spelled):
        del flags["ds.packing_samples"]
    return {name: value for name, value in defaults.items() if name not in stored} | flags


def paper_notices(task: Task, argv: Sequence[str], args: Settings) -> list[str]:
    if not is_paper_command(task, argv):
        return []
    spelled, notices = _spellings(argv), []
    if "rollout_batch_size" in spelled and args.rollout.vllm_generate_batch_size:
        if not args.algo.dynamic_filtering_enable:
            notices.append(
                f"with --prompt_max_len, flags are read as in the C3 paper's code: a step has "
                f"{args.rollout.batch_size} prompts (--vllm_generate_batch_size), whatever --rollout_batch_size says"
            )
    if _ignores_packing(spelled):
        notices.append("--packing_samples is ignored: it only arranges memory, and a task packs its rows anyway")
    if "eval_temperature" in spelled and args.eval.temperature and args.eval.n_samples_per_prompt == 1:
        notices.append("--eval_temperature has no effect: with one answer to each prompt, evaluation is greedy")
    return notices


def _ignores_packing(spelled: set[str]) -> bool:
    """Upstream's packing needs a GPU and FlashAttention, and would replace the pass that shares prefixes."""
    return "packing_samples" in spelled and "ds.packing_samples" not in spelled


def _spellings(argv: Sequence[str]) -> set[str]:
    return {name for name, _ in split_flags(argv)}
