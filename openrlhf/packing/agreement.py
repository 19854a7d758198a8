"""The comparison, at start-up, of a faster pass with the model's own."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from openrlhf.packing.tree import Integers

SHARED_TOKENS = 4
_TOLERANCE = {torch.float32: 1e-3, torch.float16: 0.1, torch.bfloat16: 0.2}
"""Rounding alone gave SmolLM2 a fifth of this or less."""
_MISFITS = (AttributeError, IndexError, RuntimeError, TypeError, ValueError)
"""What a layer raises when it is given a mask or a shape that it does not expect."""


def probe_rows(vocabulary: int) -> Integers:
    """Rows that share their first tokens. Where one row can see another, all but the first come out wrong."""
    rows = np.random.default_rng(0).integers(min(10, vocabulary // 2), min(1000, vocabulary), (4, SHARED_TOKENS + 3))
    rows[:, :SHARED_TOKENS] = rows[0, :SHARED_TOKENS]
    return rows


def disagreement(faster: Callable[[], Tensor], plain: Tensor, dtype: torch.dtype) -> str | None:
    """Why `faster` cannot stand in for the pass that gave `plain`, which has one vector for each of several tokens."""
    try:
        errors = (faster().float() - plain.float()).norm(dim=1)
    except torch.OutOfMemoryError:
        raise
    except _MISFITS as error:
        return f"the faster pass fails on it ({type(error).__name__}: {str(error).partition(chr(10))[0]})"
    # What all tokens have in common is often most of a vector, and would hide a difference. The median lets a
    # mixture's router decide a close call the other way.
    spread = (plain.float() - plain.float().mean(dim=0)).norm(dim=1)
    last_bit = torch.finfo(dtype).eps * plain.float().norm(dim=1).median()
    if errors.median() > _TOLERANCE[dtype] * spread.median() + last_bit:
        return f"the faster pass differs from its own by {errors.median() / spread.median():.1%}"
    return None
