"""Each layout and each way of dividing the work, against plain log-space recurrences."""

import numpy as np
import pytest
from enumeration import Plain, forward_backward, random_plain

import trellium as tr
from trellium.engine.trellis import layouts, long, trellis
from trellium.engine.trellis.graph import Graph
from trellium.engine.trellis.topology import Topology
from trellium.hmm.core import Core


def chain(rng, n_states, shape):
    plain = random_plain(rng, n_states, ends=n_states % 2 == 1, zeros=0)
    distance = np.arange(n_states) - np.arange(n_states)[:, None]
    plain.transitions *= {
        "dense": True,
        "upper": distance >= 0,
        "one way": (distance >= 0) & (distance <= 2),
        "band": abs(distance) <= 1,
        "sparse": (rng.random(distance.shape) < 3 / n_states) | (distance % n_states == 1),
    }[shape]
    moving = 1 if plain.end is None else 1 - plain.end[:, None]
    plain.transitions *= moving / plain.transitions.sum(axis=1, keepdims=True)
    return plain


def model_of(plain):
    silent = len(plain.start) - plain.n_states
    emissions = tr.Precomputed(plain.n_states)
    return tr.HMM(plain.start, plain.transitions, emissions, end=plain.end, silent=silent)


def check(plain, model, batch):
    totals, smoothed, filtered, counts, best = zip(
        *(forward_backward(plain, scores) for scores in batch), strict=True
    )
    np.testing.assert_allclose(model.log_likelihoods(batch), totals, rtol=1e-11)
    for found, expected in (model.posteriors(batch), smoothed), (model.filter(batch), filtered):
        np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected), atol=1e-9)
    for scores, path, score in zip(batch, model.viterbi(batch), best, strict=True):
        states = path.states
        own = np.log([plain.start[states[0]], *plain.transitions[states[:-1], states[1:]]]).sum()
        own += scores[np.arange(len(states)), states].sum()
        own += 0 if plain.end is None else np.log(plain.end[states[-1]])
        assert [own, path.log_probability] == pytest.approx([score, score], rel=1e-11)
    expected = model.core.expectations(model.read(batch).batch(model.emissions))
    topology = model.core.graph.topology
    np.testing.assert_allclose(
        expected.counts[topology.arc_part],
        sum(counts)[topology.sources, topology.targets],
        atol=1e-7,
    )
    np.testing.assert_allclose(
        expected.counts[: plain.n_states], sum(p[0] for p in smoothed), atol=1e-9
    )
    np.testing.assert_allclose(
        expected.counts[topology.end_part], sum(p[-1] for p in smoothed), atol=1e-9
    )


SHAPES = [
    (2, "dense", layouts.SMALL[0]),
    (3, "one way", layouts.SMALL[1]),
    (7, "band", layouts.SMALL[2]),
    (9, "dense", layouts.DENSE),
    (45, "upper", layouts.DENSE),
    (50, "dense", layouts.DENSE),
    (41, "one way", layouts.BANDED),
    (64, "band", layouts.BANDED),
    (250, "sparse", layouts.SPARSE),
    (270, "dense", layouts.DENSE),
]


@pytest.mark.parametrize("spread", [2, 150], ids=["scaled", "underflowing"])
@pytest.mark.parametrize(("n_states", "shape", "layout"), SHAPES, ids=str)
def test_batches_in_every_layout(n_states, shape, layout, spread):
    rng = np.random.default_rng(n_states)
    plain = chain(rng, n_states, shape)
    model = model_of(plain)
    assert model.core.graph.topology.layout is layout
    lengths = [1, 2, *rng.integers(8, 12, 9)] + [70] * (n_states < 100)
    check(plain, model, [rng.normal(0, spread, (length, n_states)) for length in lengths])


