"""Feedback is useful, and tells nothing of gold answers and hidden tests."""

import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from c3.rewards.combine import combine
from c3.verifiers.base import Verdict, VerifierSpec
from c3.verifiers.feedback import LONGEST_FEEDBACK, feedback
from c3.verifiers.modebench_tasks import generate
from c3.verifiers.registry import build_verifier, close_verifiers
from support.code_rows import fenced, stdio_row

SECRETS = st.integers(10**8, 10**9 - 1).map(str)
DOUBLE = {"test_list": ["assert double(1) == 2", "assert double(2) == 4", "assert double(3) == 6"]}
NO_COMMA = {
    "instruction_id_list": ["punctuation:no_comma", "keywords:existence"],
    "kwargs": [{}, {"keywords": ["heron"]}],
}


@pytest.fixture(scope="module", autouse=True)
def closing():
    yield
    close_verifiers()


def judge(name, row, response, **options):
    return build_verifier(VerifierSpec(name, options)).verify(row, response)


@pytest.mark.parametrize(
    ("name", "row", "response", "expected"),
    [
        ("math", {"answer": "7"}, "\\boxed{7}", "is correct"),
        ("math", {"answer": "7"}, "\\boxed{8}", "is not correct"),
        ("math", {"answer": "7"}, "Let me see", "No final answer was found"),
        ("math", {"answer": "7"}, "\\boxed{8} or \\boxed{9}", "in a single \\boxed{}"),
        ("math", {"answer": "7", "question": "What is 4 + 3?"}, "\\boxed{4 + 3}", "restates the question"),
        ("math", {"answer": "7"}, "<think>It is 7", "cut off while you were thinking"),
        ("ifeval", NO_COMMA, "A heron, flying", "these instructions: punctuation: no comma."),
        ("ifeval", NO_COMMA, "A bird", "these instructions: keywords: existence."),
        ("code", DOUBLE, "I cannot do that, sorry.", "No code was found"),
        ("code", DOUBLE, fenced("def double(x):\n    return x +"), "syntax error on line 2"),
        ("code", stdio_row(), fenced("x = 1\n  print(x)"), "syntax error on line 2"),
        ("code", DOUBLE, fenced("def double(x): return x * x"), "1 of 3 tests. In its first failure it gave a wrong"),
        ("code", stdio_row(), fenced("print(1 / 0)"), "0 of 3 tests. In its first failure it ended with an error"),
        ("code", {**DOUBLE, "time_limit": 0.3}, fenced("def double(x):\n    while 1: pass"), "ran out of time"),
    ],
)
def test_it_says_what_went_wrong(name, row, response, expected):
    assert expected in feedback(judge(name, row, response))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    golds=st.lists(SECRETS, min_size=2, max_size=2, unique=True),
    form=st.sampled_from(["{}", "So $\\boxed{{{}}}$", "Work.\n#### {}", "{} cm"]),
    response=st.sampled_from(["", "\\boxed{5}", "\\boxed{5} \\boxed{6}", "It is 12.", "<think>", "\\boxed{}", "Hm"]),
)
def test_math_says_the_same_whatever_the_gold_answer_is(golds, form, response):
    first, second = (feedback(judge("math", {"answer": form.format(gold)}, response)) for gold in golds)
    assert first == second and not any(character.isdigit() for character in first)


@pytest.mark.parametrize("domain", ["countdown", "graph_coloring"])
def test_modebench_says_the_same_whatever_the_reference_is(domain):
    for response in ("", "\\boxed{1 + 2}", "\\boxed{123}"):
        verdicts = [judge("modebench", row, response) for row in generate(domain, 3, 0, "train")]
        assert all(feedback(verdict) == feedback(Verdict(verdict.reward, verdict.status)) for verdict in verdicts)


@pytest.mark.parametrize(
    "telling",
    [
        "raise ValueError(x)",
        "raise SyntaxError(x)",
        "raise MemoryError(x)",
        "raise type('E' + x, (Exception,), {})()",
        "assert False, x",
        "exec('1 +* ' + x)",
        "print(x); return x",
        "__import__('sys').exit(x)",
    ],
)
@settings(max_examples=2, derandomize=True, deadline=None)
@given(hidden=SECRETS, expected=SECRETS)
def test_a_program_cannot_quote_a_hidden_test(telling, hidden, expected):
    code = f"def f(x):\n    {telling}\n"
    asserted = judge("code", {"test_list": [f"assert f('{hidden}') == {expected}, '{expected}'"]}, fenced(code))
    piped = judge("code", stdio_row([(hidden, f"{expected}!")]), fenced(f"{code}f(input())"))
    for verdict in (asserted, piped):
        said = feedback(verdict)
        assert said.startswith("Your code passed 0 of 1 tests.") and hidden not in said and expected not in said
    assert "raise" not in telling or hidden in piped.detail  # So `detail` would have told.


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_the_compiler_is_not_quoted():
    verdict = judge("code", stdio_row(language="cpp"), fenced("int main() { return marker; }", "cpp"))
    assert "marker" in verdict.detail and feedback(verdict) == "Your code does not compile."


@settings(max_examples=50, derandomize=True)
@given(secret=SECRETS, status=st.sampled_from(["correct", "incorrect", "malformed", "timeout", "error"]))
def test_only_the_feedback_of_a_users_verdict_is_shown(secret, status):
    info = {"answer": secret, "tests": [secret], "compile_error": secret, "feedback": {"gold": secret}}
    verdict = Verdict(None if status == "error" else 0.0, status, secret, info)
    assert secret not in feedback(verdict) + feedback(combine([VerifierSpec("a"), VerifierSpec("b")], [verdict] * 2))


def test_a_users_feedback_is_shown_within_a_bound():
    assert feedback(Verdict(0.0, "incorrect", info={"feedback": " Too high.\n"})) == "Too high."
    assert len(feedback(Verdict(0.0, "incorrect", info={"feedback": "x" * 10**6}))) == LONGEST_FEEDBACK


def test_of_several_verifiers_only_those_that_failed_speak():
    def saying(text, status):
        return Verdict(float(status == "correct"), status, info={"feedback": text})

    specs = [VerifierSpec("a"), VerifierSpec("passed"), VerifierSpec("logged", weight=0), VerifierSpec("b")]
    silent = [saying("Good.", "correct"), saying("Private.", "incorrect")]
    plain = Verdict(0.0, "incorrect")
    both = combine(specs, [plain, *silent, saying("Too long.", "incorrect")])
    assert feedback(both) == "Your answer is not correct. Too long."
    assert feedback(combine(specs, [plain, *silent, plain])) == "Your answer is not correct."


def test_a_verdict_grows_by_one_short_sentence_at_most():
    many = stdio_row([(f"{number}\n", "x\n") for number in range(12)])
    assert len(json.dumps(judge("code", many, fenced("print(1)")).info["feedback"])) < 100
    assert "feedback" not in judge("math", {"answer": "7"}, "\\boxed{8}").info
    assert "feedback" not in judge("ifeval", NO_COMMA, "A heron").info
