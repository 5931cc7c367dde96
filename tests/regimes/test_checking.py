"""Standard errors and pseudo-residuals of plain HMMs."""

import numpy as np
import pytest
from scipy import special, stats

import trellium as tr
from trellium import hsmm, regimes
from trellium.emissions import Gamma, NegativeBinomial, StudentT

CONTINUOUS = [
    tr.Gaussian([[0, 0], [2, 1]], [[[1, 0.8], [0.8, 1]], [[2, 0], [0, 0.5]]]),
    tr.GaussianMixture([[0.3, 0.7], [0.5, 0.5]], [[-3, 0], [2, 6]], [[1, 0.5], [0.3, 2]]),
    StudentT([0, 3], [1, 0.5], [3, 8]),
    tr.Independent([Gamma([1, 4], [0.7, 9]), tr.Uniform([0, 0.5], [1, 3])]),
]


def test_errors_of_counted_states_are_the_textbook_ones():
    emissions = tr.Independent(
        [
            tr.Poisson([3, 9]),
            tr.Bernoulli([0.2, 0.7]),
            tr.Gaussian([[0, 0], [2, 1]], [[[1, 0.5], [0.5, 2]], np.eye(2)]),
            tr.Categorical([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]], "abc"),
        ]
    )
    planted = tr.ergodic(emissions, stay=0.8, columns=["n", "flag", "x", "y", "word"])
    rows, states = planted.sample(500, seed=0)
    model = planted.fit(rows, labels=states).model
    found = regimes.standard_errors(model, rows, labels=states)
    values, errors, n = found.estimates, found.errors, np.bincount(states)[:, None]
    assert np.isnan(errors["start"]).all()

    def binomial(name, count):
        return np.sqrt(values[name] * (1 - values[name]) / count)

    spread = values["variances of x, y"]
    own = np.diagonal(spread, axis1=1, axis2=2)
    expected = {
        "transitions": binomial("transitions", np.bincount(states[:-1])[:, None]),
        "rates of n": np.sqrt(values["rates of n"] / n),
        "probabilities of flag": binomial("probabilities of flag", n),
        "probabilities of word": binomial("probabilities of word", n),
        "means of x, y": np.sqrt(own / n),
        "variances of x, y": np.sqrt((spread**2 + own[:, None] * own[:, :, None]) / n[:, None]),
    }
    for name, textbook in expected.items():
        np.testing.assert_allclose(errors[name], textbook, rtol=1e-3, err_msg=name)


@pytest.mark.parametrize(
    "emissions",
    [
        *CONTINUOUS[1:3],
        Gamma([1, 4], [0.7, 9]),
        NegativeBinomial([2, 20], [1, 5]),
        tr.Gaussian([[0, 0], [3, 2]], [[1, 0.5], [0.5, 1]], "tied"),
        tr.Gaussian([[0, 0], [3, 2]], [1, 2], "spherical"),
    ],
    ids=repr,
)
def test_planted_values_lie_about_one_error_from_the_estimates(emissions):
    planted = tr.ergodic(emissions, stay=0.9)
    rows = planted.sample(3000, seed=0).observations
    found = regimes.standard_errors(planted.fit(rows).model, rows)
    inner = getattr(emissions, "components", emissions)
    names = [name for name in found.errors if hasattr(inner, name)]
    z = np.concatenate(
        [((found.estimates[n] - getattr(inner, n)) / found.errors[n]).ravel() for n in names]
    )
    assert len(z) >= 4
    assert 0.2 < np.sqrt(np.mean(z**2)) < 2


def test_a_model_that_was_not_fitted_gets_a_warning():
    model = tr.HMM([1, 0], [[0.9, 0.1], [0.1, 0.9]], tr.Gaussian([0, 5], [1, 1]))
    rows = model.sample(300, seed=0).observations + 0.3
    with pytest.warns(tr.TrelliumWarning, match="not at a maximum"):
        regimes.standard_errors(model, rows)


def test_moves_that_a_covariate_decides_have_no_errors():
    rng = np.random.default_rng(0)
    z = rng.normal(size=200)
    rows = np.c_[rng.normal(size=200) + 20 * np.roll(z > 0.5, 1), z]
    errors = regimes.standard_errors(
        regimes.fit(rows, 2, transition_covariates=1).model, rows
    ).errors
    assert np.isnan(errors["transition slopes"]).all()
    assert np.isfinite(errors["means"]).all()


def test_parameters_that_cannot_be_told_apart_have_no_errors():
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    rows = np.c_[x + rng.normal(size=100), x, x]
    model = regimes.fit(rows, 1, covariates=2).model
    with pytest.warns(tr.TrelliumWarning, match="flat"):
        assert np.isnan(regimes.standard_errors(model, rows).errors["slopes"]).all()


