"""The trellis kernels. Each works on one block: a few whole sequences, or a part of a long one."""

import math
from typing import Any, NamedTuple

from trellium.compute import simd
from trellium.compute.arrays import Array, Floats, Ints
from trellium.compute.inlining import fold, inline
from trellium.compute.kernels import kernel, subroutine
from trellium.compute.semirings import Element, Probabilities, Semiring
from trellium.compute.simd import LANES, Index, Vector
from trellium.engine.trellis.layouts import RELAY, Arcs, Layout

# What a call does, as bits.
FORWARD = 1
KEEP = 2  # keep every forward row, not only the last two
BACKWARD = 4
FILTER = 8
COUNT = 16
OPENS = 32  # the block begins its sequences, so first frames count as starts
CLOSES = 64

# Scaled rows are brought back to 1 when they fall below FADED. A sum of at least FLOOR is exact:
# what underflowed was under 2**-1022, and rescaling has grown it by at most 1 / FLOOR.
FADED = 2.0**-128
FLOOR = 2.0**-480
COUNT_TILE = 48  # frames whose rows stay in cache while every arc is counted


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
def _write_lanes(
    ring: Semiring,
    layout: Layout,
    scores: Floats,
    tying: Ints,
    source: tuple[Index, Index, Index],
    shift: Vector,
    emit: Floats,
    width: Index,
) -> None:
    """Turn LANES frames of one vector of states from rows by state to rows by frame."""
    stride, frame, at = source
    by_state = [
        ring.exp(simd.load(scores, tying[at + lane] * stride + frame, LANES) - shift)
        for lane in range(layout.lanes)
    ]
    by_frame = zip(*map(simd.interleave, zip(*by_state, strict=True)), strict=True)
    for index, value in enumerate(by_frame):
        ring.store(emit, (frame + index * (LANES // layout.lanes)) * width + at, value)


@inline
def _best_scores(
    scores: Floats, tying: Ints, n_states: Index, stride: Index, frame: Index
) -> Vector:
    def better(state: Index, best: Vector) -> Vector:
        return simd.maximum(simd.load(scores, tying[state] * stride + frame, LANES), best)

    return fold(0, n_states, 1, simd.splat(-math.inf, LANES), better)


@subroutine
def _arrange(
    ring: Semiring,
    layout: Layout,
    arcs: Arcs,
    scores: Floats,
    stride: int,
    tying: Ints,
    n_frames: int,
    emit: Floats,
    shifts: Floats,
) -> None:
    """emit[t, j] = exp(scores[tying[j], t] - shifts[t]), in `ring`."""
    width = layout.width(arcs)
    for frame in range(0, n_frames, LANES):
        shift = ring.shift(_best_scores(scores, tying, arcs.n_states, stride, frame))
        simd.store(shifts, frame, shift)
        for at in range(0, width, layout.lanes):
            _write_lanes(ring, layout, scores, tying, (stride, frame, at), shift, emit, width)


@inline
def _overlap(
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


@inline
def _multiply_row(ring: Semiring, rows: Floats, row: Index, size: Index, factor: Element) -> None:
    lanes = factor[0].lanes

    def multiply(at: Index, same: Element) -> Element:
        ring.store(rows, row + at, ring.times(ring.load(rows, row + at, lanes), factor))
        return same

    fold(0, size, lanes, factor, multiply)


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
    count = arcs.relays.size >> 1

    def fill(index: Index, unused: Element) -> Element:
        place = arcs.relays[direction * count + index]
        total = RELAY.arrive(ring, arcs, weights, which + index, rows, row, unused)
        ring.store(rows, row + place, ring.settle(total))
        if len(total) > ring.planes:
            ring.remember(sums, sums_row + place, total)
        return unused

    fold(0, count, 1, ring.zero(1), fill)


@inline
def _rescaled(ring: Semiring, held: Element, rows: Floats, row: Index, size: Index, by: Any) -> Any:
    factor = (simd.splat(by, held[0].lanes),) * ring.planes
    _multiply_row(ring, rows, row, size, factor)
    return ring.times(held, factor)


@inline
def _log_of(ring: Semiring, total: Element) -> Any:
    return simd.lane(ring.log(tuple(simd.shuffle(plane, plane, [0]) for plane in total)), 0)


@subroutine
def _sweep(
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

        sums[t, j] = entry[j] at the first frame, else the sum of rows[t - 1, i] * w over arcs i -> j
        rows[t, j] = sums[t, j] * emit[codes[t], j]
        totals[s] = log of the sum of rows[last, j] * leave[j]

    Return the log scale of `scratch.carry`, or NaN if underflow may have changed the result.
    """
    width, stride = layout.width(arcs), arcs.stride
    n_sequences, origin = len(bounds) - 1, bounds[0]
    which = direction * arcs.first.shape[1]
    carried = 0.0
    for front in range(0, n_sequences, layout.seats):
        back = min(front + layout.seats, n_sequences) if layout.seats > 1 else front + 1
        longest = 0
        for s in range(front, back):
            longest = max(longest, bounds[s + 1] - bounds[s])
            totals[s] = 0.0
        held, row = ring.zero(layout.lanes), layout.margin
        for step in range(longest):
            if step:
                layout.advance(ring, arcs, weights, which, rows, scratch.previous, scratch.ahead)
            for s in range(front, back):
                left = bounds[s + 1] - bounds[s] - step - 1
                if layout.seats > 1 and left < 0:
                    continue
                t = bounds[s] - origin + (left if direction else step)
                previous, code = row, simd.item(codes, t)
                row = layout.margin + stride * (t if keep else 2 * (s - front) + (step & 1))
                sums_row = layout.margin + stride * t
                top, vector = simd.splat(0.0, layout.lanes), which
                for at in range(0, width, layout.lanes):
                    if step == 0:
                        total = ring.tagged(
                            ring.load(entry, at, layout.lanes), simd.splat(0, layout.lanes)
                        )
                    else:
                        if layout.seats > 1:
                            total = layout.collect(ring, arcs, scratch.ahead, s - front, at)
                        else:
                            total = layout.arrive(ring, arcs, weights, vector, rows, previous, held)
                        floor = simd.load(arcs.floors, direction * width + at, layout.lanes)
                        if ring.underflows and simd.any_lane(total[0] < floor):
                            return math.nan
                    if remember:
                        ring.remember(sums, sums_row + at, total)
                    if left == 0:
                        ring.store(scratch.carry, at, total)
                        carried = totals[s]
                    held = ring.settle(
                        ring.times(total, ring.load(emit, code * width + at, layout.lanes))
                    )
                    ring.store(rows, row + at, held)
                    top = simd.maximum(held[0], top) if at else held[0]
                    vector += 1
                totals[s] += simd.item(shifts, code)
                if ring.underflows and not simd.any_lane(top > FADED):
                    largest = simd.lane_max(top)
                    if largest < FLOOR:
                        return math.nan
                    held = _rescaled(ring, held, rows, row, width, 1 / largest)
                    totals[s] += math.log(largest)
                layout.fence(ring, arcs, rows, row)
                _relay(ring, layout, arcs, weights, vector, direction, rows, row, sums, sums_row)
                if layout.seats > 1:
                    # Empty seats repeat the last sequence, and nobody collects their sums.
                    for seat in range(s - front, layout.seats if step == 0 else s - front + 1):
                        scratch.previous[seat] = row
                if left == 0 and direction == 0:
                    whole = _overlap(ring, layout, arcs, rows, row, leave, 0)
                    if ring.underflows and simd.lane(whole[0], 0) < FLOOR:
                        return math.nan
                    totals[s] += _log_of(ring, whole)
                    scratch.lasts[s] = ring.winner(whole)
    return carried


@subroutine
def _combine(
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
            factor = ring.inverse(_overlap(ring, layout, arcs, before, row, sums, sums_row))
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
                _multiply_row(ring, before, row, width + arcs.relays.shape[1], factor)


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
    def count(index: Index, unused: Vector) -> Vector:
        place = arcs.relays[index]
        RELAY.count(ring, arcs, weights, which + index, before, after, place, rows, counts)
        return unused

    if layout.silent:
        fold(0, arcs.relays.size >> 1, 1, simd.splat(0.0, 1), count)


@inline
def _add_row(
    layout: Layout, counts: Floats, at: Index, out: Floats, place: Index, times: Any
) -> None:
    gained = simd.load(out, place, layout.lanes) * times
    simd.store(counts, at, simd.load(counts, at, layout.lanes) + gained)


@subroutine
def _count(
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


@kernel
def arrange(
    ring: Semiring,
    layout: Layout,
    arcs: Arcs,
    scores: Floats,
    stride: int,
    tying: Ints,
    n_frames: int,
    emit: Floats,
    shifts: Floats,
) -> None:
    _arrange(ring, layout, arcs, scores, stride, tying, n_frames, emit, shifts)


@kernel
def sum_block(
    ring: Probabilities,
    layout: Layout,
    stages: int,
    arcs: Arcs,
    weights: Floats,
    entry: Floats,
    leave: Floats,
    scores: Floats,
    score_stride: int,
    tying: Ints,
    emit: Floats,
    shifts: Floats,
    codes: Ints,
    bounds: Ints,
    before: Floats,
    totals: Floats,
    scratch: Scratch,
    out: Floats,
    out_stride: int,
    counts: Floats,
) -> tuple[float, float]:
    """Run `stages` of Forward-Backward in one call. A `score_stride` of 0 means `emit` is ready.

    Return the block's log-likelihood, or NaN if `ring` underflowed, and the carry's log scale.
    """
    saved = simd.flush_subnormals()
    n_sequences, counting = len(bounds) - 1, stages & COUNT != 0
    if score_stride:
        _arrange(
            ring, layout, arcs, scores, score_stride, tying, bounds[-1] - bounds[0], emit, shifts
        )
    total = carried = 0.0
    for direction in range(0 if stages & FORWARD else 1, 2 if stages & BACKWARD else 1):
        if direction:
            start, rows, keep, record = leave, scratch.after, counting, scratch.spare
        else:
            start, rows, keep, record = entry, before, stages & KEEP != 0, totals
        carried = _sweep(
            ring, layout, arcs, weights, direction, start, leave, emit, shifts, codes, bounds,
            rows, keep, scratch.sums, direction == 1, record, scratch,
        )  # fmt: skip
        if direction == 0:
            for s in range(n_sequences):
                total += totals[s]
        if not math.isfinite(total + carried):
            simd.restore_subnormals(saved)
            return total + carried * 0, carried
    if stages & (BACKWARD | FILTER):
        if stages & BACKWARD:
            sums, stride, margin = scratch.sums, arcs.stride, layout.margin
        else:
            sums, stride, margin = leave, 0, 0
        _combine(
            ring, layout, arcs, bounds, before, sums, stride, margin, out, out_stride, counting
        )
    if counting:
        _count(ring, layout, arcs, weights, stages, bounds, before, scratch.after, out, counts)
    simd.restore_subnormals(saved)
    return total, carried


@kernel
def best_block(
    ring: Semiring,
    layout: Layout,
    stages: int,
    arcs: Arcs,
    weights: Floats,
    entry: Floats,
    leave: Floats,
    scores: Floats,
    score_stride: int,
    tying: Ints,
    emit: Floats,
    shifts: Floats,
    codes: Ints,
    bounds: Ints,
    rows: Floats,
    totals: Floats,
    scratch: Scratch,
    pointers: Array,
    path: Ints,
) -> tuple[float, float]:
    """Run `stages` of Viterbi. Without CLOSES, the way back begins at the state in `path[-1]`."""
    n_frames, total, carried = bounds[-1] - bounds[0], 0.0, 0.0
    if score_stride:
        _arrange(ring, layout, arcs, scores, score_stride, tying, n_frames, emit, shifts)
    if stages & FORWARD:
        carried = _sweep(
            ring, layout, arcs, weights, 0, entry, leave, emit, shifts, codes, bounds,
            rows, stages & KEEP != 0, pointers, True, totals, scratch,
        )  # fmt: skip
        for s in range(len(bounds) - 1):
            total += totals[s]
    if stages & BACKWARD and total > -math.inf:
        for s in range(len(bounds) - 1):
            first, last = bounds[s] - bounds[0], bounds[s + 1] - bounds[0] - 1
            state = path[last] = scratch.lasts[s] if stages & CLOSES else path[last]
            for t in range(last, first, -1):
                row = layout.margin + t * arcs.stride
                state = simd.item(pointers, row + state)
                while layout.silent and state >= arcs.width:
                    state = simd.item(pointers, row - arcs.stride + state)
                path[t - 1] = state
    return total, carried
