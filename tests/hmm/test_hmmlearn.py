"""Agreement with hmmlearn's log mode, and right answers where other libraries go wrong."""

import numpy as np
import pandas as pd
import pytest
from enumeration import Plain, forward_backward
from hmmlearn import hmm
from scipy import stats

import trellium as tr

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

THEIR_NAMES = {"diagonal": "diag", "full": "full", "tied": "tied", "spherical": "spherical"}


def twins(kind, count, rng):
    """Our emissions, their model, and pairs of names for the parameters to compare."""
    options = {"n_iter": 1, "init_params": "", "implementation": "log"}
    table = rng.dirichlet(np.ones(6), count)
    if kind == "categorical":
        theirs = hmm.CategoricalHMM(count, n_features=6, **options)
        return tr.Categorical(table), theirs, {"probabilities": "emissionprob_"}
    if kind == "multinomial":
        theirs = hmm.MultinomialHMM(count, n_trials=7, **options)
        return tr.Multinomial(table, 7), theirs, {"probabilities": "emissionprob_"}
    if kind == "poisson":
        return tr.Poisson(30 * table), hmm.PoissonHMM(count, **options), {"rates": "lambdas_"}
    covariance = kind.removesuffix(" mixture")
    shape = (count,) if covariance == kind else (count, 2)
    roots = rng.normal(size=(*shape[: len(shape) - (covariance == "tied")], 3, 3))
    variances = {"diagonal": rng.uniform(1, 2, (*shape, 3)), "spherical": rng.uniform(1, 2, shape)}
    spread = variances.get(covariance, roots @ roots.mT + np.eye(3))
    means, options["covariance_type"] = rng.normal(0, 2, (*shape, 3)), THEIR_NAMES[covariance]
    names = {"means": "means_", "variances": "covars_"}
    if covariance == kind:
        theirs = hmm.GaussianHMM(count, covars_prior=0, covars_weight=0, **options)
        return tr.Gaussian(means, spread, covariance), theirs, names
    ours = tr.GaussianMixture(rng.dirichlet([5, 5], count), means, spread, covariance)
    return ours, hmm.GMMHMM(count, 2, **options), names | {"weights": "weights_"}


@pytest.mark.parametrize("count", [2, 5, 17])
@pytest.mark.parametrize(
    "kind",
    ["categorical", "multinomial", "poisson", *THEIR_NAMES, *(f"{n} mixture" for n in THEIR_NAMES)],
)
def test_scores_paths_and_one_step_agree(kind, count):
    rng, lengths = np.random.default_rng(count), [1, 33, 700, 2, 1264]
    emissions, theirs, names = twins(kind, count, rng)
    chain = rng.dirichlet(np.full(count, 3.0), count + 1)
    ours = tr.HMM(chain[0], chain[1:], emissions)
    theirs.startprob_, theirs.transmat_ = chain[0], chain[1:]
    for name, their_name in names.items():
        setattr(theirs, their_name, getattr(emissions, name).copy())
    frames = ours.sample(2000, seed=rng).observations.reshape(2000, -1)

    total, posteriors = theirs.score_samples(frames, lengths)
    assert ours.log_likelihood(frames, lengths) == pytest.approx(total, rel=1e-9)
    np.testing.assert_allclose(ours.posteriors(frames, lengths), posteriors, rtol=0, atol=1e-9)
    path, (best, states) = ours.viterbi(frames, lengths), theirs.decode(frames, lengths)
    assert path.log_probability == pytest.approx(best, rel=1e-9)
    # Symbols repeat, so distinct paths can tie: theirs must score the same under our model.
    assert ours.log_likelihood(frames, lengths, labels=states) == pytest.approx(best, rel=1e-9)
    assert np.mean(path.states == states) > 0.95

    stepped, _ = ours.em_step(frames, lengths)
    theirs._init = lambda *arguments: None  # it would run k-means, and discard the result
    theirs.fit(frames, lengths)
    np.testing.assert_allclose(stepped.start, theirs.startprob_, atol=1e-9)
    np.testing.assert_allclose(stepped.transitions, theirs.transmat_, atol=1e-9)
    for name, their_name in names.items():
        if name != "variances":
            found = getattr(stepped.emissions, name)
            np.testing.assert_allclose(found, getattr(theirs, their_name), atol=1e-9)
        elif "mixture" not in kind:  # their mixtures take the scatter about the old means
            expected = theirs._covars_[:, 0] if kind == "spherical" else theirs._covars_
            np.testing.assert_allclose(stepped.emissions.variances, expected, atol=1e-9)


def test_a_share_that_underflows_is_still_there_later():
    model = tr.HMM([1, 0], [[0.9, 0.1], [0, 1]], tr.Gaussian([0, 5], [1, 1]))
    frames = np.r_[0.0, np.full(100, 5.0), np.zeros(300)]
    stream = model.stream()
    for value in frames:
        stream.update(value)
    for total in model.log_likelihood(frames), model.em_step(frames)[1], stream.log_likelihood:
        assert total == pytest.approx(-1660.64, abs=0.005)
    assert model.posteriors(frames)[50, 0] == pytest.approx(1)


TRUTH = tr.ergodic(tr.Gaussian([[0, 0], [4, 1], [8, -2]], np.ones((3, 2))), stay=0.9)
COVARIANCES = pytest.mark.parametrize("covariance", THEIR_NAMES)


@pytest.fixture
def frames():
    return TRUTH.sample(600, seed=0).observations


