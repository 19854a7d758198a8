"""Each verifier as a reward function in TRL's calling convention, judged in a shared pool of workers."""

from __future__ import annotations

import atexit
import functools
import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, cast

from c3.data.columns import clean_row
from c3.errors import InputError
from c3.rewards.pool import VerifierPool
from c3.rewards.scorer import ScoreRequest
from c3.verifiers.base import Row
from c3.verifiers.registry import BUILT_IN, build_verifier, parse_verifiers, reward_label
from c3.verifiers.special_tokens import Decoder, with_special_tokens
from c3.verifiers.thinking import message_text, parsed_thinking, with_thinking_opened

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

__all__ = ["RewardFunction", "code_reward", "ifeval_reward", "math_reward", "modebench_reward"]

logger = logging.getLogger(__name__)

Turn = str | Sequence[Mapping[str, object]]


class RewardFunction:
    """`verifier` is written as in a task file: a name, a mapping with options, or a list of those.

    A bad row raises `InputError`. A fault of ours gives None, which TRL leaves out, and so does a row whose
    `verifier` column names another built-in verifier.

    TRL drops special tokens, which may be the tags of thinking; with `tokenizer`, completions are decoded anew.
    `thinking_opened` says that the chat template ends the prompt with `<think>`, which a conversation does not show.
    """

    def __init__(
        self,
        verifier: object,
        *,
        workers: int | None = None,
        tokenizer: PreTrainedTokenizerBase | None = None,
        thinking_opened: bool = False,
    ) -> None:
        self._decoder = None if tokenizer is None else Decoder(tokenizer)
        self._thinking_opened = thinking_opened
        self._specs = parse_verifiers(verifier)
        self._workers = workers
        self.__name__ = "_".join([*map(reward_label, self._specs), "reward"])

    def __call__(
        self, completions: Sequence[Turn], prompts: Sequence[Turn] | None = None, **columns: object
    ) -> list[float | None]:
        token_ids = cast("list[list[int] | None] | None", columns.get("completion_ids")) or [None] * len(completions)
        by_name = {
            name: values
            for name, values in {"prompt": prompts, **columns}.items()
            if isinstance(values, list | tuple) and len(values) == len(completions) and name != "completion_ids"
        }
        others = [name for name in BUILT_IN if all(spec.name != name for spec in self._specs)]
        is_built_in = len(others) < len(BUILT_IN)
        requests = {}
        for index, completion in enumerate(completions):
            try:
                row = clean_row({name: values[index] for name, values in by_name.items()}, {}, ())
                if is_built_in and row.get("verifier") in others:
                    continue
                for spec in self._specs:
                    build_verifier(spec).check(row)
            except InputError as error:
                raise error.at(self.__name__, index + 1) from None
            requests[index] = self._request(row, completion, token_ids[index])
        verdicts = dict(zip(requests, _shared_pool(self._workers).score(list(requests.values())), strict=True))
        for detail in {verdict.detail for verdict in verdicts.values() if verdict.status == "error"}:
            logger.warning("%s gave no reward: %s", self.__name__, detail)
        return [verdicts[index].reward if index in verdicts else None for index in range(len(completions))]

    def _request(self, row: Row, completion: Turn, token_ids: Sequence[int] | None) -> ScoreRequest:
        prompt = _text(row.get("prompt", ""))
        # The ids may hold several turns of tool calls. Where TRL has parsed out the thinking, it knew the prompt too.
        is_plain = isinstance(completion, str) or (len(completion) == 1 and not any(parsed_thinking(completion[0])))
        if self._decoder and token_ids is not None and is_plain:
            response, special_tokens = self._decoder.decode(token_ids)
            row = with_special_tokens(row, special_tokens)
        else:
            response = _text(completion, self._thinking_opened)
        return ScoreRequest(
            self._specs, row, response, with_thinking_opened(prompt) if self._thinking_opened else prompt
        )


def _text(turn: Turn, is_opened: bool = False) -> str:
    """Plain text, or a conversation's last message."""
    return turn if isinstance(turn, str) else message_text(turn[-1], is_opened=is_opened) if turn else ""


@functools.cache
def _shared_pool(workers: int | None) -> VerifierPool:
    pool = VerifierPool(workers)
    atexit.register(pool.close)
    return pool


ifeval_reward = RewardFunction("ifeval")
math_reward = RewardFunction("math")
modebench_reward = RewardFunction("modebench")
code_reward = RewardFunction("code")
