"""Continues a conversation in tokens.

The template renders an outline of the conversation, in which a slot stands for each sampled text. If the outline
only grew, the new part is appended to the sampled tokens. Otherwise the template has rewritten history, and the
slots that it kept are filled with their sampled tokens.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from c3.environments.base import ToolResult, ToolSchema
from c3.errors import InputError
from c3.mas.call_formats import HARMONY, results_as_text
from c3.mas.chat_template import THINKING_FIELDS, ChatMessage, ChatTemplate, call_id, calls_span
from c3.mas.encoding import BREAK, SLOT, Encoder, usable
from c3.verifiers.thinking import split_thinking

_OPENED = re.compile(r"(?:<think>|\[THINK\])\s*\Z")


@dataclass(frozen=True)
class Said:
    """A sample without its end token."""

    text: str
    ids: list[int]
    end: str = ""
    end_id: int | None = None


@dataclass(frozen=True)
class _Slot:
    said: Said
    start: int
    end: int


@dataclass(frozen=True)
class Conversation:
    template: ChatTemplate
    encoder: Encoder
    tools: tuple[ToolSchema, ...]
    """Those that the template itself shows."""
    messages: tuple[ChatMessage, ...]
    outline: str
    slots: Mapping[str, _Slot] = field(default_factory=dict)
    calls: tuple[int, ...] = ()
    """For each turn so far, how many stand-in calls take the place of its answer."""
    encoded: Mapping[str, list[int]] = field(default_factory=dict)
    """The pieces of the last rewritten prompt, most of which the next one has too."""

    def extend(
        self, text: str, ids: list[int], said: Said, results: Sequence[ToolResult], user: str | None
    ) -> tuple[Conversation, str, list[int]]:
        """The conversation, text and ids that follow when `said` answers the prompt of this `text` and `ids`."""
        turn, names = len(self.calls), [self.encoder.as_data(each.name) or "unknown" for each in results if self.tools]
        message, slots = self._assistant(text, said, names)
        grown = replace(self, slots={**self.slots, **slots}, calls=(*self.calls, len(names)))
        try:
            grown = grown._with(message, *self._replies(names, results, user))
        except InputError:
            if not (names and user):
                raise
            # Mistral's templates allow no user message after a result.
            joined = [*results[:-1], replace(results[-1], content=f"{results[-1].content}\n\n{user}")]
            grown = grown._with(message, *self._replies(names, joined, None))
        _, answer, glue = grown.outline.partition(_slot("answer", turn))
        if not answer:
            raise InputError("the chat template leaves out the model's last message, so it cannot hold a conversation")
        is_kept = grown.outline.startswith(self.outline) and all(slot in grown.outline for slot in slots)
        if not is_kept or SLOT in glue:
            return grown._rewritten()
        if said.end_id is not None and glue.lstrip().startswith(said.end):
            glue = glue.lstrip().removeprefix(said.end)
            new_ids = [said.end_id, *self.encoder.encode(glue, after=said.end)]
            return grown, text + said.text + said.end + glue.replace(BREAK, ""), ids + said.ids + new_ids
        return grown, text + said.text + glue.replace(BREAK, ""), ids + said.ids + self.encoder.encode(glue)

    def _assistant(self, prompt: str, said: Said, names: Sequence[str]) -> tuple[ChatMessage, dict[str, _Slot]]:
        turn = len(self.calls)
        thought, answer = _slot("thought", turn), _slot("answer", turn)
        is_harmony_call = bool(names) and self.template.format is HARMONY
        head, thinking = _harmony_head(said.text) if is_harmony_call else _head(prompt, said.text)
        rest = said.text[len(head) :] if is_harmony_call else said.text[len(head) :].lstrip()
        start = len(said.text) - len(rest)
        slots = {answer: _Slot(said, start, start + len(rest.rstrip()))}
        # The space around a slot is left to the template, which may trim it.
        content = "" if names else said.text[len(head) : start] + answer + said.text[slots[answer].end :]
        message: dict[str, object] = {"role": "assistant", "content": content}
        before, _, after = head.partition(thinking) if thinking else (head, "", "")
        if thinking:
            slots[thought] = _Slot(said, len(before), len(before) + len(thinking))
        if self.template.has_thinking_field:
            message |= dict.fromkeys(THINKING_FIELDS if thinking else (), thought)
        elif head:
            opened = _OPENED.search(prompt[-40:])
            block = usable(before) + (thought if thinking else "") + usable(after)
            message["content"] = (opened[0] if opened else "") + block + content
        if names:
            values = [_slot(f"call{index}", turn) for index in range(len(names))]
            message["tool_calls"] = self.template.calling(names, values, turn)
        return message, slots

    def _replies(self, names: Sequence[str], results: Sequence[ToolResult], user: str | None) -> list[ChatMessage]:
        as_data = self.encoder.as_data
        if not names:
            return [{"role": "user", "content": as_data("\n\n".join(filter(None, [results_as_text(results), user])))}]
        replies: list[ChatMessage] = [
            {
                "role": "tool",
                "name": name,
                "tool_call_id": call_id(len(self.calls), i),
                "content": as_data(each.content),
            }
            for i, (name, each) in enumerate(zip(names, results, strict=True))
        ]
        return [*replies, {"role": "user", "content": as_data(user)}] if user else replies

    def _with(self, *messages: ChatMessage) -> Conversation:
        outline = self.template.render([*self.messages, *messages], self.tools)
        for turn, count in enumerate(self.calls):
            first, last = _slot("call0", turn), _slot(f"call{count - 1}", turn)
            if count and (span := calls_span(outline, self.template.format, first, last if last in outline else first)):
                outline = outline[: span[0]] + _slot("answer", turn) + outline[span[1] :]
        return replace(self, messages=(*self.messages, *messages), outline=outline)

    def _rewritten(self) -> tuple[Conversation, str, list[int]]:
        texts, ids, encoded = [], [], {}
        for index, piece in enumerate(re.split(f"({SLOT}\\w+{SLOT})", self.outline)):
            slot = self.slots.get(piece)
            if piece in self.encoded:
                encoded[piece] = self.encoded[piece]
            elif slot:
                encoded[piece] = self.encoder.part(slot.said.ids, slot.said.text, slot.start, slot.end)
            else:
                encoded[piece] = self.encoder.encode(piece, after=None if index else "")
            texts.append(slot.said.text[slot.start : slot.end] if slot else piece.replace(BREAK, ""))
            ids += encoded[piece]
        return replace(self, encoded=encoded), "".join(texts), ids


def _head(prompt: str, text: str) -> tuple[str, str]:
    """All that comes before the answer, and the thinking in it."""
    parts = split_thinking(text, prompt)
    if parts.thinking in parts.head:
        return parts.head, parts.thinking
    # The model thought in several blocks. Templates take all before the last closing tag for thinking.
    earlier, tag, _ = text.rpartition("</think>")
    return earlier + tag, earlier.strip().removeprefix("<think>").strip()


def _harmony_head(text: str) -> tuple[str, str]:
    """The same for gpt-oss, whose call is the last of several messages."""
    earlier, mark, _ = text.rpartition("<|start|>assistant")
    return earlier + mark, earlier.partition("<|message|>")[2].partition("<|end|>")[0].strip()


def _slot(kind: str, turn: int) -> str:
    return f"{SLOT}{kind}_{turn}{SLOT}"
