"""A critic that gives one number for a whole text, for plugins that value states or messages."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from transformers import PreTrainedTokenizerBase

from openrlhf.trainer.ppo_utils.batch_plan import make_row
from openrlhf.trainer.ppo_utils.experience import Experience
from openrlhf.trainer.worker_group import WorkerGroup
from openrlhf.workers.critic import CriticLoss


@dataclass(frozen=True)
class Example:
    token_ids: list[int]
    target: float
    anchor: float
    """For the `value` loss, the old value that clipping holds to; otherwise an offset added to the logit."""


class TextCritic:
    def __init__(self, workers: WorkerGroup, tokenizer: PreTrainedTokenizerBase, context: int | None = None) -> None:
        self.workers = workers
        self.tokenizer = tokenizer
        self.max_len = context - 1 if context else sys.maxsize
        """The longest text that its model can read."""

    def values(self, texts: Sequence[list[int]]) -> list[float]:
        rows = {tuple(token_ids): _row(token_ids) for token_ids in texts}
        self.workers.annotate(list(rows.values()), "values")
        return [float(rows[tuple(token_ids)].values[0, -1]) for token_ids in texts]

    def fit(self, batches: Sequence[Sequence[Example]], loss: CriticLoss) -> dict[str, float]:
        """One optimizer step a batch."""
        if not batches:
            return {}
        started = time.perf_counter()
        # Sorted, equal texts are neighbours and are computed once.
        ordered = [sorted(batch, key=lambda example: example.token_ids) for batch in batches]
        self.workers.send_plan([[_training_row(example) for example in batch] for batch in ordered])
        with self.workers.states_loaded():
            metrics: dict[str, float] = self.workers.run("fit", loss)[0]
        return metrics | {"timing/critic_train": time.perf_counter() - started}


def _row(token_ids: list[int]) -> Experience:
    """Upstream's critic values the state before each action, so one dummy action reads the text's last token."""
    return make_row(token_ids, token_ids[-1:])


def _training_row(example: Example) -> Experience:
    row = _row(example.token_ids)
    mask = row.action_mask.to(torch.float32)
    row.returns, row.values = mask * example.target, mask * example.anchor
    return row
