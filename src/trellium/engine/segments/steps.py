"""One frame of dense Forward-Backward, as inline code over a semiring of probabilities.

With p[k, r] for the paths that are in state k before frame t is seen, and stay r more frames:

    p'[k, r] = b[k] * p[k, r + 1] + P(length r + 1 | k) * sum(b[i] * p[i, 0] * A[i, k] for i)

Every cell gets new paths at every frame, so one that underflowed is seldom needed again.
"""

from typing import Any, NamedTuple

from trellium.compute import simd
from trellium.compute.arrays import Floats, Ints
from trellium.compute.inlining import each, fold, inline
from trellium.compute.semirings import WIDE, Element, Probabilities, Semiring
from trellium.compute.simd import LANES, Index, Vector
from trellium.engine.segments.chain import Weights

_DOWN, _UP = range(1, LANES + 1), range(LANES - 1, 2 * LANES - 1)
_DOWN_FROM_TAIL = [*range(1, LANES), LANES - 1]
_TAIL_ONLY = [*range(LANES - 1), 2 * LANES - 1]


class Room(NamedTuple):
    """Scratch memory for one span of frames."""

    stride: int
    emit: Floats
    """The weight of state k at frame t is at k * stride + t."""
    rows: Floats
    ahead: Floats
    """The backward row."""
    by_state: Floats
    """Each state's share of a frame, then what follows its beginning, then what follows its end."""
    counts: Floats


def spread(ring: Semiring, array: Floats, at: Index) -> Element:
    return ring.read(array, at, lambda place: simd.splat(simd.item(array, place), LANES))


def shuffled(a: Element, b: Element, order: Any) -> Element:
    return tuple(simd.shuffle(x, y, order) for x, y in zip(a, b, strict=True))


def _put(ring: Semiring, array: Floats, at: Index, value: Element, lane: int = 0) -> None:
    ring.store(array, at, shuffled(value, value, [lane]))


@inline
def arrange(
    ring: Probabilities,
    scores: Floats,
    stride: Index,
    first: Index,
    tying: Ints,
    n_frames: Index,
    room: Room,
) -> Any:
    """Fill `room.emit` with weights of at most 1, and return the log of what was taken out."""

    def frames(t: Index, taken: Vector) -> Vector:
        def score(state: Index) -> Vector:
            return simd.load(scores, simd.item(tying, state) * stride + first + t, LANES)

        lowest = simd.splat(float("-inf"), LANES)
        shift = ring.shift(fold(0, tying.size, 1, lowest, lambda k, b: simd.maximum(score(k), b)))
        each(
            0, tying.size, 1,
            lambda k: ring.store(room.emit, k * room.stride + t, ring.exp(score(k) - shift)),
        )  # fmt: skip
        return taken + simd.select(simd.lane_numbers(LANES) + t < n_frames, shift, 0.0)

    return simd.lane_sum(fold(0, n_frames, LANES, simd.splat(0.0, LANES), frames))


@inline
def resume(ring: Probabilities, marks: Floats, at: Index, size: Index, row: Floats) -> None:
    """Read a checkpoint. They are kept WIDE, so that either semiring can go on from one."""

    def copy(cell: Index) -> None:
        value = WIDE.load(marks, at + cell, LANES)
        ring.store(row, cell, (WIDE.plain(value),) if ring.underflows else value)

    each(0, size, LANES, copy)


@inline
def mark(
    ring: Probabilities, row: Floats, first: Index, size: Index, marks: Floats, at: Index
) -> None:
    def copy(cell: Index) -> None:
        value = ring.load(row, first + cell, LANES)
        if ring.underflows:
            value = WIDE.settle((value[0], simd.select(value[0] > 0, 0.0, float("-inf"))))
        WIDE.store(marks, at + cell, value)

    each(0, size, LANES, copy)


@inline
def log_of(ring: Probabilities, value: Element) -> Any:
    return simd.lane(ring.log(shuffled(value, value, [0])), 0)


@inline
def rescale(ring: Probabilities, row: Floats, at: Index, n_cells: Index, size: Index) -> Element:
    """Divide `size` values by the sum of the first `n_cells`, and return that sum."""

    def add(cell: Index, total: Element) -> Element:
        return ring.plus(total, ring.load(row, cell, LANES))

    total = ring.across(fold(at, at + n_cells, LANES, ring.zero(LANES), add))
    factor = ring.inverse(total)

    def scale(cell: Index) -> None:
        ring.store(row, cell, ring.settle(ring.times(ring.load(row, cell, LANES), factor)))

    each(at, at + size, LANES, scale)
    return total


def _through_moves(
    ring: Semiring, chain: Weights, moves: Floats, source: Any, out: Floats, at: Index
) -> None:
    def targets(j: Index) -> None:
        def add(i: Index, total: Element) -> Element:
            move = ring.load(moves, i * chain.width + j, LANES)
            return ring.plus(total, ring.times(source(i), move))

        ring.store(out, at + j, fold(0, chain.n_states, 1, ring.zero(LANES), add))

    each(0, chain.width, LANES, targets)


