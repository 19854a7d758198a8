"""The `code` verifier: from a row and a response to a verdict, the same way for every provider."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from pydantic import PositiveInt

from c3.errors import InputError, ProviderError, SetupError
from c3.sandbox.base import DEFAULT_PACKAGES, Limits
from c3.sandbox.local import LocalSandbox
from c3.sandbox.providers import SandboxSettings, open_sandbox
from c3.sandbox.runner.spec import PATIENCE, START_SECONDS
from c3.verifiers.base import FEEDBACK, Message, Row, Verdict, Verifier
from c3.verifiers.code.codeforces import CodeforcesProblem
from c3.verifiers.code.cpp import COMPILE_LIMITS, CompileError
from c3.verifiers.code.extract import extract_code
from c3.verifiers.code.feedback import DOES_NOT_COMPILE, failure_feedback
from c3.verifiers.code.functions import FunctionProblem
from c3.verifiers.code.ioi import IoiProblem
from c3.verifiers.code.leetcode import LeetCodeProblem
from c3.verifiers.code.problem import Outcome, Problem, RowLimits, ScoringMode, Tester, read_model
from c3.verifiers.code.published import NamedFunctionProblem, PublishedProblem
from c3.verifiers.code.pytest_files import PytestProblem
from c3.verifiers.code.stdio import StdioProblem

# The first that matches reads a row. LeetCodeDataset has `input_output` too, but with error messages among its outputs.
_KINDS: tuple[type[Problem], ...] = (
    *(NamedFunctionProblem, StdioProblem, IoiProblem, CodeforcesProblem),
    *(LeetCodeProblem, PytestProblem, FunctionProblem, PublishedProblem),
)
_TEST_COLUMNS = ("test_list", "test", "input_output", "tests", "public_test_cases", "verification_info", "ground_truth")
_ANY_TESTS = frozenset({*_TEST_COLUMNS, "test_code", "private_test_cases", "official_tests", "grader_files"})
_LARGEST_BATCH = 32
_SHARE_AFTER_A_TIMEOUT = 0.1
_LONGEST_DEADLINE = 24 * 3600.0


class _Judging(RowLimits):
    scoring_mode: ScoringMode | None = None
    test_batch_size: PositiveInt | None = None
    enforce_same_language: bool
    patch_code: bool


class CodeVerifier(Verifier):
    """Runs the program in a response against its row's tests. docs/code.md describes the options."""

    delegates = True
    client_options = frozenset({"scoring_mode", "patch_code"})
    memory_mb = 8192  # tests, and the outputs of a batch of them

    def __init__(
        self,
        *,
        provider: str = "local",
        time_limit: float | None = None,
        memory_limit: float | None = None,
        scoring_mode: str | None = None,
        test_batch_size: int | None = None,
        enforce_same_language: bool = False,
        patch_code: bool = False,
        num_parallel: int | None = None,
        isolation: str = "required",
        packages: Sequence[str] = DEFAULT_PACKAGES,
        image: str | None = None,
        piston_endpoints: str | Sequence[str] | None = None,
        e2b_router_url: str | None = None,
        morph_router_url: str | None = None,
        router_url: str | None = None,
        tolerance: float | None = None,
    ) -> None:
        options = dict(locals())
        self._judging = read_model(_Judging, options)
        self._sandbox = open_sandbox(read_model(SandboxSettings, options))
        self._languages: set[str] = set()

    @classmethod
    def matches(cls, row: Row) -> bool:
        return problem_kind(row) is not None

    def check(self, row: Row) -> None:
        language = self._read(row).language
        if self._judging.enforce_same_language and (others := self._languages - {language}):
            message = f"this row is in {language} and an earlier one in {min(others)}, but enforce_same_language is set"
            raise InputError(message, field="language")
        if language == "cpp" and language not in self._languages and isinstance(self._sandbox, LocalSandbox):
            self._sandbox.require("g++")
        self._languages.add(language)

    def prompt(self, row: Row, question: str | None) -> list[Message] | None:
        if question is None:
            return None
        messages = self.with_request(*self._read(row).pose(question, self.instruction is None))
        return None if messages[0]["content"] == question else messages

    def deadline(self, row: Row) -> float:
        # Only a backstop: the sandbox enforces every limit. A test may take a call to run and two to check.
        problem = self._read(row)
        a_test = PATIENCE * (problem.limits.wall_seconds + 5) + self._sandbox.overhead_seconds
        compiling = PATIENCE * COMPILE_LIMITS.wall_seconds + self._sandbox.overhead_seconds
        return min(_LONGEST_DEADLINE, 3 * (compiling + problem.most_tests() * a_test))

    def preflight(self) -> None:
        self._sandbox.preflight()

    def verify(self, row: Row, response: str) -> Verdict:
        problem = self._read(row)
        code = extract_code(response, problem.language, problem.expected_names())
        if code is None:
            advice = f"No code was found. Put your program in a ```{problem.language} code block."
            return Verdict(0.0, "malformed", f"the response has no {problem.language} code", {FEEDBACK: advice})
        try:
            return self._verdict(problem, code, self._test(problem, self._prepare(problem, code)))
        except CompileError as error:
            info = {"compile_error": str(error), FEEDBACK: DOES_NOT_COMPILE}
            return Verdict(0.0, "incorrect", f"the code does not compile: {error}", info)
        except (ProviderError, SetupError) as error:
            return Verdict.error(f"{self._sandbox.name} sandbox: {error}")

    def close(self) -> None:
        self._sandbox.close()

    def _read(self, row: Row) -> Problem:
        return read_problem(row, self._judging)

    def _scoring_mode(self, problem: Problem) -> ScoringMode:
        return self._judging.scoring_mode or problem.scoring_mode

    def _prepare(self, problem: Problem, code: str) -> Tester:
        if self._judging.patch_code and isinstance(problem, CodeforcesProblem):
            code = problem.patch(code)
        if self._sandbox.name == "piston":
            from c3.sandbox.piston import PistonSandbox
            from c3.verifiers.code.piston_packages import package_tester

            if isinstance(self._sandbox, PistonSandbox) and (tester := package_tester(self._sandbox, problem, code)):
                return lambda indices: tester(indices[:1])  # a request a test, which knows of no budget
        return problem.prepare(self._sandbox, code)

    def _test(self, problem: Problem, tester: Tester) -> list[Outcome]:
        count = problem.count_tests()
        stops_early = problem.scored_by_worst_test or self._scoring_mode(problem) == "pass_fail"
        limits = problem.limits
        # Where each test has a limit of its own, only a timeout spends the budget.
        problem.limits = dataclasses.replace(limits, budget_seconds=limits.budget_seconds or _LONGEST_DEADLINE)
        outcomes: list[Outcome] = []
        has_timed_out = False
        while len(outcomes) < count:
            # Batches double, so that a wrong answer costs few tests and a right one few requests.
            growing = min(len(outcomes) + 1, _LARGEST_BATCH) if stops_early else _LARGEST_BATCH
            size = self._judging.test_batch_size or growing
            for outcome in tester(range(len(outcomes), min(count, len(outcomes) + size))):
                is_late = outcome.status in ("time_limit", "skipped")
                if is_late and has_timed_out:
                    return _with_rest_skipped(outcomes, count)
                outcomes.append(Outcome("time_limit") if is_late else outcome)
                if (stops_early and outcome.score == 0) or (is_late and limits.budget_seconds):
                    return _with_rest_skipped(outcomes, count)
                if is_late:
                    has_timed_out, problem.limits = True, _after_a_timeout(limits)
                    break
        return outcomes

    def _verdict(self, problem: Problem, code: str, outcomes: Sequence[Outcome]) -> Verdict:
        failures = [outcome for outcome in outcomes if outcome.status not in ("passed", "skipped")]
        passed = sum(outcome.status == "passed" for outcome in outcomes)
        info: dict[str, object] = {"tests": [outcome.status for outcome in outcomes]}
        share = passed / len(outcomes)
        if isinstance(problem, IoiProblem):
            info["scores"] = scores = [outcome.score for outcome in outcomes]
            share = round(min(scores), problem.fields.score_precision)
            if problem.fields.score is not None:
                info["points"] = share * problem.fields.score
        solved = float(not failures)
        reward = {"partial": share, "pass_fail": solved, "weighted_sum": solved + 0.1 * share}
        if not failures:
            return Verdict(reward[self._scoring_mode(problem)], "correct", f"passed all {passed} tests", info)
        first = failures[0]
        info[FEEDBACK] = failure_feedback(code, outcomes, first)
        why = ": ".join(filter(None, (first.status.replace("_", " "), first.detail)))
        return Verdict(
            reward[self._scoring_mode(problem)],
            "timeout" if all(outcome.status == "time_limit" for outcome in failures) else "incorrect",
            f"passed {passed} of {len(outcomes)} tests; test {outcomes.index(first) + 1}: {why}",
            info,
        )


def problem_kind(row: Row) -> type[Problem] | None:
    if _ANY_TESTS.isdisjoint(row):  # Every row of every set is asked about.
        return None
    return next((kind for kind in _KINDS if kind.matches(row)), None)


def read_problem(row: Row, defaults: RowLimits) -> Problem:
    if kind := problem_kind(row):
        return kind(row, defaults)
    field = next((column for column in _TEST_COLUMNS if row.get(column) is not None), "test_list")
    columns = ", ".join((*_TEST_COLUMNS, "official_tests or grader_files"))
    raise InputError(f"the row has no tests in a form that is known; they belong in {columns}", field=field)


def _after_a_timeout(limits: Limits) -> Limits:
    """Enough for a program that hangs on one input to show that it is right on the others, at little cost."""
    seconds = min(limits.cpu_seconds, max(START_SECONDS, _SHARE_AFTER_A_TIMEOUT * limits.cpu_seconds))
    return dataclasses.replace(Limits.of(seconds, limits.memory_mb), budget_seconds=seconds)


def _with_rest_skipped(outcomes: list[Outcome], count: int) -> list[Outcome]:
    return outcomes + [Outcome("skipped")] * (count - len(outcomes))
