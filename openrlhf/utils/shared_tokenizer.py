"""Loads the one tokenizer that a team's models must share, for training and for evaluation."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

from openrlhf.utils.errors import UsageError

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


def shared_tokenizer(
    models: Mapping[str, str], load: Callable[[str], PreTrainedTokenizerBase], own_template: Collection[str] = ()
) -> PreTrainedTokenizerBase:
    """`models` has each role's model. The roles in `own_template` do not use its chat template, so that may differ."""
    tokenizers = {model: load(model) for model in dict.fromkeys(models.values())}
    templated = [model for role, model in models.items() if role not in own_template]
    first = tokenizers[(templated or list(tokenizers))[0]]
    for model, other in tokenizers.items():
        has_other_template = model in templated and other.chat_template != first.chat_template
        if other is not first and (has_other_template or other.get_vocab() != first.get_vocab()):
            raise UsageError(f"the roles' models must share one tokenizer and chat template, but '{model}' differs")
    return first
