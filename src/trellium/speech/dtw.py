"""Dynamic time warping of sequences against many templates, one template per vector lane."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trellium import parallel
from trellium.compute import simd
from trellium.compute.arrays import Floats, Ints, aligned, read_only
from trellium.compute.inlining import fold, inline
from trellium.compute.kernels import kernel
from trellium.compute.simd import TILE
from trellium.errors import DataError

_LANES = TILE // 2
_ROWS = 4  # query frames per pass: each template value is loaded once for all of them
_CELLS_PER_TASK = 1 << 22


class _Group(NamedTuple):
    members: Ints
    lengths: Ints
    frames: Floats  # (longest, features, lanes)


class TemplateBank:
    """Sequences of shape (frames, features), laid out for matching."""

    def __init__(self, templates: Sequence[ArrayLike]) -> None:
        if not len(templates):
            raise DataError("there are no templates to match against")
        arrays = _checked(templates, "template", None)
        self.width: int = arrays[0].shape[1]
        self.lengths = read_only(np.array([len(array) for array in arrays]))
        # Templates of like length share a group, so few lanes idle.
        order = self.lengths.argsort(kind="stable")
        self._groups = [
            self._group(order[at : at + _LANES], arrays) for at in range(0, len(order), _LANES)
        ]

    def __len__(self) -> int:
        return len(self.lengths)

    def distances(self, queries: Sequence[ArrayLike], *, diagonal_weight: float = 2.0) -> Floats:
        """Return the cost of the cheapest alignment of each query (row) to each template.

        A step costs the Euclidean distance between the frames that it pairs, and a step forward
        in both costs `diagonal_weight` times that. At 2, the weights of any alignment sum to the
        two lengths (Sakoe and Chiba's symmetric form), so dividing by that gives a mean.
        """
        arrays = _checked(queries, "query", self.width)
        result = np.empty((len(arrays), len(self)))
        if not arrays:
            return result
        frames = np.concatenate([*arrays, np.zeros((_ROWS, self.width))])
        bounds = np.cumsum([0, *map(len, arrays)])

        def match(groups: Sequence[_Group]) -> None:
            for members, lengths, tiles in groups:
                parallel.check_cancelled()
                row, costs = aligned(len(tiles) * _LANES), np.empty((len(arrays), len(members)))
                _warp(frames, bounds, tiles, lengths, float(diagonal_weight), row, costs)
                result[:, members] = costs

        tasks = min(len(self._groups), 1 + len(frames) * self.lengths.sum() // _CELLS_PER_TASK)
        parallel.for_each(match, [self._groups[first::tasks] for first in range(tasks)])
        return result

    def _group(self, members: Ints, arrays: Sequence[Floats]) -> _Group:
        lengths = self.lengths[members]
        frames = aligned(lengths.max() * self.width * _LANES).reshape(-1, self.width, _LANES)
        frames.fill(0)
        for lane, member in enumerate(members):
            frames[: lengths[lane], :, lane] = arrays[member]
        return _Group(members, lengths, frames)


def _checked(sequences: Sequence[ArrayLike], role: str, width: int | None) -> list[Floats]:
    arrays = [np.ascontiguousarray(sequence, np.float64) for sequence in sequences]
    for index, array in enumerate(arrays):
        width = width or array.shape[-1]
        if array.shape[1:] != (width,) or not array.size or not np.isfinite(array).all():
            raise DataError(
                f"{role} {index} has shape {array.shape}, expected at least one row of "
                f"{width} finite numbers"
            )
    return arrays


@kernel
def _warp(
    queries: Floats,
    bounds: Ints,
    tiles: Floats,
    lengths: Ints,
    weight: float,
    row: Floats,
    costs: Floats,
) -> None:
    """Fill costs[q, lane] for the query in rows bounds[q]:bounds[q + 1].

    D[i, j] = min(D[i - 1, j] + d, D[i, j - 1] + d, D[i - 1, j - 1] + weight * d), where d is the
    distance from query frame i to template frame j. `row` holds the latest row of D.
    """
    for query in range(len(costs)):
        for at in range(len(row)):
            row[at] = np.inf
        corner, stop = 0.0, bounds[query + 1]
        for first in range(bounds[query], stop, _ROWS):
            _advance(queries, first, stop, tiles, tiles.shape[1], weight, corner, row)
            corner = np.inf
        for lane in range(len(lengths)):
            costs[query, lane] = row[(lengths[lane] - 1) * _LANES + lane]


@inline
def _advance(
    queries: Any, first: Any, stop: Any, tiles: Any, width: Any, weight: Any, corner: Any, row: Any
) -> None:
    """Move `row` down by `_ROWS` query frames, or as far as `stop`."""

    def column(at: Any, left: tuple[Any, ...]) -> tuple[Any, ...]:
        def add_feature(feature: Any, sums: tuple[Any, ...]) -> tuple[Any, ...]:
            values = simd.load(tiles, at * width + feature * _LANES, _LANES)
            gaps = [values - queries[(first + i) * width + feature] for i in range(_ROWS)]
            return tuple(total + gap * gap for total, gap in zip(sums, gaps, strict=True))

        squares = fold(0, width, 1, (simd.splat(0.0, _LANES),) * _ROWS, add_feature)
        cells = [simd.load(row, at, _LANES)]
        for i, distance in enumerate(map(simd.square_root, squares)):
            straight = simd.minimum(cells[i], left[i + 1]) + distance
            cell = simd.minimum(straight, left[i] + weight * distance)
            cells.append(simd.select(first + i < stop, cell, cells[i]))
        simd.store(row, at, cells[-1])
        return tuple(cells)

    edge = (simd.splat(corner, _LANES), *[simd.splat(np.inf, _LANES)] * _ROWS)
    fold(0, row.size, _LANES, edge, column)
