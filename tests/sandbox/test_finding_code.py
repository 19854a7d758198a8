"""Which of a response's blocks is its solution. The chosen code is run, here in the test's own interpreter."""

import contextlib
import io
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c3.verifiers.code.extract import extract_code

RIGHT, WRONG = "n = int(input())\nprint(3 * n)", "n = int(input())\nprint(2 * n)"
TRIPLE, DOUBLE = "def f(n):\n    return 3 * n", "def f(n):\n    return 2 * n"
MAIN = "print(f(int(input())))"


def py(code, tag="python"):
    return f"```{tag}\n{code}\n```\n"


def indented(text, margin):
    return "".join(margin + line for line in text.splitlines(keepends=True))


def printed(response):
    """What the chosen program prints for the input 5, or None if it is broken."""
    with mock.patch("sys.stdin", io.StringIO("5\n")), contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            exec(extract_code(response, "python"), {"__name__": "__main__"})
        except SyntaxError:
            return None
    return output.getvalue().strip()


def returned(response, names=("f", "result")):
    scope = {"__name__": "answer"}
    try:
        exec(extract_code(response, "python", names), scope)
    except SyntaxError:
        return None
    return scope["f"](5)


FENCES = [
    lambda code: f"~~~python\n{code}\n~~~",
    lambda code: f"~~~~\n{code}\n~~~~\nDone.",
    lambda code: f"1. ```python\n{indented(code, '   ')}\n   ```\n2. Run it.",
    lambda code: f"- Code: ```py\n{indented(code, '  ')}\n  ```",
    lambda code: f"10. ```python\n{code}\n```",
    lambda code: "* Step:\n" + indented(py(code), "\t"),
    lambda code: "   ```python\n" + code + "\n   ```",
    lambda code: indented(py(code), "> "),
    lambda code: py(code, 'python title="main.py"'),
    lambda code: py(code, "python:main.py"),
    lambda code: py(code, "{.python}"),
    lambda code: py(code, " Python 3"),
    lambda code: py(code, "python3.11"),
    lambda code: py(code, "pypy3"),
    lambda code: f"```python {code}```",
    lambda code: f"````python\n{code}\n```\nDone.",
    lambda code: f"````markdown\nHere:\n{py(code)}````",
    lambda code: f"Title\n~~~~~\n{py(code)}",
    lambda code: f"I use a ``` fence, as in ```x```.\n{py(code)}",
    lambda code: f"```python\n{code}\n\nThis reads the number, and triples it.",
    lambda code: f"```python\n{code}\n```python\nThat is all there is to it.",
    lambda code: f"```python\n{code}\n```output\n15\n```\nSo it works.",
    lambda code: f"{code}\n```\nThe prompt opened that fence.",
    lambda code: py(f'"""Use it so:\n```python\nf(1)\n```\n"""\n{code}'),
    lambda code: py(f'FENCE = "```"  # not ```python\n{code}'),
    lambda code: py('def f(n):\n    """Unfinished') + "Again:\n" + py(code),
    lambda code: f"```python\ndef f(n):\nNo, let me start over.\n```python\n{code}\n```",
    lambda code: py(f"python\n{code}", ""),
    lambda code: py(code, "text") + "It prints:\n" + py("15", "text"),
    lambda code: f"Here:\n<code>\n{code}\n</code>\nDone.",
    lambda code: f"[PYTHON]\n{code}\n[/PYTHON]\n[TESTS]\nassert f(1) == 4\n[/TESTS]",
    lambda code: f"Here:\n'''python\n{code}\n'''",
]
ASIDES = [
    "It prints:\n" + py("15", ""),
    py("Input: 5\nOutput: 15"),
    py("Enter a number: 5\n15"),
    py(">>> f(2)\n6"),
    py(">>> n = int(input())\n2\n>>> print(3 * n)\n6", ""),
    py("$ echo 2 | python main.py\n6", ""),
    py("python main.py < input.txt", "bash"),
    py("Counter({'a': 1})", ""),
    "Example:\n" + py("result = f(2)\nprint(result)  # 6"),
    "With 2:\n" + py("print(3 * 2)"),
    "Usage:\n" + py("from solution import f\nprint(f(2))"),
    "Wait, let me check the example:\n" + py("print(3 * 2)") + py("6", "output"),
    "A final check:\n" + py("assert f(1) == 4"),
    "To test it:\n" + py("import io, sys\nsys.stdin = io.StringIO('2')\nprint(3 * int(input()))"),
    "First it reads:\n" + py("n = int(input())") + "Then it prints:\n" + py("print(3 * n)"),
    "For speed, add:\n" + py("import sys\ninput = sys.stdin.readline"),
    "The signature is\n" + py("def f(n):"),
    "Its outline:\n" + py("def f(n):\n    ..."),
    "The key line:\n" + py("    return 3 * n"),
    "In C++:\n" + py("int main() { return 0; }", "cpp"),
    py("read n\noutput n times 3", ""),
]


