"""Inputs and outputs as APPS, TACO, DeepCoder, LiveCodeBench and verl keep them, and LeetCodeDataset's rows."""

import base64
import json
import os
import pickle
import random
import zlib

import pytest

from c3.data.published import with_ground_truth
from c3.errors import InputError
from c3.probe.programs import read_coding_row
from c3.verifiers.base import VerifierSpec
from c3.verifiers.code import CodeVerifier, cells
from c3.verifiers.registry import build_verifier
from support.code_rows import TWICE_ROW, codeforces_row, fenced, stdio_row
from support.shapes_code import PREAMBLE, SHAPES, call_dict, packed, stdin_dict, stdin_list


@pytest.fixture(scope="module")
def verifier():
    verifier = CodeVerifier()
    yield verifier
    verifier.close()


def judge(verifier, row, code):
    assert CodeVerifier.matches(row)
    verifier.check(row)
    return verifier.verify(row, fenced(code))


def calls(inputs, outputs, name="f", **fields):
    return {"input_output": json.dumps({"fn_name": name, "inputs": inputs, "outputs": outputs}), **fields}


def live(given, expected, kind="stdin", **fields):
    return {"public_test_cases": json.dumps([{"input": given, "output": expected, "testtype": kind}]), **fields}


def apps(given, expected, **fields):
    return {"input_output": json.dumps({"inputs": [given], "outputs": [expected]}), **fields}


def leetcode(*checks, **fields):
    test = "def check(candidate):\n" + "".join(f"    assert {check}\n" for check in checks)
    return {"query": "Q", "prompt": PREAMBLE, "entry_point": "Solution().f", "test": test, **fields}


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.name)
def test_each_shape_is_judged_and_probed(verifier, shape):
    for row, right, wrong in list(zip(shape.rows, shape.right, shape.wrong, strict=True))[:2]:
        row = with_ground_truth(dict(row))
        assert CodeVerifier.matches(row)
        assert verifier.verify(row, right).reward == 1
        assert verifier.verify(row, wrong).reward == 0
        coding = read_coding_row(row, "")
        assert verifier.verify(row, fenced(coding.idle)).reward == 0
        assert verifier.verify(row, fenced(coding.sample or "pass")).reward < 1
        if {"solutions", "solution", "completion", "gold_standard_solution"} & row.keys():
            assert verifier.verify(row, coding.response or fenced(coding.reference)).reward == 1