@pytest.mark.parametrize("kind", ["ordinary", "forecast"])
@pytest.mark.parametrize("emissions", CONTINUOUS, ids=repr)
def test_residuals_of_the_true_model_are_standard_normal(emissions, kind):
    model = tr.ergodic(emissions, stay=0.9)
    rows = model.sample(4000, seed=0).observations
    found = regimes.pseudo_residuals(model, rows, kind=kind)
    np.testing.assert_allclose(found.lower, found.mid, atol=1e-9)
    assert min(stats.kstest(column, "norm").pvalue for column in found.mid.T) > 0.005
    wrong = regimes.pseudo_residuals(model, rows * 0.7 + 0.1, kind=kind).mid[:, 0]
    assert stats.kstest(wrong, "norm").pvalue < 1e-6


def test_counts_get_intervals_and_symbols_get_nothing():
    parts = [NegativeBinomial([4], [2]), tr.Bernoulli([0.3]), tr.Categorical([[0.5, 0.5]], "ab")]
    found = regimes.pseudo_residuals(
        tr.ergodic(tr.Independent(parts)), [(3, 1, "a"), (None, 0, "b")]
    )
    low, high = stats.nbinom.cdf([2, 3], 2, 1 / 3)
    expected = [[(low + high) / 2, 0.85, np.nan], [np.nan, 0.35, np.nan]]
    np.testing.assert_allclose(stats.norm.cdf(found.mid), expected)
    np.testing.assert_allclose(stats.norm.cdf(found.upper[0, :2]), [high, 1])
    np.testing.assert_allclose(stats.norm.cdf(found.lower[:, 1]), [0.7, 0])


def test_far_outliers_and_distant_states_keep_their_precision():
    model = tr.ergodic(tr.Gaussian([0, 100], [1, 1]), stay=0.9)
    found = regimes.pseudo_residuals(model, [0, 100, 0, 0, 1100, 0]).mid[:, 0]
    # Between two frames of state 0, state 1 has odds of 0.01 to 0.81.
    assert found[1] == pytest.approx(stats.norm.isf(0.5 * 0.01 / 0.82))
    assert found[4] == pytest.approx(1000, abs=0.01)


def test_tied_states_share_a_distribution():
    moves = [[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]]
    tied = tr.HMM([1, 0, 0], moves, tr.Poisson([2, 9]), tying=[0, 1, 0])
    apart = tr.HMM([1, 0, 0], moves, tr.Poisson([2, 9, 2]))
    found, expected = (regimes.pseudo_residuals(each, [1, 8, 3, 2]) for each in (tied, apart))
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("emissions", "value", "density", "tail"),
    [
        (tr.Poisson([3]), 900, stats.poisson(3).logpmf, np.arange(901, 2000)),
        (tr.Poisson([3000]), 20, stats.poisson(3000).logpmf, np.arange(21)),
        (NegativeBinomial([4], [2]), 5000, stats.nbinom(2, 1 / 3).logpmf, np.arange(5001, 6000)),
        (Gamma([1], [2]), 900, stats.gamma(2, scale=0.5).logpdf, np.linspace(900, 950, 100_000)),
        (Gamma([200], [200]), 1, stats.gamma(200).logpdf, np.linspace(0.5, 1, 100_000)),
        (StudentT([5], [2], [900]), -295, stats.t(900, 5, 2).logpdf, np.arange(-400, -295, 1e-3)),
    ],
)
def test_residuals_stay_finite_where_tails_underflow(emissions, value, density, tail):
    size = -special.ndtri_exp(special.logsumexp(density(tail)) + np.log(tail[1] - tail[0]))
    found = regimes.pseudo_residuals(tr.ergodic(emissions), [value])
    assert np.isfinite(found).all()
    assert found.upper.item() == pytest.approx(size if value > 100 else -size, abs=1e-3)


@pytest.mark.parametrize("kind", ["ordinary", "forecast"])
def test_residuals_under_long_durations_need_no_dense_matrix(kind):
    stays = hsmm.NegativeBinomialDuration(300, shape=1)
    model = hsmm.HSMM([0.5, 0.5], [[0, 1], [1, 0]], tr.Gaussian([0, 2], [1, 1]), stays).to_hmm()
    assert model.n_states > 20_000
    same, rows = tr.ergodic(tr.Gaussian([0, 2], [1, 1]), stay=299 / 300), [0.1, -1, 2.5, 3, 1.8]
    found, expected = (regimes.pseudo_residuals(each, rows, kind=kind) for each in (model, same))
    np.testing.assert_allclose(found, expected)
