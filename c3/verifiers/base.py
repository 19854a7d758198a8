"""What every verifier takes and gives."""

from __future__ import annotations

import functools
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from c3.data.names import PROMPT_COLUMNS
from c3.errors import InputError
from c3.verifiers.groups import JudgedGroup, Metrics, Phase
from c3.verifiers.thinking import Parts, ends_in_tag, marked_answer, split_thinking, without_markup

Row = Mapping[str, Any]
Message = dict[str, str]
Status = Literal["correct", "incorrect", "malformed", "timeout", "error"]
FILTER_SCORE = "filter_score"
"""The key in a verdict's `info` of what dynamic filtering reads, where that is not the reward."""
THINKING_CUT = "thinking_cut"
"""The key in a verdict's `info` that is set when the response was cut off while thinking."""
FEEDBACK = "feedback"
"""The key in a verdict's `info` of a sentence or two that the model may be shown after a failed try."""
FOLLOWED = "followed"
"""The key in a verdict's `info` of `{instruction: bool}`, which the report shows and counts."""
SPECIAL_TOKENS = "response_special_tokens"
"""The key in a row of the special tokens that its response holds."""
STOPS_RUN = "stops_run"
"""The key in an `error` verdict's `info` that is set when no later call can succeed, as after a cap on calls."""
WHOLE_TEXT = "whole_text"
"""The option of every built-in verifier that has it judge the thinking too."""
INSTRUCTION = "instruction"
"""The option of every built-in verifier that replaces its request for a form of answer. Empty, it drops it."""
# The package of each built-in verifier that judges the answer alone, and whether it reads `<answer>` tags itself.
_READS_ANSWER_TAGS = {
    **dict.fromkeys(("ifeval", "modebench", "code", "judge"), False),
    **dict.fromkeys(("math", "choice", "match", "reasoning_gym"), True),
}


@dataclass(frozen=True)
class Verdict:
    """The judgement of one response. Only `error`, a fault of ours, has no reward."""

    reward: float | None
    status: Status
    detail: str = ""
    info: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if (self.reward is None) != (self.status == "error"):
            raise ValueError(f"a verdict of status {self.status!r} cannot have the reward {self.reward!r}")

    @property
    def score(self) -> float | None:
        """What dynamic filtering reads."""
        return None if self.reward is None else self.info.get(FILTER_SCORE, self.reward)

    @classmethod
    def error(cls, detail: str) -> Verdict:
        return cls(None, "error", detail)

    def to_json(self) -> dict[str, Any]:
        return {"reward": self.reward, "status": self.status, "detail": self.detail, "info": self.info}


