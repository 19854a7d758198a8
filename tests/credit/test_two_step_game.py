"""Every batch of the small game in `benchmarks/credit_games.py`, at a budget of 4, so means and variances are exact."""

import functools

import pytest
from credit_games import GAMES, PAYS, Estimator, estimators, every_tree, exact_components, exact_gradient, moments

from c3.credit.allocation import gradient_variances
from c3.credit.components import Components, Evidence
from c3.credit.counterfactual import c3_credit
from c3.credit.pooled import pooled_credit

BOTH, PLAN = GAMES["Both must be right"], GAMES["The plan matters most"]


@pytest.mark.parametrize("game", GAMES)
def test_the_estimators_that_are_called_unbiased_are_and_no_others(game):
    for name, estimator in estimators(GAMES[game], 4).items():
        is_exact = moments(GAMES[game], estimator).mean == pytest.approx(exact_gradient(GAMES[game]), abs=1e-9)
        assert is_exact == ("†" in name), name


def test_pooled_credit_is_unbiased_however_wrong_its_components():
    credit = functools.partial(pooled_credit, components=Components(0.9, (0.001, 0.099), (1, 1)))
    found = moments(BOTH, Estimator({(1, 4): 0.3, (2, 2): 0.7}, credit))
    assert found.mean == pytest.approx(exact_gradient(BOTH), abs=1e-9)


def test_it_would_not_be_if_the_components_were_measured_on_the_same_batch():
    estimator = Estimator({(2, 2): 1}, lambda batch: pooled_credit(batch, Evidence.none(2).after(batch).components()))
    assert moments(BOTH, estimator).mean != pytest.approx(exact_gradient(BOTH), abs=1e-5)


def test_the_full_mean_baseline_is_biased_by_its_known_factor():
    credit = functools.partial(c3_credit, baseline="full_mean", standardise=False, budget=6)
    found = moments(BOTH, Estimator({(2, 3): 1}, lambda batch: [credit(tree.shape, tree.returns) for tree in batch]))
    assert found.mean == pytest.approx(exact_gradient(BOTH) * [1 / 2, 2 / 3, 2 / 3], abs=1e-9)


def test_c3_spares_the_actor_the_noise_of_the_plan():
    c3, magrpo = (moments(PLAN, estimators(PLAN, 4)[name]).variance for name in ("C3† `2,2`", "MAGRPO†"))
    assert c3[1:].sum() < magrpo[1:].sum() / 5
    assert c3[0] > magrpo[0]


@pytest.mark.parametrize("game", GAMES)
def test_the_evidence_on_each_decision_is_right_on_average(game):
    at_plan, at_action = (
        sum(
            chance * Evidence.none(2).after([tree]).remaining[level]
            for pay in PAYS
            for chance, tree in every_tree(GAMES[game], pay, (2, 3))
        )
        for level in (1, 2)
    )
    plan, action = exact_components(GAMES[game]).signal
    assert at_action / at_plan == pytest.approx(action / (plan + action), abs=1e-9)


def test_the_predicted_variance_of_each_decision_s_credit_is_the_true_one():
    """The prediction is for a large batch. Here the two questions are alike, and all weight is put on siblings."""
    plan, action = exact_components(BOTH).signal
    components = Components(1e9, (plan, action), (1, 1))
    squares = [0.0, 0.0]
    for chance, tree in every_tree(BOTH, 1.0, (3, 2)):
        for decision, credit in zip(tree.decisions, pooled_credit([tree], components)[0], strict=True):
            squares[decision] += chance * credit**2
    predicted = gradient_variances(components, (3, 2))
    assert squares[0] / squares[1] == pytest.approx(predicted[0] / predicted[1], rel=1e-6)
