"""The kernel for candidate boundaries: Forward under WIDE, Viterbi under MAX_PLUS.

    reached[site] = begin[site] + sum(closed[c] * closing score for the closings c at the site)
    opened[o] = reached[site of o] * opening score
    closed[c] = sum(opened[o] * score of the length for the openings o of c's type before c)

Backward is the same on mirrored candidates. Only openings within a head's length are visited
one by one. Older ones join a running sum, in a queue of two stacks so that those which
`earliest` rules out leave it without a subtraction.
"""

import math
from typing import Any, NamedTuple

from trellium.compute import simd
from trellium.compute.arrays import Floats, Ints
from trellium.compute.inlining import each, fold, inline
from trellium.compute.kernels import kernel
from trellium.compute.semirings import WIDE, Element, Semiring
from trellium.compute.simd import LANES, Index, Vector
from trellium.engine.segments.candidates import Candidates, Tables
from trellium.engine.segments.steps import shuffled, spread


class Sums(NamedTuple):
    values: Floats
    origins: Ints
    """Under MAX_PLUS, the opening that each value came from."""


class Sweep(NamedTuple):
    """What a sweep fills in. Those that are not wanted are empty."""

    reached: Sums
    opened: Floats
    closed: Floats
    tails: Floats
    """The part of `closed` that is owed to lengths in the tail."""
    recent: Sums
    """By type, the running sum of the openings from its split to its head."""
    older: Sums
    """By opening before its type's split, the sum from there to the split."""
    cursors: Ints
    """By type: the split, the first opening within the head, and the first not yet behind."""
    taken: Ints
    """How many closings and openings are done."""
    places: Ints


@inline
def _one(ring: Semiring, log: Any, origin: Index) -> Element:
    return ring.tagged(ring.exp(simd.splat(log, 1)), simd.splat(origin, 1))


@inline
def _nothing(ring: Semiring) -> Element:
    return ring.tagged(ring.zero(1), simd.splat(-1, 1))


@inline
def _scaled(ring: Semiring, value: Element, weight: Element) -> Element:
    """A product that keeps the origin of `value`."""
    return (*ring.times(value, weight), *value[ring.planes :])


@inline
def _fetch(ring: Semiring, sums: Sums, at: Index) -> Element:
    value = ring.load(sums.values, at, 1)
    return value if ring is WIDE else (*value, simd.load(sums.origins, at, 1))


@inline
def _keep(ring: Semiring, sums: Sums, at: Index, value: Element) -> None:
    ring.store(sums.values, at, value)
    if ring is not WIDE:
        simd.store(sums.origins, at, value[1])


@inline
def _aged(ring: Semiring, graph: Candidates, sweep: Sweep, o: Index, slope: Any) -> Element:
    decay = _one(ring, -slope * simd.item(graph.openings.positions, o), o)
    return _scaled(ring, decay, ring.load(sweep.opened, o, 1))


def _terms(
    ring: Semiring,
    graph: Candidates,
    table: Floats,
    sweep: Sweep,
    base: Index,
    o: Index,
    stop: Index,
) -> Element:
    """A vector of openings times their lengths' scores. Their places in the table are kept."""
    wanted = simd.lane_numbers(LANES) + o < stop
    positions: Any = graph.openings.positions
    # The last lanes may lie past the last opening, so they read an earlier one.
    simd.store(sweep.places, 0, simd.minimum(simd.lane_numbers(LANES) + o, stop - 1))
    simd.store(sweep.places, 0, base - simd.gather(positions, 0, sweep.places, 0, LANES))
    lengths = ring.read(table, 0, lambda at: simd.gather(table, at, sweep.places, 0, LANES))
    product = ring.times(ring.load(sweep.opened, o, LANES), lengths)
    return tuple(simd.select(wanted, x, zero) for x, zero in zip(product, ring.zeros, strict=True))


@inline
def _head(
    ring: Semiring,
    graph: Candidates,
    table: Floats,
    sweep: Sweep,
    base: Index,
    first: Index,
    stop: Index,
) -> Element:
    def add(o: Index, total: Element) -> Element:
        terms = _terms(ring, graph, table, sweep, base, o, stop)
        return ring.plus(total, ring.tagged(terms, simd.lane_numbers(LANES) + o))

    nothing = ring.tagged(ring.zero(LANES), simd.splat(-1, LANES))
    total = ring.across(fold(first, stop, LANES, nothing, add))
    return shuffled(total, total, [0])


