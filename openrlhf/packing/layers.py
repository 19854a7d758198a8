"""A decoder's own layers, run over a prefix tree.

Every weight is reached by calling the module that owns it. That is what LoRA, quantized layers and ZeRO-3's parameter
fetches hook into.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from openrlhf.packing.attention import TreeAttention
from openrlhf.packing.interface import our_attention, overridden, run_packed
from openrlhf.packing.norms import rms_norms
from openrlhf.packing.recurrence import TreeRecurrence, delta_rule_module
from openrlhf.packing.tree import PrefixTree

_CHECKPOINT = "_gradient_checkpointing_func"


def hidden_states(decoder: PreTrainedModel, tree: PrefixTree, wanted: Tensor) -> Tensor:
    """The final hidden state of each node in `wanted`, on whose device the work is done."""
    tokens, positions = (torch.from_numpy(array).to(wanted.device) for array in (tree.tokens, tree.positions))
    module = delta_rule_module(decoder)
    recurrence = module and TreeRecurrence(tree, module, wanted.device)

    @contextmanager
    def changes(part: nn.Module) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(our_attention(decoder))
            stack.enter_context(last_mlp_only_for(decoder, wanted))
            if recurrence:
                stack.enter_context(recurrence.installed())
            for norm in rms_norms(part):
                stack.enter_context(overridden(norm.module, "forward", norm.with_gradient))
            yield

    def checkpoint(
        usual: Callable[..., Tensor], layer: nn.Module, run: Callable[..., Tensor], *inputs: object
    ) -> Tensor:
        """The backward pass runs the layer again when this function has long returned."""
        return usual(changes(layer)(run), *inputs)

    with ExitStack() as stack:
        for layer in decoder.modules():
            if usual := vars(layer).get(_CHECKPOINT):
                stack.enter_context(overridden(layer, _CHECKPOINT, partial(checkpoint, usual, layer)))
        with changes(decoder):
            output = run_packed(decoder, tokens, positions, TreeAttention(tree, wanted.device))
    return output.last_hidden_state.squeeze(0).index_select(0, wanted)


def hidden_states_by_row(decoder: PreTrainedModel, tree: PrefixTree, wanted: Tensor) -> Tensor:
    """The same from the model's own attention, for layers that cannot follow a tree. Each path is a padded row."""
    width = max(map(len, tree.paths))
    tokens, slots = np.zeros((len(tree.paths), width), np.int64), np.zeros(len(tree.tokens), np.int64)
    for row, path in enumerate(tree.paths):
        tokens[row, : len(path)] = tree.tokens[path]
        slots[path] = row * width + np.arange(len(path))
    # Padding comes last, where no real token sees it, so it needs no mask.
    hidden = decoder(input_ids=torch.from_numpy(tokens).to(wanted.device), use_cache=False).last_hidden_state
    return hidden.flatten(0, 1).index_select(0, torch.from_numpy(slots).to(wanted.device)[wanted])


@contextmanager
def last_mlp_only_for(decoder: PreTrainedModel, wanted: Tensor) -> Iterator[None]:
    """After the last attention, nothing reads the other tokens."""
    mlp = getattr(getattr(decoder, "layers", [None])[-1], "mlp", None)
    if mlp is None:
        yield
        return

    def forward(hidden: Tensor) -> Tensor:
        outputs = type(mlp).forward(mlp, hidden.index_select(-2, wanted))
        return outputs.new_zeros(hidden.shape).index_copy_(-2, wanted, outputs)

    with overridden(mlp, "forward", forward):
        yield
