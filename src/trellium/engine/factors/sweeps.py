"""The passes over a block of steps: forward, backward, and back along the best assignment.

A stored message is followed by a footer: the factor that rescaled it, the inverse of its total,
and the logs of that total and of its least value that is not zero.
"""

import math
from typing import Any, NamedTuple

from trellium.compute import simd
from trellium.compute.arrays import Array, Floats, Ints
from trellium.compute.inlining import each, fold, inline
from trellium.compute.kernels import kernel
from trellium.compute.semirings import MAX_PLUS, Element, Probabilities, Semiring
from trellium.compute.simd import LANES, Index
from trellium.engine.factors.products import add_shares, contract, summand, weigh
from trellium.engine.factors.program import (
    AXES,
    COUNT,
    N_AXES,
    N_ROUNDS,
    ROWS,
    STAGE_START,
    STAGE_STOP,
    WEIGHTS,
    Program,
)

_SCALE, _INVERSE, _LOG_TOTAL, _LOG_LEAST, FOOTER = range(0, 5 * LANES, LANES)
_DRIFT = 30.0
"""In nats: how far a total may be from 1 before it is worth a pass to rescale the message."""
_SAFE_RANGE = 630.0
"""In nats. If the products of a step span less, none can leave the range of a float."""


class Places(NamedTuple):
    """Where things start in the work array."""

    forward: Ints
    """The result of each operation."""
    backward: Ints
    """What each operation is given on the way back."""
    spare: int
    unit: int
    """The message that enters a first slice: a single 1."""
    future: int
    """The backward message, which lasts from block to block."""
    slot: int
    """The distance between stored messages."""


def _footer(message: Index, size: Index) -> Index:
    return message + (size + LANES - 1 & -LANES)


def _choose(condition: Any, yes: Element, no: Element) -> Element:
    return tuple(simd.select(condition, a, b) for a, b in zip(yes, no, strict=True))


@inline
def _finish(ring: Semiring, work: Any, source: Any, target: Any, size: Any) -> Any:
    """Settle a message at `target`, which it may be in already. Return the log of its total."""
    zero, one = ring.zero(LANES), ring.exp(simd.splat(0.0, LANES))
    ring.store(work, source + size, zero)

    def add(at: Index, sums: tuple[Element, Any]) -> tuple[Element, Any]:
        value = ring.load(work, source + at, LANES)
        least = simd.minimum(simd.select(value[0] > 0, value[0], math.inf), sums[1])
        return ring.plus(sums[0], summand(ring, value)), least

    total, least = fold(0, size, LANES, (summand(ring, zero), simd.splat(1.0, LANES)), add)
    total = ring.across(total)
    logs = ring.log(total)
    inverse = ring.inverse(total) if isinstance(ring, Probabilities) else (-logs,)
    inverse, drifted = _choose(logs > -math.inf, inverse, zero), simd.absolute(logs) > _DRIFT
    scale = _choose(drifted, inverse, one)

    def copy(at: Index) -> None:
        ring.store(
            work, target + at, ring.settle(ring.times(ring.load(work, source + at, LANES), scale))
        )

    each(0, simd.select(simd.any_lane(drifted) | (source != target), size, 0), LANES, copy)
    footer = _footer(target, size)
    ring.store(work, footer + _SCALE, scale)
    ring.store(work, footer + _INVERSE, _choose(drifted, one, inverse))
    simd.store(work, footer + _LOG_TOTAL, simd.select(drifted, 0.0, logs))
    if ring.underflows:
        lowest = simd.splat(simd.lane_min(least), LANES) * simd.select(
            logs > -math.inf, scale[0], 1.0
        )
        simd.store(work, footer + _LOG_LEAST, ring.log((lowest,)))
    return simd.lane(logs, 0)


