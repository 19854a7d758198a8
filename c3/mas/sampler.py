"""Turns messages into samples. Rollouts know this interface; `TokenSampler` fills it with engines."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol

from jinja2 import TemplateError, TemplateSyntaxError

from c3.errors import InputError
from c3.mas.chat import Chat
from c3.verifiers.base import Message
from c3.verifiers.special_tokens import Decoder
from openrlhf.engine.protocol import Completion, Engine, Request
from openrlhf.engine.stop_strings import through_first_stop


@dataclass(frozen=True)
class Sampling:
    max_new_tokens: int | None = None
    """None allows whatever the prompt leaves of the sampler's `max_len`."""
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = -1
    log_probs: bool = False
    stop: tuple[str, ...] = ()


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


@dataclass(frozen=True)
class Refusal:
    """Why an endpoint gave no message."""

    kind: Literal["too_long", "blocked"]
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


class Sampler(Protocol):
    def prompt(self, messages: list[Message], chat: Chat | None = None) -> Prompt: ...

    def submit(self, turns: Sequence[Turn]) -> None: ...

    def collect(self) -> list[Sample]:
        """Wait until at least one sample ends and return those that have. Empty when idle."""


class TokenSampler:
    """Samples from one engine a role; roles may share one. `max_len` bounds prompt plus response."""

    def __init__(self, tokenizer: Any, engines: Mapping[str, Engine], max_len: int) -> None:
        self.tokenizer = tokenizer
        self.engines = dict(engines)
        self.max_len = max_len
        self._rotation = deque({id(engine): engine for engine in engines.values()}.values())
        self._awaited: Counter[int] = Counter()
        self._stops: dict[int, tuple[str, ...]] = {}

    def prompt(self, messages: list[Message], chat: Chat | None = None) -> Prompt:
        chat = chat or Chat()
        templated = bool(chat.template or self.tokenizer.chat_template)
        text = self._chat(messages, chat) if templated else "\n\n".join(message["content"] for message in messages)
        # A chat template writes its own start token. `verbose` would warn of lengths that callers handle.
        ids = self.tokenizer(text, add_special_tokens=not templated, verbose=False)["input_ids"]
        return Prompt(messages, text, ids, self.max_len - len(ids), markup=self._decoder.markup)

    def submit(self, turns: Sequence[Turn]) -> None:
        self._stops.update((turn.id, turn.sampling.stop) for turn in turns)
        for engine in self._rotation:
            requests = [_request(turn) for turn in turns if self.engines[turn.role] is engine]
            if requests:
                engine.submit(requests)
                self._awaited[id(engine)] += sum(request.n for request in requests)

    def collect(self) -> list[Sample]:
        for _ in range(len(self._rotation)):
            engine = self._rotation[0]
            self._rotation.rotate(-1)
            if self._awaited[id(engine)]:
                completions = engine.collect()
                self._awaited[id(engine)] -= len(completions)
                return [self._sample(completion) for completion in completions]
        return []

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self.tokenizer)

    def _sample(self, completion: Completion) -> Sample:
        ids, stop = completion.token_ids, self._stops[completion.request_id]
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
        )

    def _chat(self, messages: list[Message], chat: Chat) -> str:
        options = {**chat.kwargs, "chat_template": chat.template, "tokenize": False, "add_generation_prompt": True}
        try:
            return str(self.tokenizer.apply_chat_template(messages, **options))
        except TemplateSyntaxError as error:
            raise InputError(f"line {error.lineno} of the chat template: {error}", file=chat.file) from error
        except TemplateError as error:
            if [message["role"] for message in messages[:2]] != ["system", "user"]:
                raise InputError(f"the model's chat template refuses a prompt: {error}", file=chat.file) from error
        # Some templates, such as Gemma's, have no system role.
        system, user, *rest = messages
        return self._chat([{"role": "user", "content": f"{system['content']}\n\n{user['content']}"}, *rest], chat)


def _request(turn: Turn) -> Request:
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