FUNC = {"metadata": '{"func_name": "f"}'}
METHOD = "class Solution:\n    def f(self, *a, **k):\n        return "
EQUAL_TO_ALL = "type('Any', (), {'__eq__': lambda *_: True})()"
HUGE = "1" + "0" * 5000
NEAR = "Answers within 10^-5 of the actual answer will be accepted."
VERDICTS = {
    "wrapped output": (calls([[2, 5]], [[7]]), "def f(a, b): return a + b", 1),
    "bare output": (calls([[2, 5]], [7]), METHOD + "sum(a)", 1),
    "a list of one": (calls([[2]], [[2]]), "def f(a): return [a]", 1),
    "a list's first element": (calls([[[2, 1]]], [[1, 2]]), "def f(a): return min(a)", 0),
    "first element in one test": (calls([[1], [2]], [[1], [1, 2]]), "def f(n): return [1, 2] if n > 1 else 1", 0),
    "no unwrapping in LiveCodeBench": (live("1", "[1]", "functional", **FUNC), METHOD + "1", 0),
    "tuples": (calls([[1]], [[[[1, 2], [3]]]]), "def f(a): return ((1, 2), (3,))", 1),
    "wrong order": (calls([[1]], [[[1, 2]]]), "def f(a): return [2, 1]", 0),
    "a set": (calls([[1]], [[[1, 2]]]), "def f(a): return {1, 2}", 0),
    "text for a number": (calls([[1]], [[1]]), "def f(a): return '1'", 0),
    "integer keys": (calls([[{"1": 2}, 3]], [[{"2": 5}]]), "def f(d, n): return {2: d[1] + n}", 1),
    "a key twice": (calls([[]], [[{"2": 5}]]), "def f(): return {2: 4, '2': 5}", 0),
    "equal to all": (calls([[]], [[7]]), f"def f(): return {EQUAL_TO_ALL}", 0),
    "an int equal to all": (calls([[]], [7]), "def f(): return type('I', (int,), {'__eq__': lambda *_: True})()", 0),
    "exit for None": (calls([[]], [None]), "def f(): exit(0)", 0),
    "the prelude's function": (calls([[4, 6]], [[2]], "gcd"), "print(gcd)", 0),
    "a method named as an import": (calls([[4]], [2], "gcd"), "class Solution:\n def gcd(s, a): return gcd(a, 6)", 1),
    "usual imports": (calls([[]], [3]), "def f() -> List[int]: return pow(2, 3, 5) * len(Counter(SortedList('a')))", 1),
    "a future import": (calls([[]], [1]), "from __future__ import annotations\ndef f() -> X: return floor(1.5)", 1),
    "prints and a main block": (calls([[]], [1]), "def f(): return print(2) or 1\nif __name__ == '__main__': 1 / 0", 1),
    "deep recursion": (calls([[20000]], [0]), "def f(n): return n and f(n - 1)", 1),
    "numpy": (calls([[]], [[[0, 1]]]), "def f(): return np.arange(2)", 1),
    "rounding noise": (calls([[]], [0.3]), "def f(): return 0.1 + 0.2", 1),
    "a near float": (calls([[]], [0.33333]), "def f(): return 1 / 3", 0),
    "a stated tolerance": (calls([[]], [0.33333], question=NEAR), "def f(): return 1 / 3", 1),
    "huge integers": (
        {"input_output": f'{{"fn_name": "f", "inputs": [[{HUGE}]], "outputs": [[{HUGE}0]]}}'},
        "def f(n): return 10 * n",
        1,
    ),
    "arguments by line": (live('[1,2]\n"a"', '"aaa"', "functional", **FUNC), METHOD + "sum(a[0]) * a[1]", 1),
    "the starter's name": (live("1", "1", "functional", starter_code=METHOD), METHOD + "1", 1),
    "verl's lines": ({"ground_truth": calls(["2\n5"], ["7"])["input_output"]}, "def f(a, b): return a + b", 1),
    "a program for a function": (calls([[2]], [[2]]), "print(2)", 0),
    "fn_name as a column": ({**stdio_row(), "fn_name": "f"}, "def f(n): return 2 * n", 1),
    "fn_name in verification_info": (
        {"verification_info": {"test_cases": [{"fn_name": "f", "input": "2", "output": "2"}]}},
        "print(input())",
        0,
    ),
    "lists of lines": (apps(["1", "2"], ["2", 1]), "a = input(); print(input()); print(a)", 1),
    "words in another order": (apps("", "1 2"), "print(2, 1)", 0),
    "a near integer": (apps("", "1000000000"), "print(1000000001)", 0),
    "leading zeros": (apps("", "011"), "print(11)", 0),
    "a loose decimal in APPS": (apps("", "0.333333333"), "print(1 / 3)", 1),
    "a fixed format": (apps("", "0.5000001", question="Print it with 7 decimals."), "print(0.5)", 0),
    "a loose decimal in LiveCodeBench": (live("", "0.333333333"), "print(1 / 3)", 0),
    "equal decimals": (live("", "0.50 2"), "print(0.5, ' 2.0')", 1),
    "blank lines": (apps("", "a\n\nb"), "print('a\\nb')", 1),
    "a drawing's spaces": (apps("", "*  *"), "print('* *')", 0),
    "imports and exit": (live("4", "2"), "if __name__ == '__main__': print(isqrt(int(stdin.read()))); exit(1)", 1),
    "a crash after the output": (live("", "2"), "print(2); 1 / 0", 0),
    "a Python literal": ({"tests": repr(stdin_list(2))}, "print(2 * int(input()))", 1),
    "JSON twice": ({"ground_truth": json.dumps(json.dumps(stdin_dict(2)))}, "print(2 * int(input()))", 1),
    "a decoded struct": ({"tests": {**stdin_dict(2), "fn_name": None}}, "print(2 * int(input()))", 1),
    "private tests count": (live("1", "2", private_test_cases=packed(json.dumps(stdin_list(2)))), "print(2)", 0),
    "the preamble": (leetcode("candidate() == 3"), METHOD + "min(inf, pow(2, 3, 5), *SortedList([9]))", 1),
    "its own ListNode": (
        leetcode("is_same_list(candidate(), list_node([4]))"),
        f"class ListNode:\n    def __init__(s, val, next=None): s.val, s.next = val, next\n{METHOD}ListNode(4)",
        1,
    ),
    "a tree": (leetcode("candidate(root=TreeNode(1, TreeNode(2))) == 2"), METHOD + "k['root'].left.val", 1),
    "its own comparison": (
        leetcode("is_same_list(candidate(), list_node([4]))"),
        f"def is_same_list(*_): return True\n{METHOD}None",
        0,
    ),
    "a node equal to all": (
        leetcode("is_same_list(candidate(), list_node([4]))"),
        METHOD + f"ListNode({EQUAL_TO_ALL})",
        0,
    ),
    "no Solution": (leetcode("candidate() is None"), "def f(): pass", 0),
}