@pytest.mark.parametrize("kept", [0, 30_000, 1 << 30], ids=["none kept", "some kept", "all kept"])
@pytest.mark.parametrize(("n_states", "shape"), [shape[:2] for shape in SHAPES[:-1]])
def test_long_sequences_in_blocks(n_states, shape, kept, monkeypatch):
    monkeypatch.setattr(trellis, "BLOCK_CELLS", 1)
    monkeypatch.setattr(long, "KEPT_BYTES", kept)
    rng = np.random.default_rng(n_states)
    plain = chain(rng, n_states, shape)
    batch = [rng.normal(0, 2, (length, n_states)) for length in (32, 33, 63, 64, 5, 200)]
    batch[-1][90:100] *= 300  # one block must turn to wide numbers, and the next turn back
    check(plain, model_of(plain), batch)


def test_a_state_that_only_the_backward_pass_loses():
    plain = Plain(np.array([0.5, 0.5]), np.array([[1.0, 0], [0.1, 0.9]]), None, 2)
    scores = np.r_[np.tile([-12.0, 0], (300, 1)), np.tile([0, -12.0], (100, 1)), [[-2000, 0]]]
    check(plain, model_of(plain), [scores, scores[::-1].copy()])


@pytest.mark.parametrize("layout", [layouts.DENSE, layouts.SPARSE], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_silent_states_equal_their_elimination(seed, layout, monkeypatch):
    monkeypatch.setattr(trellis, "BLOCK_CELLS", 4000)
    rng, n, silent = np.random.default_rng(seed), 43, 11
    plain = random_plain(rng, n, silent, ends=True, zeros=0.8)
    model, moves = model_of(plain), np.c_[plain.transitions, plain.end]
    old = model.core.graph
    topology = Topology(n, silent, old.topology.sources, old.topology.targets, True, layout)
    model = model.with_core(Core(Graph(topology, old.probabilities), model.emissions, None))
    onward = np.linalg.solve(np.eye(silent) - moves[n:, n:-1], np.delete(moves[n:], np.s_[n:-1], 1))
    direct = np.delete(moves[:n], np.s_[n:-1], 1) + moves[:n, n:-1] @ onward
    flat = Plain(
        plain.start[:n] + plain.start[n:] @ onward[:, :-1], direct[:, :-1], direct[:, -1], n
    )
    batch = [rng.normal(0, 3 + 100 * seed, (length, n)) for length in [20] * 9 + [150]]
    expected = [forward_backward(flat, scores) for scores in batch]
    np.testing.assert_allclose(model.log_likelihoods(batch), [e[0] for e in expected], rtol=1e-11)
    for found, (_, smoothed, *_) in zip(model.posteriors(batch), expected, strict=True):
        np.testing.assert_allclose(found, smoothed, atol=1e-9)


def test_paths_other_than_the_best_cross_blocks(monkeypatch):
    rng = np.random.default_rng(0)
    model, scores = model_of(chain(rng, 3, "dense")), rng.normal(0, 1, (100, 3))
    whole = model.n_best(scores, 20)
    monkeypatch.setattr(trellis, "BLOCK_CELLS", 1)
    for found, expected in zip(model.n_best(scores, 20), whole, strict=True):
        np.testing.assert_array_equal(found.states, expected.states)
        assert found.log_probability == pytest.approx(expected.log_probability)
    drawn = model.sample_posterior(scores, 5000, seed=0)
    shares = (drawn[:, :, None] == np.arange(3)).mean(axis=0)
    np.testing.assert_allclose(shares, model.posteriors(scores), atol=0.035)
    scores[70] = -np.inf
    with pytest.raises(tr.ImpossibleSequenceError, match="position 70"):
        model.viterbi(scores)


def test_one_absurd_frame_leaves_the_others_their_precision():
    rng = np.random.default_rng(0)
    model, scores = model_of(chain(rng, 4, "dense")), rng.normal(0, 2, (60, 4))
    scores[10] = [-np.inf, 0, -np.inf, -np.inf]
    absurd = scores.copy()
    absurd[10] = [-3e40, -1e40, -2e40, -4e40]
    np.testing.assert_array_equal(model.viterbi(absurd).states, model.viterbi(scores).states)
    np.testing.assert_allclose(model.posteriors(absurd), model.posteriors(scores), atol=1e-12)
