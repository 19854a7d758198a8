"""The `reward_model` verifier: its options, and the batches into which it gathers calls."""

from __future__ import annotations

import math
import os
import re
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import TYPE_CHECKING, Literal

from c3.data.prompts import prompt_columns, read_messages
from c3.errors import InputError, SetupError
from c3.install import require
from c3.verifiers.base import SPECIAL_TOKENS, Message, Row, Verdict, Verifier, cut_off_verdict, response_parts
from c3.verifiers.thinking import without_markup

if TYPE_CHECKING:
    from c3.verifiers.reward_model.network import Network, Text

_CALLS_AT_ONCE = 256


class RewardModelVerifier(Verifier):
    delegates = True
    single_process = True
    calls_at_once = _CALLS_AT_ONCE

    def __init__(
        self,
        model: str,
        revision: str | None = None,
        device: str = "auto",
        dtype: Literal["auto", "bfloat16", "float16", "float32"] = "auto",
        batch_size: int = 16,
        max_length: int | None = None,
        output: int | str | None = None,
        normalize: bool = False,
        threshold: float = 0.0,
        whole_text: bool = False,
        trust_remote_code: bool = False,
    ) -> None:
        if not model.strip():
            raise InputError("expected a model's name on the Hub, or a folder", field="verifier.model")
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
            raise InputError(f"expected auto, cpu, cuda or cuda:N, not {device!r}", field="verifier.device")
        if not 1 <= batch_size <= _CALLS_AT_ONCE:
            raise InputError(f"expected 1 to {_CALLS_AT_ONCE}, not {batch_size}", field="verifier.batch_size")
        if max_length is not None and max_length < 8:
            raise InputError(f"expected at least 8 tokens, not {max_length}", field="verifier.max_length")
        self._source = os.path.expanduser(model), revision, trust_remote_code
        self._use = device, dtype, max_length, output, normalize
        self._batch_size, self._threshold, self.whole_text = batch_size, threshold, whole_text
        self.wants_gpu = device != "cpu"
        self._network: Network | SetupError | None = None
        self._lock = threading.Lock()
        self._waiting: SimpleQueue[tuple[list[Message], str, Future[tuple[float, Text]]]] = SimpleQueue()
        self._thread = ThreadPoolExecutor(1, "reward-model")

    def check(self, row: Row) -> None:
        _conversation(row)

    def prepare(self, row: Row) -> None:
        self._loaded()

    def preflight(self) -> None:
        self.verify({"prompt": "Hello."}, "Hello.")

    def deadline(self, row: Row) -> float:
        return 1800.0  # A call queues behind hundreds of others, perhaps on a CPU.

    def verify(self, row: Row, response: str) -> Verdict:
        return self.verify_with_prompt(row, response, "")

    def verify_with_prompt(self, row: Row, response: str, prompt: str) -> Verdict:
        parts = response_parts(row, response, prompt)
        answer = without_markup(response, row.get(SPECIAL_TOKENS) or ()) if self.whole_text else parts.answer
        scored: Future[tuple[float, Text]] = Future()
        network = self._loaded()
        self._waiting.put((_conversation(row), answer, scored))
        self._thread.submit(self._score_waiting, network)
        reward, text = scored.result()
        if not math.isfinite(reward):
            return Verdict.error(f"reward_model: the model gave {reward}; try `dtype: float32`")
        info = {"tokens_dropped": text.dropped} if text.dropped else {}
        # The scale is the model's own, so 0 may be a high reward. No answer is scored as the empty answer.
        if parts.cut_off and not self.whole_text:
            return cut_off_verdict(info, reward)
        if not answer.strip():
            return Verdict(reward, "malformed", "the answer is empty", info)
        return Verdict(reward, "correct" if reward > self._threshold else "incorrect", info=info)

    def close(self) -> None:
        self._network = None

    def _score_waiting(self, network: Network) -> None:
        """Takes every call that has come in meanwhile."""
        texts: list[tuple[Text, Future[tuple[float, Text]]]] = []
        for conversation, answer, future in [self._waiting.get() for _ in range(self._waiting.qsize())]:
            try:
                texts.append((network.encode(conversation, answer), future))
            except Exception as error:  # noqa: BLE001 - raised again to whoever waits
                future.set_exception(error)
        texts.sort(key=lambda pair: -len(pair[0].ids))
        while texts:
            size = network.batch_size(texts[0][0], self._batch_size)
            batch, texts = texts[:size], texts[size:]
            try:
                for (text, future), reward in zip(batch, network.score([text for text, _ in batch]), strict=True):
                    future.set_result((reward, text))
            except Exception as error:  # noqa: BLE001 - raised again to whoever waits
                for _, future in batch:
                    future.set_exception(error)

    def _loaded(self) -> Network:
        with self._lock:
            if self._network is None:
                require("a reward model", "reward-model", "accelerate", "jinja2", "torch", "transformers")
                from c3.verifiers.reward_model.loading import Source
                from c3.verifiers.reward_model.network import Network

                try:
                    self._network = Network(Source(*self._source), *self._use)
                except SetupError as error:  # Kept, so that each call does not read the weights again.
                    self._network = error
            if isinstance(self._network, SetupError):
                raise SetupError(str(self._network))
            return self._network


def _conversation(row: Row) -> list[Message]:
    columns = prompt_columns(row)
    if not columns:
        raise InputError("a reward model needs the prompt that the response answers", field="prompt")
    return read_messages(row, columns[0])
