"""Distributions whose columns are independent: one scoring kernel and one for moments.

Both put frames in the lanes, so no lane is wasted on an odd number of states or columns.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from trellium.compute import simd
from trellium.compute.arrays import Floats, Strided, Workspace
from trellium.compute.inlining import Static
from trellium.compute.kernels import Trusted, kernel, subroutine
from trellium.compute.simd import TILE, Vector
from trellium.emissions.base import BuiltIn
from trellium.engine.scores import row_stride

TALL = 4 * TILE
"""Frames whose statistics are summed in registers."""


class Term(Static, ABC):
    """A column's log density, less a constant, given two parameters."""

    @abstractmethod
    def added(self, total: Vector, x: Vector, a: Any, b: Any) -> Vector:
        """Inline code for total + term. NaN in `x` must give NaN."""


@subroutine
def copy_column(
    source: Strided, column: int, first: int, count: int, tile: Floats, at: int
) -> None:
    """Copy `count` values down a column, and pad them with zeros to a whole tile."""
    simd.store(tile, at + (count - 1 & -TILE), simd.splat(0.0, TILE))
    for offset in range(count):
        tile[np.uint64(at + offset)] = source[np.uint64(first + offset), np.uint64(column)]


@kernel
def _score(
    term: Term, frames: Strided, table: Floats, out: Floats, stride: int, tile: Floats
) -> None:
    """out[k, t] = the sum over columns d that are present of term(frames[t, d]) + table[k, d, 2].

    table[k, -1, 2] holds the sum of the constants.
    """
    n_frames, n_columns = frames.shape
    for first in range(0, n_frames, TILE):
        for column in range(n_columns):
            copy_column(frames, column, first, min(TILE, n_frames - first), tile, column * TILE)
        for k in range(len(table)):
            total = simd.splat(table[k, n_columns, 2], TILE)
            for column in range(n_columns):
                x = simd.load(tile, column * TILE, TILE)
                total = term.added(total, x, table[k, column, 0], table[k, column, 1])
            if simd.any_lane(total != total):
                total = simd.splat(0.0, TILE)
                for column in range(n_columns):
                    x, (a, b, constant) = simd.load(tile, column * TILE, TILE), table[k, column]
                    total = simd.select(x == x, term.added(total + constant, x, a, b), total)
            simd.store(out, k * stride + first, total)


@kernel
def _add_moments(
    frames: Strided, weights: Strided, centres: Floats, sums: Floats, tile: Floats
) -> None:
    """sums[p, k, d] += weights[t, k] * (frames[t, d] - centres[k, d]) ** p, where present."""
    saved = simd.flush_subnormals()
    (n_frames, n_columns), zero = frames.shape, simd.splat(0.0, TILE)
    for first in range(0, n_frames, 2 * TALL):
        count = min(2 * TALL, n_frames - first)
        for column in range(n_columns):
            copy_column(frames, column, first, count, tile, (column + 1) * 2 * TALL)
        for k in range(len(centres)):
            copy_column(weights, k, first, count, tile, 0)
            mass = zero
            for at in range(0, count, TILE):
                mass += simd.load(tile, at, TILE)
            whole = simd.lane_sum(mass)
            for column in range(n_columns if whole else 0):
                row, centre = (column + 1) * 2 * TALL, centres[k, column]
                linear = square = zero
                for at in range(0, count, TILE):
                    offset = simd.load(tile, row + at, TILE) - centre
                    weighted = simd.load(tile, at, TILE) * offset
                    linear, square = linear + weighted, square + weighted * offset
                present, first_moment = whole, simd.lane_sum(linear)
                if first_moment != first_moment:
                    mass = linear = square = zero
                    for at in range(0, count, TILE):
                        x = simd.load(tile, row + at, TILE)
                        weight = simd.select(x == x, simd.load(tile, at, TILE), 0.0)
                        offset = simd.select(x == x, x - centre, 0.0)
                        mass, linear = mass + weight, linear + weight * offset
                        square += weight * offset * offset
                    present, first_moment = simd.lane_sum(mass), simd.lane_sum(linear)
                sums[0, k, column] += present
                sums[1, k, column] += first_moment
                sums[2, k, column] += simd.lane_sum(square)
    simd.restore_subnormals(saved)


_score_for = Trusted(_score)


def score_columns(term: Term, frames: Floats, table: Floats, space: Workspace) -> Floats:
    stride = row_stride(len(frames))
    n_distributions, n_entries, _ = table.shape
    out = space.get("scores", n_distributions * stride)
    _score_for[term](term, frames, table, out, stride, space.get("tile", n_entries * TILE))
    return out


def add_moments(
    frames: Floats, weights: Floats, centres: Floats, space: Workspace, sums: Floats | None
) -> Floats:
    sums = np.zeros((3, *centres.shape)) if sums is None else sums
    _add_moments(
        frames, weights, centres, sums, space.get("tile", (frames.shape[1] + 1) * 2 * TALL)
    )
    return sums


class Columnwise(BuiltIn):
    term: ClassVar[Term]

    def tabulate(self, a: Floats, b: Any, constants: Any) -> None:
        """Set the term's parameters and constant for each distribution and column."""
        self.n_distributions, self.n_columns = a.shape
        self._table = table = np.zeros((self.n_distributions, self.n_columns + 1, 3))
        table[:, :-1, 0], table[:, :-1, 1], table[:, :-1, 2] = a, b, constants
        table[:, -1, 2] = table[:, :-1, 2].sum(axis=1)

    @property
    def cost(self) -> float:
        return self.n_columns * (2 + self.n_distributions / 4)

    def score_rows(self, frames: Floats, space: Workspace) -> Floats:
        return score_columns(self.term, frames, self._table, space)

    def add_statistics(self, frames: Floats, weights: Floats, space: Workspace, total: Any) -> Any:
        origin = np.zeros((self.n_distributions, self.n_columns))
        return add_moments(frames, weights, origin, space, total)
