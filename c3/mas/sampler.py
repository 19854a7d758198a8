"""Turns messages into samples. Rollouts know this interface; `TokenSampler` fills it with engines."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Protocol

from c3.environments.base import ToolCall, ToolResult, ToolSchema
from c3.errors import InputError
from c3.mas.call_formats import TEXT, with_tools_described
from c3.mas.chat import Chat
from c3.mas.chat_template import ChatMessage, ChatTemplate
from c3.mas.conversation import Conversation, Said
from c3.mas.encoding import BREAK, Encoder, usable, with_data_marked
from c3.mas.engine_queue import EngineQueue
from c3.mas.sampling import Sampling
from c3.mas.tree import Node
from c3.verifiers.base import Message
from c3.verifiers.special_tokens import Decoder
from openrlhf.engine.protocol import Completion, Engine, Request
from openrlhf.engine.stop_strings import through_first_stop

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


@dataclass(frozen=True)
class Prompt:
    messages: list[Message]
    text: str
    ids: list[int]
    room: int
    """The tokens left for a response."""
    chat: Chat | None = None
    """For a sampler that applies the template only when it samples."""
    markup: frozenset[str] = frozenset()
    """The tokenizer's special tokens and marks of a turn, which a teammate's text must not hold."""
    tools: tuple[ToolSchema, ...] = ()
    history: Conversation | tuple[ChatMessage, ...] | None = field(default=None, compare=False, repr=False)
    """What the sampler that made this prompt needs to extend it."""


@dataclass(frozen=True)
class Turn:
    """`n` samples of one role from one frozen prompt."""

    id: int
    role: str
    prompt: Prompt
    n: int
    sampling: Sampling
    seed: int
    affinity: int | None = None
    """Turns with one value, such as their tree's number, go to the engine that holds their common beginning."""
    keep_cache: bool = False
    """Whether a later turn may extend one of these samples."""
    is_prompted_by_model: bool = False
    """Whether a model's words are in the prompt, so that an endpoint may refuse it for their sake."""
    begun: Node | None = None
    """A paused message, which the turn's only sample continues."""


@dataclass(frozen=True)
class Refusal:
    """Why an endpoint gave no message."""

    kind: Literal["too_long", "blocked", "unavailable"]
    detail: str


@dataclass(frozen=True)
class Sample:
    turn_id: int
    index: int
    text: str
    truncated: bool
    tokens: int
    token_ids: list[int] = field(default_factory=list)
    log_probs: list[float] | None = None
    special_tokens: tuple[str, ...] = ()
    """Those that were sampled. They stay in `text`, which lacks only stop and padding tokens."""
    refusal: Refusal | None = None
    raw_text: str = ""
    """With every special token, the end token too."""
    message: ChatMessage | None = field(default=None, compare=False, repr=False)
    """As an endpoint sent it, if it calls tools."""
    is_paused: bool = False


class Sampler(Protocol):
    def prompt(
        self,
        messages: list[Message],
        chat: Chat | None = None,
        tools: Sequence[ToolSchema] = (),
        data: Sequence[str] = (),
    ) -> Prompt:
        """`data` are the parts of the messages that teammates or an environment wrote. Their markup stays text."""

    def calls(self, prompt: Prompt, sample: Sample) -> tuple[ToolCall, ...]:
        """Those outside the thinking. A prompt without tools has none."""

    def extend(
        self, prompt: Prompt, sample: Sample, results: Sequence[ToolResult] = (), user: str | None = None
    ) -> Prompt:
        """The next turn's prompt. Markup in the results and in the user's message stays text."""

    def raw_prompt(self, text: str) -> Prompt:
        """For text that holds its own markup."""

    def extend_raw(self, prompt: Prompt, sample: Sample, text: str) -> Prompt: ...

    def submit(self, turns: Sequence[Turn]) -> None:
        """One thread may call this while another is in `collect`."""

    def collect(self) -> list[Sample]:
        """Wait until at least one sample ends and return those that have. Empty when idle."""


