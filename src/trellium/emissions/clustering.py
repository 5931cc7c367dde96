"""k-means clustering: starting points for training, and codebooks."""

import numpy as np

from trellium.compute import simd
from trellium.compute.arrays import Floats, Ints, aligned, round_up
from trellium.compute.kernels import kernel
from trellium.compute.simd import TILE
from trellium.errors import DataError

# Seeding reads all its points once per centre, so it draws from a sample that stays in cache.
_SEEDING_POINTS = 8192
_SEEDING_POINTS_PER_CENTRE = 16


def kmeans(
    points: Floats, count: int, rng: np.random.Generator, *, iterations: int = 20
) -> tuple[Floats, Ints]:
    """Return `count` centres for finite points of shape (n, d), and each point's nearest centre.

    Seeding is k-means++ (Arthur and Vassilvitskii, 2007); `iterations=0` stops there. With fewer
    distinct points than `count`, the spare centres repeat points and no label names them.
    """
    if points.ndim != 2 or not points.size or count < 1:
        raise DataError(f"cannot find {count} clusters among points of shape {points.shape}")
    search = _Search(points)
    limit = max(_SEEDING_POINTS, _SEEDING_POINTS_PER_CENTRE * count)
    sample = search if len(points) <= limit else _Search(rng.choice(points, limit, replace=False))
    centres = _seeds(sample, count, rng)
    if sample is not search:
        search.assign(centres)
    shifts, sizes = np.empty_like(centres), np.empty(count, np.int64)
    for _ in range(iterations):
        moved, empty = _move_to_means(search.points, search.labels, centres, shifts, sizes)
        search.assign(centres)
        refilled = empty and _refill(search, centres, np.flatnonzero(sizes == 0))
        if not (moved or refilled):
            break
    return centres, search.labels


def nearest(points: Floats, centres: Floats) -> Ints:
    """Return the index of the centre nearest to each point; the first, if several tie."""
    if points.ndim != 2 or points.shape[1:] != centres.shape[1:] or not centres.size:
        raise DataError(f"cannot match points of shape {points.shape} to centres {centres.shape}")
    search = _Search(points)
    search.assign(np.ascontiguousarray(centres, np.float64))
    return search.labels


class _Search:
    """Points laid out one per lane, with the nearest centre found so far for each."""

    def __init__(self, points: Floats) -> None:
        self.points = np.ascontiguousarray(points, np.float64)
        count, width = points.shape
        padded, whole = round_up(count, TILE), count // TILE
        self._tiles = aligned(padded * width).reshape(-1, width, TILE)
        by_point = self._tiles.transpose(0, 2, 1)
        by_point[:whole] = self.points[: whole * TILE].reshape(whole, TILE, width)
        by_point[whole:] = 0
        by_point[whole:, : count % TILE] = self.points[whole * TILE :]
        self._distances, self._labels = np.empty(padded), np.zeros(padded, np.int64)
        self.distances, self.labels = self._distances[:count], self._labels[:count]

    def assign(self, centres: Floats) -> None:
        self._distances.fill(np.inf)
        _claim_points(self._tiles, centres, 0, len(centres), self._distances, self._labels)

    def add(self, centres: Floats, index: int) -> None:
        _claim_points(self._tiles, centres, index, index + 1, self._distances, self._labels)


def _seeds(search: _Search, count: int, rng: np.random.Generator) -> Floats:
    points, draws = search.points, rng.random(count)
    centres = np.empty((count, points.shape[1]))
    centres[0] = points[int(draws[0] * len(points))]
    search.assign(centres[:1])
    for index in range(1, count):
        reach = search.distances.cumsum()
        chosen = int(reach.searchsorted(draws[index] * reach[-1], "right"))
        centres[index] = points[min(chosen, len(points) - 1)]
        search.add(centres, index)
    return centres


def _refill(search: _Search, centres: Floats, empty: Ints) -> bool:
    """Move each empty centre to the point that is served worst. Return whether any moved."""
    moved = False
    for index in np.setdiff1d(empty, search.labels).tolist():
        worst = search.distances.argmax()
        if search.distances[worst] == 0:
            break
        centres[index], moved = search.points[worst], True
        search.add(centres, index)
    return moved


@kernel
def _claim_points(
    tiles: Floats, centres: Floats, first: int, stop: int, distances: Floats, labels: Ints
) -> None:
    """Give each point to any of centres[first:stop] that is nearer than its squared distance."""
    width = tiles.shape[1]
    for at in range(0, len(labels), TILE):
        best, label = simd.load(distances, at, TILE), simd.load(labels, at, TILE)
        for centre in range(first, stop):
            total = simd.splat(0.0, TILE)
            for column in range(width):
                values = simd.load(tiles, at * width + column * TILE, TILE)
                gap = values - simd.item(centres, centre * width + column)
                total += gap * gap
            label = simd.select(total < best, simd.splat(centre, TILE), label)
            best = simd.minimum(total, best)
        simd.store(distances, at, best)
        simd.store(labels, at, label)


@kernel
def _move_to_means(
    points: Floats, labels: Ints, centres: Floats, shifts: Floats, sizes: Ints
) -> tuple[bool, bool]:
    """Return whether any centre moved by more than rounding, and whether any has no points."""
    count, width = centres.shape
    for centre in range(count):
        sizes[centre] = 0
        for column in range(width):
            shifts[centre, column] = 0.0
    # Sums are taken about the old centre, so that a large offset costs no digits.
    for point in range(len(points)):
        centre = labels[point]
        sizes[centre] += 1
        for column in range(width):
            shifts[centre, column] += points[point, column] - centres[centre, column]
    moved = empty = False
    for centre in range(count):
        empty |= sizes[centre] == 0
        for column in range(width if sizes[centre] else 0):
            shift = shifts[centre, column] / sizes[centre]
            moved |= shift * shift > (1e-14 * centres[centre, column]) ** 2
            centres[centre, column] += shift
    return moved, empty
