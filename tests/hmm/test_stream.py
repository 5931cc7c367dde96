"""Streams, forecasts and long-run shares."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from enumeration import random_plain

import trellium as tr

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

MOVES = np.array([[0.8, 0.2], [0.4, 0.6]])


@pytest.mark.parametrize("seed", range(12))
def test_a_stream_equals_filtering_however_it_is_fed(seed):
    rng, count, silent = np.random.default_rng(seed), [2, 5, 19][seed % 3], seed // 6 * 2
    plain = random_plain(rng, count, silent, ends=seed % 2 == 1)
    emissions = tr.Gaussian(rng.normal(0, [1, 30][seed % 4 // 2], (3, 2)), np.ones((3, 2)))
    tying = rng.integers(3, size=count)
    model = tr.HMM(
        plain.start, plain.transitions, emissions, end=plain.end, silent=silent, tying=tying
    )
    frames = emissions.sample(rng.integers(3, size=20_000), rng)
    frames[3] = frames[9, 0] = np.nan
    stream = model.stream()
    rows = [stream.update(frames[0]), stream.update(frames[1].tolist())]
    rows += [stream.update(tuple(frames[2])), stream.extend(frames[:0])]
    rows += [stream.extend(frames[3:40]), stream.extend(frames[40:])]
    np.testing.assert_allclose(np.vstack(rows), model.filter(frames), atol=1e-9)
    assert stream.n_frames == len(frames)
    if plain.end is None:
        assert stream.log_likelihood == pytest.approx(model.log_likelihood(frames), rel=1e-11)


def test_a_refused_observation_changes_nothing():
    model = tr.left_to_right(tr.Categorical([[1, 0], [0, 1]], "ab"))
    stream = model.stream()
    stream.skip("aab")
    with pytest.raises(tr.ImpossibleSequenceError, match="position 4"):
        stream.extend("ba")
    with pytest.raises(tr.DataError, match="'c'"):
        stream.update("c")
    stream.update(None)
    assert (stream.n_frames, stream.log_likelihood) == (4, pytest.approx(np.log(0.25)))


def test_a_stream_takes_rows_of_tables_by_name():
    parts = [tr.Gaussian([0, 1], [1, 1]), tr.Categorical([[0.9, 0.1], [0.2, 0.8]], ["no", "yes"])]
    model = tr.ergodic(tr.Independent(parts), columns=["x", "y"], sequence_column="id")
    row = {"y": "yes", "id": 4, "x": 0.3}
    expected = model.filter([(0.3, "yes")])[0]
    for form in row, pd.Series(row), pd.DataFrame([row]), pl.DataFrame([row]), [0.3, "yes"]:
        np.testing.assert_allclose(model.stream().update(form), expected)
    with pytest.raises(tr.DataError, match="one frame"):
        model.stream().update(pd.DataFrame([row, row]))
    with pytest.raises(tr.DataError, match="one sequence"):
        model.forecast(pd.DataFrame([row, row | {"id": 5}]), 1)


@pytest.mark.parametrize("offset", [0, 1e8])
def test_forecasts_follow_the_chain(offset):
    model = tr.HMM([0.5, 0.5], MOVES, tr.Gaussian([offset, offset + 3], [1, 2]))
    seen = offset + np.array([0.1, 2.5, 3])
    states = np.array(
        [model.filter(seen)[-1] @ np.linalg.matrix_power(MOVES, n) for n in (1, 2, 3)]
    )
    forecast = model.forecast(seen, 3)
    np.testing.assert_allclose(forecast.states, states)
    np.testing.assert_allclose(forecast.means[:, 0], offset + 3 * states[:, 1])
    np.testing.assert_allclose(forecast.variances[:, 0], states @ [1, 2] + 9 * states.prod(axis=1))


def test_a_forecast_of_symbols_is_a_ratio_of_likelihoods():
    model = tr.HMM([0.9, 0.1], MOVES, tr.Categorical([[0.7, 0.3], [0.1, 0.9]], "ab"))
    longer = model.log_likelihoods([["a", "b", None, symbol] for symbol in "ab"])
    expected = np.exp(longer - model.log_likelihood("ab"))
    np.testing.assert_allclose(model.forecast("ab", 2).symbols[1], expected)
    np.testing.assert_allclose(model.forecast("", 1).states, [[0.9, 0.1]])
    assert model.forecast("ab", 0).states.shape == (0, 2)


def test_no_forecast_goes_past_a_certain_end():
    model = tr.left_to_right(tr.Poisson([1, 2, 3]), stay=0, end=True)
    with pytest.raises(tr.DataError, match="within 2 more"):
        model.forecast([1], 3)


@pytest.mark.parametrize(
    ("start", "moves", "end", "shares"),
    [
        ([1, 0], MOVES, None, [2 / 3, 1 / 3]),
        ([1, 0], [[0, 1], [1, 0]], None, [0.5, 0.5]),
        ([0.3, 0.7], np.eye(2), None, [0.3, 0.7]),
        ([1, 0], [[1, 1e-30], [3e-30, 1]], None, [0.75, 0.25]),
        ([1, 0], [[0.5, 0.5], [0, 0.75]], [0, 0.25], [1 / 3, 2 / 3]),
    ],
)
def test_long_run_shares(start, moves, end, shares):
    model = tr.HMM(start, moves, tr.Poisson([1, 2]), end=end)
    np.testing.assert_allclose(model.stationary(), shares)


def test_a_distant_state_does_not_cancel_the_forecast_variance():
    model = tr.HMM([1, 0], np.eye(2), tr.Gaussian([0, 1e9], [1, 1]))
    assert model.forecast(np.array([0.0]), 1).variances[0, 0] == 1
