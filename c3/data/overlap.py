"""Keeps evaluation apart from training: holds prompts out, and reports those that both sides have."""

from __future__ import annotations

import hashlib
import heapq
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import compress

from c3.data.packing import PackedQuestion
from c3.data.question import Question
from c3.errors import InputError
from c3.verifiers.base import Message, Row, VerifierSpec

Sets = Mapping[str, Sequence[Question]]


def fingerprint(question: Question) -> bytes:
    """Equal for prompts that differ only in system message, letter case, spacing or Unicode form."""
    mark = question.mark if isinstance(question, PackedQuestion) else None
    return mark or prompt_fingerprint(question.messages, question.row, question.verifiers)


def prompt_fingerprint(messages: list[Message], row: Row, verifiers: Sequence[VerifierSpec]) -> bytes:
    text = " ".join([message["content"] for message in messages if message["role"] != "system"])
    if not (text and verifiers):  # An environment poses the problem, from any of the row's columns.
        text += json.dumps(row, sort_keys=True, default=str)
    return _digest(text)


def _digest(text: str) -> bytes:
    folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return hashlib.blake2b(folded.encode(errors="surrogatepass"), digest_size=12).digest()


def hold_out(train: Sets, amount: float) -> tuple[dict[str, list[Question]], list[Question]]:
    """What stays to train on, and one row for each prompt that is held out, which is at most half of them.

    The choice depends on the prompts alone, not on a seed or their order, and no copy of one stays behind.
    """
    marked = {name: list(map(fingerprint, rows)) for name, rows in train.items()}
    prompts: dict[bytes, Question] = {}
    for name, rows in train.items():
        for mark, question in zip(marked[name], rows, strict=True):
            prompts.setdefault(mark, question)
    if len(prompts) < 2:
        raise InputError("the train sets need at least two different prompts to hold one out", field="holdout")
    wanted = int(amount) if amount >= 1 else max(1, round(amount * len(prompts)))
    held = {mark: prompts[mark] for mark in heapq.nsmallest(min(wanted, len(prompts) // 2), prompts)}
    kept = {name: list(compress(rows, (mark not in held for mark in marked[name]))) for name, rows in train.items()}
    return kept, list(held.values())


def without_eval_prompts(
    train: Sets, suites: Sets, private: Sequence[str] = ()
) -> tuple[dict[str, list[Question]], list[str]]:
    """The train sets without the problems that a suite has too, and a line for each set that lost some."""
    evaluated = {mark for rows in suites.values() for question in rows for mark in _all_marks(question, private)}
    kept = {
        name: [each for each in rows if evaluated.isdisjoint(_all_marks(each, private))] for name, rows in train.items()
    }
    if train and not any(kept.values()):
        # One file for both is a trial run, and no accident.
        note = "data.exclude_eval_prompts has no effect: it would leave nothing to train on"
        return {name: list(rows) for name, rows in train.items()}, [note]
    notes = [
        f"{lost} of the {len(rows)} prompts of the train set '{name}' are in an eval suite, and are left out"
        for name, rows in train.items()
        if (lost := len(rows) - len(kept[name]))
    ]
    return {name: rows for name, rows in kept.items() if rows}, notes


def overlap_warnings(train: Sets, suites: Sets, private: Sequence[str] = ()) -> Iterator[str]:
    if not suites:
        return
    suite_marks = {name: [(_marks(question, private), question) for question in rows] for name, rows in suites.items()}
    wanted = {mark for marks in suite_marks.values() for own, _ in marks for mark in own}
    needs_rows = private or any(isinstance(mark, tuple) for mark in wanted)
    marks_of = partial(_marks, private=private) if needs_rows else lambda question: [fingerprint(question)]
    for train_name, rows in train.items():
        trained = {mark: question for question in reversed(rows) for mark in marks_of(question) if mark in wanted}
        for suite, marks in suite_marks.items():
            twins = ((question, [trained[mark] for mark in own if mark in trained]) for own, question in marks)
            if shared := [(question, found[0]) for question, found in twins if found]:
                yield (
                    f"{len(shared)} of the {len(marks)} prompts of the eval suite '{suite}' are also in the train set "
                    f"'{train_name}'; the first is {shared[0][0].id}, which is {shared[0][1].id} there"
                )


def _marks(question: Question, private: Sequence[str]) -> list[bytes | tuple[int, str]]:
    """What a row is known by: its prompt and, since MBPP+ rewords MBPP's, its number with a function that solves it."""
    posed = fingerprint(question)
    if private:  # The columns that some role is shown are part of the problem.
        posed += _digest(repr([question.row.get(column) for column in private]))
    task_id, solution = question.row.get("task_id"), question.row.get("code")
    if not (isinstance(task_id, int) and isinstance(solution, str)):
        return [posed]
    return [posed, *((task_id, name) for name in re.findall(r"^def +(\w+)", solution, re.MULTILINE))]


def _all_marks(question: Question, private: Sequence[str]) -> list[bytes | tuple[int, str]]:
    """MBPP also repeats a statement under another number, with other tests in its prompt."""
    statement = question.row.get("text") or question.row.get("prompt")
    has_statement = "test_list" in question.row and isinstance(statement, str)
    return [*_marks(question, private), *([_digest(str(statement))] if has_statement else [])]