@inline
def advance(
    ring: Probabilities,
    chain: Weights,
    room: Room,
    t: Index,
    here: Index,
    there: Index,
    lowest: Vector,
) -> Vector:
    """Take the row at `here` past frame t, to `there`. Return the lowest cells so far."""
    rows, ended = room.rows, there + chain.n_cells
    begun, in_tail = ended + chain.width, ended + 2 * chain.width

    def ending(k: Index) -> Element:
        due = spread(ring, rows, here + simd.item(chain.edges, k))
        return ring.times(due, spread(ring, room.emit, k * room.stride + t))

    def count_down(k: Index, lowest: Vector) -> Vector:
        first, last = simd.item(chain.edges, k), simd.item(chain.edges, k + 1) - LANES
        emit, entering = spread(ring, room.emit, k * room.stride + t), spread(ring, rows, begun + k)

        def seen(cell: Index) -> Element:
            return ring.times(ring.load(rows, here + cell, LANES), emit)

        def refill(cell: Index, carried: Element) -> Vector:
            fresh = ring.times(entering, ring.load(chain.lengths, cell, LANES))
            ring.store(rows, there + cell, total := ring.plus(carried, fresh))
            return total[0]

        def shift(cell: Index, state: tuple[Element, Vector]) -> tuple[Element, Vector]:
            following = seen(cell + LANES)
            value = refill(cell, shuffled(state[0], following, _DOWN))
            return following, simd.minimum(value, state[1])

        _put(ring, rows, ended + k, nearest := seen(first))
        top, own = fold(first, last, LANES, (nearest, simd.splat(1.0, LANES)), shift)
        _put(ring, rows, in_tail + k, top, LANES - 1)
        carry = ring.load(chain.carries, k * LANES, LANES)
        value = refill(last, ring.times(shuffled(top, top, _DOWN_FROM_TAIL), carry))
        own = simd.minimum(value + simd.load(chain.unused, k * LANES, LANES), own)
        return simd.minimum(own, lowest) if ring.underflows else lowest

    _through_moves(ring, chain, chain.moves, ending, rows, begun)
    return fold(0, chain.n_states, 1, lowest, count_down)


@inline
def weigh(ring: Probabilities, chain: Weights, room: Room, t: Index, here: Index) -> Element:
    """Join the row at `here`, frame t and the backward row. Return the weight of all paths."""

    def state(k: Index, total: Element) -> Element:
        def add(cell: Index, sums: tuple[Element, Element]) -> tuple[Element, Element]:
            ahead = ring.load(room.ahead, cell, LANES)
            inside = ring.times(ahead, ring.load(room.rows, here + cell, LANES))
            fresh = ring.times(ahead, ring.load(chain.lengths, cell, LANES))
            return ring.plus(sums[0], inside), ring.plus(sums[1], fresh)

        first, stop = simd.item(chain.edges, k), simd.item(chain.edges, k + 1)
        emit = spread(ring, room.emit, k * room.stride + t)
        sums = fold(first, stop, LANES, (ring.zero(LANES), ring.zero(LANES)), add)
        share, onward = (ring.times(ring.across(part), emit) for part in sums)
        _put(ring, room.by_state, k, share)
        _put(ring, room.by_state, chain.width + k, onward)
        return ring.plus(total, share)

    return fold(0, chain.n_states, 1, ring.zero(LANES), state)


@inline
def write_shares(
    ring: Probabilities, chain: Weights, room: Room, factor: Element, out: Floats, at: Index
) -> None:
    def write(k: Index) -> None:
        share = ring.plain(ring.times(spread(ring, room.by_state, k), factor))
        simd.store(out, at + k, simd.lane(share, 0))

    each(0, chain.n_states, 1, write)


@inline
def retreat(
    ring: Probabilities, chain: Weights, room: Room, t: Index, here: Index, factor: Element
) -> None:
    """After `weigh`: count the steps into frame t, and take the backward row back a frame."""
    rows, ahead, ended = room.rows, room.ahead, here + chain.n_cells
    begun, in_tail = ended + chain.width, ended + 2 * chain.width
    move_counts = chain.n_cells + chain.n_states * LANES

    def onward(k: Index) -> Element:
        return spread(ring, room.by_state, chain.width + k)

    def count(at: Index, scale: Element, weight: Element) -> None:
        found = ring.plain(ring.times(scale, weight))
        simd.store(room.counts, at, simd.load(room.counts, at, LANES) + found)

    def state(k: Index) -> None:
        first, last = simd.item(chain.edges, k), simd.item(chain.edges, k + 1) - LANES
        emit, arriving = spread(ring, room.emit, k * room.stride + t), ring.times(onward(k), factor)
        entering = ring.times(spread(ring, rows, begun + k), factor)

        def count_moves(i: Index) -> None:
            at = k * chain.width + i
            move = ring.load(chain.moves_back, at, LANES)
            count(move_counts + at, arriving, ring.times(ring.load(rows, ended + i, LANES), move))

        def seen(cell: Index) -> Element:
            value = ring.times(ring.load(ahead, cell, LANES), emit)
            count(cell, entering, ring.times(value, ring.load(chain.lengths, cell, LANES)))
            return value

        def shift(cell: Index, below: Element) -> Element:
            ring.store(ahead, cell, shuffled(below, value := seen(cell), _UP))
            return value

        each(0, chain.width, LANES, count_moves)
        below = fold(first, last, LANES, spread(ring, room.by_state, 2 * chain.width + k), shift)
        top = ring.times(seen(last), ring.load(chain.carries, k * LANES, LANES))
        count(chain.n_cells + k * LANES, ring.times(spread(ring, rows, in_tail + k), factor), top)
        staying = shuffled(ring.zero(LANES), top, _TAIL_ONLY)
        ring.store(ahead, last, ring.plus(shuffled(below, top, _UP), staying))

    _through_moves(ring, chain, chain.moves_back, onward, room.by_state, 2 * chain.width)
    each(0, chain.n_states, 1, state)
