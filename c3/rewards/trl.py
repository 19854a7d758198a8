"""Each verifier as a reward function in TRL's calling convention, judged in a shared pool of workers."""

from __future__ import annotations

import atexit
import functools
import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, cast

from c3.data.columns import clean_row
from c3.data.published import data_source, is_for_a_trainer, verifier_of_ability, verifier_of_source
from c3.data.routing import AUTO, fill_auto, verifier_made_for
from c3.errors import InputError, ProviderError
from c3.rewards.pool import VerifierPool
from c3.rewards.scorer import ScoreRequest
from c3.verifiers.base import Row, VerifierSpec, stopping_verdict
from c3.verifiers.registry import BUILT_IN, build_verifier, parse_verifiers, reward_label
from c3.verifiers.special_tokens import Decoder, with_special_tokens, with_token_count
from c3.verifiers.thinking import message_text, parsed_thinking, with_thinking_opened

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

__all__ = ["RewardFunction", "code_reward", "ifeval_reward", "math_reward", "modebench_reward"]

logger = logging.getLogger(__name__)

_ROUTED = {"math", "code", "match", "ifeval"}
_FOR_ANY_ROW = {"format", "length", "judge", "reward_model"}

Specs = tuple[VerifierSpec, ...]
Turn = str | Sequence[Mapping[str, object]]


class RewardFunction:
    """`verifier` is written as in a task file: a name, a mapping with options, or a list of those.

    A bad row raises `InputError`. A fault of ours gives None, which TRL leaves out, and so does a row whose
    `verifier` column or `data_source` names another built-in verifier.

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
        requests = {}
        for index, completion in enumerate(completions):
            try:
                row = clean_row({name: values[index] for name, values in by_name.items()}, {}, ())
                if not (specs := self._for_row(row)):
                    continue
                for spec in specs:
                    build_verifier(spec).check(row)
            except InputError as error:
                raise error.at(self.__name__, index + 1) from None
            requests[index] = self._request(specs, row, completion, token_ids[index])
        verdicts = dict(zip(requests, shared_pool(self._workers).score(list(requests.values())), strict=True))
        if last := stopping_verdict(verdicts.values()):
            raise ProviderError(last.detail)
        for detail in {verdict.detail for verdict in verdicts.values() if verdict.status == "error"}:
            logger.warning("%s gave no reward: %s", self.__name__, detail)
        return [verdicts[index].reward if index in verdicts else None for index in range(len(completions))]

    def _for_row(self, row: Row) -> Specs:
        """Empty for a row that belongs to another of our reward functions."""
        names = {spec.name for spec in self._specs}
        named = row.get("verifier")
        if AUTO in names:
            own = named if isinstance(named, str) and named in BUILT_IN else verifier_made_for(row)
            if own is None:
                raise InputError("it has no answer, tests or instructions to judge by")
            return fill_auto(self._specs, [VerifierSpec(own)])
        if named is None and is_for_a_trainer(row) and names & _ROUTED:
            named = verifier_of_source(data_source(row) or "") or verifier_of_ability(row)
        is_another = isinstance(named, str) and named in BUILT_IN and named not in names
        return () if is_another and names & (BUILT_IN.keys() - _FOR_ANY_ROW) else self._specs

    def _request(self, specs: Specs, row: Row, completion: Turn, token_ids: Sequence[int] | None) -> ScoreRequest:
        prompt = _text(row.get("prompt", ""))
        # The ids may hold several turns of tool calls. Where TRL has parsed out the thinking, it knew the prompt too.
        is_plain = isinstance(completion, str) or (len(completion) == 1 and not any(parsed_thinking(completion[0])))
        if self._decoder and token_ids is not None and is_plain:
            response, special_tokens = self._decoder.decode(token_ids)
            row = with_special_tokens(row, special_tokens)
        else:
            response = _text(completion, self._thinking_opened)
        row = with_token_count(row, len(token_ids or ()), specs)
        return ScoreRequest(specs, row, response, with_thinking_opened(prompt) if self._thinking_opened else prompt)


def _text(turn: Turn, is_opened: bool = False) -> str:
    """Plain text, or a conversation's last message."""
    return turn if isinstance(turn, str) else message_text(turn[-1], is_opened=is_opened) if turn else ""


@functools.cache
def shared_pool(workers: int | None) -> VerifierPool:
    pool = VerifierPool(workers)
    atexit.register(pool.close)
    return pool


ifeval_reward = RewardFunction("ifeval")
math_reward = RewardFunction("math")
modebench_reward = RewardFunction("modebench")
code_reward = RewardFunction("code")
