"""Tests through open-r1's Piston packages, `cms_ioi` and `codeforces`, which compile and check on the server."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from pathlib import PurePosixPath

from c3.errors import ProviderError, SetupError
from c3.sandbox.base import Limits
from c3.sandbox.piston import NoVerdictError, PistonSandbox, unless_answer_breaks
from c3.sandbox.piston_messages import Execution, Stage
from c3.verifiers.code.checker import CHECKER_LIMITS, read_number
from c3.verifiers.code.codeforces import CodeforcesProblem
from c3.verifiers.code.cpp import CompileError
from c3.verifiers.code.ioi import IoiProblem
from c3.verifiers.code.problem import Outcome, Problem, Tester, last_line, to_bytes

_CODEFORCES = {"python": ("cf_python3", "main.python"), "cpp": ("c++17", "main.cpp")}
_CODEFORCES_EXITS: dict[int | None, str] = {
    124: "time_limit",
    137: "time_limit",
    143: "time_limit",
    134: "memory_limit",
}
_IOI_FEEDBACK = {
    "Memory limit exceeded": "memory_limit",
    "Time limit exceeded": "time_limit",
    "Output isn't correct": "wrong_answer",
}
_CONFIG = "graders/grader_config.json"
# An answer that talks through named pipes shares its standard output with the score.
_MUTE = '#include <cstdio>\n[[gnu::constructor(101)]] static void c3_mute() { freopen("/dev/null", "w", stdout); }\n'
# These print a file. If a test breaks off when that holds the expected output, the server or the row is to blame.
_ECHO_CPP = """#include <cstdio>
int main() { FILE* file = fopen("echo.txt", "r"); for (int c; (c = getc(file)) != EOF;) putchar(c); }"""
_ECHO_PYTHON = "import sys; sys.stdout.buffer.write(open('echo.txt', 'rb').read())"
_OUTPUT_CHARACTERS = 16 * 2**20


def package_tester(piston: PistonSandbox, problem: Problem, code: str) -> Tester | None:
    """A tester that uses the package for this kind of row, or None if the row is for our own runner."""
    if isinstance(problem, IoiProblem) and piston.offers("cms_ioi"):
        # The package takes newlines for no expected output, and then returns the answer's output in place of a score.
        if _is_batch(problem) and not all(expected.strip("\n\0") for _, expected in problem.cases):
            if piston.offers("python"):
                return None
            raise SetupError("cms_ioi cannot judge a test that expects no output; add the package python to Piston")
        return lambda indices: [_test_ioi(piston, problem, code, index) for index in indices]
    if isinstance(problem, CodeforcesProblem) and piston.offers("cf_python3"):
        return lambda indices: [_test_codeforces(piston, problem, code, index) for index in indices]
    return None


def _judged(attempt: Callable[[], Outcome], control: Callable[[], Outcome]) -> Outcome:
    def trusted_control() -> None:
        try:
            control()
        except CompileError as error:
            raise ProviderError(f"Piston cannot compile a trial program: {error}") from None

    outcome = unless_answer_breaks(attempt, trusted_control)
    if isinstance(outcome, NoVerdictError):
        return Outcome("runtime_error", detail="the answer kept the package from giving a score")
    return outcome


def _test_ioi(piston: PistonSandbox, problem: IoiProblem, code: str, index: int) -> Outcome:
    given, expected = problem.cases[index]
    config = _ioi_config(problem)
    path, text = problem.submission(code)
    files = {"input.txt": given, "correct_output.txt": expected or "\n", **problem.files}
    # The package compiles the file that is named after the first header.
    headers = [name for name in files if re.fullmatch(r"graders/(?!testlib\.h)[^/]+\.h", name)]
    if headers != [str(PurePosixPath(path).with_suffix(".h"))]:
        path, files["graders/0answer.h"] = "graders/0answer.cpp", "\n"
    files.pop(path, None)
    config["code"] = PurePosixPath(path).stem
    if not _is_batch(problem) and config.get("task_type_parameters_Communication_user_io") == "fifo_io":
        text = _MUTE + text

    def attempt() -> Outcome:
        return _run_ioi(piston, problem, {path: text, **files, _CONFIG: json.dumps(config)})

    def control() -> Outcome:
        kept = {name: files[name] for name in files if name not in ("graders/grader.cpp", "graders/stub.cpp")}
        batch = json.dumps(config | {"task_type": "Batch"})
        right = expected if _is_batch(problem) else "1\n"
        if not _is_batch(problem):
            kept.pop("checker/checker.cpp", None)
        trial = {path: _ECHO_CPP, **kept, _CONFIG: batch, "echo.txt": right, "correct_output.txt": right}
        return _run_ioi(piston, problem, trial)

    return _judged(attempt, control)


def _ioi_config(problem: IoiProblem) -> dict[str, object]:
    """The package has no defaults: without a time limit, every answer would fail."""
    limits = {"time_limit": problem.limits.cpu_seconds, "memory_limit": int(problem.limits.memory_mb * 2**20)}
    return {"task_type": "Batch", **json.loads(problem.files.get(_CONFIG, "{}")), **limits}


def _is_batch(problem: IoiProblem) -> bool:
    return _ioi_config(problem)["task_type"] == "Batch"


def _run_ioi(piston: PistonSandbox, problem: IoiProblem, files: Mapping[str, str]) -> Outcome:
    seconds, memory = problem.limits.cpu_seconds + 3, int(problem.limits.memory_mb * 2**20)
    run = _run_stage(piston.execute("cms_ioi", files, seconds, run_memory_limit=memory))
    feedback = run["stderr"]
    if run["code"] == 1 and "MemoryError" in feedback:
        return Outcome("memory_limit")
    if not run["stdout"].strip() and run.get("signal") == "SIGKILL":
        return Outcome("time_limit")
    score = read_number(run["stdout"])
    if score is None:
        raise NoVerdictError(f"Piston's cms_ioi package gave no score: {last_line(feedback)}")
    if score > 0:
        return Outcome.scored(score, last_line(feedback))
    status = next((status for words, status in _IOI_FEEDBACK.items() if words in feedback), "runtime_error")
    return Outcome(status, detail=last_line(feedback))


def _test_codeforces(piston: PistonSandbox, problem: CodeforcesProblem, code: str, index: int) -> Outcome:
    """The package would run the answer in its checker's folder, so it is first asked for the output alone."""
    case, checker = problem.cases[index], problem.fields.generated_checker

    def test(language: str, source: str, mode: str, more: Mapping[str, str]) -> Outcome:
        run = _run_codeforces(piston, language, source, {"input.txt": case.input, **more}, problem.limits, mode)
        if run.get("signal") == "SIGKILL":
            return Outcome("time_limit")
        if run["code"] != 0:
            return Outcome(_CODEFORCES_EXITS.get(run["code"], "runtime_error"), detail=last_line(run["stderr"]))
        if len(run["stdout"]) > _OUTPUT_CHARACTERS + 4 * len(case.output):
            return Outcome("output_limit")
        if checker is None:
            return Outcome.scored(problem.same_output(to_bytes(run["stdout"]), to_bytes(case.output)))
        files = {"checker.py": checker, "input.txt": case.input, "correct_output.txt": case.output}
        run = _run_codeforces(piston, "python", _ECHO_PYTHON, {**files, "echo.txt": run["stdout"]}, CHECKER_LIMITS)
        if run["code"] != 0:
            raise NoVerdictError(f"the row's checker fails: {run['stderr'].strip()[-200:]}")
        return Outcome.scored(run["stdout"].strip() == "1")

    return _judged(
        lambda: test(problem.language, code, problem.fields.input_mode, {}),
        lambda: test("python", _ECHO_PYTHON, "stdio", {"echo.txt": case.output}),
    )


def _run_codeforces(
    piston: PistonSandbox, language: str, source: str, files: Mapping[str, str], limits: Limits, mode: str = "stdio"
) -> Stage:
    runtime, path = _CODEFORCES[language]
    config = f"TIME_LIMIT={limits.cpu_seconds:g}\nMEMORY_LIMIT={limits.memory_mb:.0f}\nINPUT_MODE={mode}"
    return _run_stage(
        piston.execute(runtime, {path: source, **files, "grader_config": config}, limits.cpu_seconds + 10)
    )


def _run_stage(reply: Execution) -> Stage:
    compiled = reply.get("compile")
    if compiled and compiled["code"] != 0:
        reason = last_line(compiled["stderr"])
        if compiled["code"] == 1 and reason in ("Could not compile checker", "Could not compile manager"):
            raise ProviderError(f"the row's {reason.split()[-1]} does not compile")
        raise CompileError(reason)
    return reply["run"]
