"""Turns conversations into a reward model's tokens, and batches of tokens into rewards."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from c3.errors import InputError, ProviderError, SetupError
from c3.processes.cores import usable_cores
from c3.verifiers.base import Message
from c3.verifiers.reward_model.loading import Source, choose_device, has_value_head, load
from c3.verifiers.special_tokens import Decoder

_BATCH_TOKENS = 32_768
_NO_LIMIT = 10**9  # A tokenizer without one reports a huge number.
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Text:
    ids: list[int]
    types: list[int] | None
    dropped: int


class Network:
    """Used by one thread at a time."""

    def __init__(
        self, source: Source, device: str, dtype: str, max_length: int | None, output: int | str | None, normalize: bool
    ) -> None:
        import torch

        self._device = choose_device(device)
        if self._device.type == "cpu":
            torch.set_num_threads(usable_cores())  # A pool's workers start with one.
        self._model, self._tokenizer = load(source, self._device, dtype)
        config = self._model.config
        self._text_config = config.get_text_config()
        self._text_config.use_cache = False
        self._has_value_head = has_value_head(config)
        self._is_decoder = hasattr(self._model, "score")
        # A decoder is read at its last token that is not this one. OpenRLHF's are read at the very last.
        self._pad = None if self._has_value_head else getattr(self._text_config, "pad_token_id", None)
        markup = sorted(filter(str.strip, Decoder(self._tokenizer).markup), key=len, reverse=True)
        self._markup = re.compile("|".join(map(re.escape, markup)) or "(?!)")
        self._max_length = self._context(max_length)
        self._output = _output_index(output, config.id2label or {0: ""})
        if normalize and not (hasattr(config, "mean") and getattr(config, "std", None)):
            raise SetupError(f"`normalize` needs `mean` and `std` in the config.json of {source.name}")
        self._mean, self._std = (float(config.mean), float(config.std)) if normalize else (0.0, 1.0)

    def encode(self, conversation: list[Message], answer: str) -> Text:
        """Over-long text loses its start, since the reward is read at its end."""
        from jinja2 import TemplateError

        tokenizer, answer = self._tokenizer, self._as_text(answer)
        question = "\n\n".join(turn["content"] for turn in conversation)
        if not tokenizer.chat_template and not self._is_decoder:
            whole = tokenizer(question, answer, verbose=False)["input_ids"]
            pair = tokenizer(question, answer, truncation=True, max_length=self._max_length)
            return Text(pair["input_ids"], pair.get("token_type_ids"), len(whole) - len(pair["input_ids"]))
        if tokenizer.chat_template:
            try:
                chat = [*conversation, {"role": "assistant", "content": answer}]
                text = cast(str, tokenizer.apply_chat_template(chat, tokenize=False))
            except TemplateError as error:
                raise InputError(f"the reward model's chat template refuses it: {error}", field="prompt") from None
        else:
            text = f"{question}\n\n{answer}"
        end = str(tokenizer.eos_token or "")
        if self._has_value_head:  # As OpenRLHF ends the texts on which it trains them.
            text = text.rstrip("\n")
            text = text if text.endswith(end) else f"{text} {end}"
        adds_start = not (tokenizer.chat_template or self._has_value_head)
        ids = tokenizer(text, add_special_tokens=adds_start, verbose=False)["input_ids"]
        dropped, start = max(0, len(ids) - self._max_length), int(ids[0] == tokenizer.bos_token_id)
        return Text(ids[:start] + ids[start + dropped :], None, dropped)

    def batch_size(self, longest: Text, most: int) -> int:
        return max(1, min(most, _BATCH_TOKENS // len(longest.ids)))

    def score(self, texts: Sequence[Text]) -> list[float]:
        import torch

        try:
            return self._forward(texts)
        except torch.OutOfMemoryError:
            if len(texts) == 1:
                tokens = len(texts[0].ids)
                raise ProviderError(f"{self._device} has no room for {tokens} tokens; lower `max_length`") from None
        half = len(texts) // 2
        return self.score(texts[:half]) + self.score(texts[half:])

    def _forward(self, texts: Sequence[Text]) -> list[float]:
        import torch

        pad = self._pad
        if pad is None:
            pad = min(set(range(len(texts) + 1)) - {text.ids[-1] for text in texts})
            self._model.config.pad_token_id = self._text_config.pad_token_id = pad
        width = max(len(text.ids) for text in texts)

        def padded(rows: Sequence[list[int]], filler: int) -> torch.Tensor:
            return torch.tensor([row + [filler] * (width - len(row)) for row in rows], device=self._device)

        inputs = {
            "input_ids": padded([text.ids for text in texts], pad),
            "attention_mask": padded([[1] * len(text.ids) for text in texts], 0),
        }
        if texts[0].types:
            inputs["token_type_ids"] = padded([text.types or [] for text in texts], 0)
        with torch.inference_mode():
            logits = self._model(**inputs).logits.float().reshape(len(texts), -1)
        is_choice = logits.shape[1] > 1 and self._model.config.problem_type in (None, "single_label_classification")
        rewards = (logits.softmax(-1) if is_choice else logits)[:, self._output]
        return ((rewards - self._mean) / self._std).tolist()

    def _as_text(self, answer: str) -> str:
        """A response that spells out a special token must not end its turn, or begin another."""
        answer = _SURROGATE.sub("\ufffd", answer)
        return self._markup.sub(lambda token: f"{token[0][0]} {token[0][1:]}", answer)

    def _context(self, asked: int | None) -> int:
        positions = getattr(self._text_config, "max_position_embeddings", None) or _NO_LIMIT
        if asked is not None and asked > positions:
            raise SetupError(f"its `max_length` is {asked}, but the model has only {positions} positions")
        return asked or min(positions, self._tokenizer.model_max_length, _NO_LIMIT)


def _output_index(output: int | str | None, labels: dict[int, str]) -> int:
    if output is None and len(labels) == 1:
        return 0
    for index, name in labels.items():
        if output in (index, name):
            return index
    raise SetupError(f"set `output` to the one of the model's outputs that is the reward: {', '.join(labels.values())}")