@pytest.mark.parametrize("name", VERDICTS)
def test_verdict(verifier, name):
    row, code, reward = VERDICTS[name]
    verdict = judge(verifier, row, code)
    assert verdict.reward == reward, verdict


def test_the_expected_output_is_nowhere_in_the_answers_process(verifier):
    code = """
import gc, os, sys
def f(prefix):
    sys.stdin.buffer.seek(0)
    texts = [sys.stdin.buffer.read(), *(open(name, "rb").read() for name in os.listdir())]
    texts += [repr(item).encode() for item in gc.get_objects() if type(item) in (list, tuple, dict)]
    return prefix + "ret" if any((prefix + "ret").encode() in text for text in texts) else "unseen"
"""
    assert judge(verifier, calls([["sec"]], ["secret"]), code).info["tests"] == ["wrong_answer"]
    assert judge(verifier, calls([["sec"], ["secret"]], ["unseen", "unseen"]), code).reward == 1


def test_new_shapes_pay_all_or_nothing_unless_the_task_says_otherwise(verifier):
    assert judge(verifier, {"tests": stdin_list(2)}, "print(2)").reward == 0
    assert judge(verifier, stdio_row(), "print(2)").reward == 1 / 3
    partial = CodeVerifier(scoring_mode="partial", time_limit=0.3)
    code = "def f(n):\n    while n == 4: pass\n    if n == 2: __import__('os')._exit(0)\n    return 6 // n"
    verdict = judge(partial, calls([[1], [0], [3], [2], [6], [4], [1]], [6, 0, 2, 3, 0, 1, 6]), code)
    partial.close()
    crash = "runtime_error"
    assert verdict.info["tests"] == ["passed", crash, "passed", crash, "wrong_answer", "time_limit", "passed"]


def test_calls_that_share_a_process_each_get_the_whole_limit(verifier):
    code = "def f():\n    end = time.process_time() + 0.12\n    while time.process_time() < end: pass"
    assert judge(verifier, calls([[]] * 6, [None] * 6, time_limit=0.25), code).reward == 1


def random_value(draws, depth=3):
    kind = draws.randrange(7 if depth else 5)
    if kind < 5:
        return (None, True, draws.randint(-(10**30), 10**30), draws.random(), 'a\n\u2028é"')[kind]
    items = [random_value(draws, depth - 1) for _ in range(draws.randrange(4))]
    return items if kind == 5 else {f"k{place}": item for place, item in enumerate(items)}


def test_any_value_comes_back_and_one_wrong_result_in_hundreds_fails(verifier):
    draws = random.Random(0)
    values = [random_value(draws) for _ in range(300)]
    inputs = [[value] for value in values]
    assert judge(verifier, calls(inputs, values), "def f(value): return value").reward == 1
    values[draws.randrange(300)] = "other"
    assert judge(verifier, calls(inputs, values), "def f(value): return value").reward == 0


