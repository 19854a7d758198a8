"""Seeds come from the step, the question and the path, never from the order in which samples arrive."""

from __future__ import annotations

from openrlhf.trainer.batch_feed import step_seed


def derive_seed(*parts: object) -> int:
    """A seed that every engine accepts, the same in every process."""
    return step_seed(*parts) >> 1
