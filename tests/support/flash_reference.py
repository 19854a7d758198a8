"""What torch's variable-length flash kernel computes, in plain torch, and random trees to try it on."""

import numpy as np
import torch

from openrlhf.packing.tree import build_tree


def reference_varlen_attn(query, key, value, cu_seq_q, cu_seq_k, max_q, max_k, *, window_size, enable_gqa=False):
    """Query `i` of a sequence sees key `j` if `j <= i + keys - queries`: the mask ends in the bottom right corner."""
    before, after = window_size
    assert after == 0
    assert cu_seq_q.dtype == cu_seq_k.dtype == torch.int32
    assert cu_seq_q[0] == cu_seq_k[0] == 0
    assert query.dtype == key.dtype == value.dtype
    assert query.stride(-1) == key.stride(-1) == value.stride(-1) == 1
    query_counts, key_counts = cu_seq_q.diff().tolist(), cu_seq_k.diff().tolist()
    assert max(query_counts) <= max_q and max(key_counts) <= max_k
    group = query.shape[1] // key.shape[1]
    key, value = (states.float().repeat_interleave(group, dim=1) for states in (key, value))
    outputs = []
    for q, k, v in zip(query.float().split(query_counts), key.split(key_counts), value.split(key_counts), strict=True):
        scores = torch.einsum("qhd,khd->hqk", q, k) / q.shape[-1] ** 0.5
        seen = torch.ones(len(q), len(k), dtype=torch.bool).tril(len(k) - len(q))
        if before >= 0:
            seen = seen.triu(len(k) - len(q) - before)
        outputs.append(torch.einsum("hqk,khd->qhd", scores.masked_fill(~seen, -torch.inf).softmax(dim=-1), v))
    return torch.cat(outputs).to(query.dtype)


def random_tree(seed, longest=12):
    """Each sequence continues some part of an earlier one: none of it, all of it, or anything between."""
    rng = np.random.default_rng(seed)
    sequences = [rng.integers(3, size=rng.integers(1, longest))]
    for _ in range(rng.integers(12)):
        earlier = sequences[rng.integers(len(sequences))]
        common = rng.choice([0, len(earlier), rng.integers(len(earlier))], p=[0.1, 0.3, 0.6])
        sequences.append(np.concatenate([earlier[:common], rng.integers(3, size=rng.integers(common == 0, longest))]))
    return build_tree(sequences, share=seed % 5 > 0)


def grouped_tree(prompt, answer, samples, share=True):
    """One prompt of `prompt` tokens, and answers that differ from their first token on."""
    return build_tree([np.array([0] * prompt + [1 + sample] * answer) for sample in range(samples)], share=share)


def random_states(tree, heads=4, key_heads=2, head_size=8):
    """Queries, keys, values and the output's gradient. All are exact in bf16 and, but for the tiniest, in fp16."""
    generator = torch.Generator().manual_seed(0)
    shapes = [(len(tree.tokens), count, head_size) for count in (heads, key_heads, key_heads, heads)]
    return [torch.randn(shape, generator=generator).bfloat16().float() for shape in shapes]


def attention_results(attend, states):
    inputs = [tensor.detach().requires_grad_() for tensor in states[:3]]
    output = attend(*inputs)
    gradients = torch.autograd.grad(output, inputs, states[3].flatten(1))
    return dict(zip(["output", "query", "key", "value"], [output.detach(), *gradients], strict=True))
