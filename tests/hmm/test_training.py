"""Labels, Viterbi training, priors, and the default search for a good optimum."""

import numpy as np
import pytest
from enumeration import Plain, random_plain
from hmm import planted

import trellium as tr

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

TRUTH = tr.ergodic(tr.Gaussian([0, 3, 6], [1, 1, 1]), stay=0.9)


@pytest.fixture
def sample():
    return TRUTH.sample(900, seed=0)


def shares(counts):
    return counts / counts.sum(axis=-1, keepdims=True)


def counted_moves(states):
    return np.eye(3)[states[:-1]].T @ np.eye(3)[states[1:]]


def test_full_labels_are_counted(sample):
    frames, states = sample
    fit = tr.fit(frames, labels=np.array(["c", "b", "a"])[states], pseudocount=0.5)
    assert (fit.model.states, fit.converged) == (("a", "b", "c"), True)
    np.testing.assert_allclose(fit.model.transitions, shares(counted_moves(2 - states) + 0.5))
    expected = [(frames[states == k].mean(), frames[states == k].var()) for k in (2, 1, 0)]
    np.testing.assert_allclose(np.hstack(fit.model.emissions.moments()), expected)


@pytest.mark.parametrize("seed", range(6))
def test_partial_labels_keep_only_the_paths_that_agree(seed):
    rng = np.random.default_rng(seed)
    plain = random_plain(rng, 3, seed % 2, ends=seed > 2, zeros=0)
    model = tr.HMM(
        plain.start, plain.transitions, tr.Precomputed(2), end=plain.end, silent=seed % 2,
        tying=[0, 1, 0],
    )  # fmt: skip
    scores, labels = rng.normal(size=(4, 2)), [None, 2, -1, 1]
    allowed = np.where([[1, 1, 1], [0, 0, 1], [1, 1, 1], [0, 1, 0]], scores[:, [0, 1, 0]], -np.inf)
    assert model.log_likelihood(scores, labels=labels) == pytest.approx(
        plain.log_likelihood(allowed)
    )
    np.testing.assert_allclose(model.posteriors(scores, labels=labels), plain.posteriors(allowed))
    stepped = model.fit(scores, labels=labels, max_iterations=1).model
    np.testing.assert_allclose(stepped.start, shares(plain.counts(allowed)[0]), atol=1e-12)


def test_a_few_labels_name_the_states(sample):
    frames, states = sample
    names = np.array(["b", "c", "a"], object)[states]
    model = tr.fit(frames, labels=np.where(np.arange(900) % 60 == 0, names, None)).model
    assert np.mean(model.names(model.viterbi(frames).states) == names) > 0.97


def test_a_state_that_no_label_names_is_still_learned(sample):
    frames, states = sample
    labels = np.where(
        (states < 2) & (np.arange(900) % 9 == 0), np.array(["a", "b", ""])[states], ""
    )
    model = tr.fit(frames, 3, labels=labels).model
    assert model.states == ("a", "b", "other 1")
    np.testing.assert_allclose(model.emissions.means[:, 0], [0, 3, 6], atol=0.2)


def test_viterbi_training_counts_the_best_path(sample):
    frames, path = sample.observations, TRUTH.viterbi(sample.observations)
    fit = TRUTH.fit(frames, method="viterbi", max_iterations=1)
    assert fit.history[0] == pytest.approx(path.log_probability)
    np.testing.assert_allclose(fit.model.transitions, shares(counted_moves(path.states)))
    assert fit.log_likelihood == pytest.approx(fit.model.log_likelihood(frames))
    fit = tr.fit(frames, 3, method="viterbi")
    assert fit.converged
    np.testing.assert_allclose(fit.model.emissions.means[:, 0], [0, 3, 6], atol=0.2)


def test_priors_on_the_chain_are_added_to_its_counts():
    model = tr.HMM([0.5, 0.5], np.full((2, 2), 0.4), tr.Poisson([1, 4]), end=[0.2, 0.2])
    frames, sticky = np.array([0, 5, 3, 1]), 3 * np.eye(2)
    plain = Plain(model.start, model.transitions, model.end, 2)
    starts, moves = plain.counts(model.emissions.log_scores(frames))
    priors = {"start": [1, 2], "transitions": sticky, "end": 0.5}
    found = model.fit(frames, priors=priors, max_iterations=1).model
    np.testing.assert_allclose(found.start, shares(starts + np.array([1, 2])))
    expected = shares(moves + np.c_[sticky, [0.5, 0.5]])
    np.testing.assert_allclose(np.c_[found.transitions, found.end], expected)


