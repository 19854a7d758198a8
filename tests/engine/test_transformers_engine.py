import json
import logging
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from peft import LoraConfig, get_peft_model, inject_adapter_in_model
from transformers import AutoConfig, AutoModelForCausalLM

from openrlhf.engine import cache, decoder, fast_decoder
from openrlhf.engine.protocol import Request
from openrlhf.engine.stop_strings import through_first_stop
from openrlhf.engine.transformers_engine import TransformersEngine
from openrlhf.workers.export import save_merged
from openrlhf.workers.lora import unmerge
from support.decoding import assert_same_samples, drain, reference_log_probs
from support.tiny_model import make_tiny_model, make_tokenizer

ARCHITECTURES = ["llama", "qwen2", "qwen3"]
EOS = 2


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return {arch: make_tiny_model(tmp_path_factory.mktemp(arch), arch) for arch in ARCHITECTURES}


def load(path, fast=True, dtype=torch.float32):
    return TransformersEngine(path, dtype=dtype, device="cpu", fast=fast)


def mixed_requests(count, seed=0):
    rng = np.random.default_rng(seed)
    return [
        Request(
            id=index,
            prompt_ids=[5, 6, 7][: rng.integers(4)] + rng.integers(3, 259, rng.choice([1, 9, 80])).tolist(),
            n=int(rng.choice([1, 3, 11])),
            max_new_tokens=int(rng.choice([1, 6, 40])),
            temperature=float(rng.choice([0.7, 1.0])),
            seed=index,
            log_probs=True,
        )
        for index in range(count)
    ]


def assert_follows_model(model, requests, completions, tolerance=1e-4):
    assert sorted(completions) == [(request.id, index) for request in requests for index in range(request.n)]
    for request in requests:
        for index in range(request.n):
            completion = completions[request.id, index]
            tokens = completion.token_ids
            assert EOS not in tokens[:-1]
            assert completion.truncated == (tokens[-1] != EOS)
            assert len(tokens) == request.max_new_tokens or not completion.truncated
            expected = reference_log_probs(model, request.prompt_ids, tokens, request.temperature)
            assert completion.log_probs == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_requests_that_arrive_mid_decode_follow_the_model(paths, arch, fast):
    requests = mixed_requests(10)
    completions = drain(load(paths[arch], fast), requests, per_collect=2)
    assert_follows_model(AutoModelForCausalLM.from_pretrained(paths[arch]), requests, completions)


@pytest.mark.parametrize("window", [None, 5, 40])
def test_packs_of_unlike_lengths_follow_the_model_in_calls_of_their_own(tmp_path, monkeypatch, window):
    monkeypatch.setitem(cache.CALL_TOKENS, "cpu", 8)
    path, requests = make_tiny_model(tmp_path, "mistral", sliding_window=window), mixed_requests(6)
    completions = drain(load(path), requests, per_collect=2)
    assert_follows_model(AutoModelForCausalLM.from_pretrained(path), requests, completions)


def test_bf16_stays_near_the_model(paths):
    requests = mixed_requests(4)
    completions = drain(load(paths["qwen2"], dtype=torch.bfloat16), requests)
    assert_follows_model(AutoModelForCausalLM.from_pretrained(paths["qwen2"]), requests, completions, tolerance=0.3)


