"""Padded batches with shared prompts, and the same loss through upstream's forward pass and the packed one."""

import numpy as np
import torch

from openrlhf.models import Actor, get_llm_for_sequence_regression
from openrlhf.packing import response_log_probs, response_values

TEMPERATURE = 0.7


def pad(pairs):
    """(prompt, response) pairs as sequences, attention mask and action mask."""
    width = max(len(prompt) + len(response) for prompt, response in pairs)
    sequences = torch.zeros(len(pairs), width, dtype=torch.long)
    attention, actions = torch.zeros_like(sequences), torch.zeros_like(sequences, dtype=torch.bool)
    for row, (prompt, response) in enumerate(pairs):
        end = len(prompt) + len(response)
        sequences[row, :end] = torch.tensor(prompt + response)
        attention[row, :end] = 1
        actions[row, len(prompt) : end] = True
    return sequences, attention, actions[:, 1:]


def grouped_batch(seed=0, prompt_lengths=(3, 20, 90), samples=4):
    """Prompts share a beginning. Responses use few tokens, so they too begin alike, and some are empty or equal."""
    rng = np.random.default_rng(seed)
    prompts = [[1, 7, *rng.integers(3, 259, length).tolist()] for length in prompt_lengths]
    return pad([(prompt, rng.choice([9, 70, 258], rng.integers(9)).tolist()) for prompt in prompts * samples])


def load(path, kind, **options):
    """`kind` is "policy" or "critic". LoRA's second matrix starts at zero, which would hide the first's gradient."""
    torch.manual_seed(0)
    options = {"attn_implementation": "sdpa", "param_dtype": "fp32"} | options
    if kind == "critic":
        model = get_llm_for_sequence_regression(str(path), kind, normalize_reward=True, init_value_head=True, **options)
        model.mean.fill_(0.3)
        model.std.fill_(2.0)
    else:
        model = Actor(str(path), temperature=TEMPERATURE, **options)
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            parameter.data.normal_(std=0.05)
    return model.train()


def outputs(model, batch, packed, entropy=False, **options):
    """[log-probs], [log-probs, entropy] or [values]."""
    sequences, attention, actions = batch
    if not isinstance(model, Actor):
        if packed:
            return [response_values(model, *batch, **options)]
        return [model(sequences, actions, attention)]
    if packed:
        results = response_log_probs(model.model, *batch, temperature=TEMPERATURE, entropy=entropy, **options)
        return [result for result in results if result is not None]
    log_probs, output = model(sequences, actions, attention, return_output=True, return_entropy=entropy)
    return [log_probs, output.entropy[:, -actions.shape[1] :] * actions] if entropy else [log_probs]


def loss_of(results):
    """Weighs every position differently, so that no two errors cancel."""
    generator = torch.Generator().manual_seed(0)
    return sum((result * torch.randn(result.shape, generator=generator).to(result)).sum() for result in results)


def outputs_and_gradients(model, batch, packed, **options):
    model.zero_grad()
    results = outputs(model, batch, packed, **options)
    loss_of(results).backward()
    gradients = {name: parameter.grad for name, parameter in model.named_parameters() if parameter.requires_grad}
    return {f"output {index}": result.detach() for index, result in enumerate(results)} | gradients


def assert_close(actual, expected, tolerance=1e-4):
    """Each tensor's error, against its own size."""
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        error = (actual[name].cpu().float() - value.cpu().float()).norm()
        assert error <= tolerance * value.cpu().float().norm() + 1e-5, name
