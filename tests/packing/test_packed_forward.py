import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from peft import PromptTuningConfig, get_peft_model

from openrlhf.packing import attention, fastest_layout, logits, response_log_probs
from support.packed_batches import assert_close, grouped_batch, load, outputs, outputs_and_gradients, pad
from support.tiny_model import make_tiny_model

ARCHITECTURES = ["llama", "qwen2", "qwen3"]
LORA = {"lora_rank": 4, "target_modules": "all-linear"}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """Without the bias towards text, for the reason that `make_family` gives."""
    return {arch: make_tiny_model(tmp_path_factory.mktemp(arch), arch, writes_text=False) for arch in ARCHITECTURES}


@pytest.fixture(scope="module")
def policy(paths):
    return load(paths["llama"], "policy")


@pytest.fixture(autouse=True)
def several_vocabulary_slices(monkeypatch):
    monkeypatch.setitem(logits.SLICE_LOGITS, "cpu", 1)
    monkeypatch.setattr(logits, "MIN_SLICE_WIDTH", 50)


def assert_equals_plain(model, batch, **options):
    packed = outputs_and_gradients(model, batch, packed=True, **options)
    assert_close(packed, outputs_and_gradients(model, batch, packed=False, **options))


@pytest.mark.parametrize("adapter", [{}, LORA], ids=["full", "lora"])
@pytest.mark.parametrize(("kind", "entropy"), [("policy", False), ("policy", True), ("critic", False)])
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_outputs_and_gradients_equal_upstreams(paths, arch, kind, entropy, adapter):
    model = load(paths[arch], kind, **adapter)
    assert fastest_layout(model.model if kind == "policy" else model) == ("tree", None)
    assert_equals_plain(model, grouped_batch(), entropy=entropy)


@pytest.mark.parametrize("checkpointing", [None, {"use_reentrant": False}, {"use_reentrant": True}])
def test_recomputing_attention_logits_and_layers_changes_nothing(paths, monkeypatch, checkpointing):
    monkeypatch.setattr(attention, "KEPT_MASK_WIDTH", 0)
    monkeypatch.setattr(logits, "KEPT_LOGITS", 0)
    model = load(paths["qwen3"], "policy")
    if checkpointing:
        model.gradient_checkpointing_enable(checkpointing)
    assert_equals_plain(model, grouped_batch(), entropy=True)


def test_scaled_position_encoding(tmp_path):
    rope = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 2048}
    path = make_tiny_model(tmp_path, "qwen2", writes_text=False, rope_parameters=rope)
    assert_equals_plain(load(path, "policy"), grouped_batch())


TOKENS = st.sampled_from([3, 4, 258])
PAIRS = st.lists(st.tuples(st.lists(TOKENS, min_size=1, max_size=6), st.lists(TOKENS, max_size=6)), max_size=6)


@settings(max_examples=40)
@given(pairs=PAIRS, block=st.integers(1, 9), share_prefix=st.booleans())
def test_any_tree_equals_upstream(policy, pairs, block, share_prefix):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(attention.BLOCK_NODES, "cpu", block)
        assert_equals_plain(policy, pad([([3], [4]), *pairs]), share_prefix=share_prefix)


def test_left_padding_gaps_between_actions_and_a_narrow_action_mask(policy):
    sequences = torch.tensor([[0, 0, 5, 6, 7, 8, 9], [4, 5, 6, 7, 8, 9, 0]])
    actions = torch.tensor([[1, 1, 0, 1], [1, 0, 1, 0]]).bool()
    assert_equals_plain(policy, (sequences, (sequences != 0).long(), actions), entropy=True)


def test_an_action_after_padding_is_refused(policy):
    sequences = torch.tensor([[0, 5, 6]])
    with pytest.raises(ValueError, match="padding"):
        response_log_probs(policy.model, sequences, sequences != 0, torch.ones(1, 2))


def test_a_batch_without_actions_gives_every_parameter_a_zero_gradient(policy):
    results = outputs_and_gradients(policy, pad([([5, 6], [])]), packed=True, entropy=True)
    assert all(not tensor.any() for tensor in results.values())


def test_bf16_gradients_are_as_near_fp32_as_the_plain_paths(paths):
    batch = grouped_batch()
    exact = outputs_and_gradients(load(paths["qwen3"], "policy"), batch, packed=False)
    model = load(paths["qwen3"], "policy", param_dtype="bf16")

    def error(packed):
        results = outputs_and_gradients(model, batch, packed)
        return sum((results[name].float() - exact[name]).norm() / exact[name].norm() for name in exact)

    assert error(packed=True) < 1.5 * error(packed=False)


@pytest.mark.parametrize(("share_prefix", "nodes", "scored"), [(True, 10 + 3 * 2, 1 + 3 * 2), (False, 3 * 12, 3 * 3)])
def test_a_prompt_is_computed_once_and_skips_the_last_mlp(paths, share_prefix, nodes, scored):
    model, seen = load(paths["llama"], "policy"), []
    for layer in model.model.model.layers:
        layer.mlp.up_proj.register_forward_hook(lambda _, inputs, output: seen.append(output.shape[1]))
    batch = pad([(list(range(10, 20)), [first, 5, 6]) for first in (30, 31, 32)])
    outputs(model, batch, packed=True, share_prefix=share_prefix)
    assert seen == [nodes, scored]


def test_memory_kept_for_backward_is_linear_in_tokens(policy):
    def kept_bytes(length):
        storages = {}

        def record(tensor):
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(record, lambda tensor: tensor):
            outputs(policy, grouped_batch(prompt_lengths=[length]), packed=True)
        return sum(storages.values())

    assert kept_bytes(4400) < 4.1 * kept_bytes(1100)


def test_adapters_that_cannot_be_packed_say_why(paths):
    on_the_head = load(paths["qwen2"], "policy", lora_rank=2, target_modules=["lm_head"]).model
    assert "output layer" in fastest_layout(on_the_head)[1]
    config = PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    assert "virtual tokens" in fastest_layout(get_peft_model(load(paths["qwen2"], "policy").model, config))[1]
