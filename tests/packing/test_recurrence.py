"""Linear layers over a prefix tree, with states that last long enough for a wrong one to show."""

import numpy as np
import pytest
import torch
from transformers.models.qwen3_5 import modeling_qwen3_5

from openrlhf.packing import recurrence
from openrlhf.packing.delta_rule import gated_delta_rule
from support.families import make_family
from support.packed_batches import assert_close, load, loss_of, outputs, outputs_and_gradients, pad


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return make_family(tmp_path_factory.mktemp("hybrid"), "qwen3_5_text")


def slow_to_forget(path):
    """A new model's state fades within a few tokens, and its convolution is close to 0."""
    model = load(path, "policy")
    layer = model.model.model.layers[0].linear_attn
    layer.A_log.data = torch.linspace(-7, 1, len(layer.A_log))
    layer.conv1d.weight.data.normal_()
    return model


def branching_batch(seed):
    """Each row leaves an earlier one anywhere: at its start, within the convolution's window, or at its end."""
    rng, rows = np.random.default_rng(seed), [[]]
    for _ in range(10):
        earlier = rows[rng.integers(len(rows))]
        kept = earlier[: rng.choice([0, 1, 2, rng.integers(len(earlier) + 1), len(earlier), len(earlier)])]
        rows.append(kept + rng.integers(3, 259, rng.choice([0, 1, 2, 5, 7, 70, 140]) + 2 * (len(kept) < 2)).tolist())
    return pad([(row[:1], row[1:]) for row in rows[1:]])


@pytest.mark.parametrize(("tokens", "decay"), [(1, 0.1), (7, 30), (64, 0.01), (65, 1), (700, 0.01)])
def test_the_delta_rule_equals_its_definition_token_by_token(tokens, decay):
    torch.manual_seed(tokens)
    start = (2, tokens, 3)
    inputs = {
        "query": torch.randn(*start, 8),
        "key": torch.randn(*start, 8) + 1,
        "value": torch.randn(*start, 5),
        "g": -decay * torch.rand(start),
        "beta": 2 * torch.rand(start),
        "initial_state": torch.randn(2, 3, 8, 5),
    }

    def run(rule, **options):
        leaves = {name: tensor.clone().requires_grad_() for name, tensor in inputs.items()}
        results = rule(**leaves, **options)
        loss_of(results).backward()
        return dict(enumerate(results)) | {name: leaf.grad for name, leaf in leaves.items()}

    definition = modeling_qwen3_5.torch_recurrent_gated_delta_rule
    assert_close(run(gated_delta_rule), run(definition, output_final_state=True, use_qk_l2norm_in_kernel=True))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("options", [{}, {"share_prefix": False}, {"by_row": True}], ids=["tree", "unshared", "rows"])
def test_any_tree_gives_the_plain_passs_outputs_and_gradients(path, options, seed):
    model, batch = slow_to_forget(path), branching_batch(seed)
    assert_close(outputs_and_gradients(model, batch, True, **options), outputs_and_gradients(model, batch, False))


def test_the_models_own_rule_is_used_where_it_has_kernels(path, monkeypatch):
    """Transformers' function takes the same arguments with and without them."""
    monkeypatch.setattr(recurrence, "is_flash_linear_attention_available", lambda: True)
    monkeypatch.delattr(recurrence, "gated_delta_rule")
    model, batch = slow_to_forget(path), branching_batch(0)
    assert_close(outputs_and_gradients(model, batch, True), outputs_and_gradients(model, batch, False))


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpointed_layer_follows_its_own_tree_after_another_pass(path, reentrant):
    model, batch = slow_to_forget(path), branching_batch(0)
    expected = outputs_and_gradients(model, batch, False)
    model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    model.zero_grad()
    results = outputs(model, batch, True)
    outputs(model, branching_batch(1), True)
    loss_of(results).backward()
    assert_close({"output 0": results[0]} | {name: weight.grad for name, weight in model.named_parameters()}, expected)
