import pytest
import torch

from openrlhf.engine.protocol import Request
from openrlhf.engine.transformers_engine import TransformersEngine
from openrlhf.packing import attention, flash, logits
from openrlhf.packing.attention import TreeAttention
from support.decoding import assert_same_samples, drain
from support.flash_reference import attention_results, grouped_tree, random_states, random_tree
from support.packed_batches import assert_close, grouped_batch, load, outputs_and_gradients
from support.tiny_model import make_tiny_model

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]

CUDA = "cuda"


@pytest.fixture(scope="module", params=["llama", "qwen2", "qwen3"])
def path(request, tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp(request.param), request.param)


@pytest.mark.parametrize("fast", [True, False])
def test_the_engine_draws_the_same_samples(path, fast):
    settings = [{}, {"temperature": 0}, {"temperature": 0.7, "top_k": 20}, {"top_p": 0.8}]
    requests = [
        Request(index, list(range(5, 8 + 20 * index)), n=5, max_new_tokens=20, seed=index, **setting)
        for index, setting in enumerate(settings)
    ]
    cpu, cuda = (TransformersEngine(path, dtype=torch.float32, device=name, fast=fast) for name in ("cpu", CUDA))
    for engine in (cpu, cuda):
        engine.load_weights([("model.layers.0.self_attn.k_proj.weight", torch.linspace(-0.2, 0.2, 512).view(16, 32))])
    assert_same_samples(drain(cuda, requests, per_collect=1), drain(cpu, requests, per_collect=1))
    tokens = list(range(40, 70))
    assert cuda.prompt_log_probs(tokens) == pytest.approx(cpu.prompt_log_probs(tokens), abs=1e-3)


@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 0.2)])
@pytest.mark.parametrize("kind", ["policy", "critic"])
def test_packed_outputs_and_gradients_are_the_same(path, monkeypatch, kind, dtype, tolerance, recompute):
    monkeypatch.setitem(attention.BLOCK_NODES, "cuda", 50)
    if recompute:
        monkeypatch.setattr(attention, "KEPT_KEYS_PER_NODE", 0)
        monkeypatch.setattr(flash, "KEYS_PER_NODE", 0)
        monkeypatch.setattr(logits, "KEPT_LOGITS", 0)
    batch = grouped_batch()
    expected = outputs_and_gradients(load(path, kind), batch, packed=True, entropy=True)
    model, on_device = load(path, kind).to(CUDA, dtype), [tensor.to(CUDA) for tensor in batch]
    assert_close(outputs_and_gradients(model, on_device, packed=True, entropy=True), expected, tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 2e-2), (torch.float16, 3e-3)])
@pytest.mark.parametrize(("heads", "key_heads", "head_size"), [(12, 2, 128), (4, 4, 64)])
def test_the_flash_kernel_gives_the_cpus_attention(dtype, tolerance, heads, key_heads, head_size):
    """Chains end inside and at the edges of the kernel's tiles, and the last tree needs several calls."""
    trees = [random_tree(seed, longest=300) for seed in range(8)]
    trees += [grouped_tree(128, 256, 4), grouped_tree(1, 1, 3), grouped_tree(1000, 1, 70)]
    for tree in trees:
        states = random_states(tree, heads, key_heads, head_size)
        on_device = [tensor.to(CUDA, dtype) for tensor in states]
        assert flash.flash_serves(on_device[0], 0.0), "this card has no flash kernel"
        expected = attention_results(TreeAttention(tree, torch.device("cpu")), states)
        assert_close(attention_results(TreeAttention(tree, torch.device(CUDA)), on_device), expected, tolerance)
