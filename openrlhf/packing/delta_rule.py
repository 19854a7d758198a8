"""The gated delta rule of Qwen3.5's linear layers, for machines without the kernels of flash-linear-attention.

Each token decays the state S by exp(g), and then adds the outer product of its key k and u = beta * (v - k S). Within a
chunk the updates u solve one triangular system, which transformers' fallback solves row by row in Python.
"""

from __future__ import annotations

import torch
from torch import Tensor

_CHUNK = 64
_LEAST_LOG_DECAY = -40
"""A decay below this is taken as 0, since it would lead to subnormal numbers, on which a CPU is very slow."""


def gated_delta_rule(
    query: Tensor, key: Tensor, value: Tensor, *, g: Tensor, beta: Tensor, initial_state: Tensor
) -> tuple[Tensor, Tensor]:
    """The outputs and the last state. Inputs begin with [rows, tokens, heads]. Queries and keys are normalised here."""
    (rows, tokens, heads, size), dtype = key.shape, value.dtype
    chunks = -(-tokens // _CHUNK)
    width = -(-tokens // chunks)

    def chunked(inputs: Tensor) -> Tensor:
        """As [chunks, rows * heads, width, size]. Padding neither decays the state nor adds to it."""
        if padding := chunks * width - tokens:
            inputs = torch.nn.functional.pad(inputs, (0, 0, 0, 0, 0, padding))
        return inputs.unflatten(1, (chunks, width)).permute(1, 0, 3, 2, 4).contiguous().flatten(1, 2).float()

    query, key, value, g, beta = map(chunked, (query, key, value, g[..., None], beta[..., None]))
    query, key, g = query * (_inverse_norm(query) * size**-0.5), key * _inverse_norm(key), g.cumsum(dim=-2)
    identity = torch.eye(width, device=key.device)
    between, from_start, to_end = _decay((g - g.mT).tril()).tril(), _decay(g), _decay(g[..., -1:, :] - g)
    # The decay between two tokens is a ratio of one number for each, so it can be applied after the inversion.
    inverse = torch.linalg.solve_triangular(beta * (key @ key.mT), identity, upper=False, unitriangular=True)
    solver = inverse * between * beta.mT

    state = initial_state.flatten(0, 1)
    states, updates = [], []
    for keys, values, solve, start, end in zip(key, value, solver, from_start, to_end, strict=True):
        states.append(state)
        updates.append(solve @ torch.addcmul(values, start, keys @ state, value=-1))
        state = torch.baddbmm(state * start[:, -1:], keys.mT, updates[-1] * end)
    outputs = torch.addcmul((query @ key.mT * between) @ torch.stack(updates), from_start, query @ torch.stack(states))
    outputs = outputs.unflatten(1, (rows, heads)).permute(1, 0, 3, 2, 4).flatten(1, 2)
    return outputs[:, :tokens].to(dtype), state.unflatten(0, (rows, heads))


def _inverse_norm(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(dim=-1, keepdim=True) + 1e-6).rsqrt()


def _decay(log_decay: Tensor) -> Tensor:
    return torch.threshold(log_decay, _LEAST_LOG_DECAY, -torch.inf).exp()
