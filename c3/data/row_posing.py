"""Finds one row's prompt and verifiers, and has them check it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from c3.data.judges import Judges, Specs
from c3.data.names import PROMPT_COLUMNS
from c3.data.prompts import prompt_columns, read_messages
from c3.data.question import EPISODE_SEED
from c3.errors import InputError
from c3.verifiers.base import Message, Row
from c3.verifiers.registry import build_verifier


class PosedRow(NamedTuple):
    messages: list[Message]
    verifiers: Specs
    prompt_columns: list[str]
    """Those that could be the prompt. The first is."""


def pose_row(row: Row, order: Sequence[str], judges: Judges, of_set: Specs, *, is_generated: bool) -> PosedRow:
    """`order` ranks the columns that may hold the prompt."""
    present = prompt_columns(row, order)
    messages = read_messages(row, present[0]) if present else None
    if not judges.rows_need_prompts:
        _check_seed(row)
    elif messages is None and "verifier" not in row and not of_set:
        raise _no_prompt(row)
    verifiers = of_set if is_generated else judges.for_row(row, of_set)
    messages = _posed(row, messages, verifiers, judges.rows_need_prompts)
    return PosedRow(messages, verifiers, present)


def _posed(row: Row, messages: list[Message] | None, verifiers: Specs, needs_prompt: bool) -> list[Message]:
    built = [build_verifier(spec) for spec in verifiers]
    for verifier in built:
        verifier.check(row)
    # A chat is posed as its author wrote it; a lone question may be dressed by its verifier.
    if messages is None or len(messages) == 1:
        text = messages and messages[0]["content"]
        messages = next(filter(None, (verifier.prompt(row, text or None) for verifier in built)), messages)
    if messages is None and needs_prompt:
        raise _no_prompt(row)
    return messages or [{"role": "user", "content": ""}]  # The environment's first observation fills it.


def _check_seed(row: Row) -> None:
    if not isinstance(row.get(EPISODE_SEED, 0), int):
        raise InputError("it should be a whole number", field=EPISODE_SEED)


def _no_prompt(row: Row) -> InputError:
    return InputError(
        f"it has no prompt: its fields are {', '.join(row) or 'all empty'}, and none of {', '.join(PROMPT_COLUMNS)} "
        "holds text. If the prompt has another name, map it with `columns: {prompt: NAME}`"
    )
