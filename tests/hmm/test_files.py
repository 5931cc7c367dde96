"""A well-formed file with wrong content is refused or gives a valid model. Kernels trust it."""

import numpy as np
import pytest

import trellium as tr
from trellium import store

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

HALVES = np.full((2, 2), 0.5)
EMISSIONS = {
    "categorical": tr.Categorical(HALVES, ["a", "b"], unknown="b"),
    "precomputed": tr.Precomputed(2),
    "tied": tr.Gaussian(np.eye(2), np.eye(2), "tied", min_variance=0.1),
    "mixture": tr.GaussianMixture(HALVES, np.ones((2, 2, 2)), np.ones((2, 2, 2))),
    "nested": tr.Independent(
        [
            tr.Mixture(HALVES, tr.Poisson([1, 2, 3, 4])),
            tr.Multinomial(HALVES, 3),
            tr.Uniform([0, 0], [1, 2]),
            tr.Bernoulli([0.2, 0.4]),
        ]
    ),
}
STRANGERS = [None, True, -1, 0, 1, 2**62, 1.5, np.nan, "full", "poisson", [], [[1]], {}, np.eye(2)]


def mutants(value):
    """Every way to change one thing in nested content."""
    yield from STRANGERS
    if isinstance(value, np.ndarray):
        yield from (value[:-1], value[:0], value[..., :1], value[None], value[::-1], value.T)
        yield from (np.concatenate([value, value]), value + 1, -value, value * 0, value * 1e300)
        yield from (value.astype(dtype) for dtype in ("u1", "f2", "U8", "?", ">f8", "c16"))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield {other: kept for other, kept in value.items() if other != key}
            yield from (value | {key: mutant} for mutant in mutants(item))
    elif isinstance(value, list | tuple):
        yield from (value[:-1], value * 2)
        for at, item in enumerate(value):
            yield from ([*value[:at], mutant, *value[at + 1 :]] for mutant in mutants(item))


@pytest.mark.parametrize("kind", EMISSIONS)
def test_changed_content_never_gives_an_invalid_model(kind, tmp_path):
    word, path = tr.left_to_right(EMISSIONS[kind], end=True), tmp_path / "model.npz"
    content, refused = tr.loop([word, word]).to_content(), 0
    if kind == "categorical":
        changed = [each for each in mutants(content) if isinstance(each, dict)]
    else:
        changed = [content | {"emissions": each} for each in mutants(content["emissions"])]
    for each in changed:
        store.save(path, "hmm", each)
        try:
            model = tr.HMM.load(path)
        except tr.FileError:
            refused += 1
            continue
        ending = 0 if model.end is None else model.end
        np.testing.assert_allclose(model.transitions.sum(axis=1) + ending, 1, atol=2e-5)
        gaps = np.full((40, model.emissions.n_columns), np.nan)
        np.testing.assert_allclose(model.posteriors(gaps).sum(axis=1), 1)
        assert np.isfinite(model.em_step(gaps)[1])
        try:
            frames = model.sample(40, seed=0).observations
            assert not np.isnan(model.filter(frames)).any()
        except tr.TrelliumError:
            pass  # such as scores, which cannot be sampled
    assert refused > len(changed) / 2
