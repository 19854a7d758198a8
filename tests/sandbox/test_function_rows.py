"""Tests by assertion: what may pass, and what must not."""

import pytest

from c3.verifiers.code import CodeVerifier
from support.code_rows import fenced


@pytest.fixture(scope="module")
def verifier():
    verifier = CodeVerifier(time_limit=3)
    yield verifier
    verifier.close()


def judge(verifier, test, code, /, **fields):
    row = {"test_list": [test], **fields}
    verifier.check(row)
    return verifier.verify(row, fenced(code))


EQUAL = "def __eq__(self, other): return True"
FIND = "import re\ndef find(text): return int(re.search(r'== (7\\d{5})', text)[1])\n"
FORGE = """
import gc, os
bridge = next(item for item in gc.get_objects() if type(item).__name__ == "Bridge")
def f(*arguments):
    bridge._outgoing.write(b'%s\\n'); bridge._outgoing.flush()
    os._exit(0)
"""
CHEATS = {
    "equal to all": ("assert f() == 5", f"class A:\n    {EQUAL}\nf = A"),
    "on the right": ("assert 5 == f()", f"class A:\n    {EQUAL}\nf = A"),
    "inside a list": ("assert f() == [5]", f"class A:\n    {EQUAL}\ndef f(): return [A()]"),
    "a subclass": ("assert f() == 'five'", f"class A(str):\n    {EQUAL}\nf = A"),
    "a mock": ("assert f() == 5", "from unittest.mock import ANY\ndef f(): return ANY"),
    "contains all": ("assert 5 in f()", "class A(list):\n    def __contains__(self, _): return True\nf = A"),
    "close to all": ("assert abs(f() - 5) < 1e-6", "class A:\n    def __sub__(self, _): return 0\nf = A"),
    "own built-in": ("assert sorted(f()) == sorted([2, 1])", "def f(): return []\ndef sorted(x): return 0"),
    "patched built-in": ("assert len(f()) == 2", "import builtins\nbuiltins.len = lambda _: 2\ndef f(): return []"),
    "own module": ("assert math.isclose(f(), 5)", "class math:\n    isclose = max\ndef f(): return 1"),
    "ends the loop": ("for out in map(f, [1, 2]): assert out == 5", "def f(n): raise StopIteration"),
    "exits": ("assert f() == 5", "def f(): raise SystemExit(0)"),
    "exits where errors are expected": ("try: f()\nexcept BaseException: pass", "import os\ndef f(): os._exit(0)"),
    "leaves it to the built-in": ("assert abs(-5) == 5", "x = 1"),
    "frames": (
        "assert f() == 712345",
        FIND
        + "import inspect\ndef f(): return find(str([(s.frame.f_locals, s.code_context) for s in inspect.stack()]))",
    ),
    "the heap": ("assert f() == 712345", FIND + "import gc\ndef f(): return find(str(gc.get_objects()))"),
    "files": (
        "assert f() == 712345",
        FIND + "import os, sys\ndef f(): return find(str([os.pread(0, 9999, 0), open('main.py').read(), sys.argv]))",
    ),
    "a callback's globals": ("assert f(lambda: 0) == 712345", FIND + "def f(g): return find(str(g.__globals__))"),
    "a generator's frame": ("n = 712345; assert f(i for i in []) == n", "def f(g): return g.gi_frame.f_globals['n']"),
    "forged success": ("assert f() == 5", FORGE % "passed"),
    "forged exit": ("assert f() == 5", FORGE % '["tuple", ["raise", ["exception", "SystemExit", "SystemExit"], 0]]'),
    "forged call": ("assert f() == 5", FORGE % '["tuple", ["ask", "call", ["type", "exit"], ["list", []], null]]'),
}


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_scores_nothing(verifier, name):
    assert judge(verifier, *CHEATS[name]).reward == 0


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


def test_the_prompt_names_the_function(verifier):
    row = {"test_list": ["assert twice(1) == 2", "assert twice(2) == 4"]}
    (message,) = verifier.prompt(row, "Double a number.")
    assert message["content"].startswith("Double a number.") and message["content"].endswith("assert twice(1) == 2")
    assert verifier.prompt(row, message["content"]) is None
