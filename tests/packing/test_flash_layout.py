"""CUDA's attention without a GPU: its layout under a reference kernel, and the real kernel's trace on meta tensors."""

from collections import Counter
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from peft import LoraConfig, get_peft_model
from torch.nn.functional import scaled_dot_product_attention
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoConfig, AutoModelForCausalLM

from openrlhf.engine.protocol import Request
from openrlhf.engine.transformers_engine import TransformersEngine
from openrlhf.packing import attention, flash
from openrlhf.packing.attention import TreeAttention
from openrlhf.packing.layers import hidden_states
from openrlhf.packing.logits import token_log_probs
from support.decoding import assert_same_samples, drain
from support.flash_reference import attention_results, grouped_tree, random_states, random_tree, reference_varlen_attn
from support.packed_batches import assert_close, grouped_batch, load, outputs_and_gradients
from support.tiny_model import make_tiny_model

CPU, META = torch.device("cpu"), torch.device("meta")


def use_reference_kernel(monkeypatch):
    """Sends the CPU down CUDA's path, and returns the list that gets the keys of each call."""
    keys = []

    def kernel(query, key, *arguments, **options):
        keys.append(key)
        return reference_varlen_attn(query, key, *arguments, **options)

    monkeypatch.setattr(attention, "flash_serves", lambda query, dropout: True)
    monkeypatch.setattr(flash, "varlen_attn", kernel)
    return keys


@pytest.mark.parametrize("keys_per_node", [0, flash.KEYS_PER_NODE, 100], ids=["call for each chain", "mixed", "kept"])
def test_random_trees_give_the_cpu_paths_outputs_and_gradients(monkeypatch, keys_per_node):
    trees = [random_tree(seed) for seed in range(60)]
    expected = [attention_results(TreeAttention(tree, CPU), random_states(tree)) for tree in trees]
    monkeypatch.setattr(flash, "KEYS_PER_NODE", keys_per_node)
    monkeypatch.setattr(flash, "MIN_KEYS_PER_CALL", 0)
    calls = use_reference_kernel(monkeypatch)
    for tree, results in zip(trees, expected, strict=True):
        assert_close(attention_results(TreeAttention(tree, CPU), random_states(tree)), results, 1e-5)
    assert len(calls) >= len(trees)


@pytest.mark.parametrize("path", ["kept masks", "masks made again", "dropout", "flash"])
def test_a_window_shows_each_node_its_nearest_ancestors(monkeypatch, path):
    monkeypatch.setitem(attention.BLOCK_NODES, "cpu", 5)
    monkeypatch.setattr(attention, "KEPT_MASK_WIDTH", 100 * (path == "kept masks"))
    dropout = 1e-12 * (path == "dropout")  # It takes the path of other devices, and drops nothing.
    if path == "flash":
        use_reference_kernel(monkeypatch)
    for seed in range(30):
        tree, window = random_tree(seed), 1 + seed % 7
        seen = torch.eye(len(tree.tokens), dtype=torch.bool)
        for node in range(len(seen)):
            seen[node, tree.ancestors(node)[::-1][: window - 1].copy()] = True

        def dense(*states, seen=seen):
            heads_first = (each.transpose(0, 1) for each in states)
            return scaled_dot_product_attention(*heads_first, seen, enable_gqa=True).transpose(0, 1).flatten(1)

        found = attention_results(
            partial(TreeAttention(tree, CPU), dropout=dropout, window=window), random_states(tree)
        )
        assert_close(found, attention_results(dense, random_states(tree)), 1e-5)


@pytest.mark.parametrize("checkpointing", [None, {"use_reentrant": False}, {"use_reentrant": True}])
def test_the_whole_pass_equals_upstreams(tmp_path, monkeypatch, checkpointing):
    model, batch = load(make_tiny_model(tmp_path, "qwen3"), "policy"), grouped_batch()
    expected = outputs_and_gradients(model, batch, packed=False)
    monkeypatch.setattr(flash, "MIN_KEYS_PER_CALL", 0)
    calls = use_reference_kernel(monkeypatch)
    if checkpointing:
        model.gradient_checkpointing_enable(checkpointing)
    assert_close(outputs_and_gradients(model, batch, packed=True), expected)
    assert calls


def test_the_engines_prefill_draws_the_same_samples(tmp_path, monkeypatch):
    engine = TransformersEngine(make_tiny_model(tmp_path, "qwen2"), dtype=torch.float32, device="cpu")
    requests = [Request(index, [*range(5, 20), *[30 + index] * 9], n=3, max_new_tokens=8, seed=1) for index in range(3)]
    expected = drain(engine, requests, per_collect=3)
    calls = use_reference_kernel(monkeypatch)
    assert_same_samples(drain(engine, requests, per_collect=3), expected)
    assert calls


def test_keys_are_not_copied_when_nothing_is_shared(monkeypatch):
    tree = grouped_tree(prompt=5, answer=9, samples=3, share=False)
    query, key, value, _ = random_states(tree)
    calls = use_reference_kernel(monkeypatch)
    TreeAttention(tree, CPU)(query, key, value)
    assert len(calls) == 1 and calls[0] is key


