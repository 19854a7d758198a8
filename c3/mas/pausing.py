"""A sampler that writes only so many tokens of a message at a time, so that a long one need not hold up its step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from c3.mas.sampler import Sample, TokenSampler, Turn, engine_request
from c3.mas.tree import Node
from openrlhf.engine.protocol import Completion, Engine, Request
from openrlhf.engine.stop_strings import window_tokens

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


class PausingSampler(TokenSampler):
    """A sample always holds its whole message so far, and each token's log-prob under the weights that drew it."""

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, engines: Mapping[str, Engine], max_len: int, pause_after: int
    ) -> None:
        super().__init__(tokenizer, engines, max_len)
        self._pause_after = pause_after
        self._turns: dict[int, Turn] = {}

    def submit(self, turns: Sequence[Turn]) -> None:
        self._turns |= {turn.id: turn for turn in turns}
        self._queue.submit([(self.engines[turn.role], self._next_part(turn)) for turn in turns])

    def collect(self) -> list[Sample]:
        samples = []
        for request, completion in self._queue.collect():
            turn = self._turns[request.id]
            if turn.begun:
                completion = self._joined(turn.begun, completion, request.stop)
            is_paused = completion.truncated and len(completion.token_ids) < engine_request(turn).max_new_tokens
            samples.append(replace(self._sample(completion, request.stop), is_paused=is_paused))
        return samples

    def _next_part(self, turn: Turn) -> Request:
        whole, begun = engine_request(turn), turn.begun.token_ids if turn.begun else []
        tokens = min(whole.max_new_tokens - len(begun), self._pause_after)
        return replace(whole, prompt_ids=whole.prompt_ids + begun, max_new_tokens=tokens)

    def _joined(self, begun: Node, rest: Completion, stop: tuple[str, ...]) -> Completion:
        ids = begun.token_ids + rest.token_ids
        end = self._stop_across(ids, len(begun.token_ids), stop) if stop else None
        log_probs = None if rest.log_probs is None else [*(begun.log_probs or ()), *rest.log_probs][:end]
        return replace(rest, token_ids=ids[:end], log_probs=log_probs, truncated=rest.truncated and end is None)

    def _stop_across(self, ids: list[int], pause: int, stop: tuple[str, ...]) -> int | None:
        """Where a stop string ends that began before the pause. To the engine, that half was part of the prompt."""
        window = window_tokens(stop)
        for end in range(pause + 1, min(pause + window, len(ids)) + 1):
            text = self._encoder.decode(ids[max(end - window, 0) : end])
            if any(each in text for each in stop):
                return end
        return None
