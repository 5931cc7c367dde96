import numpy as np
import pytest

from trellium import parallel
from trellium.errors import DataError
from trellium.speech.dtw import TemplateBank


def cheapest_alignment(a, b, diagonal_weight):
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0
    for i, j in np.ndindex(len(a), len(b)):
        step = np.linalg.norm(a[i] - b[j])
        cost[i + 1, j + 1] = min(
            cost[i, j] + diagonal_weight * step, cost[i, j + 1] + step, cost[i + 1, j] + step
        )
    return cost[-1, -1]


def sequences(rng, count, width, longest=12):
    return [rng.normal(size=(rng.integers(1, longest), width)) for _ in range(count)]


@pytest.mark.parametrize(("count", "width"), [(1, 1), (7, 2), (16, 13), (37, 5)])
@pytest.mark.parametrize("weight", [1, 2])
def test_distances_agree_with_the_definition(count, width, weight):
    rng = np.random.default_rng(count)
    templates, queries = sequences(rng, count, width), sequences(rng, 8, width)
    expected = [[cheapest_alignment(q, t, weight) for t in templates] for q in queries]
    found = TemplateBank(templates).distances(queries, diagonal_weight=weight)
    np.testing.assert_allclose(found, expected, rtol=1e-13)


def test_distances_agree_with_dtaidistance():
    dtw_ndim = pytest.importorskip("dtaidistance.dtw_ndim")
    rng = np.random.default_rng(0)
    templates, queries = sequences(rng, 20, 13, 60), sequences(rng, 3, 13, 60)
    expected = [
        [dtw_ndim.distance(q, t, inner_dist="euclidean", use_c=True) for t in templates]
        for q in queries
    ]
    found = TemplateBank(templates).distances(queries, diagonal_weight=1)
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_a_slowed_copy_costs_nothing_even_at_a_large_offset():
    template = 1e8 + np.random.default_rng(0).normal(size=(6, 3))
    assert TemplateBank([template]).distances([template.repeat([1, 3, 1, 2, 5, 1], axis=0)]) == 0


def test_threads_change_nothing():
    rng = np.random.default_rng(0)
    bank, queries = TemplateBank(sequences(rng, 200, 2, 80)), sequences(rng, 40, 2, 80)
    with parallel.threads(1):
        alone = bank.distances(queries)
    with parallel.threads(3):
        np.testing.assert_array_equal(bank.distances(queries), alone)


@pytest.mark.parametrize("query", [np.zeros((0, 2)), np.zeros((3, 1)), [1, 2], [[0, np.nan]]])
def test_a_misfit_query_is_refused(query):
    with pytest.raises(DataError, match="query 0 has shape"):
        TemplateBank([np.zeros((3, 2))]).distances([query])
