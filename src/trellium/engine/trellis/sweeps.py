"""The trellis recurrence, written once for every semiring, layout and direction."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from trellium.compute import simd
from trellium.compute.arrays import Array, Floats, Ints
from trellium.compute.inlining import each, fold, inline
from trellium.compute.kernels import subroutine
from trellium.compute.semirings import Element, Semiring
from trellium.compute.simd import Index
from trellium.engine.trellis.layouts import RELAY, Arcs, Layout

# Scaled rows are brought back to 1 when they fall below FADED. A sum of at least FLOOR is exact:
# what underflowed was under 2**-1022, and rescaling has grown it by at most 1 / FLOOR.
FADED = 2.0**-128
FLOOR = 2.0**-480
# Between these steps wide mantissas drift, so that exponents need not wait for them.
SETTLE_EVERY = 8


class Scratch(NamedTuple):
    sums: Floats
    """By frame, the backward sums: P(later frames | state)."""
    after: Floats
    """By frame, the backward sums times the frame's emissions."""
    carry: Floats
    """The sums at the last frame swept, from which the next block goes on."""
    ahead: Floats
    spare: Floats
    previous: Ints
    lasts: Ints


@inline
def overlap(
    ring: Semiring, layout: Layout, arcs: Arcs, a: Floats, a_row: Index, b: Floats, b_row: Index
) -> Element:
    """Sum a[j] * b[j] over the emitting states, into every lane."""
    lanes = layout.lanes

    def product(at: Index) -> Element:
        pair = ring.load(a, a_row + at, lanes), ring.load(b, b_row + at, lanes)
        return ring.term(*pair, simd.lane_numbers(lanes) + at)

    def add(at: Index, total: Element) -> Element:
        return ring.plus(product(at), total)

    return ring.across(fold(lanes, layout.width(arcs), lanes, product(0), add))


def _change_row(
    ring: Semiring,
    rows: Floats,
    row: Index,
    size: Index,
    lanes: int,
    change: Callable[..., Element],
) -> None:
    def rewrite(at: Index) -> None:
        ring.store(rows, row + at, change(ring.load(rows, row + at, lanes)))

    each(0, size, lanes, rewrite)


@inline
def multiply_row(ring: Semiring, rows: Floats, row: Index, size: Index, factor: Element) -> None:
    _change_row(ring, rows, row, size, factor[0].lanes, lambda value: ring.times(value, factor))


@inline
def _settled(ring: Semiring, held: Element, rows: Floats, row: Index, size: Index) -> Element:
    _change_row(ring, rows, row, size, held[0].lanes, ring.settle)
    return ring.settle(held)


@inline
def _relay(
    ring: Semiring,
    layout: Layout,
    arcs: Arcs,
    weights: Floats,
    which: Index,
    direction: Index,
    rows: Floats,
    row: Index,
    sums: Array,
    sums_row: Index,
) -> None:
    """Fill in a row's silent states from its other states."""
    if not layout.silent:
        return
    count, first = arcs.relays.size >> 1, layout.visit(arcs, which, arcs.width, 0)[1]

    def fill(index: Index) -> None:
        place = arcs.relays[direction * count + index]
        total = RELAY.arrive(ring, arcs, weights, first + index, rows, row, ())
        ring.store(rows, row + place, ring.settle(total))
        if len(total) > ring.planes:
            ring.remember(sums, sums_row + place, total)

    each(0, count, 1, fill)


@inline
def _rescaled(ring: Semiring, held: Element, rows: Floats, row: Index, size: Index, by: Any) -> Any:
    factor = (simd.splat(by, held[0].lanes),) * ring.planes
    multiply_row(ring, rows, row, size, factor)
    return ring.times(held, factor) + held[ring.planes :]


@inline
def _log_of(ring: Semiring, total: Element) -> Any:
    return simd.lane(ring.log(tuple(simd.shuffle(plane, plane, [0]) for plane in total)), 0)


