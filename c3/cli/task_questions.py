"""What `c3 eval`, `c3 diagnose` and `c3 probe` take from a task: its questions and its judge, as training has them."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from c3.data.question import Question
from c3.data.task_data import TaskData, load_task_data
from c3.rewards.pool import VerifierPool
from c3.rewards.scorer import Scorer
from c3.tasks.task import Task
from c3.training.job import adopt_reward_file
from c3.training.scoring import remote_scorer
from openrlhf.settings import Settings


def load_questions(task: Task, args: Settings, *, train: bool) -> TaskData:
    task = adopt_reward_file(task, args)
    data = load_task_data(
        task,
        prompt_dataset=args.data.prompt_dataset,
        eval_dataset=args.eval.dataset,
        train=train,
        agent_file=args.train.agent_func_path,
    )
    for warning in data.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    return data


@contextmanager
def open_scorer(args: Settings, questions: Sequence[Question]) -> Iterator[Scorer]:
    """The task's reward servers, or else workers on this machine, once they have shown that they can judge."""
    if remote := remote_scorer(args, questions):
        with closing(remote):
            yield remote
    else:
        with VerifierPool(args.reward.workers) as pool:
            pool.preflight({spec.key: spec for question in questions for spec in question.verifiers}.values())
            yield pool
