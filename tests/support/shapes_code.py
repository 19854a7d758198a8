"""Invented coding rows in the shapes that published sets have."""

import base64
import json
import pickle
import zlib

from support.code_rows import fenced
from support.shapes import Shape

FACTORS = (2, 3, 4, 5)
NUMBERS = (1, 7, 40)
PREAMBLE = """\
import collections
from typing import *
from collections import *
from math import *
from sortedcontainers import SortedList

inf = float('inf')

class ListNode:
    def __init__(self, val=0, next=None):
        self.val, self.next = val, next

class TreeNode:
    def __init__(self, val=0, left=None, right=None):
        self.val, self.left, self.right = val, left, right

def list_node(values):
    head = None
    for value in reversed(values):
        head = ListNode(value, head)
    return head

def is_same_list(one, other):
    if not one or not other:
        return one is None and other is None
    return one.val == other.val and is_same_list(one.next, other.next)
"""
STARTER = "class Solution:\n    def scale(self, nums: List[int]) -> List[int]:\n        "


def packed(value):
    """As LiveCodeBench keeps its private tests."""
    return base64.b64encode(zlib.compress(pickle.dumps(value))).decode()


def question(k):
    return f"Multiply by {k}."


def program(k):
    return f"print({k} * int(input()))"


def function(k):
    return f"def scale(n):\n    return {k} * n"


def method(k):
    return f"{STARTER}return [{k} * n for n in nums]"


def list_method(k):
    header = "class Solution:\n    def scale(self, head: Optional[ListNode]):\n"
    return f"{header}        return head and ListNode({k} * head.val, self.scale(head.next))"


def stdin_dict(k):
    return {"inputs": [f"{n}\n" for n in NUMBERS], "outputs": [f"{k * n}\n" for n in NUMBERS]}


def call_dict(k):
    return {"fn_name": "scale", "inputs": [[n] for n in NUMBERS], "outputs": [[k * n] for n in NUMBERS]}


def stdin_list(k, **fields):
    return [{"input": f"{n}\n", "output": f"{k * n}\n", **fields} for n in NUMBERS]


def functional_list(k):
    return [{"input": f"[{n}, 0]", "output": f"[{k * n}, 0]", "testtype": "functional"} for n in NUMBERS]


def _apps(k):
    is_call = k % 2 == 0
    return {
        "problem_id": k,
        "question": question(k),
        "solutions": json.dumps(["print 'Python 2'", _mixed(k)]),
        "input_output": json.dumps(call_dict(k) if is_call else stdin_dict(k)),
        "difficulty": "introductory",
        "url": "",
        "starter_code": "def scale(n):\n\t" if is_call else "",
    }


def _mixed(k, factor=None):
    return (program if k % 2 else function)(factor or k)


def _live_mixed(k, factor=None):
    return (program if k % 2 else method)(factor or k)


def _taco(k):
    row = {name: _apps(k)[name] for name in ("question", "solutions", "starter_code", "input_output")}
    return {**row, "time_limit": "1.0 seconds", "memory_limit": "256.0 megabytes", "source": "made up"}


def _verl(k, source):
    asked = question(k) + ("" if k % 2 else " Write `scale(n)`.") + " Present the code in\n```python\nYour code\n```"
    return {
        "data_source": source,
        "prompt": [{"role": "user", "content": asked}],
        "ability": "code",
        "reward_model": {"style": "rule", "ground_truth": _apps(k)["input_output"]},
        "extra_info": {"index": k, "split": "train"},
    }


def _eurus(k):
    row = _verl(k, "codecontests")
    return {**row, "prompt": [{"role": "system", "content": "Think first."}, *row["prompt"]]}


def _prime_intellect(k):
    calls = [{"type": "function_call", "fn_name": "scale", "input": [n], "output": [k * n]} for n in NUMBERS]
    tests = stdin_list(k, type="stdin_stdout") if k % 2 else calls
    return {"problem": question(k), "solutions": [fenced(_mixed(k))], "tests": json.dumps(tests)}


def _lcbv5(k):
    return {
        "problem": question(k),
        "starter_code": "" if k % 2 else STARTER,
        "tests": json.dumps(stdin_list(k, testtype="stdin") if k % 2 else functional_list(k)),
        "metadata": {"func_name": None if k % 2 else "scale"},
    }


