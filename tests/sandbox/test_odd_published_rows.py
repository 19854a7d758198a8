"""Rows of APPS, TACO and verl whose tests are odd or unusable."""

import json
from contextlib import closing

import pytest

from c3.data.published import UnjudgeableRowError
from c3.verifiers.code import CodeVerifier
from support.code_rows import fenced


@pytest.mark.parametrize("column", ["input_output", "ground_truth"])
@pytest.mark.parametrize(("inputs", "outputs"), [([], []), (["1", "2"], ["1"]), ([[[1, 2]]], [[3]])])
def test_unusable_tests_do_not_stop_a_set(column, inputs, outputs):
    with pytest.raises(UnjudgeableRowError):
        CodeVerifier().check({column: json.dumps({"inputs": inputs, "outputs": outputs})})


def test_an_output_that_is_a_huge_integer():
    row = {"input_output": '{"inputs": [5000], "outputs": [1' + "0" * 5000 + "]}"}
    with closing(CodeVerifier()) as verifier:
        assert verifier.verify(row, fenced("print(10 ** int(input()))")).reward == 1
