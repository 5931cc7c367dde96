"""One operation of a slice: its weights, its product in either direction, and its posteriors.

Every array of values lies in `work`, and is named by where it starts.
"""

import math
from collections.abc import Callable
from typing import Any

from trellium.compute import simd
from trellium.compute.arrays import Floats, Ints
from trellium.compute.inlining import each, fold, inline
from trellium.compute.kernels import kernel
from trellium.compute.semirings import Element, Probabilities, Semiring
from trellium.compute.simd import LANES, Index
from trellium.engine.factors.ordering import WIDTH
from trellium.engine.factors.program import (
    COUNT,
    LANE_OFFSETS,
    LINKS,
    N_LANES,
    N_LINKS,
    N_TILES,
    N_WEIGHTS,
    ROWS,
    TILES,
    WEIGHTS,
)


def _either(condition: Any, yes: Callable[[], object], no: Callable[[], object]) -> None:
    taken = simd.as_int64(condition)
    each(0, taken, 1, lambda _: yes())
    each(taken, 1, 1, lambda _: no())


def summand(ring: Semiring, value: Element) -> Element:
    """A term of a sum whose winner nobody asks for."""
    return ring.tagged(value, simd.lane_numbers(value[0].lanes))


def spread(ring: Semiring, work: Any, at: Index, lanes: int) -> Element:
    return ring.read(work, at, lambda place: simd.splat(work[place], lanes))


class _Tile:
    """Inline code for `width` lanes of one tile. Side 0 is before the operation, and 1 after."""

    def __init__(
        self, ring: Semiring, row: Any, table: Any, work: Any, width: int, tile: Any, lane: Any
    ) -> None:
        self.ring, self.row, self.table, self.work = ring, row, table, work
        self.width, self.lane, self.entry = width, lane, row[TILES] + 3 * tile
        self.weights = row[WEIGHTS] + table[self.entry + 2]

    def rows(self, side: Index, start: Index, scratch: Index) -> "_Rows":
        return _Rows(self, side, start + self.table[self.entry + side], scratch)

    def multiply(self, side: Any, given: "_Rows", result: "_Rows") -> None:
        ring, row, work, width = self.ring, self.row, self.work, self.width
        across = row[COUNT + 1] - 1
        given_step, result_step = 1 + across * (1 - side), 1 + across * side

        def ask_ahead(at: Index) -> None:
            # A tile walks more rows at once than the processor follows by itself.
            for line in range(2 * width, 3 * width, LANES):
                simd.prefetch(work, at + line)

        def block(first: Index, count: int) -> None:
            def add(k: Index, totals: tuple[Element, ...]) -> tuple[Element, ...]:
                value = ring.load(work, given[k], width)
                ask_ahead(given[k])
                at = self.weights + k * given_step + first * result_step
                weights = [spread(ring, work, at + n * result_step, width) for n in range(count)]
                terms = [summand(ring, ring.times(value, weight)) for weight in weights]
                return tuple(map(ring.plus, totals, terms))

            zeros = (summand(ring, ring.zero(width)),) * count
            for n, total in enumerate(fold(0, given.count, 1, zeros, add)):
                ring.store(work, result[first + n], ring.settle(total))
                ask_ahead(result[first + n])

        together = 4 if simd.REGISTER_BYTES == 64 and ring.planes == 1 else 2
        whole = result.count & -together
        each(0, whole, together, lambda first: block(first, together))
        each(whole, result.count, 1, lambda first: block(first, 1))

    def add_posteriors(self, before: "_Rows", after: "_Rows", posteriors: Any) -> None:
        ring: Any = self.ring
        row, work, width = self.row, self.work, self.width
        # The last vector is filled up with repeats of a lane, which must not count again.
        real = simd.lane_numbers(width) < row[N_LANES] - self.lane

        def of_row(s: Index) -> None:
            pairs = zip(ring.load(work, before[s], width), ring.zero(width), strict=True)
            forward = tuple(simd.select(real, plane, zero) for plane, zero in pairs)

            def of_weight(n: Index) -> None:
                at = self.weights + s * row[COUNT + 1] + n
                both = ring.times(forward, ring.load(work, after[n], width))
                share = simd.lane_sum(ring.plain(ring.times(both, spread(ring, work, at, width))))
                simd.store(posteriors, at, simd.load(posteriors, at, 1) + share)

            each(0, row[COUNT + 1], 1, of_weight)

        each(0, row[COUNT], 1, of_row)


