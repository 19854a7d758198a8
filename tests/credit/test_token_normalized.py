"""MAGRPO's second standardising, over a step's tokens."""

import pytest

from c3.credit.magrpo import token_normalized


def test_a_credit_counts_once_for_each_trained_token():
    # Over the tokens 1, 1, 1 and -1, the mean is 1/2 and the variance 3/4.
    credits = token_normalized([[1, -1], [None, 9]], [[3, 1], [5, 0]], [[1, 0], [None, 1]])
    assert credits[0] == pytest.approx([0.5 / 0.75**0.5, -1.5 / 0.75**0.5]) and credits[1][0] is None


def test_noise_in_the_kl_is_not_blown_up():
    assert token_normalized([[1e-3, -1e-3]], [[3, 1]], [[1, 1]]) == [[1e-3, -1e-3]]
    assert token_normalized([[None]], [[3]], [[None]]) == [[None]]