@subroutine
def sweep(
    ring: Semiring,
    layout: Layout,
    arcs: Arcs,
    weights: Floats,
    direction: int,
    entry: Floats,
    leave: Floats,
    emit: Floats,
    shifts: Floats,
    codes: Ints,
    bounds: Ints,
    rows: Floats,
    keep: bool,
    sums: Array,
    remember: bool,
    totals: Floats,
    scratch: Scratch,
) -> float:
    """Forward, Backward (direction 1) or Viterbi, according to `ring`, for each sequence.

        sums[t, j] = entry[j] at first, then the sum of rows[t - 1, i] * w over arcs i -> j
        rows[t, j] = sums[t, j] * emit[codes[t], j]
        totals[s] = log of the sum of rows[last, j] * leave[j]

    Return the log scale of `scratch.carry`, or NaN if underflow may have changed the result.
    """
    width, stride = layout.width(arcs), arcs.stride
    n_sequences, origin = len(bounds) - 1, bounds[0]
    which = direction * arcs.first.shape[1]
    carried, held_weights = 0.0, layout.held_weights(ring, arcs, weights, which)
    for front in range(0, n_sequences, layout.seats):
        back = min(front + layout.seats, n_sequences) if layout.seats > 1 else front + 1
        longest = 0
        for s in range(front, back):
            longest = max(longest, bounds[s + 1] - bounds[s])
            totals[s] = 0.0
        emission, row, scale = ring.zero(layout.lanes), layout.margin, 0.0
        total = ring.tagged(emission, simd.splat(0, layout.lanes))
        for step in range(longest):
            if step:
                layout.advance(ring, arcs, weights, which, rows, scratch.previous, scratch.ahead)
            for s in range(front, back):
                left = bounds[s + 1] - bounds[s] - step - 1
                if layout.seats > 1:
                    if left < 0:
                        continue
                    scale = totals[s]
                t = bounds[s] - origin + (left if direction else step)
                previous, code = row, simd.item(codes, t)
                row = layout.margin + stride * (t if keep else 2 * (s - front) + (step & 1))
                sums_row = layout.margin + stride * t
                top = simd.splat(0.0, layout.lanes)
                for turn in range(0, width, layout.lanes):
                    at, vector = layout.visit(arcs, which, turn, step)
                    if step == 0:
                        total = ring.tagged(
                            ring.load(entry, at, layout.lanes), simd.splat(0, layout.lanes)
                        )
                    else:
                        if layout.seats > 1:
                            total = layout.collect(ring, arcs, scratch.ahead, s - front, at)
                        else:
                            held = total, emission, held_weights
                            total = layout.arrive(ring, arcs, weights, vector, rows, previous, held)
                        floor = simd.load(arcs.floors, direction * width + at, layout.lanes)
                        if ring.underflows and simd.any_lane(total[0] < floor):
                            return math.nan
                    if remember:
                        ring.remember(sums, sums_row + at, total)
                    if left == 0:
                        ring.store(scratch.carry, at, total)
                        carried = scale
                    emission = ring.load(emit, code * width + at, layout.lanes)
                    value = ring.times(total, emission)
                    ring.store(rows, row + at, value)
                    top = simd.maximum(value[0], top) if turn else value[0]
                scale += simd.item(shifts, code)
                if ring.underflows and not simd.any_lane(top > FADED):
                    largest = simd.lane_max(top)
                    if largest < FLOOR:
                        return math.nan
                    total = _rescaled(ring, total, rows, row, width, 1 / largest)
                    scale += math.log(largest)
                if ring.planes > 1 and step % SETTLE_EVERY == SETTLE_EVERY - 1:
                    total = _settled(ring, total, rows, row, width)
                totals[s] = scale
                layout.fence(ring, arcs, rows, row)
                _relay(ring, layout, arcs, weights, which, direction, rows, row, sums, sums_row)
                if layout.seats > 1:
                    # Empty seats repeat the last sequence, and nobody collects their sums.
                    for seat in range(s - front, layout.seats if step == 0 else s - front + 1):
                        scratch.previous[seat] = row
                if left == 0 and direction == 0:
                    whole = overlap(ring, layout, arcs, rows, row, leave, 0)
                    if ring.underflows and simd.lane(whole[0], 0) < FLOOR:
                        return math.nan
                    totals[s] += _log_of(ring, whole)
                    scratch.lasts[s] = ring.winner(whole)
    return carried