@pytest.mark.parametrize("fence", FENCES)
def test_every_fence_holds_its_code(fence):
    assert [printed(fence(code)) for code in (RIGHT, WRONG)] == ["15", "10"]
    assert [returned(fence(code)) for code in (TRIPLE, DOUBLE)] == [15, 10]


@pytest.mark.parametrize("tag", ["python", ""])
@pytest.mark.parametrize("aside", ASIDES)
def test_what_follows_a_solution_does_not_replace_it(aside, tag):
    assert printed(py(RIGHT, tag) + aside) == "15"
    assert printed(py(f"{TRIPLE}\n{MAIN}", tag) + aside) == "15"
    assert returned(py(TRIPLE, tag) + aside) == 15


@given(st.sampled_from(FENCES[:16]), st.sampled_from(FENCES[:16]), st.sampled_from(ASIDES), st.booleans())
def test_the_last_attempt_is_judged(first, second, aside, ends_right):
    for run, right, wrong, values in ((printed, RIGHT, WRONG, ("10", "15")), (returned, TRIPLE, DOUBLE, (10, 15))):
        draft, final = (wrong, right) if ends_right else (right, wrong)
        assert run(f"{first(draft)}\n{aside}\nHere is another go.\n{second(final)}") == values[ends_right]


@pytest.mark.parametrize(
    ("response", "output"),
    [
        (py("import sys") + py(TRIPLE) + py("print(f(int(sys.stdin.read())))"), "15"),
        (py("n = int(input())") + py("n *= 3") + "This prints it:\n" + py("print(n)"), "15"),
        (py(TRIPLE) + "Example:\n" + py("print(f(2))") + py(MAIN), "15"),
        (py(f"{TRIPLE}\nprint(f(1))") + py(MAIN), "15"),
        (py("def main():\n    print(3 * int(input()))") + "Usage:\n" + py("main()"), "15"),
        (py(MAIN) + "where\n" + py(TRIPLE), "15"),
        (py("K = 3") + py("print(K * int(input()))"), "15"),
        (py(RIGHT) + "Then the square:\n" + py("print(n * n)"), "15\n25"),
        (py(f"{DOUBLE}\n{MAIN}") + "That has a bug in f:\n" + py(TRIPLE), "15"),
        (py(f"{TRIPLE}\n{MAIN}") + "Make f this:\n" + py(DOUBLE), "10"),
        (py(WRONG) + "Replace the last line with:\n" + py("print(3 * n)"), "15"),
        (py(WRONG) + "Oops:\n" + py("n = int(input())") + py("print(3 * n)"), "15"),
        (py(RIGHT) + py(WRONG) + "So:\n" + py(RIGHT), "15"),
        (py(f"{RIGHT}\nprint(n)") + "Without the last line:\n" + py(RIGHT), "15"),
        (py(WRONG) + "Corrected:\n" + py(RIGHT, ""), "15"),
        (py(WRONG) + f"Corrected:\n```python\n{RIGHT}", "15"),
        (py(RIGHT) + "Ignore that. My final program:\n" + py("print(6)"), "6"),
        (py(RIGHT) + "Shorter:\n" + py("print(3 * int(input())"), None),
        (py(RIGHT) + "That is wrong. Instead:\n```python\nprint(4 * int(inp", None),
        (py("print(1)") + py("print(2)"), "2"),
        (py("print(1)") + "It gives\n" + py("1", ""), "1"),
        (py(RIGHT) + 100 * py("print(6)"), "15"),
    ],
)
def test_programs_in_parts_and_corrections(response, output):
    assert printed(response) == output


HELPER, USES_HELPER = "def g(n):\n    return 3 * n", "def f(n):\n    return g(n)"


