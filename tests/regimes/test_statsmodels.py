import numpy as np
import pytest
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

from trellium import regimes

MOVES = np.array([[0.93, 0.07], [0.12, 0.88]])
pytestmark = pytest.mark.filterwarnings("ignore::Warning:statsmodels")


def simulated(transitions, n_covariates):
    emissions = regimes.Regression([-1, 1.5], [0.5, 1.2], slopes=[[1, 0.5], [-0.5, 0.5]])
    model = regimes.RegimeModel("stationary", transitions, emissions)
    covariates = np.random.default_rng(0).normal(1, 2, (400, n_covariates))
    return np.hstack([model.sample(covariates=covariates, seed=1).observations, covariates])


def in_their_order(found):
    parts = [found["transitions"][:, 0], found["intercepts"], found["slopes"].T, found["variances"]]
    return np.concatenate([part.ravel() for part in parts])


@pytest.mark.parametrize(
    ("switching", "theirs"),
    [
        (None, {"switching_variance": True}),
        (["means", "variances"], {"switching_variance": True, "switching_exog": False}),
        (["slopes"], {"switching_trend": False}),
    ],
)
def test_likelihood_parameters_and_standard_errors(switching, theirs):
    rows = simulated(MOVES, 2)
    fit = regimes.fit(
        rows, 2, covariates=2, start="stationary", switching=switching, tolerance=1e-10
    )
    found = regimes.standard_errors(fit.model, rows)
    peer = MarkovRegression(rows[:, 0], 2, exog=rows[:, 1:], **theirs)
    ours = in_their_order(found.estimates)
    assert peer.loglike(ours) == pytest.approx(fit.log_likelihood, abs=1e-8)
    assert peer.fit(disp=False).llf == pytest.approx(fit.log_likelihood, abs=1e-4)
    polished = peer.fit(start_params=ours * 1.02, em_iter=0, disp=False, gtol=1e-9)
    np.testing.assert_allclose(ours, polished.params, atol=1e-4)
    np.testing.assert_allclose(in_their_order(found.errors), polished.bse, rtol=1e-3)
    smoothed = polished.smoothed_marginal_probabilities
    np.testing.assert_allclose(fit.model.posteriors(rows), smoothed, atol=1e-4)


def test_lags_are_a_regression_on_the_earlier_rows():
    planted = regimes.Regression([0, 2], [0.3, 1], autoregression=[[0.6, 0.2], [0.3, -0.4]])
    y = regimes.RegimeModel("stationary", MOVES, planted).sample(400, seed=0).observations[:, 0]
    fit = regimes.fit(y, 2, lags=2, start="stationary")
    peer = MarkovRegression(y[2:], 2, exog=np.c_[y[1:-1], y[:-2]], switching_variance=True)
    assert peer.fit(disp=False).llf == pytest.approx(fit.log_likelihood, abs=1e-4)