class TokenSampler:
    """Samples from one engine a role; roles may share one. `max_len` bounds prompt plus response."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, engines: Mapping[str, Engine], max_len: int) -> None:
        self.tokenizer = tokenizer
        self.engines = dict(engines)
        self.max_len = max_len
        self._queue = EngineQueue(engines.values())
        self._templates: dict[Chat, ChatTemplate] = {}

    def prompt(
        self,
        messages: list[Message],
        chat: Chat | None = None,
        tools: Sequence[ToolSchema] = (),
        data: Sequence[str] = (),
    ) -> Prompt:
        chat = chat or Chat()
        template = self._templates.get(chat) or self._templates.setdefault(chat, ChatTemplate(self.tokenizer, chat))
        shown, native = with_data_marked(messages, data, self._encoder.as_data), tuple(tools)
        if tools and template.format is TEXT:
            shown, native = with_tools_described(shown, tools), ()
        history = Conversation(template, self._encoder, native, tuple(shown), template.render(shown, native))
        start, _, rest = history.outline.partition(BREAK)
        # A chat template writes its own start token. `verbose` would warn of lengths that callers handle.
        ids = self.tokenizer(start, add_special_tokens=not template.exists, verbose=False)["input_ids"]
        text, ids = history.outline.replace(BREAK, ""), ids + self._encoder.encode(rest)
        return Prompt(messages, text, ids, self.max_len - len(ids), None, self._decoder.markup, tuple(tools), history)

    def calls(self, prompt: Prompt, sample: Sample) -> tuple[ToolCall, ...]:
        if not (prompt.tools and isinstance(prompt.history, Conversation)):
            return ()
        return prompt.history.template.format.calls(sample.text, prompt.text, prompt.tools)

    def extend(
        self, prompt: Prompt, sample: Sample, results: Sequence[ToolResult] = (), user: str | None = None
    ) -> Prompt:
        if not isinstance(prompt.history, Conversation):
            raise InputError("an agent that writes its own chat markup cannot also get results or teammates' messages")
        history, text, ids = prompt.history.extend(prompt.text, prompt.ids, self._said(sample), results, user)
        messages = messages_after(prompt, sample, results, user)
        return replace(prompt, messages=messages, text=text, ids=ids, room=self.max_len - len(ids), history=history)

    def raw_prompt(self, text: str) -> Prompt:
        ids = self._encoder.encode(usable(text), after="")
        messages = [{"role": "user", "content": text}]
        return Prompt(messages, text, ids, self.max_len - len(ids), markup=self._decoder.markup)

    def extend_raw(self, prompt: Prompt, sample: Sample, text: str) -> Prompt:
        said = sample.raw_text or sample.text
        sampled = sample.token_ids or self._encoder.encode(usable(said))
        ids = prompt.ids + sampled + self._encoder.encode(usable(text))
        messages = messages_after(prompt, sample, (), text)
        return Prompt(messages, prompt.text + said + text, ids, self.max_len - len(ids), markup=prompt.markup)

    def submit(self, turns: Sequence[Turn]) -> None:
        self._queue.submit([(self.engines[turn.role], engine_request(turn)) for turn in turns])

    def collect(self) -> list[Sample]:
        return [self._sample(completion, request.stop) for request, completion in self._queue.collect()]

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self.tokenizer)

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.tokenizer)

    def _sample(self, completion: Completion, stop: tuple[str, ...]) -> Sample:
        ids = completion.token_ids
        text, special_tokens = self._decoder.decode(ids)
        # A model may have stop tokens that its tokenizer does not name. A stop string stays.
        ended_at_token = not completion.truncated and not any(each in text for each in stop)
        if ended_at_token and ids and self._decoder.special.get(ids[-1]) in special_tokens:
            text, special_tokens = self._decoder.decode(ids[:-1])
        return Sample(
            turn_id=completion.request_id,
            index=completion.index,
            text=through_first_stop(text, stop),
            truncated=completion.truncated,
            tokens=len(ids),
            token_ids=ids,
            log_probs=completion.log_probs,
            special_tokens=special_tokens,
            raw_text=self._encoder.decode(ids),
        )

    def _said(self, sample: Sample) -> Said:
        ids = sample.token_ids
        if not ids:
            return Said(usable(sample.text), self._encoder.encode(usable(sample.text)))
        end = self._decoder.special.get(ids[-1])
        if end is None or sample.truncated or sample.text.endswith(end):
            return Said(self._encoder.decode(ids), ids)
        return Said(self._encoder.decode(ids[:-1]), ids[:-1], end, ids[-1])


def messages_after(prompt: Prompt, sample: Sample, results: Sequence[ToolResult], user: str | None) -> list[Message]:
    """The conversation as it is saved and shown, whatever the template makes of it."""
    replies = [{"role": "tool", "name": result.name, "content": result.content} for result in results]
    replies += [{"role": "user", "content": user or ""}] if user or not results else []
    return [*prompt.messages, {"role": "assistant", "content": sample.text}, *replies]


def engine_request(turn: Turn) -> Request:
    sampling = turn.sampling
    return Request(
        id=turn.id,
        prompt_ids=turn.prompt.ids,
        n=turn.n,
        max_new_tokens=min(sampling.max_new_tokens or turn.prompt.room, turn.prompt.room),
        temperature=sampling.temperature,
        top_p=sampling.top_p,
        top_k=sampling.top_k,
        seed=turn.seed,
        log_probs=sampling.log_probs,
        stop=sampling.stop,
        affinity=turn.affinity,
        keep_cache=turn.keep_cache,
    )
