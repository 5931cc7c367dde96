import numpy as np
import pytest
from regimes.definition import (
    DESIGNS,
    every_path,
    marginals,
    normal_given,
    random_model,
    random_rows,
)
from scipy import stats
from scipy.special import logsumexp, softmax

from trellium.regimes import pseudo_residuals

pytestmark = pytest.mark.parametrize("design", DESIGNS)


def case(design, count=2, length=6):
    rng = np.random.default_rng([count, *design.encode()])
    model = random_model(rng, count, **DESIGNS[design])
    return model, random_rows(model, length, rng)


@pytest.mark.parametrize(("count", "length", "gap"), [(2, 6, False), (3, 4, False), (2, 6, True)])
def test_inference_agrees_with_scoring_every_path(design, count, length, gap):
    model, rows = case(design, count, length)
    rows[3, 0] = np.nan if gap else rows[3, 0]
    (paths, scores), lags = every_path(model, rows), model.lags
    assert model.log_likelihood(rows) == pytest.approx(logsumexp(scores), abs=1e-10)
    states, best = model.viterbi(rows)
    assert best == pytest.approx(scores.max(), abs=1e-10)
    assert states.tolist() == [-1] * lags + paths[scores.argmax(), lags:].tolist()
    posteriors, filtered = model.posteriors(rows), model.filter(rows)
    assert np.isnan(posteriors[:lags]).all()
    assert np.isnan(filtered[:lags]).all()
    np.testing.assert_allclose(
        posteriors[lags:], marginals(model, paths, scores)[lags:], atol=1e-10
    )
    assert (model.posterior_decode(rows)[lags:] == posteriors[lags:].argmax(axis=1)).all()
    for t in range(lags, length):
        expected = marginals(model, *every_path(model, rows[: t + 1]))[t]
        np.testing.assert_allclose(filtered[t], expected, atol=1e-10)


def test_labels_rule_paths_out(design):
    model, rows = case(design)
    paths, scores = every_path(model, rows)
    allowed = (paths[:, 2] == 1) & (paths[:, 4] == 0)
    found = model.log_likelihood(rows, labels=[None, None, 1, None, 0, None])
    assert found == pytest.approx(logsumexp(scores[allowed]), abs=1e-10)


def test_sequences_are_independent_in_every_input_form(design):
    model, rows = case(design, length=40)
    lengths = [17, 0, 1, 2, 20]
    parts = np.split(rows, np.cumsum(lengths)[:-1])
    each = [model.log_likelihood(part) for part in parts]
    np.testing.assert_allclose(model.log_likelihoods(rows, lengths), each, atol=1e-10)
    joined = model.posteriors(rows, lengths)
    np.testing.assert_allclose(np.vstack([model.posteriors(part) for part in parts]), joined)
    np.testing.assert_allclose(np.vstack(model.posteriors(parts)), joined)
    paths = np.concatenate([path.states for path in model.viterbi(parts)])
    assert (paths == model.viterbi(rows, lengths).states).all()


def test_pseudo_residuals_agree_with_mixing_over_paths(design):
    model, rows = case(design, length=5)
    for kind in ["forecast"] + ["ordinary"] * (not model.lags):
        found = pseudo_residuals(model, rows, kind=kind)
        assert np.isnan(found.mid[: model.lags]).all()
        for t in range(model.lags, len(rows)):
            others = rows[: t + 1 if kind == "forecast" else None].copy()
            others[t, : model.emissions.n_columns] = np.nan
            paths, scores = every_path(model, others)
            if model.emissions.kind == "poisson":
                rates = model.emissions.rates[paths[:, t]]
                below, above = (stats.poisson.cdf(rows[t, 0] - n, rates) for n in (1, 0))
            else:
                normals = [normal_given(model, rows, path, t) for path in paths]
                z = [(rows[t, : len(m)] - m) / np.sqrt(np.diag(c)) for m, c in normals]
                below = above = stats.norm.cdf(z)
            low, high = softmax(scores) @ below, softmax(scores) @ above
            expected = stats.norm.ppf([(low + high) / 2, low, high])
            np.testing.assert_allclose([each[t] for each in found], expected, atol=1e-7)


def test_forecasts_agree_with_mixing_over_paths(design):
    model, rows = case(design, length=6)
    known, n = 3, model.emissions.n_columns
    future = rows[known:, n:] if rows.shape[1] > n else None
    found = model.forecast(rows[:known], 3, covariates=future)
    rows[known:, :n] = np.nan
    paths, scores = every_path(model, rows)
    np.testing.assert_allclose(found.states, marginals(model, paths, scores)[known:], atol=1e-10)
    if model.emissions.kind == "poisson":
        means = variances = model.emissions.rates[paths[:, known:]]
    else:
        means, variances = np.array(
            [gaussian_future(model, rows, p, known) for p in paths]
        ).swapaxes(0, 1)
    mean = np.tensordot(softmax(scores), means, 1)
    np.testing.assert_allclose(found.means, mean, atol=1e-9)
    spread = np.tensordot(softmax(scores), variances + (means - mean) ** 2, 1)
    np.testing.assert_allclose(found.variances, spread, atol=1e-9)


def gaussian_future(model, rows, path, known):
    """Given the path, the future is linear in the shocks: add up the response to each."""
    n, steps = model.emissions.n_columns, len(rows) - known

    def run(shocks):
        filled = rows.copy()
        for t in range(known, len(rows)):
            mean, covariance = normal_given(model, filled, path, t)
            filled[t, :n] = mean + np.linalg.cholesky(covariance) @ shocks[t - known]
        return filled[known:, :n]

    mean = run(np.zeros((steps, n)))
    return mean, sum((run(shock.reshape(steps, n)) - mean) ** 2 for shock in np.eye(steps * n))