@inline
def _count_head(
    ring: Semiring,
    graph: Candidates,
    table: Floats,
    sweep: Sweep,
    base: Index,
    first: Index,
    stop: Index,
    beyond: Floats,
    c: Index,
    counts: Floats,
) -> None:
    def count(o: Index) -> None:
        terms = _terms(ring, graph, table, sweep, base, o, stop)
        shares: Vector = WIDE.plain(WIDE.times(terms, spread(WIDE, beyond, c)))
        for lane in range(LANES):
            place = simd.item(sweep.places, lane)
            simd.store(counts, place, simd.item(counts, place) + simd.lane(shares, lane))

    if ring is WIDE:
        each(first, stop, LANES, count)


@kernel
def sweep_sites(
    ring: Semiring,
    graph: Candidates,
    tables: Tables,
    sweep: Sweep,
    lo: int,
    hi: int,
    beyond: Floats,
    counts: Floats,
) -> None:
    """Go on from site `lo` to `hi`.

    If there are `counts`, add the posterior of each segment in a head at its length's place.
    `beyond` then holds, by closing, the weight of all that follows its segment, over the total.
    """
    saved = simd.flush_subnormals()
    openings, closings, cursors = graph.openings, graph.closings, sweep.cursors
    n_closed, n_opened = sweep.taken[0], sweep.taken[1]
    for site in range(lo, hi):
        total = _nothing(ring)
        if simd.item(graph.begin, site) > -math.inf:
            total = _one(ring, simd.item(graph.begin, site), -1)
        while n_closed < len(closings.order):
            c = simd.item(closings.order, n_closed)
            if simd.item(closings.sites, c) != site:
                break
            n_closed += 1
            k, position = simd.item(closings.kinds, c), simd.item(closings.positions, c)
            first, slope = simd.item(graph.firsts, c), simd.item(tables.slopes, k)
            split, young = simd.item(cursors, 3 * k), simd.item(cursors, 3 * k + 1)
            stop, last = simd.item(cursors, 3 * k + 2), simd.item(openings.limits, 2 * k + 1)
            offset, size = simd.item(tables.offsets, k), simd.item(tables.sizes, k)
            has_tail, recent = tables.has_tail[k], _fetch(ring, sweep.recent, k)
            while stop < last and simd.item(openings.positions, stop) < position:
                stop += 1
            if first > split:
                recent = older = _nothing(ring)
                for o in range(young - 1 if has_tail else -1, first - 1, -1):
                    older = ring.plus(older, _aged(ring, graph, sweep, o, slope))
                    _keep(ring, sweep.older, o, older)
                split = young = max(young, first)
            while young < stop and position - simd.item(openings.positions, young) > size:
                if has_tail:
                    recent = ring.plus(recent, _aged(ring, graph, sweep, young, slope))
                young += 1
            _keep(ring, sweep.recent, k, recent)
            simd.store(cursors, 3 * k, split)
            simd.store(cursors, 3 * k + 1, young)
            simd.store(cursors, 3 * k + 2, stop)
            tail = _nothing(ring)
            if has_tail:
                tail = (
                    ring.plus(recent, _fetch(ring, sweep.older, first)) if first < split else recent
                )
                tail = _scaled(ring, tail, _one(ring, slope * position, -1))
                tail = _scaled(ring, tail, ring.load(tables.scores, offset + size + 1, 1))
            closed, base = tail, offset + position
            if young < stop:
                closed = ring.plus(
                    tail, _head(ring, graph, tables.scores, sweep, base, young, stop)
                )
                if len(counts):
                    _count_head(
                        ring, graph, tables.scores, sweep, base, young, stop, beyond, c, counts
                    )
            if len(sweep.closed):
                ring.store(sweep.closed, c, closed)
                ring.store(sweep.tails, c, tail)
            score = _one(ring, simd.item(closings.scores, c), -1)
            total = ring.plus(total, _scaled(ring, closed, score))
        total = ring.settle(total)
        _keep(ring, sweep.reached, site, total)
        while n_opened < len(openings.order):
            o = simd.item(openings.order, n_opened)
            if simd.item(openings.sites, o) != site:
                break
            n_opened += 1
            score = _one(ring, simd.item(openings.scores, o), -1)
            ring.store(sweep.opened, o, ring.times(total, score))
    sweep.taken[0], sweep.taken[1] = n_closed, n_opened
    simd.restore_subnormals(saved)


@kernel
def trace_sites(sites: Ints, origins: Ints, site: int, used: Ints) -> int:
    """Write the openings of the best parse that ends at `site`, last first. Return how many."""
    count = 0
    while origins[site] >= 0:
        used[count] = origins[site]
        site = sites[origins[site]]
        count += 1
    return count
