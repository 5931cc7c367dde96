"""Built and composed models against sums over their parts' paths."""

from itertools import pairwise, product

import numpy as np
import pytest
import scipy.sparse
from enumeration import Plain, random_plain

import trellium as tr

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SEEDS = pytest.mark.parametrize("seed", range(8))


def random_part(rng, may_be_empty=True):
    silent = int(rng.integers(2)) if may_be_empty else 0
    plain = random_plain(rng, 2, silent, ends=True, zeros=0.15)
    emissions = tr.Categorical(rng.dirichlet(np.ones(3), 2))
    return tr.HMM(plain.start, plain.transitions, emissions, end=plain.end, silent=silent)


def enumerable(model, symbols):
    plain = Plain(model.start, model.transitions, model.end, model.n_states)
    return plain, np.log(model.emissions.probabilities[model.tying][:, symbols].T)


def probability(model, symbols):
    plain, scores = enumerable(model, symbols)
    return np.exp(plain.log_likelihood(scores))


@SEEDS
def test_concatenation_sums_over_the_cuts(seed):
    rng = np.random.default_rng(seed)
    a, b, symbols = random_part(rng), random_part(rng), rng.integers(3, size=4)
    expected = sum(
        probability(a, symbols[:i]) * probability(b, symbols[i:j]) * probability(a, symbols[j:])
        for i in range(5)
        for j in range(i, 5)
    )
    for model in tr.concatenate([a, b, a]), tr.concatenate([tr.concatenate([a, b]), a]):
        assert np.exp(model.log_likelihood(symbols)) == pytest.approx(expected, rel=1e-10)
        assert model.tying.tolist() == [0, 1, 2, 3, 0, 1]


@SEEDS
def test_a_union_is_a_weighted_sum(seed):
    rng = np.random.default_rng(seed)
    a, b, symbols = random_part(rng), random_part(rng), rng.integers(3, size=seed % 4)
    expected = 0.3 * probability(a, symbols) + 0.7 * probability(b, symbols)
    found = tr.union({"a": a, "b": b}, [0.3, 0.7]).log_likelihood(symbols)
    assert np.exp(found) == pytest.approx(expected, rel=1e-10)


@SEEDS
def test_a_loop_sums_over_every_division(seed):
    rng = np.random.default_rng(seed)
    a, b, symbols = random_part(rng, False), random_part(rng, False), rng.integers(3, size=4)
    expected = 0
    for cuts in product([False, True], repeat=3):
        pieces = [symbols[lo:hi] for lo, hi in pairwise([0, *np.flatnonzero(cuts) + 1, 4])]
        each = [0.3 * probability(a, piece) + 0.7 * probability(b, piece) for piece in pieces]
        expected += np.prod(each) * 0.6 ** sum(cuts) * 0.4
    found = tr.loop([a, b], [0.3, 0.7], again=0.6).log_likelihood(symbols)
    assert np.exp(found) == pytest.approx(expected, rel=1e-10)


@SEEDS
def test_training_a_composed_model_pools_its_tied_states(seed):
    rng = np.random.default_rng(seed)
    a, b, symbols = random_part(rng, False), random_part(rng), rng.integers(3, size=4)
    model = tr.loop([tr.concatenate([a, b]), a])
    plain, scores = enumerable(model, symbols)
    counts = np.eye(4)[model.tying].T @ plain.posteriors(scores).T @ np.eye(3)[symbols]
    trained = model.fit(symbols, max_iterations=1, frozen=()).model
    found = trained.emissions.probabilities * counts.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(found, counts, atol=1e-12)
    moves = plain.counts(scores)[1]
    found = np.c_[trained.transitions, trained.end] * moves.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(found, moves, atol=1e-12)


def test_composed_states_are_named_by_part_and_survive_saving(tmp_path):
    word = tr.left_to_right(tr.Poisson([1, 5]), end=True, states=["in", "out"])
    tr.loop({"yes": word, "no": word}).save(tmp_path / "model.npz")
    model = tr.HMM.load(tmp_path / "model.npz")
    assert model.states[1:3] == (("yes", "out"), ("no", "in"))
    labels = [("no", "in"), None]
    assert model.names(model.viterbi([1, 5], labels=labels).states) == [("no", "in"), ("no", "out")]


def test_ergodic_and_left_to_right():
    emissions = tr.Poisson([1, 2, 3])
    np.testing.assert_allclose(tr.ergodic(emissions, stay=0.7).transitions, 0.15 + 0.55 * np.eye(3))
    model = tr.left_to_right(emissions, stay=0.6, skip=1)
    np.testing.assert_allclose(model.transitions, [[0.6, 0.2, 0.2], [0, 0.6, 0.4], [0, 0, 1]])
    model = tr.left_to_right(emissions, stay=0.6, end=True, tying=[0, 0, 1, 2])
    np.testing.assert_allclose([model.start, model.end], [[1, 0, 0, 0], [0, 0, 0, 0.4]])


def test_arcs_by_name_with_silent_and_tied_states():
    coin = tr.Bernoulli([0.2])
    moves = {"gate": {"a": 0.25, "b": 0.75}, "a": {"gate": 1}, "b": {"gate": 0.5}}
    model = tr.from_arcs({"gate": 1}, moves, {"a": coin, "b": coin}, end={"b": 0.5})
    assert (model.states, model.silent, model.tying.tolist()) == (("a", "b", "gate"), 1, [0, 0])
    expected = (0.25 + 0.75 * 0.5) * 0.75 * 0.5 * 0.2 * 0.8
    assert np.exp(model.log_likelihood([1, 0])) == pytest.approx(expected)


def test_sparse_transitions_equal_dense_ones():
    dense = tr.left_to_right(tr.Poisson([1, 2, 3]))
    sparse = dense.replace(transitions=scipy.sparse.csr_array(dense.transitions))
    np.testing.assert_array_equal(sparse.posteriors([1, 2, 5]), dense.posteriors([1, 2, 5]))


ONE = tr.Poisson([1])
ENDING = tr.left_to_right(ONE, end=True)
SKIPPABLE = tr.HMM([0.5, 0.5], np.zeros((2, 2)), ONE, end=[1, 1], silent=1)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tr.concatenate([tr.ergodic(ONE), ENDING]), "cannot be left"),
        (lambda: tr.concatenate([]), "one or more HMMs"),
        (lambda: tr.union([ONE]), "one or more HMMs"),
        (lambda: tr.union([ENDING, ENDING], [1.5, -0.5]), "not negative"),
        (lambda: tr.union([ENDING, tr.left_to_right(tr.Bernoulli([1]), end=True)]), "cannot join"),
        (lambda: tr.loop([ENDING], again=1), "below 1"),
        (lambda: tr.loop([SKIPPABLE]), "silent"),
        (lambda: tr.ergodic([[0.5, 0.5]]), "expected Emissions"),
        (lambda: tr.ergodic(ONE, states=1), "list of 1 names"),
        (lambda: tr.ergodic(ONE, tying=[0, 1]), "tying"),
        (lambda: tr.ergodic(ONE, tying=[]), "tying"),
        (lambda: tr.left_to_right(ONE, stay="long"), "probability"),
        (lambda: tr.from_arcs({"a": 1}, {"a": {"b": 1}}, {"a": ONE}), "misspelt"),
        (lambda: tr.from_arcs({"a": 1}, {"a": {"a": 0.5}}, {"a": ONE}), "from 'a'"),
    ],
)
def test_invalid_structures_are_refused(build, message):
    with pytest.raises(tr.ModelError, match=message):
        build()