def exact_total(model, frames):
    means, scales = model.emissions.means, np.sqrt(model.emissions.variances)
    scores = np.nansum(stats.norm.logpdf(frames[:, None], means, scales), axis=2)
    return forward_backward(Plain(model.start, model.transitions, None, 3), scores)[0]


def test_gaps_are_marginalised(frames):
    frames[::7], frames[::5, 1] = np.nan, np.nan
    fit = tr.fit(frames, 3)
    assert fit.log_likelihood == pytest.approx(exact_total(fit.model, frames), rel=1e-12)
    np.testing.assert_allclose(fit.model.emissions.means, TRUTH.emissions.means, atol=0.3)


def test_a_state_without_data_is_named_and_left_finite(frames):
    emissions = tr.Gaussian([[0, 0], [8, 0], [1e4, 0]], np.ones((3, 2)))
    with pytest.warns(tr.TrelliumWarning, match="state 'far' gets no data") as caught:
        model = tr.ergodic(emissions, states=["low", "high", "far"]).fit(frames).model
    assert caught[0].filename == __file__
    np.testing.assert_array_equal(model.emissions.means[2], [1e4, 0])
    np.testing.assert_allclose(model.transitions.sum(axis=1), 1)


@COVARIANCES
@pytest.mark.parametrize("constant", [0, 7.3, 1e9])
def test_a_constant_column_leaves_the_states_alone(frames, covariance, constant):
    padded = np.c_[np.full(len(frames), constant), frames]
    found = tr.fit(padded, 3, covariance=covariance).model
    expected = tr.fit(frames, 3, covariance=covariance).model
    assert found.emissions.moments()[1].min() > 1e-6
    assert np.mean(found.viterbi(padded).states == expected.viterbi(frames).states) > 0.99


@COVARIANCES
def test_the_floor_holds_for_rounded_data_in_a_mixture(frames, covariance):
    model = tr.fit(frames.round() / 8, 3, components=3, covariance=covariance).model
    smallest = np.linalg.eigvalsh(model.emissions.components.covariance_matrices).min()
    assert smallest >= (1 - 1e-9) / 12 / 8**2


@COVARIANCES
@pytest.mark.parametrize(("scale", "offset"), [(1e-3, 0), (1, 1e8), (1e40, 0), (1e-40, 0)])
def test_units_do_not_change_the_states(frames, covariance, scale, offset):
    paths = [
        tr.fit(values, 3, covariance=covariance).model.viterbi(values).states
        for values in (frames, frames * scale + offset)
    ]
    np.testing.assert_array_equal(*paths)


def test_a_far_outlier_has_its_exact_likelihood(frames):
    frames[300, 0] = 1000
    assert TRUTH.log_likelihood(frames) == pytest.approx(exact_total(TRUTH, frames), rel=1e-12)
    fit = tr.fit(frames, 3)
    assert fit.log_likelihood == pytest.approx(exact_total(fit.model, frames), rel=1e-12)


@pytest.mark.parametrize(
    "options", [{}, {"restarts": 4}, {"priors": {"transitions": 1, "start": 1}}]
)
def test_zeros_stay_zero(frames, options):
    moves = np.array([[0.9, 0.1, 0], [0.1, 0.8, 0.1], [0, 0.1, 0.9]])
    model = TRUTH.replace(start=[0, 0.5, 0.5], transitions=moves).fit(frames, **options).model
    assert model.start[0] == 0
    np.testing.assert_array_equal(model.transitions == 0, moves == 0)


def test_sequences_of_one_frame_leave_the_transitions_valid(frames):
    model = tr.fit(frames, 3, np.ones(len(frames), int)).model
    np.testing.assert_allclose(model.transitions, 1 / 3)
    np.testing.assert_allclose(model.emissions.means, TRUTH.emissions.means, atol=0.4)


def test_an_impossible_sequence_is_named():
    model, batch = tr.left_to_right(tr.Categorical(np.eye(2))), [[0, 1], [0, 0, 1, 0]]
    assert model.log_likelihood(batch) == -np.inf
    for job in model.viterbi, model.filter, model.fit, lambda b: model.n_best(b, 2):
        with pytest.raises(tr.ImpossibleSequenceError, match=r"sequence 1 .* position 3"):
            job(batch)


@pytest.mark.parametrize("symbol", [-1, 2, 2**40])
def test_a_symbol_out_of_range_is_named(symbol):
    with pytest.raises(tr.DataError, match=f"position 1.*found {symbol},"):
        tr.ergodic(tr.Categorical(np.eye(2))).viterbi(np.array([0, symbol]))


def test_strings_are_symbols_and_columns_go_by_name(frames):
    table = pd.DataFrame({"x": frames[:, 0], "sign": np.where(frames[:, 1] > 0, "up", "down")})
    fit = tr.fit(table, 3)
    assert fit.model.emissions.parts[1].symbols == ("down", "up")
    assert fit.model.log_likelihood(table[["sign", "x"]]) == pytest.approx(fit.log_likelihood)


@pytest.mark.parametrize("limit", [0, 1, 2])
def test_running_out_of_iterations_is_not_convergence(frames, limit):
    for fit in tr.fit(frames, 3, max_iterations=limit), TRUTH.fit(frames, max_iterations=limit):
        assert (fit.converged, fit.iterations) == (False, limit)
        assert fit.model.log_likelihood(frames) == pytest.approx(fit.history[-1])
