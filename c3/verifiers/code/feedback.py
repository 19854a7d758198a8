"""Tells a model how its program failed. A program sees hidden tests, so nothing that it printed or raised is quoted."""

from __future__ import annotations

from collections.abc import Sequence

from c3.verifiers.code.fences import outdent
from c3.verifiers.code.problem import Outcome
from c3.verifiers.code.statements import parse_python

# A compiler's message can quote the row's grader.
DOES_NOT_COMPILE = "Your code does not compile."

_FAILURES = {
    "wrong_answer": "gave a wrong result",
    "partial": "earned only part of the score",
    "runtime_error": "ended with an error",
    "time_limit": "ran out of time",
    "memory_limit": "ran out of memory",
    "output_limit": "wrote too much output",
    "process_limit": "started too many processes",
}
_SYNTAX_ERRORS = ("SyntaxError", "IndentationError", "TabError")
_LONGEST_PARSED = 20_000  # Some sources take quadratic time to parse.


def failure_feedback(code: str, outcomes: Sequence[Outcome], first_failure: Outcome) -> str:
    is_suspect = first_failure.detail.startswith(_SYNTAX_ERRORS) and len(code) <= _LONGEST_PARSED
    if is_suspect and (mistake := _syntax_error(code)):
        return mistake
    statuses = [outcome.status for outcome in outcomes]
    skipped = f", and {statuses.count('skipped')} did not run" if "skipped" in statuses else ""
    how = f" In its first failure it {_FAILURES[first_failure.status]}." if first_failure.status in _FAILURES else ""
    return f"Your code passed {statuses.count('passed')} of {len(statuses)} tests{skipped}.{how}"


def _syntax_error(code: str) -> str | None:
    """From our own parse of the answer, since a program can raise a `SyntaxError` that says anything."""
    try:
        parse_python(outdent(code))
    except SyntaxError as error:
        place = f" on line {error.lineno}" if error.lineno else ""
        return f"Your code has a syntax error{place}: {error.msg[:100].rstrip('.')}."
    return None
