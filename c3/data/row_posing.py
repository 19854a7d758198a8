"""Finds one row's prompt and verifiers, and has them check it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from c3.data.judges import Judges, Specs
from c3.data.names import PROMPT_COLUMNS
from c3.data.prompts import prompt_columns, read_messages
from c3.data.published import is_for_a_trainer, refuse_row_without_key
from c3.data.question import EPISODE_SEED
from c3.errors import InputError
from c3.verifiers.base import INSTRUCTION, Message, Row, Verifier, VerifierSpec
from c3.verifiers.registry import BUILT_IN, build_verifier
from c3.verifiers.requests import says_how_to_answer


class PosedRow(NamedTuple):
    messages: list[Message]
    verifiers: Specs
    prompt_columns: list[str]
    """Those that could be the prompt. The first is."""


def pose_row(
    row: Row,
    order: Sequence[str],
    judges: Judges,
    of_set: Specs,
    *,
    is_generated: bool,
    system_prompt: str | None = None,
) -> PosedRow:
    """`order` ranks the columns that may hold the prompt."""
    present = prompt_columns(row, order)
    messages = read_messages(row, present[0]) if present else None
    if not judges.rows_need_prompts:
        _check_seed(row)
    elif messages is None and "verifier" not in row and not of_set:
        raise _no_prompt(row)
    if judges.needs_keys(of_set):
        refuse_row_without_key(row)
    verifiers = judges.for_row(row, of_set, is_generated=is_generated)
    built = [build_verifier(spec) for spec in verifiers]
    for verifier in built:
        verifier.check(row)
    if messages and (len(messages) > 1 or (is_for_a_trainer(row) and isinstance(row[present[0]], list))):
        messages = _as_written(row, messages, verifiers)
    else:
        said = [system_prompt, *(verifier.instruction for verifier in built[1:])]
        if any(says_how_to_answer(text) for text in said if text):
            built = [_without_request(spec) for spec in verifiers]
        text = messages and messages[0]["content"]
        messages = next(filter(None, (_dressed(verifier, row, text or None) for verifier in built)), messages)
    if messages and any(spec.options or spec.name == "format" for spec in verifiers):
        messages = _with_further_requests(row, messages, verifiers, system_prompt)
    if messages is None and judges.rows_need_prompts:
        raise _no_prompt(row)
    # The environment's first observation fills an empty prompt.
    return PosedRow(messages or [{"role": "user", "content": ""}], verifiers, _rivals(row, present))


def _as_written(row: Row, messages: list[Message], verifiers: Specs) -> list[Message]:
    """A chat, or a trainer's prompt, gains only a row's options and the task's own `instruction`."""
    spec = next((spec for spec in verifiers if spec.name == "choice" or INSTRUCTION in spec.options), None)
    if spec is None or messages[-1]["role"] != "user":
        return messages
    is_said = any(says_how_to_answer(message["content"]) for message in messages if message["role"] == "system")
    verifier = _without_request(spec) if is_said else build_verifier(spec)
    dressed = _dressed(verifier, row, messages[-1]["content"]) if verifier.judges_answer else None
    return [*messages[:-1], dressed[-1]] if dressed else messages


def _with_further_requests(row: Row, messages: list[Message], verifiers: Specs, system: str | None) -> list[Message]:
    """The model cannot guess a form that a reward insists on, so that is asked for in any prompt."""
    for spec in verifiers:
        if spec.name in BUILT_IN and messages[-1]["role"] == "user":
            shown = "\n\n".join([system or "", *(message["content"] for message in messages)])
            if (request := build_verifier(spec).further_request(row, shown)) not in shown:
                messages = [*messages[:-1], {"role": "user", "content": f"{messages[-1]['content']}\n\n{request}"}]
    return messages


def _dressed(verifier: Verifier, row: Row, question: str | None) -> list[Message] | None:
    messages = verifier.prompt(row, question)
    if verifier.instruction and (text := messages[-1]["content"] if messages else question):
        return [*(messages or [])[:-1], *verifier.with_request(text, "")]
    return messages


def _without_request(spec: VerifierSpec) -> Verifier:
    verifier = build_verifier(spec)
    if not verifier.judges_answer or INSTRUCTION in spec.options:
        return verifier
    return build_verifier(replace(spec, options={**spec.options, INSTRUCTION: ""}))


def _rivals(row: Row, present: list[str]) -> list[str]:
    """Without a chat that only repeats the question, as OpenR1-Math's `messages` does."""
    if len(present) < 2 or not isinstance(question := row[present[0]], str):
        return present
    chats = {name: chat for name in present[1:] if isinstance(chat := row[name], list)}
    repeats = {name for name, chat in chats.items() if any(question in _values(turn) for turn in chat)}
    return [name for name in present if name not in repeats]


def _values(turn: object) -> list[object]:
    return list(turn.values()) if isinstance(turn, dict) else []


def _check_seed(row: Row) -> None:
    if not isinstance(row.get(EPISODE_SEED, 0), int):
        raise InputError("it should be a whole number", field=EPISODE_SEED)


def _no_prompt(row: Row) -> InputError:
    return InputError(
        f"it has no prompt: its fields are {', '.join(row) or 'all empty'}, and none of {', '.join(PROMPT_COLUMNS)} "
        "holds text. If the prompt has another name, map it with `columns: {prompt: NAME}`"
    )
