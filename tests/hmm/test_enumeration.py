"""Every algorithm against a list of all paths, on small random models."""

from dataclasses import replace

import numpy as np
import pytest
from enumeration import random_plain
from hypothesis import given, settings
from hypothesis import strategies as st

import trellium as tr


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_states, n_silent = draw(st.integers(1, 5)), draw(st.sampled_from([0, 0, 1, 3]))
    plain = random_plain(
        rng, n_states, n_silent, draw(st.booleans()), draw(st.sampled_from([0, 0.4, 0.7]))
    )
    spread = draw(st.sampled_from([1, 1, 600]))  # the last underflows ordinary floats
    lengths = draw(st.lists(st.integers(0, 2 if n_silent > 1 else 4), min_size=1, max_size=3))
    batch = [rng.normal(0, spread, (length, n_states)) for length in lengths]
    for scores in batch:
        scores[rng.random(scores.shape) < 0.1] = -np.inf
    model = tr.HMM(
        plain.start, plain.transitions, tr.Precomputed(n_states), end=plain.end, silent=n_silent
    )
    return plain, model, batch


def possible(plain, batch):
    return [scores for scores in batch if plain.paths(scores)]


@settings(max_examples=200)
@given(problems())
def test_likelihood(problem):
    plain, model, batch = problem
    expected = [plain.log_likelihood(scores) for scores in batch]
    np.testing.assert_allclose(model.log_likelihoods(batch), expected, rtol=1e-12, atol=1e-12)
    assert model.log_likelihood(batch[0]) == pytest.approx(expected[0], rel=1e-12, abs=1e-12)


@settings(max_examples=150)
@given(problems())
def test_posteriors_and_filtering(problem):
    plain, model, batch = problem
    if batch := possible(plain, batch):
        results = model.posteriors(batch), model.filter(batch), model.posterior_decode(batch)
        for scores, smoothed, filtered, decoded in zip(batch, *results, strict=True):
            np.testing.assert_allclose(smoothed, plain.posteriors(scores), atol=1e-11)
            np.testing.assert_array_equal(decoded, smoothed.argmax(axis=1))
            for t, row in enumerate(filtered):
                expected = replace(plain, end=None).posteriors(scores[: t + 1])[-1]
                np.testing.assert_allclose(row, expected, atol=1e-11)


@settings(max_examples=150)
@given(problems())
def test_best_paths(problem):
    plain, model, batch = problem
    if batch := possible(plain, batch):
        for scores, best, ranked in zip(
            batch, model.viterbi(batch), model.n_best(batch, 12), strict=True
        ):
            paths = plain.paths(scores, max)
            expected = sorted(paths.values(), reverse=True)[:12]
            assert [path.log_probability for path in ranked] == pytest.approx(expected, abs=1e-9)
            assert best.log_probability == pytest.approx(expected[0], abs=1e-9)
            assert len({tuple(path.states) for path in ranked}) == len(ranked)
            for path in [best, *ranked]:
                assert paths[tuple(path.states)] == pytest.approx(path.log_probability, abs=1e-9)


@settings(max_examples=150)
@given(problems())
def test_em_step(problem):
    plain, model, batch = problem
    if not sum(map(len, batch := possible(plain, batch))):
        return
    starts, moves = map(sum, zip(*map(plain.counts, batch), strict=True))
    updated, total = model.em_step(batch)
    assert total == pytest.approx(sum(map(plain.log_likelihood, batch)), rel=1e-12, abs=1e-11)
    np.testing.assert_allclose(updated.start, starts / starts.sum(), atol=1e-10)
    found = updated.transitions if plain.end is None else np.c_[updated.transitions, updated.end]
    moves = moves[:, : found.shape[1]]
    np.testing.assert_allclose(found * moves.sum(axis=1, keepdims=True), moves, atol=1e-10)
    np.testing.assert_allclose(found.sum(axis=1), 1)


@settings(max_examples=100)
@given(problems())
def test_an_impossible_sequence_is_named_with_its_position(problem):
    plain, model, batch = problem
    for scores in batch:
        if len(scores) and not plain.paths(scores):
            endless = replace(plain, end=None)
            position = sum(bool(endless.paths(scores[: t + 1])) for t in range(len(scores)))
            before = possible(plain, batch)
            for decode in (model.viterbi, model.posteriors, model.em_step):
                with pytest.raises(tr.ImpossibleSequenceError) as caught:
                    decode([*before, scores])
                assert (caught.value.sequence, caught.value.position) == (len(before), position)


@pytest.mark.parametrize("seed", range(6))
def test_posterior_samples_follow_the_posterior(seed):
    rng = np.random.default_rng(seed)
    plain = random_plain(rng, 3, seed % 3, ends=seed > 2)
    model = tr.HMM(
        plain.start, plain.transitions, tr.Precomputed(3), end=plain.end, silent=seed % 3
    )
    scores = rng.normal(size=(3, 3))
    paths, total = plain.paths(scores), plain.log_likelihood(scores)
    drawn, counts = np.unique(
        model.sample_posterior(scores, 40_000, seed=1), axis=0, return_counts=True
    )
    expected = [np.exp(paths[tuple(path)] - total) for path in drawn]
    assert sum(expected) > 0.999
    np.testing.assert_allclose(counts / 40_000, expected, atol=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_samples_follow_the_chain(seed):
    rng = np.random.default_rng(seed)
    plain = random_plain(rng, 2, seed % 3, ends=True, zeros=0.1)
    emissions = tr.Categorical(np.eye(2))
    model = tr.HMM(plain.start, plain.transitions, emissions, end=plain.end, silent=seed % 3)
    samples = [model.sample(seed=rng) for _ in range(3000)]
    assert all(np.array_equal(*sample) for sample in samples)
    drawn = [tuple(sample.states) for sample in samples]
    for length in range(3):
        for path, log_p in plain.paths(np.zeros((length, 2))).items():
            assert drawn.count(path) / 3000 == pytest.approx(np.exp(log_p), abs=0.03)