@inline
def _meet(
    ring: Probabilities, work: Any, past: Any, future: Any, seed: Any, size: Any, ends: Any
) -> None:
    """Leave past * future, as plain numbers, in place of `future`, and start the way back."""
    scale, last = (ring.load(work, _footer(past, size) + at, LANES) for at in (_SCALE, _INVERSE))

    def join(at: Index) -> None:
        forward = ring.load(work, past + at, LANES)
        backward = _choose(ends, last, ring.load(work, future + at, LANES))
        # Behind an impossible value the backward message is unbounded, and of no use.
        possible = forward[0] > 0 if ring.underflows else forward[1] > -math.inf
        backward = _choose(possible, backward, ring.zero(LANES))
        simd.store(work, future + at, ring.plain(ring.times(forward, backward)))
        ring.store(work, seed + at, ring.settle(ring.times(backward, scale)))

    each(0, size, LANES, join)


@kernel
def _cross(
    ring: Semiring,
    program: Program,
    places: Places,
    work: Floats,
    values: Floats,
    offsets: Ints,
    lo: int,
    hi: int,
    done: int,
    source: int,
    target: int,
) -> tuple[float, float]:
    """Weigh operations lo to hi, and run those before `done`. Return their shift and range."""
    total = extent = 0.0
    for number in range(lo, hi):
        row = program.operations[number]
        shift, depth = weigh(ring, row, program.table, work, values, offsets)
        total, extent = total + shift, extent + depth + math.log(row[COUNT] * row[COUNT + 1])
    start = lo
    while start < done:
        stop = program.operations[start, STAGE_STOP]
        for turn in range(program.operations[start, N_ROUNDS]):
            for number in range(start, stop):
                row = program.operations[number]
                after = places.forward[number] if number < hi - 1 else target
                before = places.forward[number - 1] if number > lo else source
                contract(ring, row, program.table, work, turn, 0, before, after, places.spare)
        start = stop
    return total, extent


@kernel
def _slice(program: Program, places: Places, is_first: bool, past: int) -> tuple[int, int, int]:
    """The range of a step's operations, and the message that enters them."""
    if is_first:
        return 0, program.n_first, places.unit
    return program.n_first, len(program.operations), past


@kernel
def forward(
    ring: Semiring,
    program: Program,
    places: Places,
    work: Floats,
    values: Floats,
    offsets: Ints,
    starts: Array,
    past: int,
    target: int,
    stride: int,
    logs: Floats,
) -> bool:
    """From the message at `past`, store that of step t at target + t * stride.

    logs[t] = ln P(step t's evidence | what came before). Return False, having done only a part,
    if a value might have underflowed.
    """
    saved, exact = simd.flush_subnormals(), True
    for t in range(len(offsets)):
        lo, hi, source = _slice(program, places, starts[t], past)
        footer, present = past + places.slot - FOOTER, target + t * stride
        before = 0.0 if starts[t] else work[footer + _LOG_TOTAL]
        least = 0.0 if starts[t] or not ring.underflows else work[footer + _LOG_LEAST]
        overlaps = source == present and program.operations[lo, STAGE_STOP] == hi
        result = places.forward[hi - 1] if overlaps else present
        shift, extent = _cross(
            ring, program, places, work, values, offsets[t], lo, hi, hi, source, result
        )
        if ring.underflows and extent - least > _SAFE_RANGE:
            exact = False
            break
        logs[t] = shift + _finish(ring, work, result, present, program.message) - before
        past = present
    simd.restore_subnormals(saved)
    return exact


@kernel
def _add_marginals(
    work: Floats,
    joint: int,
    program: Program,
    direct: Ints,
    offsets: Ints,
    is_first: bool,
    shares: Floats,
) -> None:
    """Sum a joint posterior down in place, crediting each variable's factors on the way."""
    size = program.message
    for axis in range(len(program.interface_sizes)):
        size //= program.interface_sizes[axis]
        whole = size & -LANES
        for value in range(program.interface_sizes[axis]):
            part, totals, keep = joint + value * size, simd.splat(0.0, LANES), min(value, 1)
            for at in range(0, whole, LANES):
                own = simd.load(work, part + at, LANES)
                simd.store(work, joint + at, simd.load(work, joint + at, LANES) * keep + own)
                totals += own
            total = simd.lane_sum(totals)
            for at in range(whole, size):
                total += work[part + at]
                work[joint + at] = work[joint + at] * keep + work[part + at]
            for link in range(len(direct)):
                if direct[link, 0] == axis and direct[link, 3 + is_first]:
                    shares[offsets[direct[link, 1]] + value * direct[link, 2]] += total