def test_decoding_without_onednn_follows_the_model(paths, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    requests = mixed_requests(4)
    completions = drain(load(paths["qwen2"]), requests)
    assert_follows_model(AutoModelForCausalLM.from_pretrained(paths["qwen2"]), requests, completions)


@pytest.fixture(scope="module")
def engines(paths):
    return load(paths["llama"]), load(paths["llama"], fast=False)


@settings(max_examples=10)
@given(seed=st.integers(0, 1000), per_collect=st.integers(1, 6))
def test_samples_depend_on_the_request_alone(engines, seed, per_collect):
    requests = mixed_requests(6, seed)
    fast, generic = engines
    assert_same_samples(drain(fast, requests[::-1], per_collect), drain(generic, requests))


def test_seeds_and_indices_give_different_samples(engines):
    requests = [Request(seed, [5, 6], n=8, max_new_tokens=8, seed=seed) for seed in (-1, 0, 1, 2**70 + 5)]
    samples = [tuple(completion.token_ids) for completion in drain(engines[0], requests).values()]
    long_enough = [tokens for tokens in samples if len(tokens) > 3]
    assert len(set(long_enough)) == len(long_enough) > 12


@pytest.mark.parametrize("fast", [True, False])
def test_tight_limits_change_no_sample(paths, engines, monkeypatch, fast):
    monkeypatch.setitem(decoder.MAX_ROWS, "cpu", 7)
    monkeypatch.setattr(decoder, "CPU_CACHE_BYTES", 100 * 256)
    monkeypatch.setitem(fast_decoder.PREFILL_TOKENS, "cpu", 12)
    requests = mixed_requests(10)
    completions = drain(load(paths["llama"], fast), requests)
    assert_same_samples(completions, drain(engines[0], requests))
    assert_follows_model(AutoModelForCausalLM.from_pretrained(paths["llama"]), requests, completions)


def test_the_same_calls_give_the_same_samples_to_the_last_bit(paths):
    requests = mixed_requests(8)
    used, fresh = load(paths["llama"], dtype=torch.bfloat16), load(paths["llama"], dtype=torch.bfloat16)
    drain(used, mixed_requests(12, seed=1))
    assert drain(used, requests, per_collect=2) == drain(fresh, requests, per_collect=2)


def test_a_long_queue_is_decoded_a_bounded_number_of_rows_at_a_time(engines):
    engine = engines[0]
    engine.submit([Request(index, [3 + index % 200], n=2, max_new_tokens=1) for index in range(1000)])
    sizes = [len(batch) for batch in iter(engine.collect, [])]
    assert sum(sizes) == 2000
    assert max(sizes) == decoder.MAX_ROWS["cpu"]


def test_a_late_request_does_not_wait_for_earlier_ones(engines):
    engine = engines[0]
    engine.submit([Request(0, [5, 6], n=16, max_new_tokens=50)])
    engine.collect()
    engine.submit([Request(1, [7], n=1, max_new_tokens=1)])
    assert 1 in [completion.request_id for completion in engine.collect()]
    assert drain(engine, [])


def test_greedy_decoding_equals_generate(paths, engines):
    model = AutoModelForCausalLM.from_pretrained(paths["llama"])
    expected = model.generate(torch.tensor([[9, 40, 41]]), do_sample=False, max_new_tokens=12)[0, 3:].tolist()
    completion = drain(engines[0], [Request(0, [9, 40, 41], 1, 12, temperature=0, top_k=3, log_probs=True)])[0, 0]
    assert completion.token_ids == expected
    assert completion.log_probs == pytest.approx(reference_log_probs(model, [9, 40, 41], expected), abs=1e-4)


def test_stops_on_the_generation_configs_tokens_as_well_as_the_tokenizers(paths, tmp_path):
    shutil.copytree(paths["llama"], tmp_path, dirs_exist_ok=True)
    letters = make_tokenizer().encode("abcdef")
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": letters}))
    completions = drain(load(tmp_path), [Request(0, [5], n=100, max_new_tokens=200)]).values()
    assert {completion.token_ids[-1] for completion in completions} == {EOS, *letters}
    assert all(completion.log_probs is None for completion in completions)


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_every_loaded_weight_takes_effect(paths, arch, fast):
    engine, model = load(paths[arch], fast), AutoModelForCausalLM.from_pretrained(paths[arch])
    tokens = list(range(40, 60))
    before = engine.prompt_log_probs(tokens)
    torch.manual_seed(0)
    for name, parameter in model.named_parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
        buffer = parameter.detach().clone()
        engine.load_weights([(name, buffer)])
        buffer.zero_()
        after = engine.prompt_log_probs(tokens)
        assert after == pytest.approx(reference_log_probs(model, tokens[:1], tokens[1:]), abs=1e-4), name
    assert after != pytest.approx(before, abs=0.1)
    requests = mixed_requests(2)
    assert_follows_model(model, requests, drain(engine, requests))
    assert load(paths[arch], fast).prompt_log_probs(tokens) == before


@pytest.mark.parametrize("fast", [True, False])
def test_freeing_memory_changes_no_sample(paths, fast):
    engine, requests = load(paths["llama"], fast), mixed_requests(6)
    expected = drain(engine, requests)
    engine.free_memory()
    engine.submit(requests)
    early = {(completion.request_id, completion.index): completion for completion in engine.collect()}
    assert len(early) < len(expected)
    engine.free_memory()
    assert early | drain(engine, []) == expected


def test_wrong_weights_are_refused(engines):
    with pytest.raises(ValueError, match="no parameter model.absent"):
        engines[0].load_weights([("model.absent", torch.zeros(1))])
    with pytest.raises(ValueError, match=r"model.norm.weight has shape \[32\], not \[1\]"):
        engines[0].load_weights([("model.norm.weight", torch.zeros(1))])


def test_diverged_weights_are_an_error_not_a_sample(paths):
    engine = load(paths["llama"])
    engine.load_weights([("model.norm.weight", torch.full((32,), torch.nan))])
    with pytest.raises(FloatingPointError, match="not finite"):
        drain(engine, mixed_requests(1))


@pytest.mark.parametrize(
    "change",
    [{"prompt_ids": []}, {"prompt_ids": [259]}, {"n": 0}, {"max_new_tokens": 0}, {"temperature": -1}, {"top_p": 0}],
)
def test_a_bad_request_is_refused_with_nothing_queued(engines, change):
    good = Request(0, [5], n=1, max_new_tokens=1)
    with pytest.raises(ValueError, match="request 1: "):
        engines[0].submit([good, replace(good, id=1, **change)])
    assert engines[0].collect() == []


@pytest.mark.parametrize(
    ("arch", "options", "reason"),
    [
        ("gpt2", {"num_attention_heads": 2}, None),
        ("bloom", {"num_attention_heads": 2}, "bloom does not use the attention interface"),
        ("mamba", {}, "it has layers of the kind linear_attention"),
    ],
)
def test_other_architectures_decode_with_a_logged_reason(tmp_path, caplog, arch, options, reason):
    torch.manual_seed(0)
    shape = {"vocab_size": 259, "hidden_size": 16, "num_hidden_layers": 2, "initializer_range": 0.3}
    config = AutoConfig.for_model(arch, bos_token_id=1, eos_token_id=EOS, **shape, **options)
    model = AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(tmp_path)
    make_tokenizer().save_pretrained(tmp_path)
    with caplog.at_level(logging.WARNING):
        engine = load(tmp_path)
    assert reason in caplog.text if reason else "own forward pass" not in caplog.text
    requests = [Request(size, list(range(9, 9 + size)), 2, 2 + size, log_probs=True) for size in (1, 3, 7)]
    assert_follows_model(model, requests, drain(engine, requests))


@pytest.mark.parametrize("fast", [True, False])
def test_ids_beyond_the_tokenizer_are_never_sampled(tmp_path, fast):
    known = len(make_tokenizer())
    engine = load(make_tiny_model(tmp_path, vocab_size=8 * known), fast)
    completions = drain(engine, [Request(0, [5, 6], n=32, max_new_tokens=10, temperature=50.0)])
    sampled = [token for completion in completions.values() for token in completion.token_ids]
    assert len(sampled) > 200 and known - 20 < max(sampled) < known


@pytest.mark.parametrize("fast", [True, False])
def test_a_stop_string_ends_a_sample_and_changes_nothing_before_it(paths, fast):
    engine, tokenizer = load(paths["llama"], fast), make_tokenizer()
    request = Request(0, [5, 6], n=16, max_new_tokens=30, seed=1)
    free = drain(engine, [request])
    texts = [tokenizer.decode(completion.token_ids) for completion in free.values()]
    stop = tuple(text[2:5] for text in texts if text[:6].isalnum() and len(text) > 6)[:3]
    stopped = drain(engine, [replace(request, stop=stop)])
    assert len(stop) == 3 and sum(stopped[key] != free[key] for key in free) >= 3
    for key, text in zip(free, texts, strict=True):
        assert tokenizer.decode(stopped[key].token_ids) == through_first_stop(text, stop)
        assert stopped[key].truncated == (free[key].truncated and not any(each in text for each in stop))


@pytest.mark.parametrize("fast", [True, False])
def test_an_adapter_is_decoded_beside_the_weights(paths, fast):
    adapt = partial(inject_adapter_in_model, LoraConfig(r=2, lora_alpha=4, target_modules="all-linear"))
    engine = TransformersEngine(paths["qwen2"], dtype=torch.float32, device="cpu", fast=fast, adapt=adapt)
    model = adapt(AutoModelForCausalLM.from_pretrained(paths["qwen2"]))
    for seed in range(2):
        torch.manual_seed(seed)
        adapter = [(name, weight.data.normal_(0, 0.1)) for name, weight in model.named_parameters() if "lora_" in name]
        engine.load_weights(adapter)
        assert_follows_model(model, mixed_requests(4), drain(engine, mixed_requests(4)))


def test_a_merged_model_in_16_bits_gets_its_small_update_back(paths, tmp_path):
    base = AutoModelForCausalLM.from_pretrained(paths["qwen2"], dtype=torch.bfloat16)
    adapted = get_peft_model(base, LoraConfig(r=2, target_modules="all-linear"), autocast_adapter_dtype=False)
    for name, weight in adapted.named_parameters():
        if "lora_B" in name:
            weight.data.fill_(1e-7)
    adapted.save_pretrained(tmp_path / "adapter")
    save_merged(str(paths["qwen2"]), torch.bfloat16, tmp_path)
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.bfloat16)
    unmerge(tmp_path / "adapter", loaded)
    torch.testing.assert_close(loaded.state_dict(), base.state_dict(), rtol=0, atol=1e-8)
