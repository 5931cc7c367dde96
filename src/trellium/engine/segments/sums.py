"""The dense Forward-Backward kernel. It works on spans: stretches whose rows fit in cache."""

from typing import NamedTuple

from trellium.compute import simd
from trellium.compute.arrays import Floats, Ints
from trellium.compute.kernels import kernel
from trellium.compute.semirings import Probabilities
from trellium.compute.simd import LANES
from trellium.engine.segments.chain import Weights
from trellium.engine.segments.steps import (
    Room,
    advance,
    arrange,
    log_of,
    mark,
    rescale,
    resume,
    retreat,
    weigh,
    write_shares,
)

CHECKPOINT, TOTAL, FILTER, SMOOTH = range(4)
"""What a call does. The first only prepares for the last."""
FIRST_ROW, LAST_ROW, BACKWARD_ROW, FREE_ROWS = range(4)
"""Places among the checkpoints."""
FLOOR = 1e-280
"""Underflow loses under 1e-307 a step, which is nothing to a value that is at least this."""
_RESCALE_MASK = 7


class Spans(NamedTuple):
    edges: Ints
    """Span s is the frames from edges[s] to edges[s + 1], all of one sequence."""
    slots: Ints
    """The checkpoint that each starts from, and FIRST_ROW once more at the end."""
    logs: Floats
    """Each one's part of the log-likelihood."""


@kernel
def sum_spans(
    ring: Probabilities,
    stage: int,
    chain: Weights,
    spans: Spans,
    front: int,
    back: int,
    scores: Floats,
    stride: int,
    origin: int,
    tying: Ints,
    marks: Floats,
    room: Room,
    out: Floats,
    counts: Floats,
) -> int:
    """Work on spans `front` to `back`, from the back if smoothing. Return how many were done.

    It stops before a span in which `ring` underflows, and leaves no trace of that one.
    `scores` and `out` begin at frame `origin`.
    """
    saved = simd.flush_subnormals()
    n_cells, size = chain.n_cells, chain.n_cells + 3 * chain.width
    step = size if stage >= FILTER else 0
    for done in range(back - front):
        s = back - 1 - done if stage == SMOOTH else front + done
        first, n_frames = spans.edges[s] - origin, spans.edges[s + 1] - spans.edges[s]
        closes = spans.slots[s + 1] == FIRST_ROW
        if closes and stage == CHECKPOINT:
            continue
        total = arrange(ring, scores, stride, first, tying, n_frames, room)
        resume(ring, marks, spans.slots[s] * size, size, room.rows)
        lowest = simd.splat(1.0, LANES)
        for t in range(n_frames - 1 if closes else n_frames):
            lowest = advance(ring, chain, room, t, t * step, (t + 1) * step, lowest)
            if t & _RESCALE_MASK == _RESCALE_MASK or t == n_frames - 1:
                if simd.any_lane(lowest < FLOOR):
                    break
                total += log_of(ring, rescale(ring, room.rows, (t + 1) * step, n_cells, size))
        exact = not simd.any_lane(lowest < FLOOR)
        if exact and (closes or stage >= FILTER):
            end = LAST_ROW if closes or stage == FILTER else BACKWARD_ROW
            resume(ring, marks, end * size, n_cells, room.ahead)
            for at in range(0, len(counts), LANES):
                simd.store(room.counts, at, simd.splat(0.0, LANES))
            for t in range(n_frames - 1, -1 if stage >= FILTER else n_frames - 2, -1):
                weight = weigh(ring, chain, room, t, t * step)
                if ring.underflows and not simd.lane(weight[0], 0) >= FLOOR:
                    exact = False
                    break
                if closes and t == n_frames - 1:
                    total += log_of(ring, weight)
                factor = ring.inverse(weight)
                if stage >= FILTER:
                    write_shares(ring, chain, room, factor, out, (first + t) * chain.n_states)
                if stage == SMOOTH:
                    retreat(ring, chain, room, t, t * step, factor)
                    if t & _RESCALE_MASK == 0:
                        rescale(ring, room.ahead, 0, n_cells, n_cells)
        if not exact:
            simd.restore_subnormals(saved)
            return done
        spans.logs[s] = total
        if stage == SMOOTH:
            mark(ring, room.ahead, 0, n_cells, marks, BACKWARD_ROW * size)
            for at in range(0, len(counts), LANES):
                simd.store(
                    counts, at, simd.load(counts, at, LANES) + simd.load(room.counts, at, LANES)
                )
        elif not closes:
            mark(ring, room.rows, n_frames * step, size, marks, spans.slots[s + 1] * size)
    simd.restore_subnormals(saved)
    return back - front
