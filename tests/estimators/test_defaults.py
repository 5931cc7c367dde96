"""What a user who passes nothing gets, on data that other libraries get wrong."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import trellium
from trellium import ImpossibleSequenceError, TrelliumWarning
from trellium.estimators import (
    GMMHMM,
    CategoricalHMM,
    ConvergenceMonitor,
    GaussianHMM,
    MultinomialHMM,
    PoissonHMM,
)

TYPES = ["spherical", "diag", "full", "tied"]
STATES = np.arange(300) // 25 % 2
X = np.random.default_rng(0).normal(size=(300, 2)) + 6 * STATES[:, None]


def assigned(model, **values):
    for name, value in values.items():
        setattr(model, name, value)
    return model


def one_way(**options):
    model = GaussianHMM(2, init_params="", **options)
    chain = {"startprob_": [1, 0], "transmat_": [[0.9, 0.1], [0, 1]]}
    return assigned(model, **chain, means_=[[0], [5]], covars_=[[1], [1]])


@pytest.mark.parametrize("random_state", [None, *range(10), np.random.RandomState(0)])
def test_earthquakes_reach_the_optimum(shared_data, random_state):
    counts = pd.read_csv(shared_data / "series" / "earthquakes.csv")[["count"]]
    model = PoissonHMM(3, random_state=random_state).fit(counts)
    assert model.score(counts) == pytest.approx(-328.5275, abs=1e-4)
    assert model.monitor_.converged
    assert (np.diff(model.lambdas_[:, 0]) > 0).all()


@pytest.mark.parametrize("implementation", ["log", "scaling"])
def test_a_share_that_underflows_and_is_needed_later(implementation):
    x = np.r_[0, [5] * 100, [0] * 300][:, None]
    assert one_way(implementation=implementation).score(x) == pytest.approx(-1660.64, abs=0.01)


def test_a_far_outlier_has_its_exact_likelihood():
    assert one_way().score([[1000.0]]) == pytest.approx(-5e5 - np.log(2 * np.pi) / 2, rel=1e-12)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("make", [GaussianHMM, lambda n, **options: GMMHMM(n, 2, **options)])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-3, 0), (1, 1e8)])
def test_units_do_not_change_the_states(make, kind, scale, offset):
    x = X * scale + offset
    assert_array_equal(make(2, covariance_type=kind).fit(x).predict(x), STATES)


@pytest.mark.parametrize("kind", TYPES)
def test_missing_values_are_marginalised(kind):
    x = X.copy()
    x[::7, 0] = x[::11] = np.nan
    model = GaussianHMM(2, kind).fit(x)
    assert_allclose(model.means_, [[0, 0], [6, 6]], atol=0.3)
    second = assigned(GaussianHMM(2), startprob_=model.startprob_, transmat_=model.transmat_)
    assigned(second, means_=model.means_[:, 1:], covars_=model.covars_[:, 1, 1:])
    x[:, 0] = np.nan
    assert model.score(x) == pytest.approx(second.score(x[:, 1:]), rel=1e-12)


def test_missing_counts_share_the_remaining_trials():
    model = MultinomialHMM(1, 3, init_params="")
    assigned(model, startprob_=[1], transmat_=[[1]], emissionprob_=[[0.2, 0.3, 0.5]])
    assert np.exp(model.score([[1, np.nan, np.nan]])) == pytest.approx(3 * 0.2 * 0.8**2)
    model.fit([[1, np.nan, np.nan], [1, 1, 1]])
    assert np.isfinite(model.score([[4, 4, 4]]))


def test_a_state_without_data_is_named_and_stays_finite():
    model = assigned(one_way(), means_=[[0], [1e6]])
    with pytest.warns(TrelliumWarning, match="state 1 gets no data") as caught:
        model.fit(X[:25, :1])
    assert caught[0].filename == __file__
    assert np.isfinite([*model.means_.ravel(), *model.covars_.ravel(), model.score(X[:, :1])]).all()
    assert_allclose(model.transmat_.sum(axis=1), 1)


@pytest.mark.parametrize("kind", ["diag", "full", "tied"])
def test_a_constant_column_meets_a_floor_that_follows_the_scale(kind):
    x = np.c_[X, np.ones(len(X))]
    large, small = (GaussianHMM(2, kind).fit(x * scale).covars_[:, 2, 2] for scale in (1, 1e-3))
    assert large.min() > 1e-6
    assert_allclose(small, large * 1e-6, rtol=1e-6)


def test_a_mixture_does_not_collapse_on_rounded_data():
    assert GMMHMM(2, 4).fit(X.round()).covars_.min() >= 1 / 12 - 1e-12


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("make", [GaussianHMM, GMMHMM])
def test_min_covar_only_widens_the_start(make, kind):
    returns = X / 1000

    def variances(min_covar, **options):
        model = make(2, covariance_type=kind, min_covar=min_covar, **options).fit(returns)
        emissions = model.to_hmm().emissions
        return getattr(emissions, "components", emissions).covariance_matrices

    assert_array_equal(variances(1e-3), variances(None))
    added = variances(1e-3, n_iter=0) - variances(None, n_iter=0)
    assert_allclose(added, [1e-3 * np.eye(2)] * 2, atol=1e-15)
    assert np.linalg.eigvalsh(variances(1e-3, params="stm")).min() > 1e-3


@pytest.mark.parametrize(("make", "components"), [(GaussianHMM, 1), (GMMHMM, 2)])
def test_a_native_floor_survives_conversion(make, components):
    native = trellium.fit(X, 2, components=components, min_variance=[3.0, 5.0]).model
    trained = pickle.loads(pickle.dumps(make.from_hmm(native))).fit(X).to_hmm()
    assert_allclose(trained.emissions.variances.reshape(-1, 2).min(axis=0), [3, 5])


class Endless(ConvergenceMonitor):
    converged = False


@pytest.mark.parametrize("count", [3, 10])
@pytest.mark.parametrize("way", ["replaced", "edited", "subclassed"])
def test_a_users_monitor_sets_the_limits(way, count):
    model = GaussianHMM(2)
    if way == "edited":
        model.monitor_.n_iter, model.monitor_.tol = count, -np.inf
    else:
        kind, tol = (Endless, 0.01) if way == "subclassed" else (ConvergenceMonitor, -np.inf)
        model.monitor_ = kind(tol, count, False)
    for init_params in "stmc", "stmc", "":
        assert model.set_params(init_params=init_params).fit(X).monitor_.iter == count


def test_a_monitor_with_the_default_limits_is_still_the_users():
    model = GaussianHMM(4)
    assert pickle.loads(pickle.dumps(model)).fit(X).monitor_.iter > 10
    model.monitor_ = ConvergenceMonitor(1e-2, 10, False)
    assert (model.fit(X).monitor_.n_iter, model.monitor_.tol) == (10, 1e-2)


def test_map_decoding_does_not_hold_the_posteriors():
    model = GaussianHMM(32)
    chain = {"startprob_": np.ones(32) / 32, "transmat_": np.ones((32, 32)) / 32}
    assigned(model, **chain, means_=np.arange(32.0)[:, None], covars_=np.ones((32, 1)))
    x = np.random.default_rng(0).uniform(0, 32, (500_000, 1))
    model.decode(x, algorithm="map")  # compiling takes memory too
    tracemalloc.start()
    model.decode(x, algorithm="map")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(x) * 32 * 8 / 2


def test_zeros_stay_zero_through_a_default_start_and_a_prior():
    model = GaussianHMM(2, init_params="mc", transmat_prior=5.0)
    assigned(model, startprob_=[1, 0], transmat_=[[0.5, 0.5], [0, 1]]).fit(X, [50] * 6)
    assert model.startprob_[1] == model.transmat_[1, 0] == 0
    assert model.transmat_[0, 0] > 0.8
    assert_array_equal(model.predict(X, [50] * 6), STATES)


def test_single_frames_leave_valid_transitions():
    assert_allclose(GaussianHMM(2).fit(X, [1] * len(X)).transmat_.sum(axis=1), 1)


def test_an_impossible_sequence():
    model = assigned(CategoricalHMM(1), startprob_=[1], transmat_=[[1]], emissionprob_=[[1, 0]])
    x = [[0], [0], [0], [1]]
    assert model.score(x, [2, 2]) == -np.inf
    for method in (model.decode, model.predict_proba):
        with pytest.raises(ImpossibleSequenceError, match=r"sequence 1 .* position 1"):
            method(x, [2, 2])


@pytest.mark.parametrize("symbol", [-1, 2, 0.5])
def test_a_bad_symbol_is_named(symbol):
    x = [[0], [1], [symbol], [1]]
    for job in (CategoricalHMM(2, n_features=2).fit, CategoricalHMM(2).fit(STATES).score):
        with pytest.raises(ValueError, match=f"position 2.*found {symbol}"):
            job(x)


def test_numbers_are_columns_even_where_some_never_occur():
    x = np.where(np.arange(300) % 9, 3.0 * STATES, np.nan)[:, None]
    model = CategoricalHMM(2).fit(x)
    assert (model.n_features, model.symbols_) == (4, None)
    assert_allclose(model.emissionprob_, [[1, 0, 0, 0], [0, 0, 0, 1]], atol=1e-4)


def test_strings_are_symbols():
    words = np.array(["rain", "sun"])[STATES, None]
    model = CategoricalHMM(2).fit(words)
    assert model.symbols_ == ("rain", "sun")
    assert model.score(words.tolist()) == CategoricalHMM(2).fit(STATES).score(STATES)
    assert set(model.sample(500, 0)[0].ravel()) == {"rain", "sun"}
    with pytest.raises(ValueError, match="'snow'"):
        model.score([["sun"], ["snow"]])


def test_columns_are_matched_by_name():
    table = pd.DataFrame({"a": X[:, 0], "b": 10 * X[:, 1]})
    model = GaussianHMM(2).fit(table)
    assert list(model.feature_names_in_) == ["a", "b"]
    assert model.score(table[["b", "a"]]) == model.score(table.to_numpy())
    model.set_params(init_params="").fit(table[["b", "a"]])
    assert_allclose(model.means_[1], [6, 60], rtol=0.05)
    with pytest.raises(ValueError, match="no column 'b'"):
        model.score(table[["a"]])


def test_iterations_run_out_and_can_be_raised():
    model = GaussianHMM(4, n_iter=2, tol=1e-12).fit(X)
    assert (model.monitor_.iter, model.monitor_.converged) == (2, False)
    model.set_params(n_iter=100, tol=-np.inf).fit(X)
    assert model.monitor_.iter == model.monitor_.n_iter == len(model.monitor_.history) == 100
    assert np.diff(model.monitor_.history).min() > -1e-9


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("width", [1, 2])
def test_assigning_covars_to_itself_changes_nothing(kind, width):
    x = X[:, :width]
    model = GaussianHMM(2, kind).fit(x)
    score, before = model.score(x), model.covars_.copy()
    model.covars_ = model.covars_
    assert before.shape == (2, width, width)
    assert_array_equal(model.covars_, before)
    assert model.score(x) == score


def test_a_passed_tol_stops_a_default_start_at_the_first_small_gain():
    gains = np.diff(GaussianHMM(4, tol=0.05).fit(X).monitor_.history)
    assert gains[-1] < 0.05 <= gains[:-1].min()
