"""Each family's own layers give its own results over a prefix tree and in the engine, or say why they cannot."""

import logging

import pytest
import torch
from transformers import AutoModelForCausalLM
from transformers.models.llama import modeling_llama

from openrlhf.engine.protocol import Request
from openrlhf.engine.transformers_engine import TransformersEngine
from openrlhf.packing import fastest_layout
from openrlhf.packing.norms import rms_norms
from support.decoding import drain, reference_log_probs
from support.families import FAMILIES, HYBRID, make_family
from support.packed_batches import assert_close, grouped_batch, load, outputs_and_gradients
from support.tiny_model import make_tiny_model

LONGROPE = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return {family: make_family(tmp_path_factory.mktemp(family), family) for family in FAMILIES}


def start_engine(path, caplog, **options):
    with caplog.at_level(logging.WARNING):
        return TransformersEngine(path, dtype=torch.float32, device="cpu", **options)


def assert_decodes_as_the_model(engine, path):
    """Over two turns, with prompts and answers on both sides of the window."""
    model, prompts = AutoModelForCausalLM.from_pretrained(path), [[9], list(range(9, 13)), list(range(9, 50))]
    for _ in range(2):
        requests = [Request(n, ids, 3, 12, seed=n, log_probs=True, keep_cache=True) for n, ids in enumerate(prompts)]
        completions = drain(engine, requests, per_collect=2)
        for (number, _), completion in completions.items():
            expected = reference_log_probs(model, prompts[number], completion.token_ids)
            assert completion.log_probs == pytest.approx(expected, abs=1e-4)
        prompts = [ids + completions[n, 0].token_ids + list(range(60, 67)) for n, ids in enumerate(prompts)]


@pytest.mark.parametrize("variant", ["policy", "critic", "lora with checkpointing"])
@pytest.mark.parametrize("family", FAMILIES)
def test_outputs_and_gradients_equal_the_plain_passs(paths, family, variant):
    if variant in ("policy", "critic"):
        model = load(paths[family], variant)
    else:
        last = "qkv_proj" if family == "phi3" else "v_proj"
        model = load(paths[family], "policy", lora_rank=4, target_modules=[last, "down_proj", "fc2"])
        model.gradient_checkpointing_enable()
    assert fastest_layout(model if variant == "critic" else model.model) == ("tree", None)
    assert all(module.training for module in model.modules())
    batch = grouped_batch(samples=2)
    plain = outputs_and_gradients(model, batch, packed=False, entropy=True)
    for by_row in (False, True) if family in HYBRID else (False,):
        assert_close(outputs_and_gradients(model, batch, packed=True, entropy=True, by_row=by_row), plain)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_engines_log_probs_are_the_models(paths, caplog, family):
    engine = start_engine(paths[family], caplog)
    assert ("through its own forward pass" in caplog.text) == (family in HYBRID)
    assert_decodes_as_the_model(engine, paths[family])


@pytest.mark.parametrize("family", FAMILIES)
def test_rounding_in_bf16_is_not_taken_for_a_difference(paths, family):
    assert fastest_layout(load(paths[family], "policy", param_dtype="bf16").model) == ("tree", None)


@pytest.mark.parametrize(("family", "offsets"), [("olmo2", {0}), ("gemma3_text", {1}), ("phi", set())])
def test_norms_are_recognised(paths, family, offsets):
    assert {norm.offset for norm in rms_norms(AutoModelForCausalLM.from_pretrained(paths[family]))} == offsets


def test_a_norm_that_only_has_the_name_is_left_alone():
    class CentredRMSNorm(modeling_llama.LlamaRMSNorm):
        def forward(self, states):
            return super().forward(states - states.mean(dim=-1, keepdim=True))

    assert not list(rms_norms(CentredRMSNorm(8)))


@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
def test_a_layer_that_mixes_tokens_outside_attention_is_found_at_the_start(tmp_path, monkeypatch, caplog, dtype):
    usual = modeling_llama.LlamaDecoderLayer.forward

    def forward(self, hidden, **options):
        return usual(self, hidden + torch.nn.functional.pad(hidden, (0, 0, 1, -1)).roll(1, -1).cumsum(1), **options)

    monkeypatch.setattr(modeling_llama.LlamaDecoderLayer, "forward", forward)
    path = make_tiny_model(tmp_path)
    layout, reason = fastest_layout(load(path, "policy", param_dtype=dtype).model)
    assert layout == "rows" and "differs from its own" in reason
    start_engine(path, caplog)
    assert "differs from its own" in caplog.text


@pytest.mark.parametrize(
    ("family", "options", "layout", "reason", "decodes_fast"),
    [
        ("gpt_oss", {"num_local_experts": 2, "num_experts_per_tok": 1}, "rows", "its attention takes s_aux", False),
        ("granite", {"logits_scaling": 4.0}, "plain", "its config sets logits_scaling", True),
        ("gemma2", {"final_logit_softcapping": None}, "rows", "it caps its attention scores", False),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}, "rows", "beyond 8192 tokens", False),
    ],
)
def test_other_models_fall_back_with_the_reason(tmp_path, caplog, family, options, layout, reason, decodes_fast):
    path = make_tiny_model(tmp_path, family, **options)
    chosen = fastest_layout(AutoModelForCausalLM.from_pretrained(path))
    assert chosen[0] == layout and reason in chosen[1]
    assert_decodes_as_the_model(start_engine(path, caplog), path)
    assert (reason not in caplog.text) == decodes_fast


def test_longrope_is_packed_while_no_row_reaches_its_long_factors(tmp_path, caplog):
    rope = {"rope_parameters": LONGROPE, "original_max_position_embeddings": 128}
    path = make_tiny_model(tmp_path, "phi3", writes_text=False, **rope)
    model = load(path, "policy")
    assert [fastest_layout(model.model, max_len)[0] for max_len in (128, 129)] == ["tree", "rows"]
    assert_close(*(outputs_and_gradients(model, grouped_batch(), packed) for packed in (True, False)))
    assert_decodes_as_the_model(start_engine(path, caplog, max_len=128), path)
    assert "own forward pass" not in caplog.text
