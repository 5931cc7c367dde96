"""The trellis kernels. Each works on one block: a few whole sequences, or part of a long one.

A block is one call, since on a short sequence calls cost more than arithmetic.
"""

import math

import numpy as np

from trellium.compute import simd
from trellium.compute.arrays import Array, Floats, Ints
from trellium.compute.kernels import kernel
from trellium.compute.semirings import Probabilities, Semiring
from trellium.engine.trellis.arranging import arrange_scores
from trellium.engine.trellis.counting import combine, count_arcs
from trellium.engine.trellis.layouts import Arcs, Layout
from trellium.engine.trellis.stages import BACKWARD, CLOSES, COUNT, FILTER, FORWARD, KEEP
from trellium.engine.trellis.sweeps import Scratch, sweep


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
    arrange_scores(ring, layout, arcs, scores, stride, tying, n_frames, emit, shifts)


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
        arrange_scores(
            ring, layout, arcs, scores, score_stride, tying, bounds[-1] - bounds[0], emit, shifts
        )
    total = carried = 0.0
    for direction in range(0 if stages & FORWARD else 1, 2 if stages & BACKWARD else 1):
        if direction:
            start, rows, keep, record = leave, scratch.after, counting, scratch.spare
        else:
            start, rows, keep, record = entry, before, stages & KEEP != 0, totals
        carried = sweep(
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
        combine(ring, layout, arcs, bounds, before, sums, stride, margin, out, out_stride, counting)
    if counting:
        count_arcs(ring, layout, arcs, weights, stages, bounds, before, scratch.after, out, counts)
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
        arrange_scores(ring, layout, arcs, scores, score_stride, tying, n_frames, emit, shifts)
    if stages & FORWARD:
        carried = sweep(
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
                state = layout.follow(pointers, row, state)
                while layout.silent and state >= arcs.width:
                    state = simd.item(pointers, row - arcs.stride + state)
                path[np.uint64(t - 1)] = state
    return total, carried
