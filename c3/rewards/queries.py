"""Recovers the response from an OpenRLHF query: the prompt and the response, decoded with their special tokens."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

from c3.errors import InputError

# Chat models write their special tokens as <|name|>, DeepSeek's with full-width bars. The rest are named here.
_END_TOKEN = re.compile(r"(?:<[|\uff5c][^\s<>]+[|\uff5c]>|</s>|<end_of_turn>|<eos>|<pad>|\[PAD\]|\[\|endofturn\|\])\Z")
_ASSISTANT_TURN = re.compile(
    r"\s*(?:<\|im_end\|>\s*<\|im_start\|>assistant\n|<end_of_turn>\s*<start_of_turn>model\n|\[/INST\]"
    r"|<\|eot_id\|><\|start_header_id\|>assistant<\|end_header_id\|>\n\n"
    r"|<\uff5cAssistant\uff5c>|<\|end\|><\|start\|>assistant)"
)
_WINDOW = 64
_SHORTEST_OVERLAP = 16
_MOST_OVERLAPS_TRIED = 64


def response_of(query: str, prompt: str, end_tokens: Sequence[str] = ()) -> str:
    text = query[len(prompt) :] if query.startswith(prompt) else _after_altered_prompt(query, prompt)
    end = len(text)
    while True:
        tail = text[max(0, end - _WINDOW) : end]
        visible = tail.rstrip()
        usual = _END_TOKEN.search(visible)
        token = usual[0] if usual else next((token for token in end_tokens if token and visible.endswith(token)), None)
        if token is None:
            return text[:end]
        end -= len(tail) - len(visible) + len(token)


def _after_altered_prompt(query: str, prompt: str) -> str:
    """A tokenizer may add a start token, or change spaces and accents; the trainer may cut the prompt's start."""
    query, prompt = unicodedata.normalize("NFC", query), unicodedata.normalize("NFC", prompt)
    dense_query, dense_prompt = "".join(query.split()), "".join(prompt.split())
    start = dense_query.find(dense_prompt)
    remaining = start + len(dense_prompt) if start >= 0 else _overlap(dense_prompt, dense_query)
    end = 0
    for word in re.finditer(r"\S+", query):
        if remaining <= 0:
            break
        end = min(word.end(), word.start() + remaining)
        remaining -= len(word[0])
    text = query[end:].removeprefix(prompt[len(prompt.rstrip()) :])
    turn = _ASSISTANT_TURN.match(text) if start > 0 else None  # The prompt was given without its chat template.
    return text[turn.end() :] if turn else text


def _overlap(prompt: str, query: str) -> int:
    """The length of the longest end of the prompt with which the query starts."""
    start = -1
    for _ in range(_MOST_OVERLAPS_TRIED):
        start = prompt.find(query[:_SHORTEST_OVERLAP], start + 1)
        if start < 0 or len(query) < _SHORTEST_OVERLAP:
            break
        if query.startswith(prompt[start:]):
            return len(prompt) - start
    raise InputError("it does not start with its prompt, so the response cannot be told apart", field="query")
