"""From log scores by distribution to a semiring's emissions by frame."""

import math

from trellium.compute import simd
from trellium.compute.arrays import Floats, Ints
from trellium.compute.inlining import fold, inline
from trellium.compute.kernels import subroutine
from trellium.compute.semirings import Element, Semiring
from trellium.compute.simd import LANES, Index, Vector
from trellium.engine.trellis.layouts import Arcs, Layout


@inline
def _write_lanes(
    ring: Semiring,
    layout: Layout,
    scores: Floats,
    tying: Ints,
    source: tuple[Index, Index, Index],
    shift: Vector,
    emit: Floats,
    arcs: Arcs,
) -> None:
    """Turn LANES frames of one vector of states from rows by state to rows by frame."""
    stride, frame, at = source
    width, n_states = layout.width(arcs), arcs.n_states

    def emission(state: Index, _: Element) -> Element:
        return ring.exp(simd.load(scores, tying[state] * stride + frame, LANES) - shift)

    # A loop of one turn or none skips the padding lanes.
    by_state = [
        fold(at + lane, simd.minimum(at + lane + 1, n_states), 1, ring.zero(LANES), emission)
        for lane in range(layout.square)
    ]
    by_frame = zip(*map(simd.interleave, zip(*by_state, strict=True)), strict=True)
    for index, value in enumerate(by_frame):
        ring.store(emit, (frame + index * (LANES // layout.square)) * width + at, value)


@inline
def _best_scores(
    scores: Floats, tying: Ints, n_states: Index, stride: Index, frame: Index
) -> Vector:
    def better(state: Index, best: Vector) -> Vector:
        return simd.maximum(simd.load(scores, tying[state] * stride + frame, LANES), best)

    return fold(0, n_states, 1, simd.splat(-math.inf, LANES), better)


@subroutine
def arrange_scores(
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
        for at in range(0, width, layout.square):
            _write_lanes(ring, layout, scores, tying, (stride, frame, at), shift, emit, arcs)