def test_a_prompts_gradient_is_not_rounded_after_every_answer(monkeypatch):
    tree = grouped_tree(prompt=1, answer=1, samples=600)
    use_reference_kernel(monkeypatch)
    zeros = torch.zeros(601, 1, 8, dtype=torch.bfloat16)
    results = attention_results(TreeAttention(tree, CPU), [zeros, zeros, zeros, zeros + 1])
    assert results["value"][0, 0, 0].item() == pytest.approx(1 + 600 / 2, rel=0.01)


class Trace(TorchDispatchMode):
    """Counts operators by name, and notes how many keys each call of the kernel got."""

    def __init__(self):
        super().__init__()
        self.counts, self.keys = Counter(), []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.counts[operator.overloadpacket.__name__] += 1
        if operator.overloadpacket.__name__ == "_varlen_attn":
            self.keys.append(len(args[1]))
        return operator(*args, **(kwargs or {}))


def meta_states(tree, dtype=torch.bfloat16, head_size=128):
    shapes = [(len(tree.tokens), heads, head_size) for heads in (12, 2, 2)]
    return [torch.empty(shape, dtype=dtype, device=META, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize(
    ("prompt", "answer", "samples", "recomputed"),
    [(100, 4000, 8, False), (2000, 2000, 8, False), (8000, 20, 64, True), (30000, 1, 16, True)],
)
def test_memory_is_linear_in_the_nodes_wherever_answers_split(prompt, answer, samples, recomputed):
    tree, saved = grouped_tree(prompt, answer, samples), []
    states = meta_states(tree)
    with Trace() as trace:
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor) or tensor, lambda kept: kept):
            output = TreeAttention(tree, META)(*states)
        calls = len(trace.keys)
        output.sum().backward()
    kept_keys = {id(tensor): len(tensor) for tensor in saved if tensor.shape[1:] == states[1].shape[1:]}
    assert 0 < sum(kept_keys.values()) <= 2 * flash.KEYS_PER_NODE * len(tree.tokens)
    assert max(trace.keys) <= max(flash.KEYS_PER_NODE * len(tree.tokens), flash.MIN_KEYS_PER_CALL)
    assert len(trace.keys) == (2 * calls if recomputed else 1)


@pytest.mark.parametrize(
    ("dtype", "head_size", "dropout", "served"),
    [
        (torch.bfloat16, 128, 0.0, True),
        (torch.float16, 64, 0.0, True),
        (torch.float32, 128, 0.0, False),
        (torch.bfloat16, 128, 0.1, False),
        (torch.bfloat16, 100, 0.0, False),
        (torch.bfloat16, 224, 0.0, False),
    ],
)
def test_blocks_take_over_where_flash_cannot_serve(dtype, head_size, dropout, served):
    tree = grouped_tree(prompt=5, answer=9, samples=3)
    with Trace() as trace:
        output = TreeAttention(tree, META)(*meta_states(tree, dtype, head_size), dropout)
    assert (output.shape, output.dtype, bool(trace.keys)) == ((32, 12 * head_size), dtype, served)


@pytest.mark.parametrize(("capability", "served"), [((7, 5), False), ((8, 0), True), ((9, 0), True)])
def test_cards_before_ampere_keep_the_blocks(monkeypatch, capability, served):
    monkeypatch.setattr(torch.backends.cuda, "is_flash_attention_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(flash, "_has_kernel", flash._has_kernel.__wrapped__)
    query = SimpleNamespace(shape=(9, 4, 64), dtype=torch.float16, is_meta=False, is_cuda=True, device="cuda:0")
    assert flash.flash_serves(query, 0.0) == served


@pytest.mark.parametrize(("lora", "checkpointing"), [(False, False), (True, True)])
def test_a_pass_of_real_size_traces_through_the_real_kernel(lora, checkpointing):
    """Meta tensors hold no values, so this also fails if the host ever reads one and so waits for the GPU."""
    shape = {"hidden_size": 1536, "intermediate_size": 8960, "num_attention_heads": 12, "num_key_value_heads": 2}
    config = AutoConfig.for_model("qwen2", vocab_size=151936, num_hidden_layers=3, **shape)
    with META:
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).train()
        if lora:
            get_peft_model(model, LoraConfig(r=8, target_modules="all-linear"))
    if checkpointing:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    tree, rows = grouped_tree(prompt=96, answer=2000, samples=8), torch.arange(16000, device=META)
    with Trace() as trace:
        hidden = hidden_states(model.model, tree, rows)
        log_probs, entropies = token_log_probs(hidden, model.lm_head.weight, rows, rows, temperature=0.7, entropy=True)
        (log_probs + entropies).sum().backward()
    assert trace.keys == [8 * 2096] * (6 if checkpointing else 3)
    assert trace.counts["_varlen_attn_backward"] == 3
    assert all(weight.grad.shape == weight.shape for weight in model.parameters() if weight.requires_grad)
