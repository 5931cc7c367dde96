import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from regimes.definition import DESIGNS, random_model, random_rows

import trellium as tr
from trellium import regimes, store
from trellium.regimes import Logistic, RegimeModel, Regression

Y, X, Z = np.random.default_rng(0).normal(size=(3, 40))
TABLE = {"y": Y, "x": X, "z": Z}
EVEN = np.full((2, 2), 0.5)
MODEL = random_model(np.random.default_rng(0), lags=1, covariates=1, drivers=2).replace(
    columns="y", covariates="x", transition_covariates=["z", "x"], states=["a", "b"]
)
LAGGED = random_model(np.random.default_rng(0), lags=2)


def with_gap(name, row):
    return TABLE | {name: np.where(np.arange(40) == row, np.nan, TABLE[name])}


@pytest.mark.parametrize("design", DESIGNS)
def test_files_and_pickles_give_the_same_model(design, tmp_path):
    rng = np.random.default_rng(0)
    model = random_model(rng, **DESIGNS[design]).replace(states=["a", "b"])
    rows = random_rows(model, 30, rng)
    model.save(tmp_path / "model")
    for again in (RegimeModel.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert again.log_likelihood(rows) == model.log_likelihood(rows)
        assert (again.n_parameters, again.names([1, -1])) == (model.n_parameters, ["b", None])


def test_a_file_with_wrong_shapes_is_refused(tmp_path):
    store.save(tmp_path / "model", "regimes", LAGGED.to_content() | {"transitions": np.eye(3)})
    with pytest.raises(tr.FileError, match="does not hold a valid model: emissions: are for 2"):
        RegimeModel.load(tmp_path / "model")


def test_tables_go_by_name_and_arrays_by_position():
    assert MODEL.inputs == ("y", "x", "z")
    expected = MODEL.log_likelihood(np.c_[Y, X, Z])
    for table in (TABLE, pd.DataFrame(TABLE)[["z", "y", "x"]], pl.DataFrame(TABLE)):
        assert MODEL.log_likelihood(table) == expected


def test_interleaved_sequences_come_back_by_row():
    found = MODEL.replace(sequence_column="who").posteriors(TABLE | {"who": np.arange(40) % 2})
    np.testing.assert_allclose(found[1::2], MODEL.posteriors(np.c_[Y, X, Z][1::2]))


def test_the_last_row_needs_no_transition_covariate():
    assert MODEL.log_likelihood(with_gap("z", 39)) == MODEL.log_likelihood(TABLE)


def test_rows_lost_to_a_gap_are_reported():
    with pytest.warns(tr.TrelliumWarning, match="2 of the rows are not scored"):
        regimes.fit(with_gap("y", 9)["y"], 1, lags=2)


def test_more_lags_than_the_rows_can_bear_are_reported():
    with pytest.warns(tr.TrelliumWarning, match="fits its few rows exactly"):
        regimes.fit(Y, 1, lags=25)


@pytest.mark.parametrize("hamilton", [False, True])
def test_a_sample_begins_with_the_given_rows(hamilton):
    model = random_model(np.random.default_rng(0), lags=2, hamilton=hamilton)
    values, states = model.sample(5, initial=[70, 90], seed=0)
    assert values[:2, 0] == pytest.approx([70, 90])
    assert (states < 0).tolist() == [True, True, False, False, False]
    assert [len(model.sample(length).states) for length in (0, 1)] == [0, 1]


def test_parameters_cannot_be_written():
    for array in (
        MODEL.start,
        LAGGED.transitions,
        MODEL.transitions.slopes,
        MODEL.emissions.slopes,
    ):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": -1}, "lags is -1"),
        ({"lags": 40}, "only 40 rows"),
        ({"lags": 39}, "from 1 usable rows after the first 39"),
        ({"lags": 20, "hamilton": True}, r"2\^21 histories"),
        ({"hamilton": True}, "needs lags"),
        ({"start": "steady"}, "expected 'free' or 'stationary'"),
        ({"covariates": "w"}, "no column 'w'"),
        ({"covariates": 1}, "expected the names"),
        ({"covariates": ["x", "x"]}, "1 distinct names among 2"),
        ({"covariates": "y"}, "'y' cannot be both"),
        ({"lags": 1, "emission": "student-t"}, "need Gaussian columns"),
        ({"lags": 1, "components": 2}, "without mixture"),
        ({"lags": 1, "columns": ["y", "x"], "covariance": "spherical"}, "not spherical"),
        ({"lags": 1, "switching": "slopes"}, "has no slopes"),
        ({"lags": 1, "switching": "level"}, "'level' is not one of"),
        ({"lags": 1, "switching": []}, "something must differ"),
        ({"lags": 1, "switching": "variances", "covariance": "tied"}, "cannot switch"),
        ({"switching": "means"}, "needs lags or covariates"),
        ({"lags": 1, "method": "viterbi"}, "only by baum-welch"),
        ({"lags": 1, "priors": {"variances": (1, 1)}}, "priors: 'variances' is not one of"),
        ({"start": "stationary", "topology": "left-to-right"}, "cannot go with"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(tr.TrelliumError, match=message) as caught:
        regimes.fit(TABLE, 2, **{"columns": "y"} | options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: MODEL.log_likelihood(with_gap("z", 5)), "position 5, column 'z'.*governs"),
        (lambda: MODEL.log_likelihood(TABLE | {"x": ["a"] * 40}), "column 'x': found 'a'"),
        (lambda: MODEL.log_likelihood(Y), r"expected \(frames, 3\)"),
        (lambda: MODEL.sample(10), r"needs its covariates \(x, z\)"),
        (lambda: MODEL.sample(50, covariates=TABLE), "covariates for 40"),
        (lambda: MODEL.sample(covariates=with_gap("x", 3)), "position 3, column 'x'"),
        (lambda: MODEL.forecast(with_gap("z", 39), covariates=TABLE), "last row's covariates"),
        (lambda: LAGGED.forecast(with_gap("y", 38)["y"], 1), "they have a gap"),
        (lambda: LAGGED.forecast(Y[:2], 1), "at least 3 rows"),
        (lambda: LAGGED.forecast([Y, Y], 1), "one sequence"),
        (lambda: LAGGED.sample(5, initial=[1]), r"expected \(2, 1\)"),
        (lambda: LAGGED.sample(10**15), "would need"),
        (lambda: regimes.fit(Y, 2, covariates="x"), "for an array, give counts"),
        (lambda: regimes.fit(Y, 2, covariates=1), "leaves none to model"),
        (lambda: regimes.fit(np.c_[Y, Y + np.nan], 2, transition_covariates=1), "governs"),
        (lambda: regimes.pseudo_residuals(LAGGED, Y), "no ordinary ones"),
        (lambda: regimes.pseudo_residuals(tr.ergodic(tr.Categorical(EVEN)), [0]), "no order"),
        (lambda: regimes.standard_errors(tr.ergodic(tr.Uniform([-9], [9])), Y), "Uniform"),
        (lambda: regimes.standard_errors(tr.ergodic(tr.Poisson([1] * 30)), [1]), "up to 500"),
        (lambda: RegimeModel("stationary", np.eye(2), LAGGED.emissions), "no single stationary"),
        (lambda: RegimeModel([1, 1], EVEN, LAGGED.emissions), "start: sums to 2"),
        (lambda: MODEL.replace(covariates=None), "covariates: found 0"),
        (lambda: tr.ergodic(LAGGED.emissions).log_likelihood(Y), "RegimeModel"),
        (lambda: Logistic(EVEN, np.zeros((3, 3))), "expected"),
        (lambda: Regression([0, 1, 2], [1, 1]), "variances: has 2 states"),
        (lambda: Regression(EVEN, EVEN, slopes=EVEN), r"expected \(states, 2, terms\)"),
        (
            lambda: RegimeModel([1], [[1]], Regression([0], [1], autoregression=[[3]])).sample(999),
            "explosive",
        ),
    ],
)
def test_bad_input(attempt, message):
    with pytest.raises(tr.TrelliumError, match=message) as caught:
        attempt()
    assert "\n" not in str(caught.value)
