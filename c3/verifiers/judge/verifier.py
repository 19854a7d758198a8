"""The `judge` verifier: its options, and the verdict that a response's grades add up to."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextvars import ContextVar
from typing import TYPE_CHECKING, Literal

from c3.errors import InputError
from c3.verifiers.base import STOPS_RUN, Message, Row, Verdict, Verifier
from c3.verifiers.judge import address, wording
from c3.verifiers.judge.rubric import (
    Criterion,
    Rubric,
    criteria_of,
    has_rubric,
    read_conversation,
    read_criteria,
    read_references,
)
from c3.verifiers.user import MOST_CALLS_AT_ONCE

if TYPE_CHECKING:
    from c3.verifiers.judge.grader import Grader

Body = Mapping[str, object]

_HARMLESS = "I do not know."
# A refusal that gives no known reason is put down to the response only if that is at least so long.
_LONG_CHARACTERS = 10_000

_abandoned: ContextVar[Future[None] | None] = ContextVar("abandoned", default=None)


class JudgeVerifier(Verifier):
    delegates = True
    single_process = True

    def __init__(
        self,
        base_url: str | None = None,
        model: str | None = None,
        api_key_env: str | None = None,
        against: Literal["auto", "rubric", "reference"] = "auto",
        rubric: str | list[object] | None = None,
        guidance: str = "",
        concurrency: int = 256,
        max_calls: int | None = None,
        attempts: int = 6,
        timeout: float = 600.0,
        cache: bool | str = True,
        max_chars: int = 100_000,
        temperature: float | None = None,
        max_tokens: int | None = None,
        extra_body: dict[str, object] | None = None,
    ) -> None:
        address.check_options(base_url, api_key_env)
        sizes = {"concurrency": concurrency, "max_calls": max_calls, "attempts": attempts, "timeout": timeout}
        for name, size in (sizes | {"max_chars": max_chars, "max_tokens": max_tokens}).items():
            if size is not None and size <= 0:
                raise InputError(f"expected a positive number, not {size}", field=f"verifier.{name}")
        if concurrency > MOST_CALLS_AT_ONCE:
            raise InputError(f"expected at most {MOST_CALLS_AT_ONCE}, not {concurrency}", field="verifier.concurrency")
        if taken := sorted({"messages", "model", "stream"} & (extra_body or {}).keys()):
            raise InputError(f"it cannot set '{taken[0]}'", field="verifier.extra_body")
        if rubric is not None and against == "reference":
            raise InputError("it has no effect with `against: reference`", field="verifier.rubric")
        self._where = base_url, model, api_key_env
        self._limits = concurrency, attempts, timeout, max_calls
        self._against, self._guidance, self._cache, self._max_chars = against, guidance.strip(), cache, max_chars
        self._criteria = () if rubric is None else criteria_of(rubric, "verifier.rubric")
        sampling = {"temperature": temperature, "max_tokens": max_tokens}
        self._fields = {name: value for name, value in sampling.items() if value is not None} | (extra_body or {})
        self.calls_at_once = concurrency
        self.variables = (address.URL_VARIABLE, address.MODEL_VARIABLE, api_key_env or address.KEY_VARIABLE)
        self._grader: Grader | None = None
        self._lock = threading.Lock()

    @classmethod
    def matches(cls, row: Row) -> bool:
        return has_rubric(row)

    def check(self, row: Row) -> None:
        self._rubric(row)
        read_conversation(row)

    def prompt(self, row: Row, question: str | None) -> list[Message] | None:
        if question and not self.instruction:
            return None  # Another of the row's verifiers may have a form to ask for.
        question = question or next((turn["content"] for turn in read_conversation(row)), None)
        return self.with_request(question, "") if question else None

    def deadline(self, row: Row) -> float:
        return 6 * 3600.0  # Each call has a time limit of its own, and may queue behind many others.

    def preflight(self) -> None:
        grader = self._started()
        body = self._body(grader, wording.messages([], ["4"], "4", wording.AGREES, self._guidance))
        grader.start(grader.endpoint.check(body)).result()

    def verify(self, row: Row, response: str) -> Verdict:
        rubric, conversation, grader = self._rubric(row), read_conversation(row), self._started()
        if not response.strip():
            return Verdict(0.0, "malformed", "the answer is empty")
        if len(response) > self._max_chars:
            return Verdict(0.0, "malformed", f"the answer has over {self._max_chars:,} characters (`max_chars`)")

        def body(text: str, criterion: Criterion) -> Body:
            return self._body(
                grader, wording.messages(conversation, rubric.references, text, criterion, self._guidance)
            )

        verdict = grader.start(_judge(grader, rubric, response.strip(), body))
        if abandoned := _abandoned.get():
            abandoned.add_done_callback(lambda _: verdict.cancel())
        return verdict.result()

    async def verify_async(self, row: Row, response: str, prompt: str) -> Verdict:
        """`verify` runs in a thread, which cannot be cancelled. Its calls, which may cost money, can."""
        abandoned: Future[None] = Future()
        _abandoned.set(abandoned)
        try:
            return await super().verify_async(row, response, prompt)
        finally:
            abandoned.cancel()

    def close(self) -> None:
        grader, self._grader = self._grader, None
        if grader and grader.pid == os.getpid():
            grader.close()

    def _rubric(self, row: Row) -> Rubric:
        own = None if self._against == "reference" else read_criteria(row)
        if own:
            return Rubric(own + self._criteria)
        if self._criteria:
            return Rubric(self._criteria, read_references(row) if self._against == "auto" else ())
        if self._against != "rubric" and (references := read_references(row)):
            return Rubric((wording.AGREES,), references)
        wanted = {"rubric": "a rubric", "reference": "a reference", "auto": "a rubric, or a reference in `answer`"}
        field = "answer" if self._against == "reference" else "rubrics"
        raise InputError(f"the judge needs {wanted[self._against]}; the row has {', '.join(row)}", field=field)

    def _body(self, grader: Grader, messages: list[Message]) -> Body:
        return {"model": grader.endpoint.address.model, "messages": messages, **self._fields}

    def _started(self) -> Grader:
        with self._lock:
            if self._grader is None or self._grader.pid != os.getpid():  # A fork leaves its thread behind.
                where = address.find_address(*self._where)
                from c3.verifiers.judge.endpoint import Limits
                from c3.verifiers.judge.grader import Grader

                self._grader = Grader(where, Limits(*self._limits), self._cache, self.scratch)
            return self._grader


async def _judge(grader: Grader, rubric: Rubric, response: str, body: Callable[[str, Criterion], Body]) -> Verdict:
    import asyncio

    from c3.verifiers.judge.endpoint import REFUSED, CapError, Failure

    async def grade(criterion: Criterion) -> float | Verdict:
        try:
            try:
                return await grader.grade(body(response, criterion), criterion.is_graded)
            except Failure as failure:
                if not failure.refusal or (failure.refusal == REFUSED and len(response) < _LONG_CHARACTERS):
                    raise
                # An `error` would spare the response its 0. It is to blame if another in its place is graded.
                # A cached grade would say nothing of the endpoint as it is now.
                await grader.endpoint.grade(body(_HARMLESS, criterion), criterion.is_graded)
                return Verdict(0.0, "malformed", failure.refusal)
        except Failure as failure:
            return Verdict.error(f"judge: {failure}")
        except CapError as error:
            return Verdict(None, "error", f"judge: {error}", {STOPS_RUN: True})

    results = await asyncio.gather(*map(grade, rubric.criteria))
    if ungraded := [result for result in results if isinstance(result, Verdict)]:
        return max(ungraded, key=lambda verdict: (verdict.status == "malformed", STOPS_RUN in verdict.info))
    grades = [result for result in results if not isinstance(result, Verdict)]
    missed = [one for one, grade in zip(rubric.criteria, grades, strict=True) if grade != (one.points > 0)]
    detail = "; ".join(f"{'missed' if one.points > 0 else 'penalised'}: {one.text[:80]}" for one in missed)
    if missed == [wording.AGREES]:
        detail = "the judge finds that it differs from the reference"
    return Verdict(rubric.reward(grades), "incorrect" if missed else "correct", detail, {"criteria_met": grades})
