"""Turns that extend each other share the transformers engine's keys and values."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM

from openrlhf.engine import decoder, fast_decoder, prefill
from openrlhf.engine.prefix_cache import PrefixCache, matched_tokens
from openrlhf.engine.protocol import Request
from openrlhf.engine.transformers_engine import TransformersEngine
from support.decoding import assert_same_samples, drain, reference_log_probs
from support.tiny_model import make_tiny_model

TOKEN_BYTES = 256
PROMPT = list(range(10, 50))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("model"), "qwen3")


@pytest.fixture(scope="module")
def model(path):
    return AutoModelForCausalLM.from_pretrained(path)


def load(path, dtype=torch.float32, fast=True):
    return TransformersEngine(path, dtype=dtype, device="cpu", fast=fast)


def turn(prompt, number=0, n=1, keep_cache=True):
    return Request(number, prompt, n, max_new_tokens=8, seed=number, log_probs=True, keep_cache=keep_cache)


def prefilled(engine, *prompts):
    """How many tokens go through the model before these prompts' first tokens are drawn."""
    counts = []
    embedding = engine._decoder._model.get_input_embeddings()
    with embedding.register_forward_hook(lambda _, tokens, __: counts.append(tokens[0].numel())):
        drain(engine, [replace(turn(each, n, keep_cache=False), max_new_tokens=1) for n, each in enumerate(prompts)])
    return sum(counts)


def play(engine, seed, per_collect=None, after_turn=lambda: None):
    """Three turns of branching episodes. Some histories are rewritten, and some get no observation."""
    rng, played = np.random.default_rng(seed), []
    prompts = [PROMPT[: rng.integers(41)] + rng.integers(3, 259, rng.integers(1, 30)).tolist() for _ in range(3)]
    for _ in range(3):
        requests = [turn(prompt, len(played) + n, n=int(rng.integers(1, 4))) for n, prompt in enumerate(prompts)]
        completions = drain(engine, requests, per_collect)
        after_turn()
        prompts = []
        for request in requests:
            for index in range(request.n):
                played.append((request, completion := completions[request.id, index]))
                history = (request.prompt_ids + completion.token_ids)[: rng.choice([None, None, -1, -2, -9])]
                prompts.append(history + rng.integers(3, 259, rng.choice([0, 1, 12])).tolist() or [5])
    return played


def assert_follows(model, played, tolerance=1e-4):
    for request, completion in played:
        expected = reference_log_probs(model, request.prompt_ids, completion.token_ids)
        assert completion.log_probs == pytest.approx(expected, abs=tolerance)


def test_only_new_tokens_are_prefilled(path):
    engine = load(path)
    samples = [completion.token_ids for completion in drain(engine, [turn(PROMPT, n=4)]).values()]
    # A sample's last token was never given to the model.
    assert prefilled(engine, *(PROMPT + sample + [7, 8, 9] for sample in samples)) == 4 * (1 + 3)
    assert prefilled(engine, PROMPT[:30] + [7, 8, 9]) == 3
    assert prefilled(engine, PROMPT[:30] + [7, 8, 9], PROMPT[:30] + [7, 8, 6], [5, 6]) == 3 + 1 + 2
    assert prefilled(engine, PROMPT) == 1
    assert prefilled(engine, PROMPT[:3] + [7]) == 4


def test_nothing_is_kept_unless_it_is_asked_for(path):
    engine = load(path)
    drain(engine, [turn(PROMPT, keep_cache=False)])
    assert prefilled(engine, PROMPT) == len(PROMPT)


@pytest.mark.parametrize("drop", ["free_memory", "drop_prefixes", "load_weights"])
def test_a_dropped_cache_is_not_refilled_by_samples_in_progress(path, drop):
    engine = load(path)
    engine.submit([turn(PROMPT, n=16)])
    assert len(engine.collect()) < 16
    getattr(engine, drop)(*[[]] * (drop == "load_weights"))
    drain(engine, [])
    assert prefilled(engine, PROMPT) == len(PROMPT)


@pytest.fixture(scope="module")
def engines(path):
    return load(path), load(path)


@settings(max_examples=5)
@given(seed=st.integers(0, 1000), per_collect=st.none() | st.integers(1, 3))
def test_cached_turns_equal_a_cold_engines(engines, model, seed, per_collect):
    warm, cold = engines
    played = play(warm, seed, per_collect)
    assert_follows(model, played)
    expected = drain(cold, list({each.id: replace(each, keep_cache=False) for each, _ in played}.values()))
    assert_same_samples({(request.id, each.index): each for request, each in played}, expected)


@pytest.mark.parametrize(("dtype", "fast", "tolerance"), [(torch.bfloat16, True, 0.3), (torch.float32, False, 1e-4)])
def test_bf16_and_the_models_own_forward_pass_serve_turns_too(path, model, dtype, fast, tolerance):
    assert_follows(model, play(load(path, dtype, fast), 0), tolerance)


def test_a_small_budget_is_kept_and_changes_no_log_prob(path, model, monkeypatch):
    budget = 400
    monkeypatch.setattr(decoder, "CPU_CACHE_BYTES", budget * TOKEN_BYTES)
    monkeypatch.setitem(fast_decoder.PREFILL_TOKENS, "cpu", 12)
    monkeypatch.setattr(prefill, "QUERY_BLOCK", 5)
    engine, held = load(path), []
    packs, prefixes = engine._decoder._cache, engine._decoder._prefixes
    drain(engine, [turn([number] * 80, number, keep_cache=False) for number in range(4)])
    assert packs._owners.size > budget * 0.9
    assert_follows(model, play(engine, 1, after_turn=lambda: held.append((prefixes.tokens, packs._owners.size))))
    assert budget * 0.4 < max(cached for cached, _ in held) <= budget / 2
    # A pack's length is rounded up to 16.
    assert max(map(sum, held)) <= budget + 2 * 16


def test_after_dropping_prefixes_an_engine_repeats_a_fresh_one_to_the_last_bit(path, monkeypatch):
    monkeypatch.setattr(decoder, "CPU_CACHE_BYTES", 600 * TOKEN_BYTES)
    used, fresh = load(path), load(path)
    play(used, 2)
    used.drop_prefixes()
    assert play(used, 3, per_collect=2) == play(fresh, 3, per_collect=2)


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=8), max_size=12), st.integers(1, 20))
def test_the_tree_returns_what_was_put_in_and_holds_no_more_than_its_capacity(sequences, capacity):
    def states(tokens):
        """One number for each prefix."""
        return torch.tensor([[hash(tuple(tokens[: end + 1])) for end in range(len(tokens))]])

    cache = PrefixCache(capacity)
    for count, tokens in enumerate(sequences, 1):
        cache.add(np.array(tokens), lambda start, stop, tokens=tokens: states(tokens)[:, start:stop])
        assert matched_tokens(cache.match(np.array(tokens))) == min(len(tokens), capacity)
        held = set()
        for earlier in sequences[:count]:
            found = [each for segment, n in cache.match(np.array(earlier)) for each in segment.states[0, :n].tolist()]
            assert found == states(earlier)[0, : len(found)].tolist()
            held.update(found)
        assert len(held) == cache.tokens <= capacity
        distinct = {each for earlier in sequences[:count] for each in states(earlier)[0].tolist()}
        assert held == distinct or len(distinct) > capacity
