"""Which of a task's prompts an epoch trains on."""

from __future__ import annotations

from c3.data.question import Question
from c3.data.task_data import TaskData
from openrlhf.settings import Settings


def epoch_prompts(data: TaskData, args: Settings, epoch: int) -> list[Question]:
    """`rollout.drop_last` spares an epoch that is shorter than one step."""
    prompts = data.epoch(epoch, args.train.seed, args.data.max_samples)
    size = args.rollout.vllm_generate_batch_size or args.rollout.batch_size
    return prompts[: len(prompts) // size * size or None] if args.rollout.drop_last else prompts


def unreached_sets(data: TaskData, args: Settings) -> list[str]:
    """A warning for each train set that lies wholly beyond `data.max_samples`."""
    most, before, warnings = args.data.max_samples, 0, []
    for name, rows in data.train.items() if data.mix.mode == "concat" else ():
        if before >= most:
            warnings.append(f"'{name}' is never trained on: data.max_samples keeps the first {most} rows of the sets")
        before += len(rows)
    return warnings
