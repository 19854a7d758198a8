"""Counts the bytes of every tensor that is alive while real code runs. It knows nothing of the estimate."""

import weakref
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import AutoModelForCausalLM

from openrlhf.packing.layers import hidden_states
from openrlhf.packing.logits import token_log_probs
from openrlhf.packing.tree import build_tree

META = torch.device("meta")


class LiveBytes(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.now = self.peak = 0
        self._storages = {}

    def count(self, tensors):
        for storage in (tensor.untyped_storage() for tensor in tensors if isinstance(tensor, torch.Tensor)):
            if id(storage) not in self._storages:
                self._storages[id(storage)] = weakref.finalize(storage, self._free, id(storage), storage.nbytes())
                self.now += storage.nbytes()
        self.peak = max(self.peak, self.now)

    def _free(self, key, size):
        del self._storages[key]
        self.now -= size

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.count(tree_leaves(result))
        return result


def traced_update(config, *, prompt, answer, answers, checkpointing, lora_rank):
    """The peak of a packed pass on meta tensors in bf16, with gradients and Adam's state in place, and then a step."""
    from openrlhf.workers.deepspeed_tuning import PIECE_ELEMENTS, _step

    with META:
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).train()
        if lora_rank:
            model.enable_input_require_grads()
            get_peft_model(model, LoraConfig(r=lora_rank, target_modules="all-linear"))
    model.to(torch.bfloat16)
    if checkpointing:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    for weight in trained:
        weight.grad = torch.zeros_like(weight)
    zero = _optimizer(trained)
    (master,), state = zero.optimizer.param_groups[0]["params"], zero.optimizer.state
    tree = build_tree([np.array([0] * prompt + [1 + index] * answer) for index in range(answers)])

    # A hybrid would otherwise read its mask, which has no values here.
    blind = mock.patch("transformers.masking_utils.is_tracing", lambda *_: True)
    with mock.patch.dict(PIECE_ELEMENTS, meta=PIECE_ELEMENTS["cuda"]), blind, LiveBytes() as live:
        live.count([*model.parameters(), *(weight.grad for weight in trained), master, *state[master].values()])
        rows = torch.arange(answers * answer, device=META)
        hidden = hidden_states(model.model, tree, rows + prompt)
        log_probs, _ = token_log_probs(hidden, model.lm_head.weight, rows, rows, temperature=0.7, entropy=False)
        del hidden
        log_probs.sum().backward()
        _step(zero)
    return live.peak


def _optimizer(trained):
    """DeepSpeed cannot start on meta tensors. This is what our step reads of it, with the state that Adam makes."""
    master = torch.cat([weight.detach().flatten() for weight in trained]).float()
    adam = torch.optim.AdamW([master])
    master.grad = torch.zeros_like(master)
    adam.step()
    master.grad = None
    return SimpleNamespace(
        optimizer=adam,
        round_robin_bit16_groups=[trained],
        # In DeepSpeed the parameters are views of this buffer, so it takes no memory of its own.
        bit16_groups_flat=[trained[0].new_empty(1).expand(len(master))],
        check_grad_overflow=False,
        clip_grad=1.0,
        _lazy_init_hp_params_optimizer_state=lambda: None,
    )
