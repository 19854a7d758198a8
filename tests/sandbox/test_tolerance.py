"""Decimals within a stated tolerance, and everything else exact."""

import json

import pytest

from c3.errors import InputError
from c3.verifiers.code import CodeVerifier
from c3.verifiers.code.tolerance import Decimals
from support.code_rows import codeforces_row, fenced, stdio_row

STATED = "An absolute or relative error of up to 1e-6 is accepted."


def accepts(actual, expected, text=STATED, of_row=None, of_task=None, others=()):
    decimals = Decimals({"problem": text}, of_row, of_task, [expected, *others])
    return decimals.same_lines(actual.encode(), expected.encode())


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"Print it. It is considered correct if its relative or absolute\nerror doesn't exceed {amount}."
            for amount in (
                *("10^{-4}", "$$$10^{-4}$$$", "10 - 4", "10\u22124", "10<sup>-4</sup>", "10\u207b\u2074", "10**-4"),
                *("10^(-4)", "\\(10 ^{- 4}\\)", "1E-4", "1.0e-04", "0.0001", "1 \\times 10^{-4}", "10\u2009-\u20094"),
            )
        ),
        "Answers within 10-4 of the actual answer will be accepted.",
        "Print the area with a precision of 0.0001.",
        "The output may have an error of at most 0.0001.",
        "Your answer must not differ from the correct one by more than 1e-4.",
        "Print it with 1e-4 absolute error.",
        "Tolerance: 1e-4",
        "Output the probability to within 1e-4.",
        "Any answer within 0.0001 is fine.",
        "Errors up to 10^-4 are ignored.",
        "The checker allows a difference of 1e-4.",
        "Given x (0.5 <= x), print the root, accurate to within 10^-4.",
        "Print at least four digits after the decimal point.",
        "Print at least 9 digits after the point. The absolute error must be below 1e-4.",
        [{"role": "user", "content": "The absolute error may be 1e-4."}],
    ],
)
def test_a_stated_tolerance_is_read(text):
    assert accepts("0.50009", "0.5", text)
    assert not accepts("0.50011", "0.5", text)


@pytest.mark.parametrize(
    "text",
    [
        "Print n / 2.",
        "Print n / 2 with exactly two decimals.",
        "Print the answer, correct to 2 decimal places.",
        "Print the share of points within 0.5 of the origin.",
        "Coordinates are given with a precision of 0.01. Print the area.",
        "A sensor has a relative error of 0.05 in each measured value. Print the mean.",
        "Print the absolute difference of a and b (0.01 <= a <= 9).",
        "Print the answer within 0.05 seconds.",
        "Print the result for an error rate of 0.05.",
        [{"role": "user", "content": "Print it."}, {"role": "assistant", "content": STATED}],
    ],
)
def test_other_numbers_are_no_tolerance(text):
    assert not accepts("2.5", "2.50", text)


def test_absolute_and_relative_bounds_are_told_apart():
    def bounds(text):
        return [accepts(*pair, text) for pair in (("0.0015", "0.001"), ("1000.5", "1000.0"))]

    assert bounds("The absolute error may be 1e-3.") == [True, False]
    assert bounds("The relative error may be 1e-3.") == [False, True]
    assert bounds("Answers within 0.1% of the correct answer are accepted.") == [False, True]
    assert bounds("An absolute error of 1e-9 or a relative error of 1e-3 is accepted.") == [False, True]
    assert bounds("The absolute or relative error may be 1e-3.") == [True, True]


@pytest.mark.parametrize("actual", ["0.5", "0.500001", ".5", "5e-1", "+0.4999995", "0.5" + "0" * 80])
def test_any_spelling_of_a_near_number_passes(actual):
    assert accepts(f"Case 1: {actual}\n", "Case 1: 0.500000\n")


@pytest.mark.parametrize(
    "actual", ["0.5000011", "-0.5", "nan", "inf", "1e999", "0.5 0.6", "0.5\n0.5", "", "0.5_0", "0,5", "1/2", "0.5x"]
)
def test_nothing_else_does(actual):
    assert not accepts(actual, "0.500000")


def test_integers_words_and_lines_stay_exact():
    assert not accepts("1000000000000000000", "1000000000000000001", others=["0.5"])
    assert not accepts("3.0 0.5", "3 0.50", others=["4 0.25"])
    assert not accepts("no 0.5", "yes 0.50")
    assert not accepts("0.5\n0.5", "0.50 0.50")
    assert accepts("2", "2.000")
    assert [accepts("2.0", "2", others=others) for others in (["7"], ["0.5"])] == [False, True]


def test_a_fixed_format_stays_fixed():
    assert not accepts("2.5", "2.50", "Print it, rounded to two decimal places.", of_task=0.1)
    assert not accepts("2.51", "2.50", "Print it, rounded to two decimal places.", of_task=0.1)
    both = "Print exactly 2 digits after the point. An absolute error of 0.01 is accepted."
    assert [accepts(actual, "2.50", both) for actual in ("2.51", "2.5")] == [True, False]


def test_the_row_comes_before_the_text_and_the_text_before_the_task():
    assert accepts("0.501", "0.5", of_row=0.01)
    assert not accepts("0.501", "0.5", of_task=0.01)
    assert accepts("0.501", "0.5", "Print it.", of_task=0.01)
    assert not accepts("0.50", "0.5", of_row=0)
    assert not accepts("0.50", "0.5", of_task=0)


def test_through_the_verifier():
    plain, lenient = CodeVerifier(), CodeVerifier(tolerance=1e-6)
    third, row = fenced("print(int(input()) / 3)"), stdio_row([("1", "0.3333333")])
    contest = codeforces_row(official_tests=[{"input": "1", "output": "0.3333333"}], generated_checker=None)
    rows = [
        row,
        {**row, "tolerance": "1e-6"},
        {**row, "problem": STATED},
        contest,
        {**contest, "output_format": STATED},
    ]
    assert [plain.verify(row, third).reward for row in rows] == [0, 1, 1, 0, 1]
    assert [lenient.verify(row, third).reward for row in (row, contest)] == [1, 1]
    plain.close()
    lenient.close()


@pytest.mark.parametrize("value", [-1e-6, 1, float("nan"), "tight"])
def test_a_bad_tolerance_is_named(value):
    with pytest.raises(InputError, match="tolerance"):
        CodeVerifier(tolerance=value)
    with pytest.raises(InputError, match="tolerance"):
        CodeVerifier().check(stdio_row(tolerance=value))


def test_the_shared_cases_of_whole_programs(shared):
    cases = [json.loads(line) for line in (shared / "cases/programs.jsonl").read_text().splitlines()]
    cases = [case for case in cases if "verification_info" in case]
    assert len(cases) >= 12
    verifier = CodeVerifier()
    rewards = {case["name"]: verifier.verify(case, case["response"]).reward for case in cases}
    verifier.close()
    assert rewards == {case["name"]: case["expect"]["reward"] for case in cases}