class _Rows:
    """One side of a tile, as whole vectors: in place if its lanes are adjacent, else in scratch."""

    def __init__(self, tile: _Tile, side: Index, base: Index, scratch: Index) -> None:
        row, table = tile.row, tile.table
        self._tile, self._base, self._own, self.count = (
            tile,
            base,
            row[ROWS + side],
            row[COUNT + side],
        )
        self._lanes = row[LANE_OFFSETS + side] + tile.lane
        run = simd.lane_numbers(tile.width) + table[self._lanes]
        apart = simd.any_lane(simd.load(table, self._lanes, tile.width) != run)
        self._n_copied = simd.select(apart, self.count, 0)
        self._start = simd.select(apart, scratch, base + table[self._lanes])
        self._list = simd.select(apart, 0, self._own)

    def __getitem__(self, k: Index) -> Index:
        return self._start + self._tile.table[self._list + k]

    def gather(self) -> "_Rows":
        ring, work, table, width = (
            self._tile.ring,
            self._tile.work,
            self._tile.table,
            self._tile.width,
        )

        def copy(k: Index) -> None:
            at = self._base + table[self._own + k]
            value = ring.read(work, at, lambda to: simd.gather(work, to, table, self._lanes, width))
            ring.store(work, self[k], value)

        if width > 1:
            each(0, self._n_copied, 1, copy)
        return self

    def scatter(self) -> None:
        ring, work, table, width = (
            self._tile.ring,
            self._tile.work,
            self._tile.table,
            self._tile.width,
        )

        def copy(k: Index) -> None:
            source, at = self[k], self._base + table[self._own + k]
            for lane in range(width):
                ring.store(work, at + table[self._lanes + lane], ring.load(work, source + lane, 1))

        if width > 1:
            each(0, self._n_copied, 1, copy)


def _each_tile(ring: Semiring, row: Any, table: Any, work: Any, turn: Index, job: Any) -> None:
    def run(width: int) -> None:
        def of_tile(tile: Index) -> None:
            def of_lanes(lane: Index) -> None:
                job(_Tile(ring, row, table, work, width, tile, lane))

            each(0, row[N_LANES], width, of_lanes)

        each(row[N_TILES] * turn, row[N_TILES] * (turn + 1), 1, of_tile)

    _either(row[N_LANES] > 1, lambda: run(WIDTH), lambda: run(1))


@inline
def _contract(
    ring: Semiring,
    row: Any,
    table: Any,
    work: Any,
    turn: Any,
    side: Any,
    source: Any,
    target: Any,
    spare: Any,
) -> None:
    def job(tile: _Tile) -> None:
        result = tile.rows(1 - side, target, spare + row[COUNT + side] * WIDTH)
        tile.multiply(side, tile.rows(side, source, spare).gather(), result)
        result.scatter()

    _each_tile(ring, row, table, work, turn, job)


@inline
def _pair_up(
    ring: Semiring, row: Any, table: Any, work: Any, before: Any, after: Any, spare: Any, out: Any
) -> None:
    def job(tile: _Tile) -> None:
        backward = tile.rows(1, after, spare + row[COUNT] * WIDTH).gather()
        tile.add_posteriors(tile.rows(0, before, spare).gather(), backward, out)

    _each_tile(ring, row, table, work, 0, job)


@kernel
def contract(
    ring: Semiring,
    row: Ints,
    table: Ints,
    work: Floats,
    turn: int,
    side: int,
    source: int,
    target: int,
    spare: int,
) -> None:
    """Do one round of an operation: forward from side 0, or backward from side 1."""
    _contract(ring, row, table, work, turn, side, source, target, spare)


@kernel
def weigh(
    ring: Semiring, row: Ints, table: Ints, work: Floats, values: Floats, offsets: Ints
) -> tuple[float, float]:
    """Set the weights to the product of the operation's factors at one step, over its largest.

    Return the log of that largest, and how far below it the least that is not zero lies.
    """
    highest, lowest = simd.splat(-math.inf, LANES), simd.splat(math.inf, LANES)
    for at in range(0, row[N_WEIGHTS], LANES):
        logs = simd.splat(0.0, LANES)
        for link in range(row[LINKS], row[LINKS] + 2 * row[N_LINKS], 2):
            logs += simd.gather(values, offsets[table[link]], table, table[link + 1] + at, LANES)
        highest = simd.maximum(logs, highest)
        lowest = simd.minimum(simd.select(logs > -math.inf, logs, math.inf), lowest)
        simd.store(work, row[WEIGHTS] + at, logs)
    shift = simd.lane_max(highest)
    shift = shift if shift > -math.inf else 0.0
    for at in range(row[WEIGHTS], row[WEIGHTS] + row[N_WEIGHTS], LANES):
        ring.store(work, at, ring.exp(simd.load(work, at, LANES) - shift))
    return shift, shift - simd.lane_min(lowest)


@kernel
def add_shares(
    ring: Probabilities,
    row: Ints,
    table: Ints,
    work: Floats,
    before: int,
    after: int,
    spare: int,
    offsets: Ints,
    wanted: Ints,
    posteriors: Floats,
    shares: Floats,
) -> None:
    """Given forward values `before` and backward values `after`, credit the wanted factors."""
    links, needed = range(row[LINKS], row[LINKS] + 2 * row[N_LINKS], 2), 0
    for link in links:
        needed |= wanted[table[link]]
    if not needed:
        return
    own = posteriors[row[WEIGHTS] : row[WEIGHTS] + row[N_WEIGHTS]]
    for at in range(len(own)):
        own[at] = 0.0
    _pair_up(ring, row, table, work, before, after, spare, posteriors)
    for link in links:
        if wanted[table[link]]:
            base, places = offsets[table[link]], table[link + 1]
            for at in range(len(own)):
                shares[base + simd.item(table, places + at)] += own[at]