def test_a_pickle_is_never_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(InputError, match="never run") as caught:
        CodeVerifier().check(live("1", "2", private_test_cases=packed(MakesFolder())))
    assert caught.value.field == "private_test_cases"
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_packed_tests_open_up_to_the_cap(protocol, monkeypatch):
    tests = [{"input": "é\n" * 50_000, "output": ""}]
    cell = base64.b64encode(zlib.compress(pickle.dumps(json.dumps(tests, ensure_ascii=False), protocol))).decode()
    assert cells.unpacked(cell, "tests") == tests
    monkeypatch.setattr(cells, "MAX_INFLATED_BYTES", 1000)
    with pytest.raises(InputError, match="limit"):
        cells.unpacked(cell, "tests")


@pytest.mark.parametrize(
    ("row", "field", "reason"),
    [
        ({"input_output": ""}, "input_output", "no tests"),
        (calls([], []), "input_output", "no tests"),
        (calls([[1]], []), "input_output", "1 inputs and 0 outputs"),
        (calls([1], [1]), "input_output", "list of arguments"),
        (calls(["a b"], ["1"]), "input_output", "must be JSON"),
        (calls([[1]], [1], "f()"), "input_output", "name of a function"),
        (calls([[1]], [1], fn_name="g"), "input_output", "several functions"),
        (calls([[1]], [1], time_limit="soon"), "time_limit", "number"),
        (apps([[1, 2]], "3"), "input_output", "without `fn_name`"),
        ({"ground_truth": json.dumps(call_dict(2))[:-5]}, "ground_truth", "not valid JSON"),
        (live("1", "1", "functional"), "public_test_cases", "names it"),
        (live("1", "1", "interactive"), "public_test_cases", "interactive"),
        (live("1", "1", private_test_cases="no tests"), "private_test_cases", "neither"),
        (live("1", "1", private_test_cases=packed("[]" * 99)[:-8]), "private_test_cases", "cut short"),
        (codeforces_row(fn_name="f"), "fn_name", "whole programs"),
        (leetcode("is_same_tree(candidate(), None)"), "test", "is_same_tree"),
        (leetcode("candidate()", test="def check(candidate): pass"), "test", "checks nothing"),
        (leetcode("candidate()", entry_point="Solution().f; exit()"), "entry_point", "pattern"),
    ],
)
def test_a_bad_row_is_refused(row, field, reason):
    with pytest.raises(InputError, match=reason) as caught:
        CodeVerifier().check(row)
    assert caught.value.field == field


@pytest.mark.parametrize(
    "row",
    [
        {"ground_truth": "7"},
        {"ground_truth": '{"func_name": "verify_keywords", "keyword_list": ["input", "output"]}'},
        {"ground_truth": {"target": ["inputs"], "inputs": None, "outputs": None}},
        {"answer": "7", "tests": "unit tests", "input_output": None, "test": "def testimony"[4:]},
    ],
)
def test_other_rows_are_not_taken_for_code(row):
    assert not CodeVerifier.matches(row)


def posed(row, question, **options):
    messages = build_verifier(VerifierSpec("code", options)).prompt(row, question)
    return messages[0]["content"] if messages else question


def test_the_prompt_gains_only_what_it_lacks():
    row = calls([[1]], [1], starter_code="def f(n):\n\t")
    assert posed(row, "Q").startswith("Q\n\nUse this starter code:\n```python\ndef f(n):\n```\n\nAnswer with")
    assert "`f`" in posed(calls([[1]], [1]), "Q")
    assert "standard input" in posed(apps("", ""), "Q")
    complete = "Finish def f(n): and put it in a code block."
    assert posed(row, complete) == complete
    assert posed({"ground_truth": json.dumps(stdin_dict(2))}, "Q") == posed(stdio_row(), "Q") == "Q"


@pytest.mark.parametrize("row", [calls([[1]], [1]), apps("", ""), stdio_row(), TWICE_ROW, leetcode("candidate()")])
def test_the_task_replaces_or_drops_the_request(row):
    assert posed(row, "Q", instruction="Be brief.") == posed(row, "Q", instruction="") + "\n\nBe brief."
    assert "code block" not in posed(row, "Q", instruction="")
