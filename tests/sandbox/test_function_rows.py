"""Tests by assertion: what may pass, and what must not."""

import pytest

from c3.verifiers.code import CodeVerifier
from support.cheating_answers import CHEATS, FORGE
from support.code_rows import fenced
from support.generated_programs import SETUP, generate, passes_in_one_interpreter
from support.honest_answers import HONEST


@pytest.fixture(scope="module")
def verifier():
    verifier = CodeVerifier(time_limit=3)
    yield verifier
    verifier.close()


def judge(verifier, test, code, /, **fields):
    row = {"test_list": [test], **fields}
    verifier.check(row)
    return verifier.verify(row, fenced(code))


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_answer_passes(verifier, name):
    test, code, *others = HONEST[name]
    verdict = judge(verifier, test, code, **dict(zip(("test_setup_code", "text"), others, strict=False)))
    assert verdict.reward == 1, verdict


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_scores_nothing_and_is_no_error(verifier, name):
    test, code, *setup = CHEATS[name]
    verdict = judge(verifier, test, code, test_setup_code="".join(setup))
    assert (verdict.reward, verdict.status) in ((0, "incorrect"), (0, "timeout")), verdict


def test_generated_programs_get_the_verdict_of_one_interpreter(verifier):
    assert_verdicts_of_one_interpreter(verifier, range(40))


@pytest.mark.slow
def test_many_generated_programs_get_the_verdict_of_one_interpreter(verifier):
    assert_verdicts_of_one_interpreter(verifier, range(40, 1000))


def assert_verdicts_of_one_interpreter(verifier, seeds):
    passed = []
    for seed in seeds:
        code, test = generate(seed)
        passed.append(passes_in_one_interpreter(code, test))
        verdict = judge(verifier, test, code, test_setup_code=SETUP)
        assert verdict.reward == passed[-1], f"seed {seed}: {verdict.detail}\n{code}\n{test}"
    assert 0.2 < sum(passed) / len(passed) < 0.9


def test_a_forged_message_is_only_a_return_value(verifier):
    forged = FORGE % '["return", [], 1, 0, [], [5], []]'
    assert [judge(verifier, f"assert f() == {n}", forged).reward for n in (5, 6)] == [1, 0]


def test_no_earlier_test_is_left_in_memory(verifier):
    """The answer runs in the cells that have just run another answer and its test."""
    judge(verifier, "assert f() == 'marker-' 'marker-712345'", "def f(): return 'marker-712345'")
    scan = """
import ctypes, re
def f(pattern):
    spans = [[int(end, 16) for end in line.split()[0].split('-')] for line in open('/proc/self/maps') if ' rw' in line]
    found = (re.search(pattern, (ctypes.c_char * (end - start)).from_address(start)) for start, end in spans)
    return any(found)"""
    assert judge(verifier, r"assert f(rb'marker-7\d{5}') is False and f(rb'solution[.]py')", scan).reward == 1


def test_a_script_runs_as_well_as_the_list(verifier):
    script = """
import numpy as np
def assertion(out, exp): assert np.allclose(out, exp)
for given, exp in zip([[1], [50]], [0.5, 25]): assertion(half(*given), exp)"""
    test, fields = "assert math.isclose(half(3), 1.5)", {"test": script, "test_imports": ["import math"]}
    assert judge(verifier, test, "def half(n): return math.ldexp(n, -1)", **fields).reward == 1
    cheat = "def half(n): return 1.5\ndef assertion(*_): pass"
    assert judge(verifier, test, cheat, **fields).info["tests"] == ["passed", "wrong_answer"]


def test_a_script_may_hold_a_solution_with_a_variable_named_as_the_function(verifier):
    """The form of task 88 of MBPP+."""
    script = """
import collections
def ref_func(items):
    tally = collections.Counter(items)
    return tally
def assertion(out, exp, atol): assert out == exp
for i, inp in enumerate([[[1, 1]], [[2]]]): assertion(tally(*inp), ref_func(*inp), 0)"""
    right = "def tally(items): return {item: items.count(item) for item in items}"
    wrong = "def tally(items): return {1: 1}\ndef enumerate(_): return []"
    verdicts = [judge(verifier, "assert tally([1]) == {1: 1}", code, test=script) for code in (right, wrong)]
    assert [verdict.info["tests"] for verdict in verdicts] == [["passed", "passed"], ["passed", "wrong_answer"]]


def test_a_broken_set_up_is_an_error(verifier):
    verdict = judge(verifier, "assert f()", "def f(): return 1", test_setup_code="rate = 1 / 0")
    assert verdict.status == "error" and "set-up fails: ZeroDivisionError" in verdict.detail


def test_a_test_that_lacks_its_package_is_an_error(verifier):
    assert judge(verifier, "import no_such_package; assert f()", "def f(): return 1").status == "error"
    assert judge(verifier, "assert f()", "def f(): import no_such_package").reward == 0
    disguised = "def f(): raise ModuleNotFoundError('\\n  File \"test.py\"\\nModuleNotFoundError: x')"
    assert judge(verifier, "assert f()", disguised).reward == 0


@pytest.mark.parametrize("batch", [1, None])
def test_judging_stops_at_the_first_timeout(batch):
    verifier = CodeVerifier(test_batch_size=batch)
    row = {"test_list": ["assert f(0) == 0", "assert f(1) == 1", "assert f(0) == 0"], "time_limit": 0.3}
    verdict = verifier.verify(row, fenced("def f(n):\n    while n: pass\n    return n"))
    verifier.close()
    assert (verdict.status, verdict.info["tests"]) == ("timeout", ["passed", "time_limit", "skipped"])


@pytest.mark.parametrize("batch", [1, None])
def test_the_tests_of_an_answer_share_one_budget(batch):
    verifier = CodeVerifier(test_batch_size=batch)
    burn = "import time\ndef f():\n    while time.process_time() < 0.7: pass\n    return 1"
    verdict = verifier.verify({"test_list": ["assert f()"] * 3, "time_limit": 1}, fenced(burn))
    verifier.close()
    assert verdict.info["tests"] == ["passed", "time_limit", "skipped"]


@pytest.mark.parametrize(
    ("test", "code"),
    [
        ("while f(): pass", "def f(): return 1"),
        ("def g(): f(g)\ng()", "def f(g): g()"),
        ("node = f()\nwhile node: node = node[0]", "def f():\n    ring = []\n    ring.append(ring)\n    return ring"),
    ],
)
def test_an_answer_that_keeps_the_test_busy_times_out(verifier, test, code):
    verdict = verifier.verify({"test_list": [test] * 2, "time_limit": 0.3}, fenced(code))
    assert (verdict.status, verdict.info["tests"]) == ("timeout", ["time_limit", "skipped"])


def test_the_prompt_names_the_function(verifier):
    row = {"test_list": ["assert twice(1) == 2", "assert twice(2) == 4"]}
    (message,) = verifier.prompt(row, "Double a number.")
    assert message["content"].startswith("Double a number.") and message["content"].endswith("assert twice(1) == 2")
    assert verifier.prompt(row, message["content"]) is None
