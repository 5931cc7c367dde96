"""Regime models by their definition: small random ones, and the probability of every path."""

from itertools import product

import numpy as np
from scipy import special, stats

from trellium.emissions import Poisson
from trellium.regimes import Logistic, RegimeModel, Regression

DESIGNS = {
    "stationary": {"stationary": True},
    "logistic": {"drivers": 2},
    "logistic, stationary": {"drivers": 1, "stationary": True},
    "covariates": {"covariates": 2, "columns": 2},
    "lags": {"lags": 2, "stationary": True},
    "common slopes": {"lags": 1, "covariates": 1, "columns": 2, "common": ("slopes",)},
    "common intercepts": {"lags": 1, "covariates": 1, "common": ("intercepts", "variances")},
    "lags, logistic": {"lags": 1, "columns": 2, "drivers": 1, "stationary": True},
    "hamilton": {"lags": 2, "hamilton": True, "stationary": True, "common": ("autoregression",)},
    "everything": {"lags": 1, "hamilton": True, "covariates": 1, "columns": 2, "drivers": 1},
}


def random_model(
    rng, count=2, *, stationary=False, drivers=0, covariates=0, lags=0, columns=1,
    hamilton=False, common=(),
):  # fmt: skip
    def draw(name, *shape):
        return rng.normal(size=(1 if name in common else count, *shape))

    emissions = Poisson(rng.uniform(1, 2, count) * 4.0 ** np.arange(count))
    if lags or covariates:
        roots = 0.4 * draw("variances", columns, columns)
        emissions = Regression(
            2 * draw("intercepts", columns),
            roots @ roots.mT + 0.3 * np.eye(columns),
            slopes=draw("slopes", columns, covariates) if covariates else None,
            autoregression=0.25 * draw("autoregression", lags, columns, columns) if lags else None,
            hamilton=hamilton,
        )
    logits = 0.5 * rng.normal(size=(count, count)) + 1.5 * np.eye(count)
    moves = special.softmax(logits, axis=1)
    if drivers:
        moves = Logistic(logits, rng.normal(size=(count, count, drivers)))
    return RegimeModel("stationary" if stationary else rng.dirichlet([2] * count), moves, emissions)


def random_rows(model, length, rng):
    extra = rng.normal(size=(length, model.layout.n_covariates))
    values = model.sample(length, covariates=extra if extra.size else None, seed=rng).observations
    return np.hstack([values, extra])


def matrix_after(model, row):
    moves = model.transitions
    if not isinstance(moves, Logistic):
        return moves
    logits = moves.intercepts + moves.slopes @ row[model.layout.of_transitions]
    return special.softmax(logits, axis=1)


def normal_given(model, rows, path, t):
    """The mean and covariance of row t."""
    own, n = model.emissions, model.emissions.n_columns

    def of(values, step):
        return values[min(path[step], len(values) - 1)]

    def level(step):
        return (
            of(own.intercepts, step) + of(own.slopes, step) @ rows[step, model.layout.of_emissions]
        )

    mean = level(t)
    for lag, weights in enumerate(of(own.autoregression, t), 1):
        mean = mean + weights @ (rows[t - lag, :n] - (level(t - lag) if own.hamilton else 0))
    return mean, of(own.variances, t)


def log_density(model, rows, path, t):
    values = rows[t, : model.emissions.n_columns]
    if not (seen := ~np.isnan(values)).any():
        return 0.0
    if isinstance(model.emissions, Poisson):
        return stats.poisson.logpmf(values[0], model.emissions.rates[path[t], 0])
    mean, covariance = normal_given(model, rows, path, t)
    if np.isnan(mean).any():
        return 0.0
    offset, covariance = (values - mean)[seen], covariance[seen][:, seen]
    distance = offset @ np.linalg.solve(covariance, offset)
    return -(distance + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2


def every_path(model, rows):
    """All paths, with -1 where there is no regime, and ln P(path, rows)."""
    lags = model.lags
    first = lags if lags and not model.emissions.hamilton else 0
    start = model.start
    if model.has_stationary_start:
        start = np.linalg.matrix_power(matrix_after(model, rows[first]), 4096)[0]
    matrices = [matrix_after(model, row) for row in rows]
    paths = [(-1,) * first + p for p in product(range(model.n_states), repeat=len(rows) - first)]
    scores = [
        np.log(start[path[first]])
        + sum(np.log(matrices[t][path[t], path[t + 1]]) for t in range(first, len(rows) - 1))
        + sum(log_density(model, rows, path, t) for t in range(lags, len(rows)))
        for path in paths
    ]
    return np.array(paths), np.array(scores)


def marginals(model, paths, scores):
    shares = special.softmax(scores)
    return np.stack([shares @ (paths == state) for state in range(model.n_states)], axis=1)
