"""What `c3 eval`, `c3 diagnose` and `c3 probe` take from a task: its questions and its judge, as training has them."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from c3.data.question import Question
from c3.data.task_data import TaskData, load_task_data
from c3.rewards.pool import VerifierPool
from c3.rewards.scorer import Scorer
from c3.tasks.reward_settings import RewardSettings
from c3.tasks.task import Task


def load_questions(task: Task, settings: RewardSettings, *, train: bool) -> TaskData:
    data = load_task_data(
        settings.applied_to(task),
        prompt_dataset=settings.prompt_dataset,
        eval_dataset=settings.eval_dataset,
        train=train,
        agent_file=settings.agent_file,
    )
    for warning in data.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    return data


@contextmanager
def open_scorer(settings: RewardSettings, questions: Sequence[Question]) -> Iterator[Scorer]:
    """The task's reward servers, or else workers on this machine, once they have shown that they can judge."""
    if remote := settings.remote_scorer(questions):
        with closing(remote):
            yield remote
    else:
        with VerifierPool(settings.workers) as pool:
            pool.preflight({spec.key: spec for question in questions for spec in question.verifiers}.values())
            yield pool