@kernel
def backward(
    ring: Probabilities,
    program: Program,
    places: Places,
    work: Floats,
    values: Floats,
    offsets: Ints,
    starts: Array,
    entering: int,
    stored: int,
    look_ahead: bool,
    direct: Ints,
    wanted: Ints,
    posteriors: Floats,
    shares: Floats,
) -> None:
    """Add each wanted factor's posteriors to `shares`, given the messages that `forward` stored.

    `direct` lists (axis, factor, stride, later, first) for factors on one interface variable,
    which need nothing from within the slice. `wanted` flags the others, or is empty if none is.
    """
    saved, inside = simd.flush_subnormals(), len(wanted) > 0
    table, future, spare = program.table, places.future, places.spare
    for t in range(len(offsets) - 1, -1, -1):
        present = stored + t * places.slot
        past = present - places.slot if t else entering
        lo, hi, source = _slice(program, places, starts[t], past)
        ends = starts[t + 1] or not look_ahead
        _meet(ring, work, present, future, places.backward[hi - 1], program.message, ends)
        if len(direct):
            _add_marginals(work, future, program, direct, offsets[t], starts[t], shares)
        goes_on = look_ahead and not starts[t]
        if not (inside or goes_on):
            continue
        done = hi - 1 if inside else lo
        _cross(ring, program, places, work, values, offsets[t], lo, hi, done, source, 0)
        stop = hi
        while stop > lo:
            start = program.operations[stop - 1, STAGE_START]
            if inside:  # then a stage is one operation
                before = places.forward[start - 1] if start > lo else source
                add_shares(
                    ring, program.operations[start], table, work, before, places.backward[start],
                    spare, offsets[t], wanted, posteriors, shares,
                )  # fmt: skip
            for turn in range(program.operations[start, N_ROUNDS] if start > lo or goes_on else 0):
                for number in range(stop - 1, start - 1, -1):
                    row, after = program.operations[number], places.backward[number]
                    target = places.backward[number - 1] if number > lo else future
                    contract(ring, row, table, work, turn, 1, after, target, spare)
            stop = start
    simd.restore_subnormals(saved)


@kernel
def trace(
    program: Program,
    places: Places,
    work: Floats,
    values: Floats,
    offsets: Ints,
    starts: Array,
    entering: int,
    stored: int,
    position: int,
    path: Ints,
) -> int:
    """Fill in the best assignment, back from `position` in the last message."""
    table = program.table
    for t in range(len(offsets) - 1, -1, -1):
        present = stored + t * places.slot
        if starts[t + 1]:
            position = 0
            for at in range(program.message):
                position = at if work[present + at] > work[present + position] else position
        lo, hi, source = _slice(
            program, places, starts[t], present - places.slot if t else entering
        )
        _cross(MAX_PLUS, program, places, work, values, offsets[t], lo, hi, hi - 1, source, 0)
        for number in range(hi - 1, lo - 1, -1):
            row = program.operations[number]
            before = places.forward[number - 1] if number > lo else source
            base, weights = 0, row[WEIGHTS]
            for axis in range(row[AXES], row[AXES] + 4 * row[N_AXES], 4):
                value, position = divmod(position, table[axis + 2])
                base, weights = base + value * table[axis + 1], weights + value * table[axis + 3]
                if table[axis] < path.shape[1]:
                    path[t, table[axis]] = value
            best, position = -math.inf, base
            for s in range(row[COUNT]):
                at = base + table[row[ROWS] + s]
                score = work[before + at] + work[weights + s * row[COUNT + 1]]
                if score > best:
                    best, position = score, at
    return position
