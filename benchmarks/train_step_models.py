"""The models of `train_step.py` that are not used as they are published.

A scripted model keeps the published layers, and so their cost. Its embeddings and head are rewritten so that each token
is drawn from a set that the token before it names. Both trainers then get the same lengths and the same calls.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from train_step_workloads import ANSWER_LENGTHS, FAMILIES, QUERY_WORDS
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerBase

_WORDS_IN_A_SET = 16
_MARGIN = 30.0
"""By this much, a scripted token's logit exceeds the others."""
_SHAPE = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "head_dim": 64,
    "tie_word_embeddings": True,
}

Tokens = tuple[int, ...]


def make_model(kind: str, published: str, folder: Path) -> None:
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(published)
    if kind in FAMILIES:
        ids = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("bos", "eos", "pad")}
        config = AutoConfig.for_model(kind, vocab_size=len(tokenizer), **ids, **_SHAPE, **FAMILIES[kind])
        AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    else:
        _save_scripted(published, {"reasoning": _reasoning, "turns": _tool_calls}[kind](tokenizer), folder)
    tokenizer.save_pretrained(folder)


def _reasoning(tokenizer: PreTrainedTokenizerBase) -> dict[Tokens, list[Tokens]]:
    """The words count down to the end token. A prompt's last word names the range in which the count starts."""
    cues = {cue: tokenizer.encode(f" {cue}")[-1] for cue in ANSWER_LENGTHS}
    longest = max(lengths.stop for lengths in ANSWER_LENGTHS.values())
    left = [(tokenizer.eos_token_id,), *_word_sets(tokenizer, longest, without=list(cues.values()))]
    tokenizer.chat_template += "{{ ' ' + messages[-1]['content'].split()[-1] if add_generation_prompt }}"
    starts = {(cues[cue],): [left[length - 1] for length in lengths] for cue, lengths in ANSWER_LENGTHS.items()}
    return {later: [earlier] for earlier, later in zip(left, left[1:], strict=False)} | starts


def _tool_calls(tokenizer: PreTrainedTokenizerBase) -> dict[Tokens, list[Tokens]]:
    """Every message is one call with a random query. TRL parses calls only under a template that it knows."""
    from trl.chat_template_utils import qwen2_5_chat_template

    tokenizer.chat_template = qwen2_5_chat_template
    ends = ['<tool_call>\n{"name": "lookup", "arguments": {"query": "about', '"}}\n</tool_call>']
    tokenizer.add_tokens(ends)
    newline, opening, closing = (tuple(tokenizer.encode(text)) for text in ("\n", *ends))
    chain = [newline, opening, *_word_sets(tokenizer, QUERY_WORDS), closing, (tokenizer.eos_token_id,)]
    return {earlier: [later] for earlier, later in zip(chain, chain[1:], strict=False)}


def _word_sets(tokenizer: PreTrainedTokenizerBase, count: int, without: Sequence[int] = ()) -> list[Tokens]:
    words = sorted({n for token, n in tokenizer.get_vocab().items() if re.fullmatch("Ġ[a-z]+", token)} - set(without))
    if len(words) < count * _WORDS_IN_A_SET:
        raise ValueError(f"this workload needs a tokenizer with {count * _WORDS_IN_A_SET} whole words")
    return [tuple(words[n * _WORDS_IN_A_SET : (n + 1) * _WORDS_IN_A_SET]) for n in range(count)]


@torch.no_grad()
def _save_scripted(published: str, followers: Mapping[Tokens, list[Tokens]], folder: Path) -> None:
    model = AutoModelForCausalLM.from_pretrained(published, dtype=torch.float32)
    highest = max(token for tokens in followers for token in tokens)
    size = max(model.config.vocab_size, (highest // 64 + 1) * 64)
    width = model.resize_token_embeddings(size, mean_resizing=False).weight.shape[1]
    # The layers' outputs reach tens of thousands, and must leave the embedding legible.
    for layer in model.model.layers:
        layer.self_attn.o_proj.weight.mul_(1e-4)
        layer.mlp.down_proj.weight.mul_(1e-4)
    model.model.norm.weight.fill_(1)
    embedding, head = torch.randn(size, width), torch.zeros(size, width)
    for tokens, sets in followers.items():
        embedding[list(tokens)] = code = torch.randn(width).sign()
        head[[token for following in sets for token in following]] += code * _MARGIN / width
    model.config.tie_word_embeddings = False
    model.model.embed_tokens.weight, model.lm_head.weight = torch.nn.Parameter(embedding), torch.nn.Parameter(head)
    model.save_pretrained(folder)
