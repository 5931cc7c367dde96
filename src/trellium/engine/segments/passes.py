"""Dense Forward-Backward over a group of sequences, in blocks and from checkpoints.

The forward pass keeps one row per span. The backward pass sweeps each span forward again, so
memory grows with the square root of a sequence's length.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from trellium.compute.arrays import Floats, Ints, Workspace, check_fits, round_up
from trellium.compute.semirings import SCALED, WIDE, Probabilities
from trellium.compute.simd import LANES
from trellium.engine.scores import Scorer, row_stride
from trellium.engine.segments.chain import Chain
from trellium.engine.segments.steps import Room
from trellium.engine.segments.sums import (
    BACKWARD_ROW,
    CHECKPOINT,
    FILTER,
    FIRST_ROW,
    FREE_ROWS,
    SMOOTH,
    TOTAL,
    Spans,
    sum_spans,
)
from trellium.parallel import check_cancelled

SPAN_CELLS = 1 << 16  # rows of this many values stay in cache
SHORTEST_SPAN = 8
CHECKPOINT_CELLS = 1 << 21  # past this, spans grow instead
_NOTHING = np.zeros(0)


class Passes:
    """For the sequences between `bounds`. Scores are fetched about `block` frames at a time."""

    def __init__(
        self,
        chain: Chain,
        scorer: Scorer,
        tying: Ints,
        frames: Any,
        bounds: Ints,
        block: int,
        space: Workspace,
    ) -> None:
        self._chain, self._scorer, self._tying, self._frames = chain, scorer, tying, frames
        self._space, self.counts = space, np.zeros(chain.n_counts)
        lengths = np.diff(bounds)
        longest, size = int(lengths.max()), chain.row_size
        needed = min(longest * size // CHECKPOINT_CELLS, math.isqrt(longest))
        self._span = min(max(SPAN_CELLS // size, needed, SHORTEST_SPAN), longest)
        pieces = -(-lengths // self._span)
        self._firsts = np.cumsum(pieces) - pieces
        within = np.arange(pieces.sum()) - np.repeat(self._firsts, pieces)
        edges = np.append(np.repeat(bounds[:-1], pieces) + within * self._span, bounds[-1])
        self._inner = np.append(within > 0, False)
        self._spans = Spans(edges, np.zeros(len(edges), np.int64), np.zeros(len(within)))
        cuts = np.unique(edges.searchsorted(np.r_[edges[0] : edges[-1] : block, edges[-1]]))
        self._blocks = list(pairwise(cuts.tolist()))

    def totals(self) -> Floats:
        """Each sequence's log-likelihood."""
        self._prepare(TOTAL)
        for front, back in self._blocks:
            self._run(TOTAL, front, back)
        return self.found_totals()

    def found_totals(self) -> Floats:
        """The log-likelihoods that the last pass came upon."""
        totals: Floats = np.add.reduceat(self._spans.logs, self._firsts)
        return np.where(totals > -np.inf, totals, -np.inf)  # rescaling nothing leaves NaN

    def filtered(self) -> Iterator[tuple[int, int, Floats]]:
        """Yield frames lo to hi with P(state | frames so far); NaN once a sequence fails."""
        self._prepare(FILTER)
        for front, back in self._blocks:
            yield self._run(FILTER, front, back)

    def smoothed(self) -> Iterator[tuple[int, int, Floats]]:
        """Yield frames lo to hi with their posteriors, from the back, and fill `counts`.

        It ends early if a sequence is impossible.
        """
        self._prepare(SMOOTH)
        if self._inner.any():
            for front, back in self._blocks:
                self._run(CHECKPOINT, front, back)
        for front, back in reversed(self._blocks):
            result = self._run(SMOOTH, front, back)
            if not np.isfinite(self._spans.logs[front:back]).all():
                return
            yield result

    def _prepare(self, stage: int) -> None:
        chain, space, size = self._chain, self._space, self._chain.row_size
        slots = FREE_ROWS - 1 + np.cumsum(self._inner) if stage == SMOOTH else FREE_ROWS
        self._spans.slots[:] = np.where(self._inner, slots, FIRST_ROW)
        n_marks = max(int(self._spans.slots.max()) + 1, FREE_ROWS)
        n_rows = self._span + 1 if stage >= FILTER else 1
        check_fits(16 * size * (n_marks + n_rows), f"segments of up to {chain.n_cells:,} frames")

        def planes(name: str, count: int) -> Floats:
            return space.get(name, 2 * count)[: 2 * count]

        self._marks = planes("marks", n_marks * size)
        outer = WIDE.from_logs(chain.outer_rows(stage == FILTER).ravel())
        self._marks.reshape(2, -1)[:, : BACKWARD_ROW * size] = outer.reshape(2, -1)
        stride = round_up(self._span, 2 * LANES) + LANES
        self._room = Room(
            stride,
            planes("emit", chain.n_states * stride),
            planes("rows", n_rows * size),
            planes("ahead", chain.n_cells),
            planes("by state", 3 * chain.width),
            space.get("counts", chain.n_counts),
        )

    def _run(self, stage: int, front: int, back: int) -> tuple[int, int, Floats]:
        check_cancelled()
        lo, hi = self._spans.edges.item(front), self._spans.edges.item(back)
        scores = self._scorer.score_rows(self._frames[lo:hi], self._space.inner)
        size = (hi - lo) * self._chain.n_states if stage >= FILTER else 0
        out, counts = (
            self._space.get("out", size)[:size],
            self.counts if stage == SMOOTH else _NOTHING,
        )

        def attempt(ring: Probabilities, most: int) -> int:
            nonlocal front, back
            most = min(most, back - front)
            first = back - most if stage == SMOOTH else front
            done = sum_spans(
                ring, stage, self._chain.weights(ring), self._spans, first, first + most,
                scores, row_stride(hi - lo), lo, self._tying, self._marks, self._room, out, counts,
            )  # fmt: skip
            front, back = (front, back - done) if stage == SMOOTH else (front + done, back)
            return done

        patience = 1
        while front < back:
            # Where underflow is the rule, the fast semiring is tried less and less often.
            patience = 1 if attempt(SCALED, back - front) else 2 * patience
            if front < back:
                attempt(WIDE, max(patience // 2, 1))
        return lo, hi, out.reshape(-1, self._chain.n_states)
