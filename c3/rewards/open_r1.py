"""open-r1's code rewards, with its signatures and scales, judged by the `code` verifier.

Each takes the completions, and the data set's columns as keywords with one value a completion. A completion that
could not be judged gets None, which TRL skips.
"""

from __future__ import annotations

import functools
import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from c3.errors import InputError
from c3.verifiers.base import Row, Verdict
from c3.verifiers.code import CodeVerifier
from c3.verifiers.code.problem import RowLimits
from c3.verifiers.code.verifier import read_problem

__all__ = ["binary_code_reward", "cf_code_reward", "code_reward", "ioi_code_reward"]

Completion = str | Sequence[Mapping[str, str]]

_NO_CODE, _DOES_NOT_COMPILE = -1.0, -0.1
_CONTEST_PARALLEL = 16
_ALL_AT_ONCE = 2**31
_SANDBOX_OPTIONS = ("e2b_router_url", "morph_router_url", "router_url", "piston_endpoints", "isolation", "image")
logger = logging.getLogger(__name__)


def code_reward(
    completions: Sequence[Completion],
    num_parallel: int = 2,
    provider_type: str = "e2b",
    enforce_same_language: bool = False,
    **kwargs: object,
) -> list[float | None]:
    """The share of the tests in `verification_info` that pass."""
    rows = _rows(completions, kwargs)
    if enforce_same_language and len(languages := {read_problem(row, RowLimits()).language for row in rows}) > 1:
        raise InputError(f"the batch mixes {' and '.join(sorted(languages))}", field="verification_info.language")
    verifier = _verifier(kwargs, provider=provider_type, num_parallel=num_parallel, scoring_mode="partial")
    return [verdict.reward for verdict in _judge(verifier, rows, completions, num_parallel)]


def binary_code_reward(
    completions: Sequence[Completion],
    num_parallel: int = 2,
    provider_type: str = "e2b",
    enforce_same_language: bool = False,
    **kwargs: object,
) -> list[float | None]:
    """1 if all tests pass, else 0."""
    shares = code_reward(completions, num_parallel, provider_type, enforce_same_language, **kwargs)
    return [None if share is None else float(share == 1) for share in shares]


def ioi_code_reward(
    completions: Sequence[Completion], test_batch_size: int = 1, provider_type: str = "piston", **kwargs: object
) -> list[float | None]:
    """The score of the subtask's worst test, from 0 to 1."""
    verifier = _verifier(kwargs, provider=provider_type, test_batch_size=_batch(test_batch_size))
    return [verdict.reward for verdict in _judge(verifier, _rows(completions, kwargs), completions, _CONTEST_PARALLEL)]


def cf_code_reward(
    completions: Sequence[Completion],
    test_batch_size: int = 1,
    patch_code: bool = False,
    scoring_mode: str = "weighted_sum",
    **kwargs: object,
) -> list[float | None]:
    """By `scoring_mode`, at most 1.1. No code is -1, and code that does not compile -0.1."""
    judging = {"test_batch_size": _batch(test_batch_size), "patch_code": patch_code, "scoring_mode": scoring_mode}
    verifier = _verifier(kwargs, provider=kwargs.get("provider_type", "piston"), **judging)
    return [
        _NO_CODE if verdict.status == "malformed" else _DOES_NOT_COMPILE if "compile_error" in verdict.info
        else verdict.reward
        for verdict in _judge(verifier, _rows(completions, kwargs), completions, _CONTEST_PARALLEL)
    ]  # fmt: skip


def _batch(size: int) -> int:
    return size if size >= 1 else _ALL_AT_ONCE


def _rows(completions: Sequence[Completion], keywords: Mapping[str, object]) -> list[Row]:
    """Trainers pass other keywords too, which are not lists of this length."""
    count = len(completions)
    columns = {name: cells for name, cells in keywords.items() if isinstance(cells, list) and len(cells) == count}
    return [{name: cells[index] for name, cells in columns.items()} for index in range(count)]


def _verifier(keywords: Mapping[str, object], **options: object) -> CodeVerifier:
    chosen = {name: keywords[name] for name in _SANDBOX_OPTIONS if isinstance(keywords.get(name), str)}
    return _ready_verifier(**options, **chosen)


@functools.cache
def _ready_verifier(**options: Any) -> CodeVerifier:
    """Kept for the life of the process, so that its sandboxes stay warm from step to step."""
    verifier = CodeVerifier(**options)
    verifier.preflight()
    return verifier


def _judge(
    verifier: CodeVerifier, rows: Sequence[Row], completions: Sequence[Completion], threads: int
) -> list[Verdict]:
    def judge(row: Row, completion: Completion) -> Verdict:
        try:
            verifier.check(row)
            text = completion if isinstance(completion, str) else completion[-1]["content"] or ""
            prompt = row.get("prompts")  # Its end shows whether the chat template opened a block of thinking.
            verdict = verifier.verify_with_prompt(row, text, prompt if isinstance(prompt, str) else "")
        except InputError as error:
            verdict = Verdict.error(str(error))
        if verdict.status == "error":
            logger.warning("a completion could not be judged: %s", verdict.detail)
        return verdict

    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(judge, rows, completions))
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        verifier.close()
        raise
    finally:
        pool.shutdown(wait=False)
