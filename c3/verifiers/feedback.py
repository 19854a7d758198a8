"""What a model may be told about a try, before it tries again.

It never reads a verdict's `detail`, which may hold the gold answer, or whatever a program copied from a hidden test.
"""

from __future__ import annotations

from c3.verifiers.base import FEEDBACK, THINKING_CUT, Status, Verdict

LONGEST_FEEDBACK = 1000

_BY_STATUS: dict[Status, str] = {
    "correct": "Your answer is correct.",
    "incorrect": "Your answer is not correct.",
    "malformed": "No final answer could be read from your response.",
    "timeout": "Your answer took too long to check.",
    "error": "Your answer could not be checked.",
}


def feedback(verdict: Verdict) -> str:
    """The verifier's own `info["feedback"]`, or else a plain sentence for the status."""
    if verdict.status == "error":
        return _BY_STATUS["error"]
    if verdict.info.get(THINKING_CUT):
        return "Your response was cut off while you were thinking. Think more briefly, then give your answer."
    own = verdict.info.get(FEEDBACK)
    if isinstance(own, str) and own.strip():
        return own.strip()[:LONGEST_FEEDBACK]
    return _BY_STATUS[verdict.status]
