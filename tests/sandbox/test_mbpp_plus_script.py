"""MBPP+ puts the reference solution of a few tasks, such as 88, inside their test script."""

import pytest

from c3.verifiers.code import CodeVerifier
from support.code_rows import fenced

SCRIPT = """\
def ref_func(items):
    tally = {item: items.count(item) for item in items}
    return tally

for place, given in enumerate([[[]], [["a", "b", "a"]]]):
    assert tally(*given) == ref_func(*given)
"""


@pytest.mark.parametrize(("body", "reward"), [("{item: items.count(item) for item in items}", 1), ("{1: 2}", 0.5)])
def test_a_local_variable_of_the_script_may_have_the_functions_name(body, reward):
    verifier = CodeVerifier()
    row = {"test_list": ["assert tally([1, 1]) == {1: 2}"], "test": SCRIPT}
    assert verifier.verify(row, fenced(f"def tally(items):\n    return {body}")).reward == reward
    verifier.close()
