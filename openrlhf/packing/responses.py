"""Log-probabilities and values of a padded batch's actions, with each shared context computed once."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from openrlhf.packing.architectures import decoder_of
from openrlhf.packing.interface import overridden
from openrlhf.packing.layers import hidden_states, hidden_states_by_row
from openrlhf.packing.logits import token_log_probs
from openrlhf.packing.tree import build_tree
from openrlhf.packing.wrappers import call_through, transformers_model


def response_log_probs(
    model: nn.Module,
    sequences: Tensor,
    attention_mask: Tensor,
    action_mask: Tensor,
    *,
    temperature: float = 1.0,
    entropy: bool = False,
    share_prefix: bool = True,
    by_row: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """Each action's log-probability and, if asked, entropy: fp32, shaped like `action_mask`, 0 elsewhere.

    `model` is a causal language model, possibly inside PEFT and a DeepSpeed engine. `by_row` keeps its own attention.
    """
    batch = _PackedBatch(sequences, attention_mask, action_mask, share_prefix)
    inner = transformers_model(model)
    head, run = inner.get_output_embeddings(), hidden_states_by_row if by_row else hidden_states

    def sliced(hidden: Tensor) -> tuple[Tensor, Tensor | None]:
        rows, targets = batch.rows, batch.targets
        return token_log_probs(
            hidden, head.weight, rows, targets, temperature=temperature, entropy=entropy, bias=head.bias
        )

    def forward() -> tuple[Tensor, Tensor | None]:
        with overridden(head, "forward", sliced), _sparse_lookup(inner):
            log_probs, entropies = head(run(decoder_of(inner), batch.tree, batch.wanted))
        return batch.unpack(log_probs), None if entropies is None else batch.unpack(entropies)

    return call_through(model, forward)


def response_values(
    critic: nn.Module,
    sequences: Tensor,
    attention_mask: Tensor,
    action_mask: Tensor,
    *,
    share_prefix: bool = True,
    by_row: bool = False,
) -> Tensor:
    """The critic's value before each action: fp32, shaped like `action_mask`, 0 elsewhere."""
    batch = _PackedBatch(sequences, attention_mask, action_mask, share_prefix)
    inner = transformers_model(critic)
    run = hidden_states_by_row if by_row else hidden_states

    def forward() -> Tensor:
        values = getattr(inner, inner.value_head_prefix)(run(decoder_of(inner), batch.tree, batch.wanted))
        if inner.normalize_reward:
            values = (values - inner.mean) / inner.std
        return batch.unpack(values.float()[batch.rows, 0])

    return call_through(critic, forward)


def _sparse_lookup(model: PreTrainedModel) -> AbstractContextManager[None]:
    """A tied embedding adds its few rows to the head's dense gradient, without filling a second matrix of that size."""
    embedding = model.get_input_embeddings()
    is_tied = isinstance(embedding, nn.Embedding) and embedding.weight is model.get_output_embeddings().weight
    return overridden(embedding, "sparse", True) if is_tied and embedding.weight.is_cpu else nullcontext()


class _PackedBatch:
    """Action `i`, in row-major order, is the token `targets[i]` drawn at the node `wanted[rows[i]]`."""

    def __init__(self, sequences: Tensor, attention_mask: Tensor, action_mask: Tensor, share_prefix: bool) -> None:
        tokens, real = sequences.cpu().numpy().astype(np.int64), attention_mask.bool().cpu().numpy()
        # As upstream, a narrow action mask covers the last columns.
        offset = tokens.shape[1] - 1 - action_mask.shape[1]
        acts = np.pad(action_mask.bool().cpu().numpy(), ((0, 0), (offset, 1)))
        if (acts & ~real).any():
            raise ValueError("action_mask marks an action that follows a padding token")

        active = np.flatnonzero(acts.any(axis=1))
        places = [np.flatnonzero(acts[row, real[row]]) for row in active]
        contexts = [tokens[row, real[row]][: place[-1] + 1] for row, place in zip(active, places, strict=True)]
        if not contexts:
            # One token still goes through the model, so that this rank joins the others' collectives.
            contexts = [np.zeros(1, np.int64)]
        self.tree = build_tree(contexts, share=share_prefix)
        nodes = [path[place] for path, place in zip(self.tree.paths, places, strict=False)]
        wanted, rows = np.unique(np.concatenate(nodes or self.tree.paths), return_inverse=True)
        targets = tokens[:, 1:][acts[:, :-1]]

        self.wanted, self.rows, self.targets, self._slots = (
            torch.from_numpy(array).to(sequences.device)
            for array in (wanted, rows[: len(targets)], targets, np.flatnonzero(acts[:, offset:-1]))
        )
        self._shape = action_mask.shape

    def unpack(self, per_action: Tensor) -> Tensor:
        return per_action.new_zeros(self._shape.numel()).index_copy(0, self._slots, per_action).view(self._shape)
