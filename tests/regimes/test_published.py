"""Published fits, each reached from the default start."""

import numpy as np
import pandas as pd
import pytest

import trellium as tr
from trellium import regimes


@pytest.fixture(scope="module")
def read(shared_data):
    return lambda name: pd.read_csv(shared_data / "series" / f"{name}.csv")


@pytest.mark.parametrize(
    ("states", "figures"),
    [(2, [-342.3183, 692.6365, 703.3278]), (3, [-329.4603, 676.9206, 700.976])],
)
def test_stationary_earthquakes(read, states, figures):
    counts = read("earthquakes")["count"]
    fit = regimes.fit(counts, states, emission="poisson", start="stationary")
    assert [fit.log_likelihood, fit.aic, fit.bic] == pytest.approx(figures, abs=2e-4)
    assert type(fit.model) is tr.HMM
    assert fit.converged
    assert fit.model.log_likelihood(counts) == pytest.approx(fit.log_likelihood, abs=1e-9)
    np.testing.assert_allclose(fit.model.start @ fit.model.transitions, fit.model.start)


def test_the_three_state_earthquake_parameters_and_their_boundary(read):
    counts = read("earthquakes")["count"]
    model = regimes.fit(counts, 3, emission="poisson", start="stationary").model
    assert model.emissions.rates.ravel() == pytest.approx([13.14573, 19.72101, 29.71437], abs=1e-3)
    assert model.start == pytest.approx([0.4436420, 0.4044983, 0.1518597], abs=1e-4)
    assert model.transitions[2] == pytest.approx([0, 0.1966420, 0.8033580], abs=1e-4)
    errors = regimes.standard_errors(model, counts).errors
    assert list(errors) == ["transitions", "rates"]
    assert np.argwhere(np.isnan(errors["transitions"])).tolist() == [[2, 0]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"columns": "rt"}, -88.7306),
        ({"columns": "rt", "transition_covariates": "pacc"}, -44.1995),
        ({"columns": ["rt", "corr"], "transition_covariates": "pacc"}, -255.5337),
        ({"sequence": "series", "transition_covariates": "Pacc"}, -248.972219),
    ],
)
def test_speed(read, options, expected):
    fit = regimes.fit(read("speed"), 2, **options)
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-4)
    assert fit.model.log_likelihood(read("speed")) == pytest.approx(fit.log_likelihood, abs=1e-8)


def test_speed_at_fixed_parameters(read):
    accuracy = tr.Categorical([[0.528, 0.472], [0.902, 0.098]], ["cor", "inc"])
    moves = np.log([[0.899, 0.101], [0.084, 0.916]])
    model = regimes.RegimeModel(
        [0, 1],
        regimes.Logistic(moves, np.zeros((2, 2))),
        tr.Independent([tr.Gaussian([5.52, 6.39], [0.202**2, 0.24**2]), accuracy]),
        columns=["rt", "corr"],
        transition_covariates="pacc",
        sequence_column="series",
    )
    assert model.log_likelihood(read("speed")) == pytest.approx(-296.115107102, abs=1e-8)


def test_hamilton(read):
    table = read("hamilton_gnp")
    fit = regimes.fit(table, 2, columns="growth", lags=4, hamilton=True, tolerance=1e-11)
    model, emissions = fit.model, fit.model.emissions
    assert fit.log_likelihood == pytest.approx(-181.26339, abs=1e-5)
    assert (fit.n_parameters, fit.n_frames) == (9, 131)
    assert model.transitions[:, 0] == pytest.approx([0.754673, 0.095915], abs=2e-5)
    assert emissions.intercepts.ravel() == pytest.approx([-0.358811, 1.163516], abs=2e-5)
    assert np.log(emissions.variances.item()) / 2 == pytest.approx(-0.262658, abs=2e-5)
    lags = [0.013486, -0.057521, -0.246983, -0.212923]
    assert emissions.autoregression.ravel() == pytest.approx(lags, abs=2e-5)
    np.testing.assert_allclose(model.filter(table)[:, 1], table["filtered_high"], atol=5e-5)
    np.testing.assert_allclose(model.posteriors(table)[:, 1], table["smoothed_high"], atol=5e-5)


def test_stata(read):
    growth = read("hamilton_gnp")["growth"]
    fit = regimes.fit(growth, 2, lags=2, hamilton=True, switching=["means", "lags"])
    assert fit.log_likelihood == pytest.approx(-179.32354, abs=1e-5)