def _live_code_bench(k):
    public, *private = json.loads(_lcbv5(k)["tests"])
    return {
        "question_title": "Scale",
        "question_content": question(k),
        "platform": "atcoder" if k % 2 else "leetcode",
        "question_id": str(k),
        "contest_date": "2024-01-01T00:00:00",
        "starter_code": _lcbv5(k)["starter_code"],
        "difficulty": "easy",
        "public_test_cases": json.dumps([public]),
        "private_test_cases": json.dumps(private) if k == 5 else packed(json.dumps(private)),
        "metadata": json.dumps({} if k % 2 else {"func_name": "scale"}),
    }


def _leetcode(k):
    starter = "class Solution:\n    def scale(self, head: Optional[ListNode]):\n        "
    checks = [f"is_same_list(candidate(head = list_node([{n}, 1])), list_node([{k * n}, {k}]))" for n in NUMBERS]
    return {
        "task_id": f"scale-{k}",
        "starter_code": starter,
        "prompt": PREAMBLE,
        "completion": list_method(k),
        "entry_point": "Solution().scale",
        "test": "def check(candidate):\n" + "".join(f"    assert {check}\n" for check in checks),
        "input_output": [{"input": "head = [1]", "output": "Error: made up"}],
        "query": f"{question(k)} Enclose your code in backticks.\n```python\n{starter}\n```",
        "response": fenced(list_method(k)),
    }


def _kodcode(k):
    cases = [(n, k * n) for n in NUMBERS]
    asserts = "".join(f"    assert scale({n}) == {result}\n" for n, result in cases)
    parametrized = (
        f"@pytest.mark.parametrize('n, result', {cases})\ndef test_a(n, result):\n    assert scale(n) == result\n"
    )
    tests = {2: f"from solution import scale\n\ndef test_a():\n{asserts}", 5: f"import pytest\n\n{parametrized}"}
    info = {"function_name": "scale", "parameter_list": "(n)", "function_declaration": "def scale(n):"}
    return {
        "question": question(k),
        "solution": function(k),
        "test": tests.get(k, f"def test_a():\n{asserts}"),
        "test_info": None if k == 3 else [info],
    }


def _open_r1(k):
    return {
        "problem_statement": question(k),
        "gold_standard_solution": f"```python\n{program(k)}\n```",
        "verification_info": {"language": "python", "test_cases": stdin_list(k, fn_name=None, type="stdin_stdout")},
    }


def _codeforces(k):
    row = {"id": f"{k}/A", "prompt": question(k), "language": "python", "official_tests": stdin_list(k)}
    return {**row, "generated_checker": None, "time_limit": 2.0, "memory_limit": 256.0, "input_mode": "stdio"}


def _shape(name, row, answer, suffix=".jsonl", shown=(), hidden=()):
    right = [fenced(answer(k)) for k in FACTORS]
    wrong = [fenced(answer(k).replace(f"{k} *", f"{k + 1} *")) for k in FACTORS]
    return Shape(name, {"code"}, [*map(row, FACTORS)], right, wrong, suffix, (question(2), *shown), ("80", *hidden))


_REQUEST = "Python code block"
SHAPES = [
    _shape("apps", _apps, _mixed, shown=("def scale(n):", _REQUEST)),
    _shape("taco", _taco, _mixed, ".parquet", shown=("def scale(n):",)),
    _shape("verl_code", lambda k: _verl(k, "taco"), _mixed, ".parquet", hidden=(_REQUEST,)),
    _shape("eurus_code", _eurus, _mixed, ".parquet", hidden=(_REQUEST,)),
    _shape("deepcoder_taco", lambda k: {"problem": question(k), "tests": _apps(k)["input_output"]}, _mixed),
    _shape("deepcoder_primeintellect", _prime_intellect, _mixed, ".parquet", shown=("`scale`",)),
    _shape("deepcoder_lcbv5", _lcbv5, _live_mixed, ".parquet", shown=("class Solution:",)),
    _shape("deepcoder_codeforces", lambda k: {"problem": question(k), "tests": json.dumps(stdin_list(k))}, program),
    _shape("livecodebench", _live_code_bench, _live_mixed, shown=("class Solution:",)),
    _shape("leetcodedataset", _leetcode, list_method, hidden=("def is_same_list", _REQUEST)),
    _shape("kodcode", _kodcode, function, ".parquet", shown=("def scale(n):",), hidden=("assert",)),
    _shape("open_r1_python", _open_r1, program, ".parquet"),
    _shape("open_r1_codeforces", _codeforces, program, ".parquet"),
]