@pytest.mark.parametrize("restarts", [0, 3])
@pytest.mark.parametrize(("name", "free"), [("start", 12), ("transitions", 8)])
def test_a_frozen_part_of_the_chain_stays(sample, name, free, restarts):
    fit = TRUTH.fit(sample.observations, frozen=name, restarts=restarts)
    np.testing.assert_allclose(getattr(fit.model, name), getattr(TRUTH, name), rtol=1e-15)
    assert fit.bic == pytest.approx(free * np.log(900) - 2 * fit.log_likelihood)


def test_choosing_the_number_of_states(sample):
    assert tr.choose_states(sample.observations, range(1, 6)).best.model.n_states == 3


@pytest.mark.parametrize(
    "make", [planted.bernoulli, planted.casino, planted.mixed_columns, planted.mixtures]
)
def test_the_order_of_states_does_not_depend_on_the_seed(make):
    rng = np.random.default_rng(1)
    case = make(rng)
    frames, count = case.draw(rng), case.model.n_states
    a, b, c = (tr.fit(frames, count, seed=seed, **case.options).model for seed in range(3))
    assert np.all(np.diff(a.emissions.moments()[0][:, 0]) > 0)
    for other in b, c:
        np.testing.assert_allclose(other.emissions.moments()[0], a.emissions.moments()[0], atol=0.1)


def test_names_go_to_the_states_in_order(sample):
    model = tr.fit(sample.observations, ["low", "middle", "high"]).model
    assert model.states == ("low", "middle", "high")
    np.testing.assert_allclose(model.emissions.means[:, 0], [0, 3, 6], atol=0.2)


def test_states_of_one_mean_are_ordered_by_spread():
    frames = np.tile([1.0, -1], 300) * np.tile(np.repeat([9, 1], 100), 3)
    model = tr.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], tr.Gaussian([0, 0], [1, 1]))
    fits = [model.fit(frames, priors={"means": (0, 1e12)}, restarts=6, seed=s) for s in range(4)]
    assert all(np.diff(fit.model.emissions.variances[:, 0]) > 0 for fit in fits)


@pytest.mark.parametrize("make", planted.PLANTED)
def test_the_default_search_does_as_well_as_starting_from_the_truth(make):
    rng = np.random.default_rng(0)
    case = make(rng)
    frames = case.draw(rng)
    fit = tr.fit(frames, case.model.n_states, case.lengths, tolerance=1e-3, **case.options)
    target = case.model.fit(frames, case.lengths, tolerance=1e-3).log_likelihood
    assert fit.log_likelihood > target - 3
    assert fit.log_likelihood == pytest.approx(fit.model.log_likelihood(frames, case.lengths))


@pytest.mark.parametrize(
    "emissions", [tr.Uniform([-9, -9], [9, 9]), tr.Categorical(np.ones((2, 9)) / 9)]
)
def test_what_the_trial_part_lacks_stays_possible(emissions):
    frames = np.random.default_rng(0).integers(2, size=200_000)
    frames[[5, 77_777, 150_000]] = 6, 7, 8
    assert tr.ergodic(emissions).fit(frames, restarts=2, max_iterations=2).log_likelihood > -np.inf


def test_an_impossible_place_in_the_trial_part_is_named_in_the_whole():
    frames = np.zeros(200_000)
    frames[100_500::1000] = 5
    with pytest.raises(tr.ImpossibleSequenceError, match=r"sequence 0 .* position 100500"):
        tr.ergodic(tr.Uniform([0, 0], [1, 2])).fit(frames, restarts=2)


def test_progress_is_heard_during_the_search_and_then_matches_the_history(sample):
    calls = []
    fit = tr.fit(sample.observations, 3, progress=lambda *call: calls.append(call))
    searching, training = calls[: -fit.iterations], calls[-fit.iterations :]
    assert training == list(enumerate(fit.history))[1:]
    assert {number for number, _ in searching} == {0}
    assert searching == sorted(searching)
    assert np.diff(fit.history)[-1] <= 900e-9 < np.diff(fit.history)[:-1].min()


@pytest.mark.parametrize(("n_frames", "lengths"), [(30_000, None), (90_000, [300] * 300)])
def test_threads_do_not_change_a_result(n_frames, lengths):
    frames, results = TRUTH.sample(n_frames, seed=0).observations, set()
    for count in 1, 2, 3:
        with tr.threads(count):
            fit = tr.fit(frames, 3, lengths, components=2, restarts=4, max_iterations=15)
            found = fit.model.posteriors(frames, lengths), fit.model.viterbi(frames, lengths).states
        results.add((fit.history, *(array.tobytes() for array in found)))
    assert len(results) == 1


