"""From forward and backward rows to posteriors and expected counts."""

from typing import Any

from trellium.compute import simd
from trellium.compute.arrays import Floats, Ints
from trellium.compute.inlining import each, inline
from trellium.compute.kernels import subroutine
from trellium.compute.semirings import Probabilities
from trellium.compute.simd import Index
from trellium.engine.trellis.layouts import RELAY, Arcs, Layout
from trellium.engine.trellis.stages import CLOSES, OPENS
from trellium.engine.trellis.sweeps import multiply_row, overlap

COUNT_TILE = 48  # frames whose rows stay in cache while every arc is counted


@subroutine
def combine(
    ring: Probabilities,
    layout: Layout,
    arcs: Arcs,
    bounds: Ints,
    before: Floats,
    sums: Floats,
    sums_stride: int,
    sums_margin: int,
    out: Floats,
    out_stride: int,
    counting: bool,
) -> None:
    """out[t] = before[t] * sums[t], normalised.

    For counting, `before` is divided by the same totals, and zeroed where no arc follows.
    """
    width, lanes = layout.width(arcs), layout.lanes
    end = (bounds[-1] - bounds[0]) * out_stride
    for s in range(len(bounds) - 1):
        stop = bounds[s + 1] - bounds[0]
        for t in range(bounds[s] - bounds[0], stop):
            row, sums_row = layout.margin + t * arcs.stride, sums_margin + t * sums_stride
            factor = ring.inverse(overlap(ring, layout, arcs, before, row, sums, sums_row))
            for at in range(0, width, layout.lanes):
                share = ring.times(ring.load(before, row + at, layout.lanes), factor)
                value = ring.plain(ring.times(share, ring.load(sums, sums_row + at, layout.lanes)))
                # Padding spills into the next frame, which overwrites it; the last has no next.
                place = t * out_stride + at
                if place + lanes <= end:
                    simd.store(out, place, value)
                else:
                    for lane in range(end - place):
                        out[place + lane] = simd.lane(value, lane)
            if counting:
                if t == stop - 1:
                    factor = ring.zero(layout.lanes)
                multiply_row(ring, before, row, width + arcs.relays.shape[1], factor)


@inline
def _count_relays(
    ring: Probabilities,
    layout: Layout,
    arcs: Arcs,
    weights: Floats,
    which: Index,
    before: Floats,
    after: Floats,
    rows: tuple[Index, Index],
    counts: Floats,
) -> None:
    def count(index: Index) -> None:
        place = arcs.relays[index]
        RELAY.count(ring, arcs, weights, which + index, before, after, place, rows, counts)

    if layout.silent:
        each(0, arcs.relays.size >> 1, 1, count)


@inline
def _add_row(
    layout: Layout, counts: Floats, at: Index, out: Floats, place: Index, times: Any
) -> None:
    gained = simd.load(out, place, layout.lanes) * times
    simd.store(counts, at, simd.load(counts, at, layout.lanes) + gained)


@subroutine
def count_arcs(
    ring: Probabilities,
    layout: Layout,
    arcs: Arcs,
    weights: Floats,
    stages: int,
    bounds: Ints,
    before: Floats,
    after: Floats,
    out: Floats,
    counts: Floats,
) -> None:
    """Add expected uses to `counts`: of each forward slot, then of starts, then of ends."""
    width, stride = layout.width(arcs), arcs.stride
    last_row = layout.margin + (bounds[-1] - bounds[0] - 1) * stride
    for first_row in range(layout.margin, last_row, COUNT_TILE * stride):
        rows, vector = (first_row, min(first_row + COUNT_TILE * stride, last_row)), 0
        for at in range(0, width, layout.lanes):
            layout.counter.count(ring, arcs, weights, vector, before, after, at, rows, counts)
            vector += 1
        _count_relays(ring, layout, arcs, weights, vector, before, after, rows, counts)
    starts = len(counts) - 2 * width
    opens, closes = (stages & OPENS) / OPENS, (stages & CLOSES) / CLOSES
    for s in range(len(bounds) - 1):
        first, last = bounds[s] - bounds[0], bounds[s + 1] - bounds[0] - 1
        for at in range(0, width, layout.lanes):
            _add_row(layout, counts, starts + at, out, first * stride + at, opens)
            _add_row(layout, counts, starts + width + at, out, last * stride + at, closes)
