"""Log-probabilities and entropy from hidden states, one slice of the vocabulary at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

SLICE_LOGITS = {"cpu": 2**19, "cuda": 2**26, "meta": 2**26}
MIN_SLICE_WIDTH = 512
KEPT_LOGITS = 2**27
"""Up to this many logits are kept for the backward pass. More are computed again."""

_LOG2_E = math.log2(math.e)


def token_log_probs(
    hidden: Tensor,
    weight: Tensor,
    rows: Tensor,
    targets: Tensor,
    *,
    temperature: float,
    entropy: bool,
    bias: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    """For each `i`, in fp32: the log-probability of `targets[i]` after `hidden[rows[i]]`, and that row's entropy."""
    keep = torch.is_grad_enabled() and len(hidden) * len(weight) <= KEPT_LOGITS
    log_probs, entropies = _SlicedSoftmax.apply(hidden, weight, bias, rows, targets, temperature, entropy, keep)
    return log_probs, entropies[rows] if entropy else None


def _slices(hidden: Tensor, weight: Tensor, rows: Tensor, targets: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Each slice of the vocabulary, which targets fall in it, and their places among its flattened logits.

    The other targets get a valid place too. Picking them out would make the host wait for the GPU.
    """
    width = max(1, SLICE_LOGITS[hidden.device.type] // len(hidden) // MIN_SLICE_WIDTH) * MIN_SLICE_WIDTH
    homes, columns = targets // width, targets % width
    places = rows * width + columns
    for index, start in enumerate(range(0, len(weight), width)):
        if (rest := len(weight) - start) < width:
            places = rows * rest + columns.clamp(max=rest - 1)
        yield slice(start, start + width), homes == index, places


def _logits(hidden: Tensor, weight: Tensor, bias: Tensor | None, columns: slice) -> Tensor:
    return torch.nn.functional.linear(hidden, weight[columns], None if bias is None else bias[columns])


def _scores(logits: Tensor, scale: float, origin: Tensor) -> Tensor:
    """`logits * scale - origin` in fp32, in one pass over memory."""
    return torch.add(-origin[:, None], logits, alpha=scale)


class _SlicedSoftmax(torch.autograd.Function):
    """Slicing the vocabulary, not the rows, gives each row of the weight its gradient from a single product.

    Scores are in bits (logit * log2(e) / temperature), because exp2 costs a CPU much less than exp.
    """

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        rows: Tensor,
        targets: Tensor,
        temperature: float,
        entropy: bool,
        keep: bool,
    ) -> tuple[Tensor, Tensor]:
        scale = _LOG2_E / temperature
        chosen = hidden.new_full([len(targets)], torch.nan)
        kept, peaks, masses, moments = [], [], [], []
        for columns, inside, places in _slices(hidden, weight, rows, targets):
            logits = _logits(hidden, weight, bias, columns)
            if keep:
                kept.append(logits)
            chosen = torch.where(inside, logits.view(-1).index_select(0, places), chosen)
            peaks.append(logits.amax(dim=1).float() * scale)
            scores = _scores(logits, scale, peaks[-1])
            powers = scores.exp2() if entropy else scores.exp2_()
            masses.append(powers.sum(dim=1))
            if entropy:
                moments.append(powers.mul_(scores).sum(dim=1))

        peak, mass = torch.stack(peaks), torch.stack(masses)
        top = peak.amax(dim=0)
        total = top + (mass * (peak - top).exp2()).sum(dim=0).log2()
        entropy_bits = torch.zeros_like(total)
        if entropy:
            entropy_bits = -((peak - total).exp2() * (torch.stack(moments) + (peak - total) * mass)).sum(dim=0)

        ctx.save_for_backward(hidden, weight, bias, rows, targets, total, entropy_bits, *kept)
        ctx.temperature = temperature
        ctx.set_materialize_grads(False)
        return (chosen.float() * scale - total[rows]) / _LOG2_E, entropy_bits / _LOG2_E

    @staticmethod
    def backward(ctx: Any, log_prob_grad: Tensor | None, entropy_grad: Tensor | None) -> tuple[Tensor | None, ...]:
        hidden, weight, bias, rows, targets, total, entropy_bits, *kept = ctx.saved_tensors
        target_grad = total.new_zeros(len(rows)) if log_prob_grad is None else log_prob_grad / ctx.temperature
        row_grad = -torch.zeros_like(total).index_add_(0, rows, target_grad)[:, None]
        hidden_grad = torch.zeros_like(hidden, dtype=torch.float32)
        weight_grad = torch.empty_like(weight) if ctx.needs_input_grad[1] else None
        bias_grad = torch.empty_like(bias) if ctx.needs_input_grad[2] else None
        for index, (columns, inside, places) in enumerate(_slices(hidden, weight, rows, targets)):
            logits = kept[index] if kept else _logits(hidden, weight, bias, columns)
            bits = _scores(logits, _LOG2_E / ctx.temperature, total)
            factor = row_grad
            if entropy_grad is not None:
                factor = row_grad - entropy_grad[:, None] / (_LOG2_E * ctx.temperature) * (bits + entropy_bits[:, None])
            grad = bits.exp2_().mul_(factor)
            grad.view(-1).index_add_(0, places, target_grad * inside)
            if bias_grad is not None:
                bias_grad[columns] = grad.sum(dim=0)
            grad = grad.to(hidden.dtype)
            hidden_grad += grad @ weight[columns]
            if weight_grad is not None:
                torch.mm(grad.T, hidden, out=weight_grad[columns])
        return hidden_grad.to(hidden.dtype), weight_grad, bias_grad, None, None, None, None, None
