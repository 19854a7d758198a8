import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from c3.evaluation.statistics import average, proportion, student_p_value, student_quantile

RATES = st.lists(st.floats(0, 1) | st.sampled_from([0, 1]), min_size=2, max_size=30)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(RATES, st.integers(1, 64))
def test_no_interval_of_a_rate_leaves_0_to_1(rates, trials):
    pooled = proportion([rate * trials for rate in rates], [trials] * len(rates))
    for value, low, high in (average(rates), proportion(rates), pooled):
        assert 0 <= low <= value <= high <= 1 and low < high


def test_a_mean_of_yes_and_no_gets_the_interval_of_an_accuracy():
    for numbers in ([0, 1], [1, 1, 1], [1] * 8 + [0] * 2):
        assert average(numbers) == approx(proportion(numbers))


def test_student_s_distribution_agrees_with_scipy():
    quantiles = {1: 12.706204736, 2: 4.302652730, 5: 2.570581836, 30: 2.042272456, 1000: 1.962339081}
    assert {freedom: student_quantile(freedom) for freedom in quantiles} == approx(quantiles)
    assert student_p_value(-2.0, 10) == approx(0.073388035)


@pytest.mark.parametrize(
    ("draw", "mean", "count"),
    [
        (lambda rng: rng.gauss(5, 2), 5, 2),
        (lambda rng: rng.gauss(0.6, 0.02), 0.6, 3),
        (lambda rng: rng.betavariate(0.3, 0.7), 0.3, 30),
    ],
)
def test_intervals_cover_for_a_few_seeds_and_for_skewed_rewards(draw, mean, count):
    rng = random.Random(0)
    estimates = [average([draw(rng) for _ in range(count)]) for _ in range(1000)]
    assert 930 < sum(low <= mean <= high for _, low, high in estimates) < 985