@pytest.mark.parametrize(
    ("response", "value"),
    [
        (py(HELPER) + py(USES_HELPER), 15),
        (py(USES_HELPER) + py(HELPER) + py("print(f(int(input())))"), 15),
        (py(f"{HELPER}\nassert g(1) == 0") + py("x = g(int(input()))") + py(USES_HELPER), 15),
        (py("import math") + py("from __future__ import annotations\ndef f(n):\n    return math.prod([3, n])"), 15),
        (py("from math import *") + py("def f(n):\n    return prod([3, n])"), 15),
        (py("T = []\nfor i in range(9):\n    T.append(3 * i)") + py("def f(n):\n    return T[n]"), 15),
        (py(f"def g(n):\n    return n\n{USES_HELPER}") + "The helper should be:\n" + py(HELPER), 15),
        (py(f"{HELPER}\n{USES_HELPER}") + "The helper should be:\n" + py("def g(n):\n    return n"), 5),
        (py(f"{HELPER}\n{DOUBLE}\nassert f(1) == 3") + py(USES_HELPER), 15),
        (py(TRIPLE) + "With tests:\n" + py(f"{TRIPLE}\nassert f(1) == 4"), 15),
        (py(DOUBLE) + py("f = lambda n: 3 * n"), 15),
        (py(DOUBLE) + py(f"{HELPER}\nf = g"), 15),
        (py(TRIPLE) + py("from my_module import f\nprint(f(2))"), 15),
        (py(TRIPLE) + py("f = f(3)\nprint(f)") + py("f = 9", ""), 15),
        (py(TRIPLE) + "Wait, it is simply:\n" + py("from math import isqrt as f"), 2),
        (py(TRIPLE) + "Actually, I give up:\n" + py("def f(n):\n    pass"), None),
        (py(TRIPLE) + py("def f(n):\n    return (3 * n"), None),
        (f"{TRIPLE}\n" + py("print(f(1))"), 15),
    ],
)
def test_functions_in_parts_and_corrections(response, value):
    assert returned(response) == value


def test_each_name_of_the_tests_may_have_its_own_block():
    scope = {}
    exec(extract_code(py(HELPER) + py(DOUBLE) + py("print(f(1), g(1))"), "python", ["f", "g"]), scope)
    assert (scope["f"](1), scope["g"](1)) == (2, 3)


def test_a_body_stays_indented_to_continue_the_prompt():
    assert extract_code(py("    return 3 * n") + py("print(f(2))"), "python", ["f"]) == "    return 3 * n\n"


HEAD, FUNCTION = "#include <cstdio>\n", "int f(int n) { return 3 * n; }\n"
ENTRY = 'int main() { int n; scanf("%d", &n); printf("%d", f(n)); }\n'
WHOLE = HEAD + FUNCTION + ENTRY


def cpp(code):
    return f"```cpp\n{code}```\n"


@pytest.mark.parametrize(
    ("response", "code"),
    [
        (f"~~~c++20\n{WHOLE}~~~", WHOLE),
        (f"```cpp\n{WHOLE}\nThis runs in constant time.", WHOLE + "\n"),
        (py(WHOLE[:-1], "") + py("g++ main.cpp && ./a.out", "") + py("15", ""), WHOLE),
        (cpp(WHOLE) + "The heart of it:\n" + cpp(FUNCTION) + cpp("f(2);\n"), WHOLE),
        (cpp(HEAD) + cpp(FUNCTION) + cpp(ENTRY), WHOLE),
        (cpp(WHOLE) + cpp(WHOLE.replace("3", "2")), WHOLE.replace("3", "2")),
        (cpp(FUNCTION) + "Example:\n" + cpp("int main() { return f(2); }\n"), FUNCTION),
        (cpp(FUNCTION) + cpp("int f(int n);\n"), FUNCTION),
        (cpp(HEAD + FUNCTION.replace("3", "2")) + "Fixed:\n" + cpp(FUNCTION), FUNCTION),
    ],
)
def test_cpp(response, code):
    assert extract_code(response, "cpp") == code


@given(
    st.lists(st.sampled_from(["```", "~~~", "python", "cpp", "\n", "\r", "> ", "1. ", "'''", "\0", RIGHT, TRIPLE])),
    st.sampled_from(["python", "cpp"]),
    st.sampled_from([(), ("f",)]),
)
def test_no_response_raises(parts, language, names):
    code = extract_code("".join(parts), language, names)
    assert code is None or code.strip()


@pytest.mark.parametrize("lead", ["Do not write this, it is wrong:", "A common mistake is this:"])
def test_a_block_that_is_shown_as_a_warning_is_passed_over(lead):
    assert returned(f"{py(TRIPLE)}{lead}\n{py(DOUBLE)}") == 15
    assert returned(f"{py(DOUBLE)}That was a common mistake, so here is the fix:\n{py(TRIPLE)}") == 15
