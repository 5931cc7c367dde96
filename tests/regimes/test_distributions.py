"""Student-t, gamma and negative binomial emissions."""

import numpy as np
import pytest
from scipy import optimize, stats

import trellium as tr
from trellium.emissions import Gamma, NegativeBinomial, StudentT

PLANTED = {
    "student-t": StudentT([[0, 5], [4, -1]], [[1, 0.1], [0.5, 3]], [[3, 5], [4, 2.5]]),
    "gamma": Gamma([[1, 50], [6, 0.2]], [[0.6, 20], [5, 1]]),
    "negative-binomial": NegativeBinomial([[2, 900], [25, 0.5]], [[0.8, 12], [6, 1]]),
}
FAMILIES = {
    "student-t": lambda location, scale, degrees: stats.t(degrees, location, scale),
    "gamma": lambda mean, shape: stats.gamma(shape, scale=mean / shape),
    "negative-binomial": lambda mean, size: stats.nbinom(size, size / (size + mean)),
}
each_kind = pytest.mark.parametrize("kind", PLANTED)


def log_density(kind, values, *parameters):
    family = FAMILIES[kind](*parameters)
    return family.logpmf(values) if kind == "negative-binomial" else family.logpdf(values)


def sample(kind, length):
    rows = tr.ergodic(PLANTED[kind], stay=0.9).sample(length, seed=0).observations.astype(float)
    rows[np.random.default_rng(0).random(rows.shape) < 0.1] = np.nan
    return rows


@each_kind
def test_scores_and_moments_are_scipys(kind):
    emissions, rows = PLANTED[kind], sample(kind, 101)
    rows[7] = 1e9
    parameters = emissions.arguments().values()
    expected = np.nansum(log_density(kind, rows[:, None], *parameters), axis=2)
    np.testing.assert_allclose(emissions.log_scores(rows), expected, rtol=1e-11, atol=1e-11)
    np.testing.assert_allclose(emissions.moments(), FAMILIES[kind](*parameters).stats())


@each_kind
def test_one_update_reaches_the_weighted_maximum(kind):
    emissions, values = PLANTED[kind], sample(kind, 400)
    weights = tr.ergodic(emissions).posteriors(values) * np.linspace(0.1, 1, 400)[:, None]
    halves = [emissions.statistics(values[at], weights[at]) for at in (slice(150), slice(150, 400))]
    found = np.array(list(emissions.updated(halves[0] + halves[1]).arguments().values()))[:, 1, 0]

    def loss(factors):
        return -np.nansum(weights[:, 1] * log_density(kind, values[:, 0], *found * np.exp(factors)))

    best = optimize.minimize(loss, np.full(len(found), 0.1), method="Nelder-Mead", tol=1e-9)
    assert loss(0) == pytest.approx(best.fun, abs=1e-7)


@each_kind
def test_planted_parameters_are_recovered_and_saved(kind, tmp_path):
    rows = sample(kind, 6000)
    fit = tr.fit(rows, 2, emission=kind, restarts=3)
    assert fit.converged
    assert np.diff(fit.history).min() > -1e-7
    for name, values in PLANTED[kind].arguments().items():
        np.testing.assert_allclose(getattr(fit.model.emissions, name), values, rtol=0.25, atol=0.05)
    fit.model.save(tmp_path / "model")
    assert tr.HMM.load(tmp_path / "model").log_likelihood(rows) == pytest.approx(fit.log_likelihood)


@each_kind
def test_each_parameter_can_be_frozen(kind):
    model, rows = tr.ergodic(PLANTED[kind]), sample(kind, 200)
    for frozen in PLANTED[kind].arguments():
        fit = model.fit(rows, frozen=frozen, max_iterations=3)
        assert np.diff(fit.history).min() > -1e-9
        for name, values in PLANTED[kind].arguments().items():
            assert np.array_equal(getattr(fit.model.emissions, name), values) == (name == frozen)


@pytest.mark.parametrize(
    ("kind", "limit"), [("student-t", "gaussian"), ("negative-binomial", "poisson")]
)
def test_light_tails_converge_to_the_limiting_family(kind, limit):
    values = np.random.default_rng(0).integers(5, 11, 300) + np.arange(300) // 50 % 2 * 30
    fit = tr.fit(values, 2, emission=kind)
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(
        tr.fit(values, 2, emission=limit).log_likelihood, abs=0.2
    )


def test_student_t_ignores_units_and_a_wild_outlier():
    values = sample("student-t", 400)[:, 0]
    values[50] = 1e7
    plain, moved = (tr.fit(each, 2, emission="student-t") for each in (values, 1e8 + values / 100))
    assert plain.model.emissions.locations.ravel() == pytest.approx([0, 4], abs=0.25)
    np.testing.assert_allclose(moved.model.transitions, plain.model.transitions, atol=1e-3)


@pytest.mark.parametrize("kind", PLANTED)
def test_a_constant_column_gives_a_finite_model(kind):
    assert np.isfinite(tr.fit(np.full(30, 7), 1, emission=kind).log_likelihood)


def test_a_state_that_only_counts_zeros():
    scores = NegativeBinomial([0, 1], 1).log_scores([0, 2])
    np.testing.assert_allclose(np.exp(scores), [[1, 0.5], [0, 0.125]])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: tr.fit([1.0, 0.0, 2.0], 1, emission="gamma"), "position 1.*above zero"),
        (lambda: tr.fit([1, 2.5, 2], 1, emission="negative-binomial"), "2.5.*whole number"),
        (
            lambda: tr.fit(np.eye(3), 1, emission="student-t", covariance="full"),
            "for Gaussian columns",
        ),
        (lambda: tr.fit([1, 2], 1, emission="gamma", priors={"means": (1, 1)}), "take none"),
        (lambda: StudentT([0, 1], [1, 0], 5), "scales: holds 0"),
        (lambda: Gamma([1, 2], [1, 2, 3]), r"shapes: has shape \(3, 1\)"),
        (lambda: NegativeBinomial([-1], 1), "means: holds -1"),
    ],
)
def test_bad_input(attempt, message):
    with pytest.raises(tr.TrelliumError, match=message):
        attempt()