@dataclass(frozen=True)
class VerifierSpec:
    """A verifier by name or import path, its options, and its weight among a row's rewards."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    weight: float = 1.0
    label: str | None = None
    """The name under which this reward is logged; `name` if unset."""

    @property
    def key(self) -> str:
        """Equal for specs that build the same verifier."""
        return f"{self.name} {json.dumps(self.options, sort_keys=True, default=str)}" if self.options else self.name


class Verifier(ABC):
    """Judges responses to one kind of row. Options are the constructor's keyword arguments."""

    delegates: ClassVar[bool] = False
    """True if answers run elsewhere, under limits of their own. A worker that overruns is then our fault."""
    client_options: ClassVar[frozenset[str]] = frozenset()
    """The options that a request to `c3 serve` may set. All others belong to the server."""
    memory_mb: int = 1024
    """How far one call may grow its worker. Child processes are not counted."""
    judges_answer: ClassVar[bool] = False
    """True for the built-in verifiers, whose `verify` takes a whole response and judges only its answer."""
    whole_text: bool = False
    instruction: str | None = None
    group_weight: float = 1.0
    """The weight of `group_rewards`, unless the task's `diversity_bonus` sets it."""
    calls_at_once: int | None = None
    """If set, a pool keeps so many calls of `verify_async` in flight, in workers that they share."""
    single_process: ClassVar[bool] = False
    """With `calls_at_once`: one process of the whole run takes every call, as it holds a model, a cache or a cap."""
    wants_gpu: bool = False
    """That process goes to a node with GPUs, if there is one, and may see them."""
    variables: tuple[str, ...] = ()
    """The environment variables that it needs from the command that started the run."""
    scratch: str | None = None
    """Set by the pool: a folder that outlives that process, and lasts as long as the pool."""

    def __init_subclass__(cls, **options: object) -> None:
        """The one place where thinking is cut, so that no caller and no built-in verifier can forget to."""
        super().__init_subclass__(**options)
        package = cls.__module__.removeprefix("c3.verifiers.").partition(".")[0]
        if cls.__module__.startswith("c3.verifiers.") and package in _READS_ANSWER_TAGS and "verify" in vars(cls):
            cls.judges_answer = True
            cls.verify = _on_answer(cls.verify, _READS_ANSWER_TAGS[package])  # type: ignore[method-assign,assignment]

    @classmethod
    def matches(cls, row: Row) -> bool:
        """Whether the row's fields look like this verifier's, for files that name none."""
        return False

    @abstractmethod
    def check(self, row: Row) -> None:
        """Raise `InputError`, naming the field, if the row cannot be judged."""

    @abstractmethod
    def verify(self, row: Row, response: str) -> Verdict:
        """Judge one response to a checked row."""

    def verify_with_prompt(self, row: Row, response: str, prompt: str) -> Verdict:
        """What workers call. Override it to see the text that the model saw."""
        if self.judges_answer and prompt:
            response = _Prompted(response)
            response.prompt = prompt
        return self.verify(row, response)

    async def verify_async(self, row: Row, response: str, prompt: str) -> Verdict:
        """What workers call under `calls_at_once`, on one event loop. It is cancelled when nobody waits for it."""
        import asyncio

        return await asyncio.to_thread(self.verify_with_prompt, row, response, prompt)

    def prompt(self, row: Row, question: str | None) -> list[Message] | None:
        """The messages that pose this row, or None to pose the question as it stands."""
        return None

    def with_request(self, question: str, request: str) -> list[Message]:
        """For `prompt`: the question, then the task's `instruction` or else `request`, which may be empty."""
        request = request if self.instruction is None else self.instruction
        is_new = request and request not in question
        return [{"role": "user", "content": f"{question}\n\n{request}" if is_new else question}]

    def further_request(self, row: Row, prompt: str) -> str:
        """What a built-in verifier adds to a prompt that another has posed. `prompt` is all its text."""
        return self.instruction or ""

    def deadline(self, row: Row) -> float:
        """CPU seconds after which the worker is killed. It may also wait for twice as long, but that is an `error`."""
        return 10.0

    def saved_columns(self, row: Row) -> Mapping[str, object]:
        """JSON values to save with the row's question in rollouts and evaluations."""
        return {}

    @classmethod
    def metrics(cls, groups: Sequence[JudgedGroup], phase: Phase) -> Metrics:
        """Figures of its own, over the questions that it judged in one training step or one pass over a suite."""
        return {}

    def group_rewards(self, group: JudgedGroup) -> Sequence[float] | None:
        """For each episode, a reward that depends on the others. Training adds it, times `group_weight`."""
        return None

    @classmethod  # noqa: B027
    def preload(cls) -> None:
        """Import and load what is slow, off the answer's clock. Start no thread or process: a fork may follow."""

    def prepare(self, row: Row) -> None:  # noqa: B027
        """Do the work that depends on the row alone, off the answer's clock. Workers call it before `verify`."""

    def needs_preparing(self, row: Row, response: str) -> bool:
        """False if a glance shows that this response is judged without what `prepare` makes. It has no deadline."""
        return True

    def preflight(self) -> None:  # noqa: B027
        """Raise `SetupError` if this machine cannot judge at all."""

    def close(self) -> None:  # noqa: B027
        """Release whatever judging started."""


def response_parts(row: Row, response: str, prompt: str = "") -> Parts:
    """The thinking and the answer, as built-in verifiers see them. The row may hold the prompt, if none is given."""
    return split_thinking(response, prompt or templated_prompt(row), _special_tokens(row))


def cut_off_verdict(info: Mapping[str, object] | None = None, reward: float = 0.0) -> Verdict:
    return Verdict(reward, "malformed", "it was cut off while thinking", {**(info or {}), THINKING_CUT: True})


def stopping_verdict(verdicts: Iterable[Verdict]) -> Verdict | None:
    """The first after which no call can succeed."""
    return next((verdict for verdict in verdicts if STOPS_RUN in verdict.info), None)


def templated_prompt(row: Row) -> str:
    """The row's prompt if it ends in a chat template's tag of thinking; else empty."""
    return next((text for name in PROMPT_COLUMNS if isinstance(text := row.get(name), str) and ends_in_tag(text)), "")


class _Prompted(str):
    """Carries the prompt through `verify`, which a user's subclass of a built-in verifier may override."""

    prompt = ""


_Verify = Callable[[Verifier, Row, str], Verdict]


def _on_answer(verify: _Verify, reads_answer_tags: bool) -> _Verify:
    @functools.wraps(verify)
    def verify_answer(self: Verifier, row: Row, response: str) -> Verdict:
        if self.whole_text:
            return verify(self, row, without_markup(str(response), _special_tokens(row)))
        parts = response_parts(row, str(response), response.prompt if isinstance(response, _Prompted) else "")
        verdict = verify(self, row, parts.answer if reads_answer_tags else marked_answer(parts.answer))
        if parts.cut_off:  # The empty answer's `info` is kept, since metrics read it.
            return cut_off_verdict({key: value for key, value in verdict.info.items() if key != FEEDBACK})
        return verdict

    return verify_answer


def _special_tokens(row: Row) -> list[str]:
    tokens = row.get(SPECIAL_TOKENS) or []
    if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
        raise InputError(f"expected a list of tokens, not {tokens!r:.80}", field=SPECIAL_TOKENS)
    return tokens
