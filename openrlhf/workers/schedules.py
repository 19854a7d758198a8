"""Lays a model's learning-rate schedule over another number of updates."""

from __future__ import annotations

import math
import warnings

import torch
from torch.optim.lr_scheduler import LambdaLR
from transformers import get_scheduler

from openrlhf.settings.networks import Actor, Critic

_WITH_A_FLOOR = ("cosine_with_min_lr", "cosine_warmup_with_min_lr")


def set_length(scheduler: LambdaLR, model: Actor | Critic, updates: int, first_updates: int) -> None:
    """It keeps its place. The warm-up stays a share of `first_updates`, the length that the run began with."""
    curve = get_scheduler(
        model.lr_scheduler,
        torch.optim.SGD([torch.zeros(1)], lr=model.adam.lr),
        num_warmup_steps=math.ceil(first_updates * model.lr_warmup_ratio),
        num_training_steps=updates,
        scheduler_specific_kwargs={"min_lr_rate": model.min_lr_ratio} if model.lr_scheduler in _WITH_A_FLOOR else {},
    )
    scheduler.lr_lambdas = curve.lr_lambdas * len(scheduler.base_lrs)
    move_to(scheduler, scheduler.last_epoch)


def move_to(scheduler: LambdaLR, updates_done: int) -> None:
    scheduler.last_epoch = updates_done - 1
    with warnings.catch_warnings(action="ignore"):  # It would complain that the optimizer has not stepped.
        scheduler.step()
