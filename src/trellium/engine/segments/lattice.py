"""Parses of a sequence into segments whose ends lie only at candidate sites."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trellium.compute.arrays import Floats, Ints
from trellium.compute.semirings import MAX_PLUS, WIDE, Semiring
from trellium.compute.simd import LANES
from trellium.engine.segments.candidates import (
    Candidates,
    Ends,
    SegmentType,
    checked_candidates,
    checked_tables,
)
from trellium.engine.segments.lengths import LengthCounts, Lengths
from trellium.engine.segments.sparse import Sums, Sweep, sweep_sites, trace_sites
from trellium.errors import DataError
from trellium.parallel import check_cancelled

BLOCK_SITES = 1 << 15  # Ctrl-C waits for a block
_NOTHING = np.zeros(0)
_NO_PARSE = "the lattice has no parse: no chain of segments joins a beginning to a finish"


class Parse(NamedTuple):
    """Segment s is of type `types[s]`, and runs from `sites[s]` to `sites[s + 1]`."""

    types: Ints
    sites: Ints
    score: float


class Lattice:
    """Sites at rising `positions`, of which several may be equal, and segments between them.

    A parse is a chain of segments. It scores `begin` at its first site, `finish` at its last,
    `scores` at each of its sites, and its segments' scores. All are logs, and need not be
    normalised. Time goes with the closings times the openings that lie within a head's length.
    """

    def __init__(
        self,
        positions: ArrayLike,
        types: Sequence[SegmentType],
        begin: ArrayLike,
        finish: ArrayLike,
        scores: ArrayLike = 0.0,
    ) -> None:
        self._graph = checked_candidates(positions, types, begin, finish, scores)
        self._tables = checked_tables(types)
        self._lengths = [
            own.lengths._replace(head=np.array(own.lengths.head, np.float64)) for own in types
        ]

    def log_total(self) -> float:
        """ln of the sum of exp(score) over all parses; -inf if there are none."""
        total = _total(self._graph, self._sweep(WIDE, self._graph))
        return float(WIDE.to_logs(total)[0])

    def best_parse(self) -> Parse:
        graph = self._graph
        reached = self._sweep(MAX_PLUS, graph).reached
        totals = reached.values + graph.finish
        if not totals.max(initial=-np.inf) > -np.inf:
            raise DataError(_NO_PARSE)
        last, used = int(totals.argmax()), np.empty(len(totals), np.int64)
        used = used[: trace_sites(graph.openings.sites, reached.origins, last, used)][::-1]
        types = graph.openings.kinds[used].astype(np.int64)
        return Parse(types, np.append(graph.openings.sites[used], last), totals.item(last))

    def marginals(self) -> "Marginals":
        """Forward-Backward."""
        graph = self._graph
        forward = self._sweep(WIDE, graph, keep=True)
        total = _total(graph, forward)
        if total[1, 0] == -np.inf:
            raise DataError(_NO_PARSE)
        # With the total divided out of the forward values, any product of the two is a posterior.
        for planes in forward.reached.values, forward.opened, forward.closed, forward.tails:
            mantissas, exponents = planes.reshape(2, -1)[:, : len(planes) // 2 - LANES]
            mantissas /= total[0]
            exponents -= total[1]
        counts = np.zeros(len(self._tables.scores))
        beyond = _planes(forward.opened)[:, ::-1].ravel()
        backward = self._sweep(WIDE, graph.mirrored(), True, beyond, counts)
        heads = [own[1:-1] for own in np.split(counts, self._tables.offsets[1:])]
        log_total = float(WIDE.to_logs(total)[0])
        return Marginals(graph, self._lengths, log_total, forward, backward, heads)

    def _sweep(
        self,
        ring: Semiring,
        graph: Candidates,
        keep: bool = False,
        beyond: Floats = _NOTHING,
        counts: Floats = _NOTHING,
    ) -> Sweep:
        n_sites, n_openings, n_types = (
            len(graph.begin),
            len(graph.openings.sites),
            len(self._lengths),
        )

        def values(count: int) -> Floats:
            return np.empty(ring.planes * (count + LANES))

        def sums(count: int) -> Sums:
            if ring is WIDE:
                return Sums(values(count), np.zeros(0, np.int64))
            return Sums(np.empty(count), np.empty(count, np.int64))

        closed, tails = (values(len(graph.firsts)) if keep else _NOTHING for _ in range(2))
        sweep = Sweep(
            sums(n_sites), values(n_openings), closed, tails,
            Sums(np.repeat(ring.zeros, n_types), np.full(n_types, -1)), sums(n_openings),
            np.repeat(graph.openings.limits[:, 0], 3), np.zeros(2, np.int64),
            np.zeros(LANES, np.int64),
        )  # fmt: skip
        tables = self._tables._replace(scores=ring.from_logs(self._tables.scores))
        for lo in range(0, n_sites, BLOCK_SITES):
            check_cancelled()
            sweep_sites(
                ring, graph, tables, sweep, lo, min(lo + BLOCK_SITES, n_sites), beyond, counts
            )
        return sweep


class Marginals:
    """Posterior probabilities. Each is also the gradient of `log_total` by the matching score."""

    def __init__(
        self,
        graph: Candidates,
        lengths: list[Lengths],
        log_total: float,
        forward: Sweep,
        backward: Sweep,
        heads: list[Floats],
    ) -> None:
        self._graph, self._lengths, self.log_total = graph, lengths, log_total
        self._before, self._after = _planes(forward.opened), _planes(backward.opened)[:, ::-1]
        self.sites = _joined(_planes(forward.reached.values), _reversed(backward.reached.values))
        """P(the parse passes through each site)."""
        self.openings = _by_type(graph.openings, _joined(self._before, _reversed(backward.closed)))
        """By type, P(such a segment opens) at each of its `opens`."""
        self.closings = _by_type(graph.closings, _joined(_planes(forward.closed), self._after))
        opening = _joined(self._before, _reversed(backward.tails))
        closing = _joined(_planes(forward.tails), self._after)
        self.lengths: list[LengthCounts] = []
        """By type, the expected uses of its length scores."""
        for kind, head in enumerate(heads):
            front, back = slice(*graph.openings.limits[kind]), slice(*graph.closings.limits[kind])
            count, size = float(closing[back].sum()), len(lengths[kind].head)
            covered = closing[back] @ graph.closings.positions[back]
            covered -= opening[front] @ graph.openings.positions[front]
            stays = max(float(covered) - (size + 1) * count, 0.0)
            # A tail that cannot go on is one more length of the head.
            self.lengths.append(LengthCounts(head, count, stays, count).folded(size))

    def segments(self, types: ArrayLike, opens: ArrayLike, closes: ArrayLike) -> Floats:
        """P(the parse has a segment of this type between these sites), for each of them."""
        graph = self._graph
        kinds, firsts, lasts = np.broadcast_arrays(types, opens, closes)
        logs = np.full(kinds.shape, -np.inf)
        for kind in np.unique(kinds).tolist():
            if kind not in range(len(self._lengths)):
                raise DataError(f"type {kind!r} is not one of 0 to {len(self._lengths) - 1}")
            own = np.flatnonzero(kinds == kind)
            o = _numbers(graph.openings, kind, firsts.flat[own])
            c = _numbers(graph.closings, kind, lasts.flat[own])
            own, o, c = (part[(o >= 0) & (c >= 0)] for part in (own, o, c))
            before, after = self._before[:, o], self._after[:, c]
            outside = WIDE.to_logs(np.array([before[0] * after[0], before[1] + after[1]]))
            spans = graph.closings.positions[c] - graph.openings.positions[o]
            scores = outside + self._lengths[kind].scores(spans)
            logs.flat[own] = np.where(o >= graph.firsts[c], scores, -np.inf)
        shares: Floats = np.exp(logs)
        return shares


def _planes(values: Floats) -> Floats:
    return values.reshape(2, -1)[:, :-LANES]


def _reversed(values: Floats) -> Floats:
    return _planes(values)[:, ::-1]


def _joined(a: Floats, b: Floats) -> Floats:
    product: Floats = a[0] * b[0] * np.exp2(a[1] + b[1])
    return product


def _total(graph: Candidates, sweep: Sweep) -> Floats:
    """The weight of all parses, as a mantissa above an exponent."""
    lasts = np.flatnonzero(graph.finish > -np.inf)
    reached = _planes(sweep.reached.values)[:, lasts]
    finish = WIDE.from_logs(graph.finish[lasts]).reshape(2, -1)
    top = (reached[1] + finish[1]).max(initial=-np.inf)
    if top == -math.inf:
        return np.array([[1.0], [top]])
    finish[1] -= top
    return np.array([[_joined(reached, finish).sum()], [top]])


def _by_type(ends: Ends, values: Floats) -> list[Floats]:
    return np.split(values, ends.limits[1:, 0])


def _numbers(ends: Ends, kind: int, sites: Ints) -> Ints:
    """Which of a type's ends lies at each site; -1 where none does."""
    lo, hi = ends.limits[kind]
    found = ends.sites[lo:hi].searchsorted(sites)
    present = ends.sites[lo:hi].searchsorted(sites, "right") > found
    return np.where(present, lo + found, -1)