@pytest.mark.filterwarnings("ignore::trellium.TrelliumWarning")
@pytest.mark.parametrize("topology", ["ergodic", "left-to-right"])
@pytest.mark.parametrize(
    "options",
    [{}, {"covariance": "full"}, {"components": 2}]
    + [{"emission": kind} for kind in ("categorical", "poisson", "bernoulli")],
    ids=str,
)
@pytest.mark.parametrize(
    "frames", [[1], [0] * 30, [0, 1, 0, 0, 1], [np.nan] * 20 + [1], [0] * 40 + [1]], ids=len
)
def test_meagre_data_give_a_valid_model(frames, options, topology):
    for count in {1, min(len(frames), 5)}:
        fit = tr.fit(frames, count, topology=topology, max_iterations=30, **options)
        assert fit.model.replace().log_likelihood(frames) == pytest.approx(fit.log_likelihood)
        assert np.isfinite(fit.log_likelihood)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"states": None}, "how many states"),
        ({"states": 2.5}, "whole number"),
        ({"states": 901}, "901 states from 900"),
        ({"method": "em"}, "'baum-welch'"),
        ({"tolerance": np.nan}, "tolerance"),
        ({"max_iterations": -1}, "max_iterations"),
        ({"restarts": 0}, "restarts"),
        ({"seed": -1}, "seed"),
        ({"progress": True}, "function"),
        ({"pseudocount": "1"}, "pseudocount"),
        ({"emission": "normal"}, "gaussian"),
        ({"covariance": "diag"}, "diagonal"),
        ({"priors": 1}, "dict"),
        ({"priors": {"emissions": 1}}, "not one of start, transitions, means, variances"),
        ({"priors": {"means": 1}}, "pair"),
        ({"priors": {"start": [1, 2]}}, "shape"),
        ({"labels": [0, 1]}, "900 frames"),
        ({"labels": [None] * 900, "states": None}, "no label"),
        ({"states": ["a", "b"], "labels": ["c"] * 900}, "'c' is not"),
        ({"unknown": "?", "pseudocount": 1}, "categorical"),
    ],
)
def test_wrong_options_are_refused(sample, options, message):
    with pytest.raises(tr.TrelliumError, match=message):
        tr.fit(sample.observations, **{"states": 3} | options)


def test_a_noisy_state_does_not_raise_the_floor_of_quiet_ones():
    rng, states = np.random.default_rng(0), np.minimum(np.arange(3000) // 100 % 10, 2)
    x = rng.normal(np.array([0.5, 0.53, 2000])[states], np.array([0.003, 0.003, 200])[states])
    model = tr.fit(x, 3).model
    np.testing.assert_array_equal(model.viterbi(x).states, states)
    np.testing.assert_allclose(model.emissions.variances[:2], 9e-6, rtol=0.25)
    alternating = rng.normal(size=2000) + 1000 * (np.arange(2000) % 2)
    np.testing.assert_allclose(tr.fit(alternating, 2).model.emissions.variances, 1, rtol=0.15)


@pytest.mark.parametrize("seed", range(4))
def test_a_rare_regime_in_a_long_series_gets_its_state(seed):
    rng, n_frames = np.random.default_rng(seed), 300_000
    x = rng.normal(size=n_frames) + 4 * (np.arange(n_frames) // 700 % 2)
    x[200_000:200_600] = rng.normal(2, 0.3, 600)
    np.testing.assert_allclose(tr.fit(x, 3).model.emissions.means[:, 0], [0, 2, 4], atol=0.05)


def test_one_long_left_to_right_sequence_is_thinned_for_the_search():
    states = np.repeat(range(4), [20_000, 90_000, 5000, 40_000])
    x = np.random.default_rng(0).normal(np.array([0.0, 3, -2, 1])[states])
    found = tr.fit(x, 4, topology="left-to-right").model.viterbi(x).states
    assert np.mean(found == states) > 0.9999


@pytest.mark.parametrize("option", [{"covariance": "tied"}, {"min_variance": 4}])
def test_options_for_gaussians_are_refused_without_any(option):
    with pytest.raises(tr.DataError, match="is for Gaussian columns"):
        tr.fit(np.arange(30) % 7, 2, emission="poisson", **option)
