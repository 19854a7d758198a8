"""The engine, the packed pass and the flash kernel on CUDA, each beside the CPU's results in fp32."""

import pytest
import torch

from openrlhf.engine.protocol import Request
from openrlhf.engine.transformers_engine import TransformersEngine
from openrlhf.packing import attention, flash, logits
from openrlhf.packing.attention import TreeAttention
from support.decoding import assert_same_samples, drain
from support.families import make_family
from support.flash_reference import attention_results, grouped_tree, random_states, random_tree, reference_varlen_attn
from support.packed_batches import assert_close, grouped_batch, load, outputs_and_gradients
from support.tiny_model import make_tiny_model

pytestmark = pytest.mark.gpu

CPU = torch.device("cpu")


@pytest.fixture(scope="module", params=["llama", "qwen2", "qwen3"])
def path(request, tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp(request.param), request.param)


@pytest.fixture(autouse=True)
def reference_kernel_on_the_cpu(device, monkeypatch):
    """The toy run takes CUDA's path in 16 bits too."""
    if device == "cpu":
        monkeypatch.setattr(attention, "flash_serves", lambda query, dropout: query.dtype != torch.float32)
        monkeypatch.setattr(flash, "varlen_attn", reference_varlen_attn)


def flash_results(tree, states, device, dtype):
    on_device = [tensor.to(device, dtype) for tensor in states]
    if device == "cuda" and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("cards before Ampere have no flash kernel")
    assert attention.flash_serves(on_device[0], 0.0)
    return attention_results(TreeAttention(tree, torch.device(device)), on_device)


@pytest.mark.parametrize("fast", [True, False])
def test_the_engine_draws_the_same_samples(device, path, fast):
    settings = [{}, {"temperature": 0}, {"temperature": 0.7, "top_k": 20}, {"top_p": 0.8}]
    requests = [
        Request(index, list(range(5, 8 + 20 * index)), n=5, max_new_tokens=20, seed=index, **setting)
        for index, setting in enumerate(settings)
    ]
    expected = TransformersEngine(path, dtype=torch.float32, device="cpu", fast=not fast)
    actual = TransformersEngine(path, dtype=torch.float32, device=device, fast=fast)
    for engine in (expected, actual):
        engine.load_weights([("model.layers.0.self_attn.k_proj.weight", torch.linspace(-0.2, 0.2, 512).view(16, 32))])
    assert_same_samples(drain(actual, requests, per_collect=1), drain(expected, requests, per_collect=1))
    tokens = list(range(40, 70))
    assert actual.prompt_log_probs(tokens) == pytest.approx(expected.prompt_log_probs(tokens), abs=1e-3)


@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 0.2)])
@pytest.mark.parametrize("kind", ["policy", "critic"])
def test_packed_outputs_and_gradients_are_the_same(device, path, monkeypatch, kind, dtype, tolerance, recompute):
    batch = grouped_batch()
    expected = outputs_and_gradients(load(path, kind), batch, packed=True, entropy=True)
    monkeypatch.setitem(attention.BLOCK_NODES, device, 50)
    if recompute:
        monkeypatch.setattr(attention, "KEPT_MASK_WIDTH", 0)
        monkeypatch.setattr(flash, "KEYS_PER_NODE", 0)
        monkeypatch.setattr(logits, "KEPT_LOGITS", 0)
    model, on_device = load(path, kind).to(device, dtype), [tensor.to(device) for tensor in batch]
    assert_close(outputs_and_gradients(model, on_device, packed=True, entropy=True), expected, tolerance)


def test_a_hybrids_outputs_and_gradients_are_the_same(device, tmp_path):
    path, batch = make_family(tmp_path, "qwen3_5_text"), grouped_batch()
    expected = outputs_and_gradients(load(path, "policy"), batch, packed=False)
    model, on_device = load(path, "policy").to(device, torch.bfloat16), [tensor.to(device) for tensor in batch]
    assert_close(outputs_and_gradients(model, on_device, packed=True), expected, 0.2)


def test_the_flash_kernel_aligns_its_causal_mask_to_the_last_key(device):
    """With equal scores and a value of its own for each node, a query's output shows which nodes it saw."""
    tree = grouped_tree(prompt=20, answer=11, samples=4)
    nodes = torch.arange(len(tree.tokens))
    zeros, values = torch.zeros(64, 1, 64), torch.eye(64)[:, None]
    seen = flash_results(tree, [zeros, zeros, values, zeros], device, torch.bfloat16)["output"].cpu() > 0
    assert seen.equal((nodes <= nodes[:, None]) & (nodes[:, None] < torch.from_numpy(tree.ends)))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 2e-2), (torch.float16, 3e-3)])
@pytest.mark.parametrize(("heads", "key_heads", "head_size"), [(12, 2, 128), (4, 4, 64)])
def test_the_flash_kernel_gives_the_cpus_attention(device, dtype, tolerance, heads, key_heads, head_size):
    """Chains end inside and at the edges of the kernel's tiles. The last tree's second call has only lone queries."""
    trees = [grouped_tree(1, 1, 3), random_tree(1), *(random_tree(seed, longest=300) for seed in range(8))]
    trees += [grouped_tree(128, 256, 4), grouped_tree(1000, 1, 35)]
    for tree in trees if device == "cuda" else trees[:2]:
        states = random_states(tree, heads, key_heads, head_size)
        expected = attention_results(TreeAttention(tree, CPU), states)
        assert_close(flash_results(tree, states, device, dtype), expected, tolerance)
