import numpy as np
import pytest

from trellium.emissions.clustering import kmeans, nearest
from trellium.errors import DataError


def plain_nearest(points, centres):
    return ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)


def blobs(rng, count=4, size=50, width=3):
    truth = np.repeat(np.arange(count), size)
    return 100.0 * truth[:, None] + rng.normal(size=(count * size, width)), truth


@pytest.mark.parametrize(
    ("size", "width", "count"), [(0, 2, 2), (1, 1, 3), (32, 5, 1), (77, 39, 9)]
)
def test_nearest_agrees_with_the_definition(size, width, count):
    rng = np.random.default_rng(size)
    points, centres = rng.normal(size=(size, width)), rng.normal(size=(count, width))
    np.testing.assert_array_equal(nearest(points, centres), plain_nearest(points, centres))


@pytest.mark.parametrize("size", [50, 3000])
@pytest.mark.parametrize("offset", [0, 1e8])
def test_separate_clusters_are_found(size, offset):
    points, truth = blobs(np.random.default_rng(0), size=size)
    centres, labels = kmeans(points + offset, 4, np.random.default_rng(1))
    np.testing.assert_array_equal(centres[:, 0].argsort().argsort()[labels], truth)
    for index, centre in enumerate(centres):
        np.testing.assert_allclose(centre - offset, points[labels == index].mean(0), atol=1e-7)


@pytest.mark.parametrize("iterations", [0, 1, 20])
@pytest.mark.parametrize("seed", range(5))
def test_labels_name_the_nearest_centre(iterations, seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(60, 2))
    centres, labels = kmeans(points, 25, rng, iterations=iterations)
    np.testing.assert_array_equal(labels, plain_nearest(points, centres))
    assert iterations or all((centre == points).all(axis=1).any() for centre in centres)


@pytest.mark.parametrize("values", [[3.0], [3.0] * 40, [0.1, 0.7], [0.1, 0.2, 0.7] * 30])
def test_fewer_distinct_points_than_centres(values):
    points = np.array(values)[:, None]
    centres, labels = kmeans(points, 5, np.random.default_rng(0))
    np.testing.assert_array_equal(centres[labels], points)
    assert set(centres.ravel()) == set(values)


def test_an_empty_cluster_takes_a_point_that_seeding_missed():
    points = np.zeros((100_000, 1))
    points[[5, 70_000], 0] = 1, 2
    centres, _ = kmeans(points, 3, np.random.default_rng(0))
    np.testing.assert_allclose(np.sort(centres.ravel()), [0, 1, 2], atol=1e-12)


def test_shapes_are_checked():
    with pytest.raises(DataError, match="cannot find 2 clusters"):
        kmeans(np.empty((0, 1)), 2, np.random.default_rng(0))
    with pytest.raises(DataError, match="cannot match"):
        nearest(np.zeros((3, 2)), np.zeros((3, 1)))
