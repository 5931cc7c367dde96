"""The best division of sequences into segments, where a segment may end at any frame.

    q'[k, 0] = b[k] + max(q[i, a] + ln P(length a + 1 | i) + ln A[i, k] for i, a)
    q'[k, a] = b[k] + q[k, a - 1]

Cells count up here, unlike in Forward-Backward, so that a censored last segment is scored by all
the lengths that it could have had and not by the best of them.
"""

import math
from typing import Any

import numpy as np

from trellium.compute import simd
from trellium.compute.arrays import Array, Floats, Ints, Workspace, aligned
from trellium.compute.inlining import each, fold, inline
from trellium.compute.kernels import kernel
from trellium.compute.semirings import MAX_PLUS, Element
from trellium.compute.simd import LANES, Index, Vector
from trellium.engine.scores import Scorer, row_stride
from trellium.engine.segments.chain import BestWeights
from trellium.parallel import check_cancelled

KEPT_BYTES = 48 << 20
"""Of back-pointers. Blocks beyond that are swept again on the way back."""
_UP = range(LANES - 1, 2 * LANES - 1)


def _nothing() -> Element:
    return simd.splat(-math.inf, LANES), simd.splat(0, LANES)


@inline
def _age(
    chain: BestWeights, row: Floats, k: Index, emit: Any, tail: Any, endings: Index
) -> tuple[Any, Any]:
    """Move a state's cells up by a frame. Return the best score of ending now, and its cell."""
    first, last = simd.item(chain.edges, k), simd.item(chain.edges, k + 1) - LANES

    def keep(cell: Index, value: Vector, best: Element) -> Element:
        simd.store(row, cell, value := value + emit)
        score = value + simd.load(chain.endings, endings + cell, LANES)
        return MAX_PLUS.plus(best, (score, simd.lane_numbers(LANES) + (cell - first)))

    def shift(cell: Index, state: tuple[Vector, Element]) -> tuple[Vector, Element]:
        old = simd.load(row, cell, LANES)
        return old, keep(cell, simd.shuffle(state[0], old, _UP), state[1])

    entering = simd.splat(simd.item(row, chain.n_cells + k), LANES)
    below, best = fold(first, last, LANES, (entering, _nothing()), shift)
    top = simd.shuffle(below, simd.load(row, last, LANES), _UP)
    top = simd.select(simd.lane_numbers(LANES) == LANES - 1, tail, top)
    score, cell = MAX_PLUS.across(keep(last, top, best))
    return simd.lane(score, 0), simd.lane(cell, 0)


@inline
def _enter(chain: BestWeights, row: Floats, ended: Index, sources: Array, at: Index) -> None:
    def targets(j: Index) -> None:
        def add(i: Index, best: Element) -> Element:
            score = simd.load(chain.moves, i * chain.width + j, LANES) + simd.item(row, ended + i)
            return MAX_PLUS.plus(best, (score, simd.splat(i, LANES)))

        score, source = fold(0, chain.n_states, 1, _nothing(), add)
        simd.store(row, chain.n_cells + j, score)
        simd.store(sources, at + j, source)  # the next frame overwrites what spills into it

    each(0, chain.width, LANES, targets)


