"""Tokenises the pieces of a conversation, so that text from outside stays text and sampled tokens stay as they are."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from c3.verifiers.base import Message

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# Unicode keeps these noncharacters for a program's own use. They pass through a template's filters unchanged.
BREAK, SLOT = "\ufdd0", "\ufdd1"
_UNUSABLE = re.compile(f"[{BREAK}{SLOT}\ud800-\udfff]")


def usable(text: str) -> str:
    """Without our own marks, and without the lone surrogates that no tokenizer takes."""
    return _UNUSABLE.sub("\ufffd", text)


def with_data_marked(messages: Sequence[Message], data: Sequence[str], as_data: Callable[[str], str]) -> list[Message]:
    """The messages, with `as_data` applied wherever one of `data` occurs in them."""
    texts = [text for text in {usable(each).strip() for each in data} if as_data(text) != text]
    return [{**message, "content": _marked(usable(message["content"]), texts, as_data)} for message in messages]


def _marked(content: str, texts: Sequence[str], as_data: Callable[[str], str]) -> str:
    """Occurrences may overlap, since one message may quote another."""
    spans = []
    for text in texts:
        start = -1
        while (start := content.find(text, start + 1)) >= 0:
            spans.append((start, start + len(text)))
    marked, first, last = "", 0, 0
    for start, end in [*sorted(spans), (len(content), len(content))]:
        if start >= last:
            marked, first = marked + as_data(content[first:last]) + content[last:start], start
        last = max(last, end)
    return marked


class Encoder:
    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self._tokenizer = tokenizer
        added = getattr(tokenizer, "added_tokens_decoder", {}).values()
        # Some tokenizers also add words and runs of spaces, which are no markup.
        tags = (token.content for token in added if token.special or re.search(r"[^\w\s]", token.content))
        self._markup = sorted({*tokenizer.all_special_tokens, *tags})
        self._first_characters = {token[:1] for token in self._markup}
        plain = (token.content for token in added if token.special and not token.rstrip and not token.single_word)
        self._anchor = next(plain, "")

    def as_data(self, text: str) -> str:
        """With a `BREAK` inside each piece of markup, so that neither the template nor `encode` sees it."""
        text = usable(text)
        for token in self._markup if self._first_characters.intersection(text) else ():
            while len(token) > 1 and token in text:
                text = text.replace(token, token[0] + BREAK + token[1:])
        return text

    def encode(self, text: str, *, after: str | None = None) -> list[int]:
        """`after` is the special token before the text, "" at the very start, and None after anything else."""
        first, *rest = text.split(BREAK)
        ids = self._following(self._anchor if after is None else after, first)
        return ids + [number for piece in rest for number in self._following(self._anchor, piece)]

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(ids), skip_special_tokens=False, clean_up_tokenization_spaces=False))

    def part(self, ids: Sequence[int], text: str, start: int, end: int) -> list[int]:
        """The ids of `text[start:end]`, where `ids` spell `text`. Only a token that an end cuts is made anew."""
        counts = range(len(ids) + 1)
        first = bisect_left(counts, start, key=lambda count: len(self.decode(ids[:count]).rstrip("\ufffd")))
        last = bisect_right(counts, end, key=lambda count: len(self.decode(ids[:count]))) - 1
        if first >= last:
            return self.encode(self.as_data(text[start:end]))
        before, after = text[start : len(self.decode(ids[:first]))], text[len(self.decode(ids[:last])) : end]
        return [*self.encode(self.as_data(before)), *ids[first:last], *self.encode(self.as_data(after))]

    def _following(self, anchor: str, text: str) -> list[int]:
        """SentencePiece would put a space before text that nothing precedes."""
        if not text:
            return []
        ids: list[int] = self._tokenizer(anchor + text, add_special_tokens=False, verbose=False)["input_ids"]
        return ids[1:] if anchor else ids
