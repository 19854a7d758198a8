"""Times the code verifier on right answers to invented rows of the published kinds, and the checking of those rows."""

from __future__ import annotations

import argparse
import base64
import json
import pickle
import time
import zlib
from collections.abc import Iterator
from statistics import median

from c3.verifiers.base import Row
from c3.verifiers.code import CodeVerifier

PROGRAM = "print(2 * int(input()))"
FUNCTION = "def twice(n):\n    return 2 * n"
METHOD = "class Solution:\n    def twice(self, n: int) -> int:\n        return 2 * n"


def rows(first: int) -> Iterator[tuple[str, Row, str]]:
    """Each `first` gives other rows, so that no cache has them."""
    numbers = range(first, first + 200)
    texts = {"inputs": [f"{n}\n" for n in numbers], "outputs": [f"{2 * n}\n" for n in numbers]}
    yield "200 stdin tests", {"input_output": json.dumps(texts)}, PROGRAM
    calls = {"fn_name": "twice", "inputs": [[n] for n in numbers], "outputs": [[2 * n] for n in numbers]}
    yield "200 calls", {"input_output": json.dumps(calls)}, METHOD
    large = [{"input": f"{n}\n" + "1234567 " * 2**17, "output": f"{2 * n}", "testtype": "stdin"} for n in numbers[:50]]
    packed = base64.b64encode(zlib.compress(pickle.dumps(json.dumps(large)), 1)).decode()
    yield "50 packed stdin tests of 1 MB", {"private_test_cases": packed}, PROGRAM
    check = "def check(candidate):\n" + "".join(f"    assert candidate(n={n}) == {2 * n}\n" for n in numbers[:100])
    row = {"prompt": "from typing import *", "entry_point": "Solution().twice", "test": check}
    yield "LeetCodeDataset, 100 assertions", row, METHOD
    plain = "".join(f"def test_{n}():\n    assert twice({n}) == {2 * n}\n" for n in numbers[:10])
    yield "pytest file, 10 plain tests", {"test": plain}, FUNCTION
    marked = f"@pytest.mark.parametrize('n', {numbers[:10]})\ndef test_a(n):\n    assert twice(n) == 2 * n"
    yield "pytest file, 10 parametrized tests", {"test": f"import pytest\n{marked}"}, FUNCTION


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    verifier = CodeVerifier()
    times: dict[str, list[tuple[float, float]]] = {}
    for kind in zip(*map(rows, range(parser.parse_args().rounds + 1)), strict=True):
        for name, row, code in kind:
            start = time.perf_counter()
            verifier.check(row)
            checked = time.perf_counter()
            verdict = verifier.verify(row, f"```python\n{code}\n```")
            times.setdefault(name, []).append((checked - start, time.perf_counter() - checked))
            if verdict.reward != 1:
                raise SystemExit(f"{name}: a right answer was judged wrong: {verdict.detail}")
    verifier.close()
    print("| Row | Checking it, ms | Judging a right answer, ms |\n|---|--:|--:|")
    for name, samples in times.items():
        checking, judging = (1000 * median(column) for column in zip(*samples[1:], strict=True))  # after a warm-up
        print(f"| {name} | {checking:.1f} | {judging:.0f} |")


if __name__ == "__main__":
    main()