@kernel
def _sweep(
    chain: BestWeights,
    scores: Floats,
    stride: int,
    tying: Ints,
    lo: int,
    hi: int,
    bounds: Ints,
    sequence: int,
    row: Floats,
    lengths: Array,
    sources: Array,
    totals: Floats,
) -> None:
    """Take `row` from frame `lo`, which is in `sequence`, to `hi`.

    After its cells the row holds, by state, the scores of beginning and of ending, and the age of
    the tail; then the scores taken out so far. By frame and state, `lengths` gets the length of
    the best segment that ends there, and `sources` the best state to end there before it.
    """
    n_states, begun = chain.n_states, chain.n_cells
    ended, ages, taken = begun + chain.width, begun + 2 * chain.width, begun + 3 * chain.width
    for t in range(hi - lo):
        if lo + t == bounds[sequence]:
            for cell in range(0, begun, LANES):
                simd.store(row, cell, simd.splat(-math.inf, LANES))
            for k in range(n_states):
                row[begun + k] = chain.start[k]
            row[taken] = 0.0
        closes = lo + t + 1 == bounds[sequence + 1]
        shift = -math.inf
        for k in range(n_states):
            shift = max(shift, simd.item(scores, simd.item(tying, k) * stride + t))
        shift = shift if shift > -math.inf else 0.0
        row[taken] += shift
        for k in range(n_states):
            stop = simd.item(chain.edges, k + 1)
            size = stop - simd.item(chain.edges, k)
            stayed = simd.item(row, stop - 1) + simd.item(chain.stays, k)
            arrived = simd.item(row, stop - 2)
            age: Any = simd.item(row, ages + k) + 1.0 if stayed > arrived else float(size)
            emit = simd.item(scores, simd.item(tying, k) * stride + t) - shift
            score, cell = _age(chain, row, k, emit, max(stayed, arrived), begun if closes else 0)
            simd.store(row, ages + k, age)
            simd.store(row, ended + k, score)
            length: Any = int(age) if cell == size - 1 else cell + 1
            simd.store(lengths, t * n_states + k, length)
        if closes:
            last = 0
            for k in range(n_states):
                last = k if row[ended + k] > row[ended + last] else last
            for k in range(n_states):
                sources[t * n_states + k] = last
            totals[sequence] = row[ended + last] + row[taken]
            sequence += 1
        else:
            _enter(chain, row, ended, sources, t * n_states)


@kernel
def _trace(
    n_states: int,
    lengths: Array,
    sources: Array,
    lo: int,
    stop: int,
    state: int,
    path: Ints,
    begins: Array,
) -> tuple[int, int]:
    """Follow segments back from the one of `state` that begins at `stop`, until `lo` is passed."""
    while stop > lo:
        at = (stop - 1 - lo) * n_states
        state = sources[at + state]
        start = stop - lengths[at + state]
        for t in range(start, stop):
            path[t] = state
        begins[start] = True
        stop = start
    return stop, state


def best_segments(
    chain: BestWeights,
    scorer: Scorer,
    tying: Ints,
    frames: Any,
    bounds: Ints,
    block: int,
    space: Workspace,
    path: Ints,
    begins: Array,
) -> Floats:
    """Return each sequence's best score. If none is -inf, fill in their `path` and `begins`."""
    n_states, front, stop = chain.n_states, bounds.item(0), bounds.item(-1)
    row, totals = aligned(chain.n_cells + 3 * chain.width + 1), np.empty(len(bounds) - 1)
    row[:] = 0
    blocks = [(lo, min(lo + block, stop)) for lo in range(front, stop, block)]
    n_kept = max(1, KEPT_BYTES // (8 * n_states * block))

    def sweep(index: int) -> tuple[Array, Array]:
        check_cancelled()
        lo, hi = blocks[index]
        size = (hi - lo) * n_states + LANES
        pointers = space.get(("pointers", index % n_kept), 2 * size, np.int32)
        lengths, sources = pointers[:size], pointers[size:]
        sequence = int(bounds.searchsorted(lo, "right")) - 1
        _sweep(
            chain, scorer.score_rows(frames[lo:hi], space.inner), row_stride(hi - lo), tying,
            lo, hi, bounds, sequence, row, lengths, sources, totals,
        )  # fmt: skip
        return lengths, sources

    marks, kept = [], {}
    for index in range(len(blocks)):
        if index < len(blocks) - n_kept:
            marks.append(row.copy())
            sweep(index)
        else:
            kept[index] = sweep(index)
    if totals.min() > -np.inf:
        state = 0
        for index, (lo, _) in reversed(list(enumerate(blocks))):
            if stop > lo:
                if index not in kept:
                    row[:] = marks[index]
                lengths, sources = kept.get(index) or sweep(index)
                stop, state = _trace(n_states, lengths, sources, lo, stop, state, path, begins)
    return totals
