"""Decodes a response with its special tokens, which may be the very tags that a reward looks for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from c3.verifiers.base import SPECIAL_TOKENS, Row, VerifierSpec

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

RESPONSE_TOKENS = "response_tokens"
"""The key in a row of how many tokens its response has."""


class Decoder:
    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self._tokenizer = tokenizer
        added = getattr(tokenizer, "added_tokens_decoder", {})
        ids = {*tokenizer.all_special_ids, *(number for number, token in added.items() if token.special)}
        self.special = {number: str(tokenizer.convert_ids_to_tokens(number)) for number in ids}
        # DeepSeek's marks of a turn are added tokens, but not special ones.
        barred = (token.content for token in added.values() if token.content.startswith(("<|", "<\uff5c")))
        self.markup = frozenset({*self.special.values(), *barred})
        self._dropped = {tokenizer.eos_token_id, tokenizer.pad_token_id}

    def decode(self, ids: Sequence[int]) -> tuple[str, tuple[str, ...]]:
        """The text without end and padding tokens, and the special tokens that it holds."""
        kept = [number for number in ids if number not in self._dropped]
        tokens = tuple(sorted(self.special[number] for number in self.special.keys() & kept))
        return str(self._tokenizer.decode(kept, skip_special_tokens=False)), tokens


def with_special_tokens(row: Row, tokens: Sequence[str]) -> Row:
    """The row, saying which pieces of its response are special tokens, so that built-in verifiers pass over them."""
    return {**row, SPECIAL_TOKENS: list(tokens)} if tokens else row


def with_token_count(row: Row, tokens: int, verifiers: Sequence[VerifierSpec]) -> Row:
    """The row, with its response's length if `length` judges it. An endpoint that reports no usage counts 0 tokens."""
    is_wanted = tokens and any(spec.name == "length" for spec in verifiers)
    return {**row, RESPONSE_TOKENS: tokens} if is_wanted else row
